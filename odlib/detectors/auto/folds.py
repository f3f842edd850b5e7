"""Which rows each member of the ensemble learns from, and which it is tested on."""

from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples
from odlib.options import MethodOptions
from odlib.stats.splitters import StratifiedFolds

MEMBERS = 4


@dataclass(frozen=True)
class MemberPlan:
    number: int  # of its shard of the inliers
    known: list[np.ndarray]  # for each class, the rows that it may learn from
    tested: np.ndarray
    kept: bool  # whether it joins the model, or is trained only to be tested


def member_count(options: MethodOptions) -> int:
    return options.shards or MEMBERS


def plan_members(examples: Examples, options: MethodOptions) -> list[MemberPlan]:
    """Under cross-validation, each member is tested on the fold that it never saw.

    Where later rows are held out, the members learn from all periods, and one more that does not is tested for them.
    """
    count = member_count(options)
    folds = max(count, MEMBERS)

    def plan(number: int, train: np.ndarray, tested: np.ndarray, kept: bool) -> MemberPlan:
        known = [train[examples.y[train] == k] for k in range(len(examples.outlier))]
        return MemberPlan(number, known, tested, kept)

    splits = examples.splitter.splits(examples.y, folds, options.seed)
    if examples.splitter.cross_validates:
        return [plan(n, splits[n].train, splits[n].test, kept=True) for n in range(count)]
    random_splits = StratifiedFolds().splits(examples.y, folds, options.seed)
    members = [plan(n, random_splits[n].train, np.empty(0, int), kept=True) for n in range(count)]
    return members + [plan(0, split.train, split.test, kept=False) for split in splits]
