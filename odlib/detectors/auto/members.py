"""A member of the default ensemble: an encoder and one of each voter, all trained without some of the labels."""

from collections.abc import Sequence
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

    def without(self, name: str) -> "Member":
        return Member(self.encoder, {other: voter for other, voter in self.voters.items() if other != name})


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
    full: dict[str, np.ndarray]
    first_pass: dict[str, np.ndarray]
    class_support: np.ndarray | None

    @classmethod
    def measure(cls, member: Member, examples: Examples, rows: np.ndarray) -> "MemberScores":
        x = to_tiles(examples.x[rows])
        code = member.encoder(x)
        votes = {name: voter.pool([voter(x, code)]) for name, voter in member.voters.items()}
        first_pass = {
            name: voter.first_pass(x, code) for name, voter in member.voters.items() if voter.first_pass_slope
        }
        support = class_support(votes)
        return cls(
            rows,
            full={name: vote.score[: len(rows)] for name, vote in votes.items()},
            first_pass={name: vote.score[: len(rows)] for name, vote in first_pass.items()},
            class_support=None if support is None else support[:, : len(rows)],
        )

    @classmethod
    def join(cls, parts: Sequence["MemberScores"]) -> "MemberScores":
        """The parts' rows, one after another."""
        supports = [part.class_support for part in parts if part.class_support is not None]
        return cls(
            np.concatenate([part.rows for part in parts]),
            full={name: np.concatenate([part.full[name] for part in parts]) for name in parts[0].full},
            first_pass={
                name: np.concatenate([part.first_pass[name] for part in parts]) for name in parts[0].first_pass
            },
            class_support=np.hstack(supports) if supports else None,
        )


@dataclass(frozen=True)
class TrainedMember:
    member: Member
    kept: bool
    held_out: MemberScores


def train_member(examples: Examples, number: int, encoder: Encoder, options: MethodOptions) -> TrainedMember:
    plan = plan_members(examples, options)[number]
    data = MemberData(examples, plan, encoder, options, np.random.default_rng([options.seed, number]))
    member = Member(encoder, {name: voter.fit(data) for name, voter in VOTERS.items()})
    return TrainedMember(member, plan.kept, MemberScores.measure(member, examples, plan.tested))
