"""A member of the default ensemble: an encoder and one of each voter, all trained without some of the labels."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.folds import plan_members
from odlib.detectors.auto.voters import VOTERS
from odlib.detectors.auto.voters.base import MemberData, Vote, Voter
from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.options import MethodOptions


@dataclass(frozen=True)
class Member:
    encoder: Encoder
    voters: dict[str, Voter]

    def votes(self, x: Tiles) -> dict[str, Vote]:
        code = self.encoder(x)
        return {name: voter(x, code) for name, voter in self.voters.items()}

    def only(self, names: Iterable[str]) -> Member:
        return Member(self.encoder, {name: self.voters[name] for name in names})


def pooled_votes(members: Sequence[Member], x: Tiles) -> dict[str, Vote]:
    """Each voter's vote over all the members."""
    by_member = [member.votes(x) for member in members]
    return {name: voter.pool([votes[name] for votes in by_member]) for name, voter in members[0].voters.items()}


def class_support(votes: dict[str, Vote]) -> np.ndarray | None:
    supports = [vote.class_support for vote in votes.values() if vote.class_support is not None]
    return reduce(np.add, supports) if supports else None


@dataclass(frozen=True)
class MemberScores:
    """What members said of rows that they never saw. The scores are by voter."""

    rows: np.ndarray
    scores: dict[str, np.ndarray]
    class_support: np.ndarray | None

    @classmethod
    def measure(cls, member: Member, examples: Examples, rows: np.ndarray) -> MemberScores:
        votes = pooled_votes([member], to_tiles(examples.x[rows]))
        support = class_support(votes)
        return cls(
            rows,
            scores={name: vote.score[: len(rows)] for name, vote in votes.items()},
            class_support=None if support is None else support[:, : len(rows)],
        )

    @classmethod
    def join(cls, parts: Sequence[MemberScores]) -> MemberScores:
        """The parts' rows, one after another."""
        supports = [part.class_support for part in parts if part.class_support is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            scores={name: np.concatenate([part.scores[name] for part in parts]) for name in parts[0].scores},
            class_support=np.hstack(supports) if supports else None,
        )


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    kept: bool
    held_out: MemberScores


def train_member(examples: Examples, number: int, options: MethodOptions) -> TrainedMember:
    from odlib.detectors.auto.tuning import tuned_layers

    plan = plan_members(examples, options)[number]
    rng = np.random.default_rng([options.seed, number])
    encoder = Encoder(tuned_layers(examples, plan.known, options, rng))
    data = MemberData(examples, plan, encoder, options, rng)
    for name, voter in VOTERS.items():
        if voter.suits(examples):
            data.voters[name] = voter.fit(data)
    member = Member(encoder, data.voters)
    return TrainedMember(member, plan.kept, MemberScores.measure(member, examples, plan.tested))
