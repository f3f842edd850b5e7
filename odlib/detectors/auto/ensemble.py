"""The default detector with labels: the members' votes, weighed by how well they did on rows they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np

from odlib.detectors.auto.blending import Blend, HeldOutLabels
from odlib.detectors.auto.encoder import TunedEncoder
from odlib.detectors.auto.members import Member, Opinion, Trained, train_member
from odlib.detectors.auto.voters import RandomTrees
from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.options import MethodOptions
from odlib.stats.sampling import UNLABELLED

_USUAL_SLOPES = np.array([0.25, 0.35, 0.6])
_USUAL_SCREEN_SLOPES = np.array([0.35, 0.8])
# The screen passes on at least this share of the normal rows, this many of the held-out ones, and these log-odds.
_PASSED_SHARE, _PASSED_ROWS, _PASSED_ODDS = 0.03, 2000, -2.5
_MANY_SPLITS = 8000


@dataclass(frozen=True)
class Ensemble:
    """The first member's PNN and opening trees screen every row. Clearly normal rows keep that score, and the others
    are put to all members. Both scores are log-odds, so they rank together."""

    needs_labels: ClassVar[bool] = True

    members: tuple[Member, ...]
    outlier: np.ndarray
    sizes: np.ndarray  # the examples of each class
    screen: Blend
    clearly_normal: float  # the screen's log-odds below which a row goes no further
    blend: Blend

    @classmethod
    def jobs(
        cls, examples: Examples, extractor: TunedEncoder, options: MethodOptions
    ) -> Sequence[Callable[[Examples], Trained]]:
        return [partial(train_member, number=n, encoder=e, options=options) for n, e in enumerate(extractor.encoders)]

    @classmethod
    def merge(
        cls, results: Sequence[Trained], examples: Examples, extractor: Any, options: MethodOptions
    ) -> tuple["Ensemble", HeldOut]:
        rows, outlier = np.concatenate([result.rows for result in results]), examples.outlier
        members, opinion = [result.member for result in results], Opinion.joined([result.opinion for result in results])
        truth, votes = HeldOutLabels.from_examples(examples, rows), opinion.votes(outlier)
        blend = truth.blend(votes, _USUAL_SLOPES)
        # On a noisy table the random trees grow large, and would take most of the scoring time for nothing.
        if len(outlier) == 2 and len(members[0].random.forest.features) > _MANY_SPLITS:
            without = truth.blend(votes[:2], _USUAL_SLOPES[:2])
            if truth.as_good(without(votes), blend(votes)):
                members, blend = [replace(member, random=RandomTrees.abstaining()) for member in members], without
        screen = truth.blend([opinion.pnn, opinion.opening], _USUAL_SCREEN_SLOPES)
        screened, blended = screen([opinion.pnn, opinion.opening]), blend(votes)
        # Telling several normal classes apart takes every member.
        clearly_normal = _clearly_normal(screened, blended, truth) if np.sum(~outlier) == 1 else -np.inf
        score = np.where(screened < clearly_normal, screened, blended)
        sizes = np.bincount(examples.y[examples.y != UNLABELLED])
        held_out = HeldOut(rows, Detection(score, *_likeliest(opinion.support(outlier, sizes), outlier)))
        return cls(tuple(members), outlier, sizes, screen, clearly_normal, blend), held_out

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        if self.clearly_normal == -np.inf:
            return self._consult(x)
        first = self.members[0]
        pnn, shares = first.network(features)
        score, classes = self.screen([pnn, first.opening(x).ravel()]), _likeliest(shares, self.outlier)
        passed = np.flatnonzero(score >= self.clearly_normal)
        if len(passed):
            found = self._consult(to_tiles(x[passed // WIDTH, :, passed % WIDTH]))
            for whole, part in zip((score, *classes), vars(found).values(), strict=True):
                whole[passed] = part[: len(passed)]
        return Detection(score, *classes)

    def opinion(self, x: Tiles) -> Opinion:
        """The mean of all members' opinions, padding included."""
        return Opinion.mean([member(x) for member in self.members])

    def _consult(self, x: Tiles) -> Detection:
        opinion = self.opinion(x)
        classes = _likeliest(opinion.support(self.outlier, self.sizes), self.outlier)
        return Detection(self.blend(opinion.votes(self.outlier)), *classes)


def _clearly_normal(screened: np.ndarray, blended: np.ndarray, truth: HeldOutLabels) -> float:
    """The highest cut, of those tried, that costs the held-out rows next to no average precision."""
    normal = screened[truth.is_normal]
    passed = max(_PASSED_SHARE, _PASSED_ROWS / max(len(normal), 1))
    while passed < 1:
        cut = min(float(np.quantile(normal, 1 - passed)), _PASSED_ODDS)
        if truth.as_good(np.where(screened < cut, screened, blended), blended):
            return cut
        passed *= 2
    return -np.inf


def _likeliest(support: np.ndarray, outlier: np.ndarray) -> list[np.ndarray]:
    """The normal class and the outlier kind with the most support."""
    sides, rows = map(np.flatnonzero, (~outlier, outlier)), support.shape[1]
    return [side[support[side].argmax(axis=0)] if len(side) > 1 else np.full(rows, side[0]) for side in sides]
