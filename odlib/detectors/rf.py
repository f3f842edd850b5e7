"""The random forest: grown by scikit-learn, walked by our kernel."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.detectors.classifying import by_support, held_out_support
from odlib.detectors.iforest import TREES
from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, apply, from_tiles
from odlib.kernels.trees import Forest, Tree
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED

_TREES_PER_JOB = 25


@dataclass(frozen=True)
class TreeBatch:
    """Some of the trees, and their verdicts on the labelled rows that their bootstrap samples left out."""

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
        return [
            partial(_tree_batch, extractor=extractor, size=n, seed=seed) for n, seed in zip(sizes, seeds, strict=True)
        ]

    @classmethod
    def merge(
        cls, results: Sequence[TreeBatch], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple["RandomForest", HeldOut]:
        votes = np.sum([tree_batch.votes for tree_batch in results], axis=0)
        rows = np.flatnonzero(votes.any(axis=1))
        held_out = held_out_support(rows, votes[rows] / votes[rows].sum(axis=1, keepdims=True), examples.outlier)
        return cls(
            Forest.from_trees([tree for tree_batch in results for tree in tree_batch.trees]), examples.outlier
        ), held_out

    def probabilities(self, features: Tiles) -> np.ndarray:
        """(rows, classes), padding included."""
        return from_tiles(self.forest(features)) / np.float64(len(self.forest.outputs))

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        return by_support(self.probabilities(features), self.outlier)


def copied_trees(fitted: Any) -> list[Tree]:
    """The trees of a scikit-learn forest classifier."""
    trees = (estimator.tree_ for estimator in fitted.estimators_)
    return [Tree(t.children_left, t.children_right, t.feature, t.threshold, t.value[:, 0]) for t in trees]


def _tree_batch(examples: Examples, extractor: Any, size: int, seed: int) -> TreeBatch:
    from sklearn.ensemble import RandomForestClassifier

    labelled = np.flatnonzero(examples.y != UNLABELLED)
    if examples.copies is not None:  # a row is not out of the bag while its copy is in it
        labelled = labelled[np.unique(examples.copies[labelled], return_index=True)[1]]
    features = apply(extractor, examples.x[labelled])
    fitted = RandomForestClassifier(size, random_state=seed).fit(features, examples.y[labelled])
    votes = np.zeros((len(examples.y), len(examples.outlier)))
    for tree, drawn in zip(fitted.estimators_, fitted.estimators_samples_, strict=True):
        left_out = np.bincount(drawn, minlength=len(labelled)) == 0
        votes[labelled[left_out]] += tree.predict_proba(features[left_out], check_input=False)
    return TreeBatch(copied_trees(fitted), votes)
