"""What a voter learns from, and what it gives."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from typing import ClassVar, Protocol, Self

import numpy as np

from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.folds import MemberPlan
from odlib.detectors.auto.voters.tree_data import TreeData
from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles
from odlib.options import MethodOptions


@dataclass(frozen=True)
class Vote:
    """One entry per row, the tiles' padding included."""

    score: np.ndarray  # once pooled, roughly the log-odds of an outlier
    # (classes, rows): the higher, the likelier the class within its side, normal or outlier. Voters' supports add up.
    class_support: np.ndarray | None = None


@dataclass(frozen=True)
class MemberData:
    """All that one member's voters learn from."""

    examples: Examples
    plan: MemberPlan
    encoder: Encoder
    options: MethodOptions
    rng: np.random.Generator
    voters: dict[str, Voter] = field(default_factory=dict)  # those that are fitted so far

    @cached_property
    def tree_data(self) -> TreeData:
        return TreeData.draw(self.examples, self.plan.known, self.rng)


class Voter(Protocol):
    """Subclass it to get the defaults. `x` is the encoded rows, and `code` is their code by the member's encoder."""

    usual_slope: ClassVar[float]  # its weight in the blend, until held-out rows show a better one

    @classmethod
    def suits(cls, examples: Examples) -> bool:
        return True

    @classmethod
    def fit(cls, data: MemberData) -> Self: ...

    def __call__(self, x: Tiles, code: Tiles) -> Vote: ...

    def pool(self, votes: Sequence[Vote]) -> Vote:
        """One vote from those that this voter gave in each member."""
        return mean_vote(votes)

    @property
    def is_costly(self) -> bool:
        """Whether it should be dropped unless it helps on held-out rows."""
        return False


def mean_vote(votes: Sequence[Vote]) -> Vote:
    score = _mean([vote.score for vote in votes])
    supports = [vote.class_support for vote in votes if vote.class_support is not None]
    return Vote(score, _mean(supports) if supports else None)


def _mean(arrays: Sequence[np.ndarray]) -> np.ndarray:
    return reduce(np.add, arrays) / len(arrays)
