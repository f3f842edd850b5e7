"""What extractors and detectors take and give.

A fitted part is a frozen dataclass of arrays, plain values, tuples and other such dataclasses, which is all that
`storage.records` needs to save it. Its module imports torch and scikit-learn only inside functions that fit.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol, Self

import numpy as np

from odlib.kernels.tiles import Tiles, from_tiles, to_tiles
from odlib.options import MethodOptions

UNLABELLED = -1


@dataclass(frozen=True)
class Examples:
    """The bounded sample that a model learns from, in the table's order."""

    x: np.ndarray  # (rows, features): float32, scaled, finite, within +-1e12
    y: np.ndarray  # each row's class, or UNLABELLED; every class has a row
    weights: np.ndarray  # how many rows of the table each row stands for
    outlier: np.ndarray  # for each class, whether it is an outlier kind; empty without labels
    sources: np.ndarray  # for each feature, the number of the input column that it came from
    copies: np.ndarray | None = None  # for each row, a number that it shares with its copies alone

    @property
    def is_outlier(self) -> np.ndarray:
        """For each row, whether it is labelled as an outlier kind."""
        return np.append(self.outlier, False)[self.y]

    @property
    def is_normal(self) -> np.ndarray:
        """For each row, whether it is labelled as a normal class."""
        return np.append(~self.outlier, False)[self.y]

    @property
    def class_sizes(self) -> np.ndarray:
        """For each class, how many rows of the table have it."""
        labelled = self.y != UNLABELLED
        return np.bincount(self.y[labelled], self.weights[labelled], len(self.outlier))

    @property
    def counts_as_normal(self) -> np.ndarray:
        """As `is_normal`, but a table without labels is taken to be normal throughout."""
        return self.is_normal if len(self.outlier) else np.ones(len(self.y), bool)

    def take(self, rows: np.ndarray) -> "Examples":
        copies = None if self.copies is None else self.copies[rows]
        return replace(self, x=self.x[rows], y=self.y[rows], weights=self.weights[rows], copies=copies)


@dataclass(frozen=True)
class Detection:
    """A detector's output, one entry per row."""

    score: np.ndarray  # finite; higher is more anomalous
    # With labels: the likeliest normal class and the likeliest outlier kind. The threshold picks one of them.
    normal_class: np.ndarray | None = None
    outlier_class: np.ndarray | None = None


@dataclass(frozen=True)
class HeldOut:
    """The output for rows that the detector had not learned the labels of."""

    rows: np.ndarray  # positions in the examples: all of them, or a stratified part
    detection: Detection
    threshold: float | None = None  # where the method itself fixes the decision, as the papers' classifiers do


class Extractor(Protocol):
    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Self: ...

    def __call__(self, x: Tiles) -> Tiles: ...


class Detector(Protocol):
    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        """Independent pieces of training, such as one PNN per shard. Each is called with the examples, on a Dask
        worker or a thread, so it must be picklable, small and seeded in advance."""

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[Self, HeldOut]:
        """Join the jobs' results."""

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        """Judge rows, given before and after extraction. The result includes the tiles' padding."""


def apply(step: Callable[[Tiles], Tiles], matrix: np.ndarray, chunk: int = 16_384) -> np.ndarray:
    """Pass a (rows, columns) matrix through an extractor or a kernel."""
    chunks = (matrix[start : start + chunk] for start in range(0, max(len(matrix), 1), chunk))
    return np.concatenate([from_tiles(step(to_tiles(rows)), len(rows)) for rows in chunks])


def detect(detector: Detector, extractor: Callable[[Tiles], Tiles], matrix: np.ndarray) -> Detection:
    """Pass a (rows, columns) matrix through an extractor and a detector."""
    x = to_tiles(matrix)
    found = detector(x, extractor(x))
    return Detection(**{name: part[: len(matrix)] for name, part in vars(found).items() if part is not None})
