"""The k-nearest-neighbour rule."""

from dataclasses import replace

import numpy as np

from densest._base.classifier import Classifier
from densest._base.estimator import fitted
from densest._engine.neighbours.search import METRICS
from densest._fits.knn_classifier import KNNClassifierFit
from densest._selection.classifier.neighbour_count import choose_k_and_smoothing
from densest._selection.neighbours import choose_scales
from densest._stats.samples import Samples
from densest._types import Data, Ints
from densest._validation import parameters
from densest._validation.labels import Labels


class KNNClassifier(Classifier[KNNClassifierFit]):
    """The k-nearest-neighbour rule: P(class i | x) = k_i / Σ k_j.

    All samples tied at the k-th distance vote. A tied vote goes to the class with the smaller
    summed distance, then to the first of `classes_`, so the order of rows and columns does not
    matter. The winner's probability is raised in its last bits where needed, so that `predict` is
    always the argmax of `predict_proba`.

    Parameters
    ----------
    k : int or "auto"
        The number of neighbours. "auto" takes the least leave-one-out log loss among every k up to
        32 and four to an octave from there to 2√n (at most 1024), in one search. It also chooses
        `smoothing_`, so that no class has a probability of 0.
    metric : {"euclidean", "chebyshev", "manhattan"}
    scale : None, "std" or array of shape (d,)
        What each column is divided by before distances are taken. Use "std" for mixed units; it
        leaves out constant columns.
    weights : {"uniform", "distance"}
        With "distance" a vote counts 1 / distance, and samples at distance 0 take the whole vote.
        Either is multiplied by the sample's `sample_weight`.
    n_threads : int or None
        None uses the cores that the process may use.

    Attributes
    ----------
    classes_ : array of shape (n_classes,)
        The sorted labels.
    k_ : int
        The number of neighbours in use.
    smoothing_ : float
        The fraction of the probability that is spread evenly over the classes; the rest follows
        the vote. It is 0 where `k` is a number, and never changes `predict`.
    n_features_in_ : int
    feature_names_in_ : array of shape (d,)
        The column names, if `X` had any.
    """

    k_ = fitted[int]("k")
    smoothing_ = fitted[float]("smoothing")

    def __init__(
        self,
        k: int | str = "auto",
        *,
        metric: str = "euclidean",
        scale: Data = None,
        weights: str = "uniform",
        n_threads: int | None = None,
    ) -> None:
        self.k = k
        self.metric = metric
        self.scale = scale
        self.weights = weights
        self.n_threads = n_threads

    def _make_fit(self, samples: Samples, codes: Ints, classes: Labels) -> KNNClassifierFit:
        metric = parameters.choice(self.metric, "metric", METRICS)
        weights = parameters.choice(self.weights, "weights", ("uniform", "distance"))
        if isinstance(self.k, str):
            parameters.choice(self.k, "k", ("auto",))
        elif parameters.integer(self.k, "k") > samples.n:
            raise ValueError(
                f"k is {self.k}, but X has only {samples.n} rows of positive weight. Lower k."
            )
        columns, scale, used_columns = samples.columns, self.scale, None
        if isinstance(scale, str) and scale == "std" and samples.constant_columns().any():
            used_columns = np.flatnonzero(~samples.constant_columns()).tolist() or None
            if used_columns is None:
                scale = None
            else:
                samples = samples.of_columns(used_columns)
        fit = KNNClassifierFit(
            columns=columns,
            classes=classes,
            samples=samples,
            codes=codes,
            used_columns=used_columns,
            k=1,
            metric=metric,
            scales=choose_scales(scale, samples),
            by_distance=weights == "distance",
            n_effective=samples.effective_size,
        )
        k, smoothing = choose_k_and_smoothing(fit) if self.k == "auto" else (int(self.k), 0.0)
        return replace(fit, k=k, smoothing=smoothing)
