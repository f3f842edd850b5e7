"""Extremely randomised trees (Geurts, Ernst and Wehenkel). They follow detail too fine for the other voters."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import ClassVar

import numpy as np

from odlib.detectors.auto.voters.base import MemberData, Vote, Voter, mean_vote
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import WIDTH, kernel
from odlib.kernels.tiles import Tiles
from odlib.kernels.trees import Forest, Tree
from odlib.stats.sampling import UNLABELLED

_TREES, _MOST_TREES = 16, 48
_LEAVES = 2048
_TREE_ROWS = 200_000  # summed over the trees
_MANY_SPLITS = 8000


@dataclass(frozen=True)
class RandomTrees(Voter):
    """A member's vote is the trees' share for the outlier kinds. It becomes log-odds once members are pooled."""

    usual_slope: ClassVar[float] = 0.6

    forest: Forest  # each tree gives a line of `shares`, so one walk serves any number of classes
    shares: np.ndarray  # (distinct leaves, classes)
    outlier: np.ndarray
    class_sizes: np.ndarray  # among the examples
    smoothing: float = 0.01  # added to both sides' shares, which are often 0
    prior_correction: float = 0.4  # how far the lean towards large classes is undone: 1 would be equal priors

    @classmethod
    def fit(cls, data: MemberData) -> RandomTrees:
        from sklearn.ensemble import ExtraTreesClassifier

        examples = data.tree_data.examples
        columns = data.tree_data.columns
        count = _TREES
        if len(examples.outlier) > 2:
            # Columns that tell outliers from normal rows need not tell further classes apart.
            columns = np.arange(examples.x.shape[1])
            # Naming one of several classes gains from more trees, which a small table can afford.
            count = int(np.clip(_TREE_ROWS // len(examples.y), _TREES, _MOST_TREES))
        settings = {"criterion": "entropy", "max_features": 0.4, "max_leaf_nodes": _LEAVES}
        classifier = ExtraTreesClassifier(count, random_state=data.tree_data.seed, **settings)
        grown = [tree.tree_ for tree in classifier.fit(examples.x[:, columns], examples.y)]

        leaf_shares = np.concatenate([tree.value[:, 0] * (tree.children_left < 0)[:, None] for tree in grown])
        shares, lines = np.unique(leaf_shares.astype(np.float32), axis=0, return_inverse=True)
        lines_by_tree = np.split(lines.ravel(), np.cumsum([tree.node_count for tree in grown]))
        trees = []
        for n, tree in enumerate(grown):
            features = columns[tree.feature.clip(0)]
            trees.append(Tree(tree.children_left, tree.children_right, features, tree.threshold, lines_by_tree[n], n))
        class_sizes = np.bincount(data.examples.y[data.examples.y != UNLABELLED])
        return cls(Forest.from_trees(trees), shares / np.float32(count), examples.outlier, class_sizes)

    def check(self) -> None:
        check_array(self.outlier, bool, None)
        check_array(self.shares, np.float32, None, len(self.outlier))
        check_array(self.class_sizes, np.int64, len(self.outlier))
        check_that(len(self.shares) > 0, "the random trees have no leaves")

    @property
    def is_costly(self) -> bool:
        """On a noisy table the trees grow large, and would take most of the scoring time."""
        return len(self.outlier) == 2 and len(self.forest.features) > _MANY_SPLITS

    def __call__(self, x: Tiles, code: Tiles) -> Vote:
        shares = _sum_lines(self.forest(x), self.shares).T
        return Vote(reduce(np.add, shares[self.outlier]), shares if len(self.outlier) > 2 else None)

    def pool(self, votes: Sequence[Vote]) -> Vote:
        mean = mean_vote(votes)
        log_odds = np.log((mean.score + self.smoothing) / (1 + self.smoothing - mean.score))
        if mean.class_support is None:
            return Vote(log_odds)
        relative_sizes = self.class_sizes[:, None] / self.class_sizes.max()
        shares = mean.class_support * (relative_sizes**-self.prior_correction).astype(np.float32)
        side_totals = np.where(self.outlier[:, None], sum(shares[self.outlier]), sum(shares[~self.outlier]))
        return Vote(log_odds, shares / (side_totals + self.smoothing))


@kernel
def _sum_lines(lines: Tiles, table: np.ndarray) -> np.ndarray:
    out = np.zeros((len(lines) * WIDTH, table.shape[1]), np.float32)
    for tile in range(len(lines)):
        for tree in range(lines.shape[1]):
            for lane in range(WIDTH):
                line = min(np.uint32(lines[tile, tree, lane]), np.uint32(len(table) - 1))
                for k in range(table.shape[1]):
                    out[tile * WIDTH + lane, k] += table[line, k]
    return out
