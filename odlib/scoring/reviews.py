"""Reviewed rows as the patterns of a PNN, which overrules the trained model close to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from odlib.detectors.novelty import normal_rows, rank_curve
from odlib.kernels.curves import Curves
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.parts import Detection, Examples, apply
from odlib.scoring.decision import NORMAL, Decision, Verdict

ORDINARY = -1  # the label of a reviewed row that is normal
_CELLS = 200_000  # of normal training rows kept
_FAR, _FAR_RANKS = np.array([4, 16, 64, 1e3, 1e6, 1e12]), np.array([0.1, 0.4, 1, 2, 4, 8])  # deviations, and worth
_SIGMAS = 6.0  # in a pattern's radius; so steep that overlapping patterns hardly reach further than one
_PEAK = _SIGMAS**2 / 2
_MARGIN = 0.9  # of the way to the rows of other classes
_TOLERATED = 2  # training rows of another class that a pattern may cover: their labels may be wrong
_REACH = 2.0  # times the distance to the second nearest reviewed row of the same class
_FALSE_ALARMS = 0.001  # the share of the normal training rows that a new kind's patterns may cover
_OVERLAP = 0.95  # leaves room for the sum of patterns to reach further than any one
_LEAST_SHRUNK = 0.5  # so that a few training rows that were of the kind all along cannot veto it
_SMALLEST = 1e-3


@dataclass(frozen=True)
class Background:
    """A sample of the training rows, which shows how far a reviewed row's label may spread.

    Distances are taken between the rows' ranks, not their extracted features: an encoder that was tuned to the known
    kinds may map a new kind onto the normal rows.
    """

    space: Curves
    normal: np.ndarray  # (rows, features), in the space
    outliers: np.ndarray
    kinds: np.ndarray  # the class of each outlier

    @classmethod
    def fit(cls, examples: Examples, seed: int) -> "Background":
        rng, most = np.random.default_rng(seed), int(np.clip(_CELLS // examples.x.shape[1], 1000, 4000))
        normal = normal_rows(examples, rng, most)
        space = Curves.through(map(_space_curve, np.sort(normal.T)))
        kinds = np.flatnonzero(examples.outlier)
        each = (rng.permutation(np.flatnonzero(examples.y == k))[: max(most // 4 // len(kinds), 10)] for k in kinds)
        outliers = examples.take(np.concatenate([np.empty(0, int), *each]))
        return cls(space, apply(space, normal), apply(space, outliers.x), outliers.y)

    def radii(self, points: np.ndarray, label: int, alike: np.ndarray, unlike: np.ndarray) -> np.ndarray:
        """How far the label of reviewed points spreads, given all the reviewed points with that label and another."""
        reach = _REACH * _nth_distance(points, alike, min(2, len(alike) - 1))
        rivals = [(unlike, 0), (self.outliers[self.kinds != label], _TOLERATED)]
        if label == ORDINARY:  # to silence alerts wrongly is the greater harm, so a false alarm's label spreads less
            reach = reach.clip(self._spread / 2, self._spread)
        else:
            reach = reach.clip(self._spread / 2)
            rivals.append((self.normal, _TOLERATED))
        room = np.min([_nth_distance(points, rows, tolerated) for rows, tolerated in rivals], axis=0)
        radii = np.minimum(reach, _MARGIN * room).clip(_SMALLEST)
        if label != ORDINARY:
            # Each pattern covers few normal rows, but together they may cover many. A trained kind may add none.
            allowed = 0 if label in self.kinds else int(_FALSE_ALARMS * len(self.normal))
            nearest = np.sort(_nth_distance(self.normal, points, 0, radii))
            radii = radii * np.clip(_OVERLAP * nearest[allowed], _LEAST_SHRUNK, 1)
        return radii.clip(_SMALLEST)

    @cached_property
    def _spread(self) -> float:
        """How far a normal row usually is from the nearest of 20 others."""
        return float(np.median(_nth_distance(self.normal[1::2], self.normal[:40:2], 0))) if len(self.normal) > 1 else 0


@dataclass(frozen=True)
class Reviews:
    """Every reviewed row once, and a pattern for each that the trained model gets wrong.

    As in Berthold and Diamond's dynamic decay adjustment, each pattern has its own width, which stops short of the
    rows of other classes. A class's log density is above 0 inside its patterns' radii.
    """

    x: np.ndarray  # (rows, features), encoded
    y: np.ndarray  # an outlier kind, or ORDINARY
    new_kinds: tuple[str, ...] = ()  # numbered on from the trained classes
    patterns: Patterns | None = None  # of class y + 1
    threshold: float = 0.0  # the trained one
    span: float = 0.0  # how far to either side of it a pattern moves the score

    def adding(self, x: np.ndarray, y: np.ndarray) -> "Reviews":
        """With more rows. Of equal rows the last one counts, so a review can be corrected. The order is not kept."""
        x, y = np.concatenate([self.x, x])[::-1] + np.float32(0), np.concatenate([self.y, y])[::-1]  # -0 + 0 = 0
        _, kept = np.unique(np.ascontiguousarray(x).view(f"V{x.itemsize * x.shape[1]}"), return_index=True)
        return replace(self, x=x[kept], y=y[kept].astype(np.int32))

    def taught(self, judge: Callable[[Tiles, int], Verdict], background: Background, decision: Decision) -> "Reviews":
        """With a pattern for each row that `judge`, the trained model, does not give its label."""
        verdict = judge(to_tiles(self.x), len(self.x))
        wrong = np.where(self.y == ORDINARY, verdict.is_outlier, ~verdict.is_outlier | (verdict.kind != self.y))
        if not wrong.any():
            return replace(self, patterns=None)
        points, radii = apply(background.space, self.x), np.zeros(len(self.y))
        for k in np.unique(self.y[wrong]):
            alike = self.y == k
            radii[wrong & alike] = background.radii(points[wrong & alike], k, points[alike], points[~alike])
        patterns = Patterns.of(points[wrong], _PEAK, radii[wrong] / _SIGMAS, self.y[wrong] + 1, int(self.y.max()) + 2)
        span = abs(decision.threshold - decision.normal_rows.threshold(0.5)) / 2 or 1.0
        return replace(self, patterns=patterns, threshold=decision.threshold, span=span)

    def overrule(self, verdict: Verdict, detection: Detection, points: Tiles, threshold: float) -> Verdict:
        """The verdict, changed for the rows inside a pattern's radius. `points` are in the background's space."""
        assert self.patterns is not None
        density = self.patterns.log_density(points)
        strength = density.max(axis=1).ravel() / _PEAK
        rows = np.flatnonzero(strength > 0)
        tile, lane = np.divmod(rows, points.shape[2])
        label = density[tile, :, lane].argmax(axis=1) - 1
        is_kind, strength = label != ORDINARY, np.minimum(strength[rows], 1)

        def moved(values: np.ndarray, middle: float, span: float) -> np.ndarray:
            values, up, down = values.astype(np.float64), middle + span * strength, middle - span * strength
            values[rows] = np.where(is_kind, np.maximum(values[rows], up), np.minimum(values[rows], down))
            return values

        score, kind = moved(verdict.score, self.threshold, self.span), verdict.kind.copy()
        flagged = score > threshold
        normal_kind = NORMAL if detection.normal_class is None else detection.normal_class[rows]
        kind[rows] = np.where(flagged[rows], np.where(is_kind, label, kind[rows]), normal_kind)
        probability = None if verdict.probability is None else moved(verdict.probability, 0.5, 0.45)
        return Verdict(score, flagged, kind, probability, verdict.novelty)


def _space_curve(ordered: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Ranks, continued past the training range so that a wild value is far from a merely extreme one."""
    knots, ranks = rank_curve(ordered)
    return np.r_[knots, knots[0] - _FAR, knots[-1] + _FAR], np.r_[ranks, ranks[0] - _FAR_RANKS, ranks[-1] + _FAR_RANKS]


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
