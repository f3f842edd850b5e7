"""How far a reviewed row's label may spread, judged by a sample of the training rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from odlib.detectors.novelty import normal_sample, rank_curve
from odlib.features.base import Examples
from odlib.kernels.curves import Curves
from odlib.kernels.distances import nth_distance
from odlib.kernels.tiles import apply
from odlib.stats.scaling import column_scales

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
SMALLEST_RADIUS = 1e-3
_COMPARED = 1500  # reviewed rows with one label that are all compared with each other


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
    def fit(
        cls, examples: Examples, encode: Callable[[np.ndarray], np.ndarray], ignored: np.ndarray, seed: int
    ) -> ReferenceSample:
        """`encode` gives the examples at some positions as scoring would, without the noise of cross-fitting.

        `ignored` marks the features in which rows that are alike may differ widely.
        """
        random = np.random.default_rng(seed)
        normal_rows = int(np.clip(_CELLS // examples.x.shape[1], 1000, 4000))
        normal = encode(normal_sample(examples, random, normal_rows))
        scales = column_scales(normal)
        curves = map(_space_curve, np.sort(normal.T), scales.medians, scales.deviations, strict=True)
        flat = np.zeros(1), np.zeros(1)
        space = Curves.through(flat if is_ignored else curve for curve, is_ignored in zip(curves, ignored, strict=True))

        kinds = np.flatnonzero(examples.outlier)
        if not len(kinds):
            return cls(space, normal, normal[:0], examples.y[:0])
        rows_per_kind = max(normal_rows // 4 // len(kinds), 10)
        rows_by_kind = [np.flatnonzero(examples.y == kind) for kind in kinds]
        outliers = np.concatenate([random.permutation(rows)[:rows_per_kind] for rows in rows_by_kind])
        return cls(space, normal, encode(outliers), examples.y[outliers])

    def reference_points(self, flagged: np.ndarray) -> ReferencePoints:
        """`flagged` marks the normal rows that are alerts already. Without labels, those may be real outliers."""
        normal = self.normal if flagged.all() else self.normal[~flagged]
        return ReferencePoints(apply(self.space, normal), apply(self.space, self.outliers), self.kinds)


@dataclass(frozen=True)
class ReferencePoints:
    """The reference sample's rows as points in its space."""

    normal: np.ndarray
    outliers: np.ndarray
    kinds: np.ndarray

    def radii(self, alike: np.ndarray, wanted: np.ndarray, label: int, unlike: np.ndarray) -> np.ndarray:
        """How far a label spreads from the `wanted` of the reviewed points that have it. The `unlike` have another.

        The radius is 0 for an outlier that is the same as many normal rows: to flag it would flood the alerts.
        """
        points = alike[wanted]
        reach = np.maximum(_REACH * _to_second_nearest(alike)[wanted], self._normal_spacing / 2)
        to_unlike = nth_distance(points, unlike, 0)
        to_other_kinds = nth_distance(points, self.outliers[self.kinds != label], _TOLERATED)
        room = _MARGIN * np.minimum(to_unlike, to_other_kinds)
        radii = np.minimum(reach, room)

        if label == REVIEWED_NORMAL:
            # To silence alerts wrongly is the greater harm, so a false alarm's label spreads less.
            return np.minimum(radii, self._normal_spacing).clip(min=SMALLEST_RADIUS)
        return self._clear_of_normal_rows(points, radii, label)

    def _clear_of_normal_rows(self, points: np.ndarray, radii: np.ndarray, kind: int) -> np.ndarray:
        """The radii of outliers, shrunk until they cause few false alarms."""
        to_normal = nth_distance(points, self.normal, _TOLERATED)
        radii = np.minimum(radii, _MARGIN * to_normal).clip(min=SMALLEST_RADIUS)
        is_distinct = nth_distance(points, self.normal, _COMMON) > SMALLEST_RADIUS

        # Each pattern covers few normal rows, but together they may cover many. A trained kind may add none.
        allowed_false_alarms = 0 if kind in self.kinds else int(_FALSE_ALARMS * len(self.normal))
        radii_to_nearest_pattern = nth_distance(self.normal, points[is_distinct], 0, units=radii[is_distinct])
        widest_factor = np.sort(radii_to_nearest_pattern)[allowed_false_alarms]
        factor = np.clip(_OVERLAP * widest_factor, _LEAST_SHRUNK, 1)
        shrunk = (radii * factor).clip(min=SMALLEST_RADIUS)
        return np.where(is_distinct, shrunk, 0)

    @cached_property
    def _normal_spacing(self) -> float:
        """How far a normal row usually is from the nearest of 20 others."""
        if len(self.normal) < 2:
            return 0
        odd_rows = self.normal[1::2]
        twenty_even_rows = self.normal[:40:2]
        return float(np.median(nth_distance(odd_rows, twenty_even_rows, 0)))


def _to_second_nearest(points: np.ndarray) -> np.ndarray:
    """Of the other points. Many are first halved along their widest column, so the cost is not their number squared."""
    if len(points) <= _COMPARED:
        return nth_distance(points, points, min(2, len(points) - 1))  # the nearest is the point itself
    order = np.argsort(points[:, points.var(axis=0).argmax()], kind="stable")
    distances = np.empty(len(points))
    for half in np.array_split(order, 2):
        distances[half] = _to_second_nearest(points[half])
    return distances


def _space_curve(ordered: np.ndarray, median: float, deviation: float) -> tuple[np.ndarray, np.ndarray]:
    """Ranks plus compressed z-scores: by rank alone, a wild value is next to a merely high one."""
    rank_knots, ranks = rank_curve(ordered)
    far_knots = median + deviation * np.concatenate([-_STEPS, _STEPS])
    knots = np.concatenate([rank_knots, far_knots])
    z_scores = (knots - median) / deviation
    return knots, np.interp(knots, rank_knots, ranks) + np.arcsinh(z_scores / 2) / 2
