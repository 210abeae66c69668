"""A Bayes classifier, tuned inside a scikit-learn pipeline."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.pipeline import Pipeline

import densest as ds

# Palmer penguins, from Gorman, Williams and Fraser (2014); see data/README.md.
penguins = pd.read_csv(Path(__file__).parent / "data/penguins.csv")
X, y = penguins.drop(columns="species"), penguins["species"]
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)

pipeline = Pipeline([("reduce", LinearDiscriminantAnalysis()), ("bayes", ds.BayesClassifier())])
choices = {"bayes__density__adjust": [1, 0.5, 1.5, 2, 3]}  # 1 is the default model
search = GridSearchCV(pipeline, choices, scoring="neg_log_loss").fit(X_train, y_train)
accuracy = search.best_estimator_.score(X_test, y_test)
print(f"Best: {search.best_params_}\nAccuracy on {len(y_test)} held-out penguins: {accuracy:.1%}")

ax = ds.plot(search.best_estimator_["bayes"])
ax.set(xlabel="first discriminant", ylabel="second discriminant")
plt.show()
