"""The examples that a model learns from, and what an extractor takes and gives."""

from dataclasses import dataclass, field
from typing import Protocol, Self

import numpy as np

from odlib.kernels.curves import Curves
from odlib.kernels.tiles import Tiles
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED
from odlib.stats.splitters import Splitter, StratifiedFolds


@dataclass(frozen=True)
class Examples:
    """The bounded sample that a model learns from, in the table's order."""

    x: np.ndarray  # (rows, features): float32, scaled, finite, within +-1e12
    y: np.ndarray  # each row's class, or UNLABELLED; every class has a row
    weights: np.ndarray  # how many rows of the table each row stands for
    outlier: np.ndarray  # for each class, whether it is an outlier kind; empty without labels
    sources: np.ndarray  # for each feature, the number of the input column that it came from
    splitter: Splitter = field(default_factory=StratifiedFolds)  # how rows are held out
    z_scores: Curves | None = None  # as `Encoding.z_scores` gives them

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

    def take(self, rows: np.ndarray) -> Examples:
        """Some of the rows, which are not to be split again."""
        return Examples(self.x[rows], self.y[rows], self.weights[rows], self.outlier, self.sources)

    def held_out_weights(self, rows: np.ndarray) -> np.ndarray:
        """Weights by which some of the testable rows stand for them all, each class at its real size."""
        group = self.y - UNLABELLED  # 0 for unlabelled rows
        testable = self.splitter.testable_rows(self.y)
        wanted = np.bincount(group[testable], self.weights[testable])
        present = np.bincount(group[rows], self.weights[rows])
        return self.weights[rows] * wanted[group[rows]] / present[group[rows]]


class Extractor(Protocol):
    @classmethod
    def fit(cls, examples: Examples, options: MethodOptions) -> Self: ...

    def __call__(self, x: Tiles) -> Tiles: ...
