"""The default detector with labels: the members' votes, weighed by how well they did on rows they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.auto.blending import Blend, HeldOutLabels
from odlib.detectors.auto.encoder import TunedEncoder
from odlib.detectors.auto.members import Member, MemberScores, TrainedMember, class_support, pooled_votes, train_member
from odlib.detectors.auto.voters.base import Vote
from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles, take_rows, to_tiles
from odlib.options import MethodOptions

# The first pass sends on at least this share of the normal rows, this many of the held-out ones, and these log-odds.
_PASSED_SHARE, _PASSED_ROWS, _PASSED_ODDS = 0.03, 2000, -2.5


@dataclass(frozen=True)
class Ensemble:
    """In a first pass, the first member's quick votes score every row. Clearly normal rows keep that score, and the
    others are put to all members. Both scores are log-odds, so they rank together."""

    needs_labels: ClassVar[bool] = True

    members: tuple[Member, ...]
    outlier: np.ndarray
    first_pass: Blend
    clearly_normal: float  # the first pass's log-odds below which a row goes no further
    blend: Blend

    @classmethod
    def jobs(
        cls, examples: Examples, extractor: TunedEncoder, options: MethodOptions
    ) -> Sequence[Callable[[Examples], TrainedMember]]:
        job = partial(train_member, options=options)
        return [partial(job, number=n, encoder=encoder) for n, encoder in enumerate(extractor.encoders)]

    @classmethod
    def merge(
        cls, results: Sequence[TrainedMember], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple["Ensemble", HeldOut]:
        members = [result.member for result in results if result.kept]
        voters = members[0].voters
        held_out = MemberScores.join([result.held_out for result in results])
        labels = HeldOutLabels.from_examples(examples, held_out.rows)

        usual_slopes = {name: voter.usual_slope for name, voter in voters.items()}
        scores = held_out.full
        blend = labels.fit_blend(scores, usual_slopes)
        for costly in (name for name, voter in voters.items() if voter.is_costly and not voter.first_pass_slope):
            other_scores = {name: score for name, score in scores.items() if name != costly}
            cheaper = labels.fit_blend(other_scores, usual_slopes)
            if labels.ranks_as_well(cheaper(other_scores), blend(scores)):
                members = [member.without(costly) for member in members]
                blend = cheaper
                scores = other_scores

        first_pass_slopes = {name: voter.first_pass_slope for name, voter in voters.items()}
        first_pass = labels.fit_blend(held_out.first_pass, first_pass_slopes)
        quick_score = first_pass(held_out.first_pass)
        full_score = blend(scores)
        # Telling several normal classes apart takes every member.
        one_normal_class = np.sum(~examples.outlier) == 1
        clearly_normal = _clearly_normal(quick_score, full_score, labels) if one_normal_class else -np.inf

        ensemble = cls(tuple(members), examples.outlier, first_pass, clearly_normal, blend)
        score = np.where(quick_score < clearly_normal, quick_score, full_score)
        return ensemble, HeldOut(held_out.rows, ensemble._detection(score, held_out.class_support))

    @property
    def highest_class(self) -> int:
        return len(self.outlier) - 1

    def check(self) -> None:
        check_array(self.outlier, bool, None)
        for member in self.members:
            check_that(member.voters.keys() == self.blend.slopes.keys(), "a member lacks a voter, or has one too many")
        # A trial row may stop at the first pass.
        width = self.members[0].encoder.layers[0].weights.shape[1]
        check_that(self._ask_all(to_tiles(np.zeros((1, width)))).score.shape == (WIDTH,), "a vote has the wrong shape")

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        if self.clearly_normal == -np.inf:
            return self._ask_all(x)
        voters = self.members[0].voters
        votes = {name: voters[name].first_pass(x, features) for name in self.first_pass.slopes}
        detection = self._blended(self.first_pass, votes)
        passed = np.flatnonzero(detection.score >= self.clearly_normal)
        if len(passed):
            # Rows that score alike take much the same paths, so in this order the tree walker skips more.
            passed = passed[np.argsort(detection.score[passed])]
            detection.put(passed, self._ask_all(to_tiles(take_rows(x, passed))))
        return detection

    def _ask_all(self, x: Tiles) -> Detection:
        return self._blended(self.blend, pooled_votes(self.members, x))

    def _blended(self, blend: Blend, votes: dict[str, Vote]) -> Detection:
        score = blend({name: vote.score for name, vote in votes.items()})
        return self._detection(score, class_support(votes))

    def _detection(self, score: np.ndarray, support: np.ndarray | None) -> Detection:
        def likeliest(classes: np.ndarray) -> np.ndarray:
            if support is None or len(classes) == 1:
                return np.full(len(score), classes[0])
            return classes[support[classes].argmax(axis=0)]

        return Detection(score, likeliest(np.flatnonzero(~self.outlier)), likeliest(np.flatnonzero(self.outlier)))


def _clearly_normal(quick_score: np.ndarray, full_score: np.ndarray, labels: HeldOutLabels) -> float:
    """The highest cut, of those tried, that costs the held-out rows next to no average precision."""
    normal = quick_score[labels.is_normal]
    passed = max(_PASSED_SHARE, _PASSED_ROWS / max(len(normal), 1))
    while passed < 1:
        cut = min(float(np.quantile(normal, 1 - passed)), _PASSED_ODDS)
        if labels.ranks_as_well(np.where(quick_score < cut, quick_score, full_score), full_score):
            return cut
        passed *= 2
    return -np.inf
