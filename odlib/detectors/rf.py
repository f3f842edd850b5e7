"""The random forest: grown by scikit-learn, walked by our kernel."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.detectors.classifying import FOLDS, by_support, held_out_support
from odlib.detectors.iforest import TREES
from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, apply, from_tiles
from odlib.kernels.trees import Forest, Tree
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED

_TREES_PER_JOB = 25


@dataclass(frozen=True)
class TreeBatch:
    """Some of the trees, and what as many other trees said of rows that they had not learned from."""

    trees: list[Tree]
    votes: np.ndarray  # (examples, classes), summed over those trees


@dataclass(frozen=True)
class RandomForest:
    """Scores a row by the best outlier kind's lead in class probability over the best normal class."""

    needs_labels: ClassVar[bool] = True

    forest: Forest  # a leaf holds its classes' shares
    outlier: np.ndarray

    @classmethod
    def jobs(
        cls, examples: Examples, extractor: Any, options: MethodOptions
    ) -> Sequence[Callable[[Examples], TreeBatch]]:
        total = options.trees or TREES
        sizes = np.diff([*range(0, total, _TREES_PER_JOB), total]).tolist()
        seeds = np.random.SeedSequence(options.seed).generate_state(len(sizes)).tolist()
        job = partial(_tree_batch, extractor=extractor, split_seed=options.seed)
        return [partial(job, size=size, seed=seed) for size, seed in zip(sizes, seeds, strict=True)]

    @classmethod
    def merge(
        cls, results: Sequence[TreeBatch], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[RandomForest, HeldOut]:
        votes = np.sum([tree_batch.votes for tree_batch in results], axis=0)
        rows = np.flatnonzero(votes.any(axis=1))
        held_out = held_out_support(rows, votes[rows] / votes[rows].sum(axis=1, keepdims=True), examples.outlier)
        return cls(
            Forest.from_trees([tree for tree_batch in results for tree in tree_batch.trees]), examples.outlier
        ), held_out

    @property
    def highest_class(self) -> int:
        return len(self.outlier) - 1

    def probabilities(self, features: Tiles) -> np.ndarray:
        """(rows, classes), padding included."""
        return from_tiles(self.forest(features)) / np.float64(len(self.forest.outputs))

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        return by_support(self.probabilities(features), self.outlier)


def copied_trees(fitted: Any) -> list[Tree]:
    """The trees of a scikit-learn forest classifier."""
    trees = (estimator.tree_ for estimator in fitted.estimators_)
    return [Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0]) for t in trees]


def _tree_batch(examples: Examples, extractor: Any, size: int, seed: int, split_seed: int) -> TreeBatch:
    from sklearn.ensemble import RandomForestClassifier

    features = apply(extractor, examples.x)
    labelled = np.flatnonzero(examples.y != UNLABELLED)

    def grow(rows: np.ndarray, trees: int) -> Any:
        return RandomForestClassifier(trees, random_state=seed).fit(features[rows], examples.y[rows])

    splits = examples.splitter.splits(examples.y, FOLDS, split_seed)
    trees_per_split = math.ceil(size / len(splits))
    votes = np.zeros((len(examples.y), len(examples.outlier)))
    for split in splits:
        if len(tested := np.intersect1d(split.test, labelled)):
            forest = grow(np.intersect1d(split.train, labelled), trees_per_split)
            votes[tested] = trees_per_split * forest.predict_proba(features[tested])
    return TreeBatch(copied_trees(grow(labelled, size)), votes)
