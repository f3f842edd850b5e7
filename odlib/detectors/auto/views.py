"""What the detectors without labelled outliers share. Each sums views that fail on different tables."""

from dataclasses import dataclass

import numpy as np

from odlib.detectors.novelty import normal_sample, rank_curve
from odlib.features.base import Examples
from odlib.kernels.curves import Curves
from odlib.kernels.dense import Dense
from odlib.kernels.tiles import Tiles

_LEAST_DEVIATION = 0.05
_DEVIATIONS_PER_DECADE = 1.5
_FIT_CELLS = 1_000_000
_STEPS = np.array([1, 2, 4, 8, 20, 100, 1e4])  # in standard deviations


def rows_to_fit(examples: Examples, rng: np.random.Generator) -> np.ndarray:
    """The positions of a shuffled sample."""
    return normal_sample(examples, rng, int(np.clip(_FIT_CELLS // examples.x.shape[1], 4000, 32_000)))


def squash_curves(centres: np.ndarray, deviations: np.ndarray, bend: float) -> Curves:
    """Standardise, and bend the tails beyond so many deviations, so that one column cannot drown the others."""
    z = np.r_[-_STEPS, 0, _STEPS] * bend / 2
    return Curves.through(
        (centre + z * deviation, bend * np.arcsinh(z / bend))
        for centre, deviation in zip(centres, deviations, strict=True)
    )


def value_space(rows: np.ndarray) -> Curves:
    """From rows that hold no outliers. A column may be constant in them: its other values are far out, but finitely."""
    return squash_curves(rows.mean(axis=0), rows.std(axis=0).clip(_LEAST_DEVIATION), bend=8)


def rank_space(rows: np.ndarray) -> Curves:
    return Curves.through(map(rank_curve, np.sort(rows.T)))


def fit_blend(views: np.ndarray, weights: np.ndarray) -> Dense:
    """The weighted mean of the (rows, views), each scaled by its spread, so that a median row scores 0."""
    views = views.astype(np.float64)
    low, middle, high = np.quantile(views, [0.1, 0.5, 0.9], axis=0)
    spreads = np.maximum(high - low, views.std(axis=0)).clip(0.01)  # the floors are for tables of mostly equal rows
    slopes = weights / weights.sum() / spreads
    return Dense.from_arrays(slopes[None], np.array([-slopes @ middle]))


@dataclass(frozen=True)
class EntityFloor:
    """With entities, one value far from its entity's usual one is enough, however ordinary the rest of the row is.

    The score becomes the higher of the largest z-score and the views' own, on a scale where 3 is one row in 100.
    """

    z_scores: Curves
    scale: Curves

    @classmethod
    def fit(cls, z_scores: Curves | None, scores: np.ndarray) -> EntityFloor | None:
        if z_scores is None:
            return None
        decades = np.linspace(0, np.log10(max(len(scores), 10)), 25)
        knots = np.quantile(scores, 1 - 10**-decades)
        doublings = np.arange(1, 25)
        knots = np.append(knots, knots[-1] + (np.ptp(knots) or 1) * (2.0**doublings - 1))
        levels = _DEVIATIONS_PER_DECADE * np.append(decades, decades[-1] + doublings)
        return cls(z_scores, Curves.through([(knots, levels)]))

    def __call__(self, x: Tiles, score: Tiles) -> Tiles:
        return np.maximum(self.scale(score), self.z_scores(x).max(axis=1, keepdims=True))
