"""How far a reviewed row's label may spread, judged by a sample of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odlib.detectors.novelty import normal_sample, rank_curve
from odlib.features.base import Examples
from odlib.kernels.curves import Curves
from odlib.kernels.excursions import ColumnScales
from odlib.kernels.tiles import apply

REVIEWED_NORMAL = -1  # the label of a reviewed row that is normal
_CELLS = 200_000  # of normal training rows kept
_STEPS = np.array([2, 4, 8, 20, 100, 1e4, 1e12])  # in standard deviations
_REACH = 1.5  # times the distance to the second nearest reviewed row with the same label
_MARGIN = 0.9  # of the way to the rows of other classes
_TOLERATED = 2  # training rows of another class that a pattern may cover: their labels may be wrong
_COMMON = 10  # equal rows among the normal ones
_FALSE_ALARMS = 0.001  # the share of the normal training rows that a new kind's patterns may cover
_OVERLAP = 0.95  # leaves room for the sum of patterns to reach further than any one
_LEAST_SHRUNK = 0.5  # so that a few training rows that were of the kind all along cannot veto it
_SMALLEST = 1e-3


@dataclass(frozen=True)
class ReferenceSample:
    """Training rows that a model keeps, and the space in which reviewed rows are compared with them.

    The space comes from the columns, not from the extracted features: an encoder that was tuned to the known kinds
    may map a new kind onto the normal rows.
    """

    space: Curves
    normal: np.ndarray  # (rows, features), encoded
    outliers: np.ndarray
    kinds: np.ndarray  # the class of each outlier

    @classmethod
    def fit(cls, examples: Examples, encode: Callable[[np.ndarray], np.ndarray], seed: int) -> "ReferenceSample":
        """`encode` gives the examples at some positions as scoring would, without the noise of cross-fitting."""
        rng, most = np.random.default_rng(seed), int(np.clip(_CELLS // examples.x.shape[1], 1000, 4000))
        normal = encode(normal_sample(examples, rng, most))
        scales = ColumnScales.fit(normal)
        space = Curves.through(map(_space_curve, np.sort(normal.T), scales.medians, scales.deviations))
        kinds = np.flatnonzero(examples.outlier)
        if not len(kinds):
            return cls(space, normal, normal[:0], examples.y[:0])
        each = max(most // 4 // len(kinds), 10)
        outliers = np.concatenate([rng.permutation(np.flatnonzero(examples.y == k))[:each] for k in kinds])
        return cls(space, normal, encode(outliers), examples.y[outliers])

    def reference_points(self, flagged: np.ndarray) -> "ReferencePoints":
        """`flagged` marks the normal rows that are alerts already. Without labels, those may be real outliers."""
        normal = self.normal if flagged.all() else self.normal[~flagged]
        return ReferencePoints(apply(self.space, normal), apply(self.space, self.outliers), self.kinds)


@dataclass(frozen=True)
class ReferencePoints:
    """The background's rows as points in its space."""

    normal: np.ndarray
    outliers: np.ndarray
    kinds: np.ndarray

    def radii(self, points: np.ndarray, label: int, alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
        """How far the label of reviewed points spreads, given all the reviewed points with that label and another.

        The radius is 0 for an outlier that is the same as many normal rows: to flag it would flood the alerts.
        """
        reach = _REACH * _nth_distance(points, alike, min(2, len(alike) - 1))
        reach = reach.clip(self._spread / 2)
        others = self.outliers[self.kinds != label]
        room = np.minimum(_nth_distance(points, unlike, 0), _nth_distance(points, others, _TOLERATED))
        radii = np.minimum(reach, _MARGIN * room).clip(_SMALLEST)
        if (
            label == REVIEWED_NORMAL
        ):  # to silence alerts wrongly is the greater harm, so a false alarm's label spreads less
            return radii.clip(None, max(self._spread, _SMALLEST))

        radii = np.minimum(radii, _MARGIN * _nth_distance(points, self.normal, _TOLERATED)).clip(_SMALLEST)
        distinct = _nth_distance(points, self.normal, _COMMON) > _SMALLEST
        # Each pattern covers few normal rows, but together they may cover many. A trained kind may add none.
        allowed = 0 if label in self.kinds else int(_FALSE_ALARMS * len(self.normal))
        nearest = np.sort(_nth_distance(self.normal, points[distinct], 0, radii[distinct]))
        return distinct * (radii * np.clip(_OVERLAP * nearest[allowed], _LEAST_SHRUNK, 1)).clip(_SMALLEST)

    @cached_property
    def _spread(self) -> float:
        """How far a normal row usually is from the nearest of 20 others."""
        return float(np.median(_nth_distance(self.normal[1::2], self.normal[:40:2], 0))) if len(self.normal) > 1 else 0


def _space_curve(ordered: np.ndarray, median: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Ranks plus bent z-scores: by rank alone, a wild value is next to a merely high one."""
    knots, ranks = rank_curve(ordered)
    more = np.r_[knots, median + deviation * np.r_[-_STEPS, _STEPS]]
    return more, np.interp(more, knots, ranks) + np.arcsinh((more - median) / deviation / 2) / 2


def _nth_distance(rows: np.ndarray, others: np.ndarray, n: int, units: np.ndarray | float = 1.0) -> np.ndarray:
    """From each row to the nearest of the others but n, in each other's own unit; infinite if there is none."""
    if len(others) <= n:
        return np.full(len(rows), np.inf)
    others = others.astype(np.float64)
    norms, found = np.square(others).sum(axis=1), []
    for some in np.array_split(rows.astype(np.float64), 1 + len(rows) * len(others) // 2**21):
        squared = norms - 2 * some @ others.T + np.square(some).sum(axis=1, keepdims=True)
        found.append(np.partition(squared / np.square(units), n, axis=1)[:, n])
    return np.sqrt(np.concatenate(found).clip(0))
