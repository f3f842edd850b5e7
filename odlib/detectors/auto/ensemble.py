"""The default detector with labels: the members' votes, weighed by how well they did on rows they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.auto.blending import Blend, HeldOutLabels
from odlib.detectors.auto.first_pass import DistilledTrees, OpeningVotes, high_cut, low_cut, may_spare_rows
from odlib.detectors.auto.folds import plan_members
from odlib.detectors.auto.members import Member, MemberScores, TrainedMember, class_support, pooled_votes, train_member
from odlib.detectors.auto.voters.base import Vote
from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles, apply, take_tiles, to_tiles
from odlib.options import MethodOptions
from odlib.threads import in_threads


@dataclass(frozen=True)
class Ensemble:
    """A first pass scores every row. Rows that it finds clearly normal or clearly outlying keep that score, and the
    others are put to all members. Both scores are log-odds, so they rank together."""

    needs_labels: ClassVar[bool] = True

    members: tuple[Member, ...]
    outlier: np.ndarray
    blend: Blend
    first_pass: DistilledTrees | OpeningVotes | None = None
    # The first pass's log-odds below which, and above which, a row goes no further.
    clearly_normal: float = -np.inf
    clearly_outlying: float = np.inf

    @classmethod
    def jobs(
        cls, examples: Examples, extractor: Any, options: MethodOptions
    ) -> Sequence[Callable[[Examples], TrainedMember]]:
        members = len(plan_members(examples, options))
        return [partial(train_member, number=number, options=options) for number in range(members)]

    @classmethod
    def merge(
        cls, results: Sequence[TrainedMember], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple[Ensemble, HeldOut]:
        voters = results[0].member.voters
        held_out = MemberScores.join([result.held_out for result in results])
        labels = HeldOutLabels.from_examples(examples, held_out.rows)

        usual_slopes = {name: voter.usual_slope for name, voter in voters.items()}
        scores = held_out.scores
        blend = labels.fit_blend(scores, usual_slopes)
        for costly in (name for name, voter in voters.items() if voter.is_costly):
            other_scores = {name: score for name, score in scores.items() if name != costly}
            cheaper = labels.fit_blend(other_scores, usual_slopes)
            if labels.ranks_as_well(cheaper(other_scores), blend(scores)):
                blend = cheaper
                scores = other_scores

        members = tuple(result.member.only(scores) for result in results if result.kept)
        ensemble = cls(members, examples.outlier, blend)
        detection = ensemble._detection(Vote(blend(scores), held_out.class_support))
        if may_spare_rows(examples, labels):
            first_pass, quick = ensemble._distil(results, examples, options.seed)
            ensemble = ensemble._with_first_pass(first_pass, quick, detection.score, labels)
            spared = np.flatnonzero(~ensemble._is_doubtful(quick))
            detection.put(spared, ensemble._detection(first_pass.vote(quick[spared])))
        return ensemble, HeldOut(held_out.rows, detection)

    def _distil(
        self, results: Sequence[TrainedMember], examples: Examples, seed: int
    ) -> tuple[DistilledTrees, np.ndarray]:
        """The first pass, and its like for the held-out rows: scores by trees that imitate only the member that was
        tested on those rows, and that never saw them either."""
        tested = [result for result in results if len(result.held_out.rows)]
        teachers = [replace(self, members=(result.member.only(self.blend.slopes),)) for result in tested]
        hidden = [result.held_out.rows for result in tested]

        def imitate(task: tuple[Ensemble, np.ndarray]) -> DistilledTrees:
            teacher, unseen = task
            rows = np.delete(np.arange(len(examples.y)), unseen)
            return DistilledTrees.fit(teacher._log_odds, examples, rows, np.random.default_rng(seed))

        first_pass, *students = in_threads(imitate, [(self, np.empty(0, int)), *zip(teachers, hidden, strict=True)])
        quick = [apply(student.forest, examples.x[rows]) for student, rows in zip(students, hidden, strict=True)]
        return first_pass, np.concatenate(quick)[:, 0]

    def _with_first_pass(
        self, first_pass: DistilledTrees, quick: np.ndarray, full: np.ndarray, labels: HeldOutLabels
    ) -> Ensemble:
        kinds = int(self.outlier.sum())
        low = low_cut(quick, full, labels, kinds)
        # Naming one of several kinds takes the members.
        high = high_cut(quick, full, labels, low) if kinds == 1 else np.inf
        if low == -np.inf and high == np.inf:
            return self
        return replace(self, first_pass=first_pass, clearly_normal=low, clearly_outlying=high)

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
        if self.first_pass is None:
            return self._ask_all(x)
        detection = self._detection(self.first_pass(x))
        passed = np.flatnonzero(self._is_doubtful(detection.score))
        if len(passed):
            # Rows that score alike take much the same paths, so in this order the tree walker skips more.
            passed = passed[np.argsort(detection.score[passed])]
            detection.put(passed, self._ask_all(take_tiles(x, passed)))
        return detection

    def _is_doubtful(self, quick: np.ndarray) -> np.ndarray:
        return (quick >= self.clearly_normal) & (quick <= self.clearly_outlying)

    def _log_odds(self, matrix: np.ndarray) -> np.ndarray:
        return apply(lambda x: self._ask_all(x).score.reshape(-1, 1, WIDTH), matrix)[:, 0]

    def _ask_all(self, x: Tiles) -> Detection:
        votes = pooled_votes(self.members, x)
        score = self.blend({name: vote.score for name, vote in votes.items()})
        return self._detection(Vote(score, class_support(votes)))

    def _detection(self, vote: Vote) -> Detection:
        def likeliest(classes: np.ndarray) -> np.ndarray:
            best = 0 if vote.class_support is None or len(classes) == 1 else vote.class_support[classes].argmax(axis=0)
            return np.full(len(vote.score), classes[best], np.int16)

        return Detection(vote.score, likeliest(np.flatnonzero(~self.outlier)), likeliest(np.flatnonzero(self.outlier)))
