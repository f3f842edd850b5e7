"""What the model's report draws, kept with the model: held-out curves and counts, and a map of the features."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, apply
from odlib.model.decision import Predictions
from odlib.stats.metrics import Curve, confusion
from odlib.stats.pca import principal_components
from odlib.stats.sampling import UNLABELLED, in_proportion

RATES, RECALLS = np.geomspace(1e-4, 1, 121), np.linspace(0, 1, 101)
_MAPPED = 1500, 500  # the most rows that are not outliers, and that are
_MAPPED_FEATURES = 200  # those that vary most: all of a wide table would take longer than training on it


@dataclass(frozen=True)
class Diagnostics:
    """All from held-out rows. The curves and the confusion matrix are empty without labelled outliers."""

    edges: np.ndarray
    histogram: np.ndarray  # (2, bins): the table's other rows and its outliers. Without labels, passed and flagged
    recalls: np.ndarray  # at RATES
    precisions: np.ndarray  # at RECALLS
    confusion: np.ndarray  # (classes, classes + 1): the last column is "unknown"
    points: np.ndarray  # (rows, 2)
    point_classes: np.ndarray
    point_flags: np.ndarray

    @classmethod
    def fit(
        cls, predictions: Predictions, held: Examples, space: Callable[[Tiles], Tiles], edges: np.ndarray
    ) -> Diagnostics:
        """`held` are the held-out rows, weighted to stand for the table."""
        classes = len(held.outlier)
        score = predictions.score.astype(np.float64)
        is_outlier = held.is_outlier if classes else predictions.is_outlier
        sides = ~is_outlier, is_outlier
        bins = np.searchsorted(edges[1:-1], score)
        histogram = np.array([np.bincount(bins[side], held.weights[side], len(edges) - 1) for side in sides])

        recalls = precisions = matrix = np.empty(0)
        if held.is_outlier.any():
            labelled = held.y != UNLABELLED
            curve = Curve.from_scores(is_outlier[labelled], score[labelled], held.weights[labelled])
            recalls = curve.recall_at(RATES)
            precisions = curve.precision_at(RECALLS)
            called = np.where(predictions.kind < 0, classes, predictions.kind)
            matrix = confusion(held.y[labelled], called[labelled], classes + 1)[:classes]

        mapped = []
        for side, most in zip(sides, _MAPPED, strict=True):
            if side.any():
                mapped.append(np.flatnonzero(side)[in_proportion(held.weights[side], 0, most)])
        rows = np.concatenate(mapped)
        points = feature_map(apply(space, held.x[rows]))
        return cls(edges, histogram, recalls, precisions, matrix, points, held.y[rows], predictions.is_outlier[rows])


def feature_map(features: np.ndarray) -> np.ndarray:
    """The first two principal components, with far values drawn in so that they do not set the directions."""
    centred = features.astype(np.float64) - np.median(features, axis=0)
    squashed = np.arcsinh(centred / (np.quantile(np.abs(centred), 0.9) or 1.0))
    squashed = squashed[:, np.argsort(-squashed.var(axis=0), kind="stable")[:_MAPPED_FEATURES]]
    squashed = np.pad(squashed, ((0, 0), (0, 1)))  # there may be one feature only
    return np.ascontiguousarray(apply(principal_components(squashed, 2), squashed).round(3))
