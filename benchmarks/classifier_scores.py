"""Cross-validated scores of the classifiers on real tables, beside scikit-learn's.

    python -m benchmarks.classifier_scores

The tables come with scikit-learn and statsmodels, whose loaders give each one's source. They are
used as they come: no scaling, and no column chosen by us but the label.
"""

import os
import warnings

import numpy as np
from sklearn import datasets
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import RepeatedStratifiedKFold
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from statsmodels.datasets import anes96, fair, modechoice

import densest as ds

MODELS = {
    "Bayes": ds.BayesClassifier(),
    "GaussianNB": GaussianNB(),
    "LDA": LinearDiscriminantAnalysis(),
    "Forest": RandomForestClassifier(random_state=0),
    "k-NN": ds.KNNClassifier(),
    "KNeighbors": KNeighborsClassifier(),
    "k-NN, std": ds.KNNClassifier(scale="std"),
    "KNeighbors, scaled": make_pipeline(StandardScaler(), KNeighborsClassifier()),
}


def tables():
    """Each table's name, columns and labels."""
    for name in ("iris", "wine", "breast_cancer", "digits"):
        yield name, *getattr(datasets, f"load_{name}")(return_X_y=True)
    for name, module, label in (
        ("anes96", anes96, "vote"),
        ("fair", fair, "affairs"),
        ("modechoice", modechoice, "choice"),
    ):
        frame = module.load_pandas().data
        yield name, frame.drop(columns=label).to_numpy(), frame[label].to_numpy() > 0


def scores(model, X, y, repeats):
    """The accuracy and the Brier score, each the mean over stratified 5-fold splits."""
    results = []
    folds = RepeatedStratifiedKFold(n_splits=5, n_repeats=repeats, random_state=0)
    for training, test in folds.split(X, y):
        posterior = model.fit(X[training], y[training]).predict_proba(X[test])
        truth = y[test, None] == model.classes_
        accuracy = np.mean(model.classes_[posterior.argmax(axis=1)] == y[test])
        results.append((accuracy, np.square(posterior - truth).sum(axis=1).mean()))
    return np.mean(results, axis=0)


def main():
    is_smoke_test = bool(os.environ.get("DENSEST_BENCH_SMOKE"))
    warnings.filterwarnings("ignore", module="sklearn")
    results = {}
    for name, X, y in tables():
        title = f"{name}, {X.shape[0]} × {X.shape[1]}"
        results[title] = [
            scores(model, X, y, 1 if is_smoke_test else 3) for model in MODELS.values()
        ]
        if is_smoke_test:
            break
    results["mean"] = np.mean(list(results.values()), axis=0)
    for index, measure in enumerate(("Accuracy", "Brier score")):
        print(f"\n| {measure} |", " | ".join(MODELS), "|\n|---" + "|--:" * len(MODELS) + "|")
        for title, row in results.items():
            print(f"| {title} |", " | ".join(f"{pair[index]:.3f}" for pair in row), "|")


if __name__ == "__main__":
    main()
