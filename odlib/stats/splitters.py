"""Dividing rows into those that a model learns from and those that it is tested on.

Training, the outlier rates of levels, the papers' methods and `odlib evaluate` all divide rows through a `Splitter`.
`y` is each row's class, or UNLABELLED. The training side of every split holds every class.
"""

from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar, Protocol

import numpy as np

from odlib.stats.sampling import UNLABELLED, Seed

_NEVER_TESTED = -1


@dataclass(frozen=True)
class Split:
    """Row numbers, in rising order."""

    train: np.ndarray
    test: np.ndarray


class Splitter(Protocol):
    # Whether each of its models learns from most of the table, the latest rows included, and so is fit to be kept.
    cross_validates: ClassVar[bool] = False

    def splits(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        """Splits whose test rows stand for the rows that will be scored: `count` of them, if it cross-validates."""

    def cross_fitting(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        """Splits for computing a feature from other rows' labels. None shows a test row of `splits` its own kin."""
        return self.splits(y, count, seed)

    def testable_rows(self, y: np.ndarray) -> np.ndarray:
        """The rows that stand for those that will be scored."""
        if self.cross_validates:
            return np.arange(len(y))
        return np.concatenate([split.test for split in self.splits(y, 1, 0)])


@dataclass(frozen=True)
class StratifiedFolds(Splitter):
    """Random folds, with every class spread evenly. A class that only one row or group has is never tested."""

    cross_validates: ClassVar[bool] = True

    groups: np.ndarray | None = None  # rows with the same number stay in one fold

    def splits(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        groups, strata = _groups_and_strata(y, self.groups)
        folds = np.full(len(strata), _NEVER_TESTED)
        dealt = 0  # each class starts where the last one ended, so that small classes do not pile up in the first folds
        for members in _shuffled_classes(strata, seed):
            folds[members] = (dealt + np.arange(len(members))) % count
            dealt += len(members)
        unlabelled = np.flatnonzero(strata == UNLABELLED)
        folds[unlabelled] = unlabelled % count
        return [_with_every_class(y, folds[groups] != fold, folds[groups] == fold) for fold in range(count)]


@dataclass(frozen=True)
class RandomHoldOut(Splitter):
    """One split, which tests on a share of each class."""

    share: float
    groups: np.ndarray | None = None  # rows with the same number stay on one side

    def splits(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        groups, strata = _groups_and_strata(y, self.groups)
        tested = np.zeros(len(strata), bool)
        for members in _shuffled_classes(strata, seed):
            size = np.clip(round(self.share * len(members)), 1, len(members) - 1)
            tested[members[:size]] = True
        return [_with_every_class(y, ~tested[groups], tested[groups])]


@dataclass(frozen=True)
class LaterRows(Splitter):
    """Tests on the rows from each start to the next, after training on those that are older than it by the gap.

    A row with no time is on neither side. The first row of a class that has no earlier one trains all the same.
    """

    times: np.ndarray
    starts: tuple[float, ...]  # rising
    gap: float = 0.0

    def splits(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        splits = []
        for start, end in pairwise([*self.starts, np.inf]):
            earlier = self.times < start - self.gap
            for missing in np.setdiff1d(y[y != UNLABELLED], y[earlier]):
                rows = np.flatnonzero(y == missing)
                earlier[rows[np.argsort(self.times[rows])[0]]] = True
            tested = (self.times >= start) & (self.times < end) & ~earlier
            splits.append(Split(np.flatnonzero(earlier), np.flatnonzero(tested)))
        return splits

    def cross_fitting(self, y: np.ndarray, count: int, seed: Seed) -> list[Split]:
        """Each row is tested once, and trains on rows at least the gap away. No training row comes from the latest.

        The earlier rows are cut into `count` periods. A burst of one card's rows then falls in one period, so its
        rows do not learn each other's labels.
        """
        start = self.starts[0]
        earlier = self.times < start - self.gap
        cuts = np.quantile(self.times[earlier], np.arange(1, count) / count, method="higher")
        edges = np.unique([-np.inf, *cuts, start - self.gap, start, np.inf])
        splits = []
        for first, end in pairwise(edges):
            inside = (self.times >= first) & (self.times < end)
            apart = (self.times < first - self.gap) | (self.times >= end + self.gap)
            splits.append(Split(np.flatnonzero(earlier & apart), np.flatnonzero(inside)))
        return [*splits, Split(np.flatnonzero(earlier), np.flatnonzero(np.isnan(self.times)))]


def _groups_and_strata(y: np.ndarray, groups: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
    """Each row's group, numbered from 0, and the rarest class in each group."""
    if groups is None:
        return np.arange(len(y)), y
    _, groups = np.unique(groups, return_inverse=True)
    class_sizes = np.append(np.bincount(y[y != UNLABELLED]), len(y) + 1)  # unlabelled rows come last
    rarest_first = np.argsort(class_sizes[y], kind="stable")
    _, firsts = np.unique(groups[rarest_first], return_index=True)
    return groups, y[rarest_first[firsts]]


def _shuffled_classes(y: np.ndarray, seed: Seed) -> list[np.ndarray]:
    """The members of each class that has two or more."""
    rng = np.random.default_rng(seed)
    members = (np.flatnonzero(y == k) for k in np.unique(y[y != UNLABELLED]))
    return [rng.permutation(rows) for rows in members if len(rows) > 1]


def _with_every_class(y: np.ndarray, train: np.ndarray, test: np.ndarray) -> Split:
    """From masks. A class whose rows all fall among the test rows is trained on instead."""
    missing = np.setdiff1d(y[y != UNLABELLED], y[train])
    moved = np.isin(y, missing)
    return Split(np.flatnonzero(train | moved), np.flatnonzero(test & ~moved))
