"""The quick score that every row gets, and the cuts beyond which it spares a row the members."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from odlib.detectors.auto.blending import Blend, HeldOutLabels
from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.voters.base import Vote
from odlib.detectors.auto.voters.pnn import CondensedPNN
from odlib.features.base import Examples
from odlib.kernels.checks import check_array
from odlib.kernels.oblivious import ObliviousForest
from odlib.kernels.oblivious_boosting import Boosting
from odlib.kernels.tiles import Tiles
from odlib.kernels.trees import Forest
from odlib.stats.sampling import at_most

_BOOSTING = Boosting(trees=96, rate=0.3, tried_columns=14)
_RANKED_ROWS, _RANKED_CELLS = 40_000, 4_000_000  # among which the doubtful rows are sought
_LESSONS, _LESSONS_PER_ROW, _OUTLIER_SHARE = 10_000, 4, 0.2
_JITTER = 0.15  # deviations

# The members get at least this share of the normal rows, this many of the held-out ones, and these log-odds.
_PASSED_SHARE, _PASSED_ROWS, _PASSED_ODDS = 0.005, 500, -2.5
_PASSED_SHARE_WITH_KINDS = 0.03  # so that the members name the kind of any row that is likely to be flagged
_CERTAIN_ODDS, _CERTAIN_ROWS = (4.0, 6.0, 8.0), 250

Teacher = Callable[[np.ndarray], np.ndarray]  # from a (rows, features) matrix to log-odds


@dataclass(frozen=True)
class DistilledTrees:
    """Oblivious trees that imitate the members' log-odds. Of each side they name the commonest class."""

    forest: ObliviousForest
    class_sizes: np.ndarray

    @classmethod
    def fit(cls, teacher: Teacher, examples: Examples, rows: np.ndarray, rng: np.random.Generator) -> DistilledTrees:
        """From these rows of the examples, and no others."""
        x = _lessons(teacher, examples, rows, rng)
        wanted = teacher(x)
        mean = wanted.mean()
        hessians = np.ones_like(wanted)
        forest = _BOOSTING.fit(x, lambda sums: (sums + mean - wanted, hessians), rng)
        values = forest.values.copy()
        values[0] += mean
        return cls(replace(forest, values=values), examples.class_sizes)

    def check(self) -> None:
        check_array(self.class_sizes, np.float64, None)

    def __call__(self, x: Tiles) -> Vote:
        return self.vote(self.forest(x).ravel())

    def vote(self, score: np.ndarray) -> Vote:
        return Vote(score, self.class_sizes[:, None])


@dataclass(frozen=True)
class OpeningVotes:
    """The first pass of models stored in format 1: one member's PNN, and the opening rounds of its boosted trees."""

    encoder: Encoder
    pnn: CondensedPNN
    opening: Forest
    blend: Blend

    def __call__(self, x: Tiles) -> Vote:
        vote = self.pnn(x, self.encoder(x))
        return replace(vote, score=self.blend({"pnn": vote.score, "boosted_trees": self.opening(x).ravel()}))


def _lessons(teacher: Teacher, examples: Examples, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Rows to ask the teacher about: outliers, and others with a bias to those that it doubts. Half are moved a little,
    since new rows will not fall where the teacher has learned the answer by heart."""
    count = min(_LESSONS, _LESSONS_PER_ROW * len(rows))
    is_outlier = examples.is_outlier[rows]
    outliers = rng.choice(rows[is_outlier], round(_OUTLIER_SHARE * count)) if is_outlier.any() else rows[:0]
    others = at_most(rows[~is_outlier], min(_RANKED_ROWS, _RANKED_CELLS // examples.x.shape[1]), rng)
    by_doubt = others[np.argsort(-teacher(examples.x[others]), kind="stable")]
    ranks = len(others) * rng.random(count - len(outliers)) ** 3
    x = examples.x[np.concatenate([outliers, by_doubt[ranks.astype(int)]])]
    x[::2] += _JITTER * rng.standard_normal(x[::2].shape, np.float32)
    return x


def may_spare_rows(examples: Examples, labels: HeldOutLabels) -> bool:
    """Telling several normal classes apart takes every member, and few held-out rows cannot vouch for a cut."""
    return bool(np.sum(~examples.outlier) == 1 and labels.is_normal.sum() > 2 * _PASSED_ROWS)


def low_cut(quick: np.ndarray, full: np.ndarray, labels: HeldOutLabels, kinds: int) -> float:
    """The highest cut, of those tried, below which the quick score costs the held-out rows next to nothing."""
    normal = quick[labels.is_normal]
    passed = max(_PASSED_SHARE if kinds == 1 else _PASSED_SHARE_WITH_KINDS, _PASSED_ROWS / len(normal))
    while passed < 1:
        cut = min(float(np.quantile(normal, 1 - passed)), _PASSED_ODDS)
        if labels.ranks_as_well(np.where(quick < cut, quick, full), full):
            return cut
        passed *= 2
    return -np.inf


def high_cut(quick: np.ndarray, full: np.ndarray, labels: HeldOutLabels, low: float) -> float:
    """The lowest cut above which that holds too, both cuts taken together. Many held-out rows must lie above it."""
    for cut in _CERTAIN_ODDS:
        score = np.where((quick < low) | (quick > cut), quick, full)
        if np.sum(quick > cut) >= _CERTAIN_ROWS and labels.ranks_as_well(score, full):
            return cut
    return np.inf
