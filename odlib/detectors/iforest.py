"""The isolation forest: grown by scikit-learn, walked by our kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut, detect
from odlib.features.base import Examples
from odlib.kernels.checks import check_that
from odlib.kernels.tiles import Tiles, apply
from odlib.kernels.trees import Forest, Tree
from odlib.options import MethodOptions
from odlib.stats.sampling import in_proportion

TREES = 100


def expected_depth(rows: Any) -> np.ndarray:
    """c(n): the mean length of an unsuccessful search in a binary search tree of n rows."""
    n = np.maximum(rows, 2.0)
    return np.where(rows <= 2, np.maximum(rows - 1.0, 0), 2 * (np.log(n - 1) + np.euler_gamma) - 2 * (n - 1) / n)


@dataclass(frozen=True)
class IsolationForest:
    """Scores a row as 2 ** (-E(h) / c(n)), the hybrid paper's Eq. 2. Labels do not shape the trees."""

    needs_labels: ClassVar[bool] = False

    forest: Forest  # a leaf holds its path length h
    divisor: float  # c(n) times the number of trees
    # Isolation tells no classes apart, so with labels a row gets the commonest normal class or outlier kind.
    classes: tuple[int, int] | None = None

    @classmethod
    def grow(cls, matrix: np.ndarray, seed: int, trees: int = TREES, rows_per_tree: int = 256) -> IsolationForest:
        """A forest on the rows of a (rows, columns) matrix."""
        from sklearn import ensemble

        rows = min(rows_per_tree, len(matrix))
        return cls.from_sklearn(
            ensemble.IsolationForest(n_estimators=trees, max_samples=rows, random_state=seed).fit(matrix)
        )

    @classmethod
    def from_sklearn(cls, fitted: Any) -> IsolationForest:
        """The copy of a scikit-learn forest whose trees saw all columns."""
        trees = []
        for nodes in (estimator.tree_ for estimator in fitted.estimators_):
            lengths = nodes.compute_node_depths() - 1 + expected_depth(nodes.n_node_samples)
            trees.append(Tree(nodes.children_left, nodes.children_right, nodes.feature, nodes.threshold, lengths))
        return cls(Forest.from_trees(trees), len(trees) * max(float(expected_depth(fitted.max_samples_)), 1.0))

    def score(self, features: Tiles) -> np.ndarray:
        """Eq. 2 for each row of the tiles, padding included: between 0 and 1, and above 0.5 for early isolation."""
        return np.exp2(self.forest(features).ravel() / np.float64(-self.divisor))

    @classmethod
    def jobs(cls, examples: Examples, extractor: Any, options: MethodOptions) -> Sequence[Callable[[Examples], Any]]:
        return [partial(_grown, extractor=extractor, seed=options.seed, trees=options.trees or TREES)]

    @classmethod
    def merge(
        cls, results: Sequence[Any], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[IsolationForest, HeldOut]:
        (detector,) = results
        if len(examples.outlier):
            commonest_normal = int(np.argmax(examples.class_sizes * ~examples.outlier))
            commonest_outlier = int(np.argmax(examples.class_sizes * examples.outlier))
            detector = replace(detector, classes=(commonest_normal, commonest_outlier))
        rows = examples.splitter.testable_rows(examples.y)
        return detector, HeldOut(rows, detect(detector, extractor, examples.x[rows]), options.score_threshold)

    @property
    def highest_class(self) -> int:
        return max(self.classes or [-1])

    def check(self) -> None:
        check_that(self.divisor > 0 and min(self.classes or [0]) >= 0, "an isolation forest has a negative setting")

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        score = self.score(features)
        if self.classes is None:
            return Detection(score)
        normal_class, outlier_class = self.classes
        return Detection(score, np.full(len(score), normal_class), np.full(len(score), outlier_class))


def _grown(examples: Examples, extractor: Any, seed: int, trees: int) -> IsolationForest:
    return IsolationForest.grow(apply(extractor, examples.x[in_proportion(examples.weights, seed)]), seed, trees)
