"""The default detector with labels: the members' votes, weighed by how well they did on rows they never saw."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from odlib.auto.encoder import TunedEncoder
from odlib.auto.members import Member, Opinion, Trained, train_member
from odlib.errors import OdlibError
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.options import MethodOptions
from odlib.parts import UNLABELLED, Detection, Examples, HeldOut
from odlib.scoring.calibration import logistic_fit
from odlib.scoring.decision import table_weights

_USUAL_SLOPES, _PULL = np.array([0.25, 0.35, 0.6]), 20.0
_USUAL_SCREEN_SLOPES = np.array([0.35, 0.6])
# The screen passes on this share of the normal rows, or this many of the held-out ones, and any row with this chance.
_PASSED_SHARE, _PASSED_ROWS, _PASSED_CHANCE = 0.04, 2000, 0.01


@dataclass(frozen=True)
class Blend:
    """Votes to log-odds at the table's class balance."""

    slopes: tuple[float, ...]
    intercept: float

    @classmethod
    def fit(cls, votes: Sequence[np.ndarray], held: Examples, weights: np.ndarray, usual: np.ndarray) -> "Blend":
        known = held.y != UNLABELLED
        matrix = np.column_stack(votes)[known].astype(np.float64)
        slopes, intercept = logistic_fit(matrix, held.is_outlier[known], weights[known], usual, _PULL)
        return cls(tuple(slopes.tolist()), intercept)

    def __call__(self, votes: Sequence[np.ndarray]) -> np.ndarray:
        return sum((slope * vote for slope, vote in zip(self.slopes, votes, strict=True)), np.float32(self.intercept))


@dataclass(frozen=True)
class Ensemble:
    """The first member's PNN and boosted trees screen every row. Clearly normal rows keep that score, and the others
    are put to all members. Both scores are log-odds, so they rank together."""

    members: tuple[Member, ...]
    outlier: np.ndarray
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
        opinion, held = Opinion.joined([result.opinion for result in results]), examples.take(rows)
        if not held.is_normal.any():
            raise OdlibError("Each normal class has a single row. Label more normal rows, or train without --label.")
        votes, weights = opinion.votes(outlier), table_weights(examples, rows)
        screen = Blend.fit(votes[:2], held, weights, _USUAL_SCREEN_SLOPES)
        blend = Blend.fit(votes, held, weights, _USUAL_SLOPES)
        screened = screen(votes[:2])
        # Telling several normal classes apart takes every member.
        clearly_normal = _clearly_normal(screened[held.is_normal]) if np.sum(~outlier) == 1 else -np.inf
        score = np.where(screened < clearly_normal, screened, blend(votes))
        ensemble = cls(tuple(result.member for result in results), outlier, screen, clearly_normal, blend)
        return ensemble, HeldOut(rows, Detection(score, *_likeliest(opinion.support(outlier), outlier)))

    def __call__(self, x: Tiles, features: Tiles) -> Detection:
        if self.clearly_normal == -np.inf:
            return self._consult(x)
        first = self.members[0]
        pnn, shares = first.network(features)
        score, classes = self.screen([pnn, first.boosted(x).ravel()]), _likeliest(shares, self.outlier)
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
        classes = _likeliest(opinion.support(self.outlier), self.outlier)
        return Detection(self.blend(opinion.votes(self.outlier)), *classes)


def _clearly_normal(screened: np.ndarray) -> float:
    passed = max(_PASSED_SHARE, _PASSED_ROWS / len(screened))
    return min(float(np.quantile(screened, 1 - passed)), float(np.log(_PASSED_CHANCE))) if passed < 1 else -np.inf


def _likeliest(support: np.ndarray, outlier: np.ndarray) -> list[np.ndarray]:
    """The normal class and the outlier kind with the most support."""
    sides = map(np.flatnonzero, (~outlier, outlier))
    return [side[support[side].argmax(axis=0)] if len(side) > 1 else side.repeat(support.shape[1]) for side in sides]
