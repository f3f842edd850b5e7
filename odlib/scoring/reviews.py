"""Reviewed rows as the patterns of a PNN, which overrules the trained model close to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.parts import Detection, apply
from odlib.scoring.background import ORDINARY, Background
from odlib.scoring.decision import NORMAL, Decision, Verdict

_SIGMAS = 6.0  # in a pattern's radius; so steep that overlapping patterns hardly reach further than one
_PEAK = _SIGMAS**2 / 2

Judge = Callable[[Tiles, int], Verdict]


@dataclass(frozen=True)
class Reviews:
    """Every reviewed row once, and a pattern for each that the trained model gets wrong.

    Each pattern has its own width, which stops short of the rows of other classes.
    A class's log density is above 0 inside its patterns' radii.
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

    def misjudged(self, judge: Judge) -> np.ndarray:
        """For each row, whether a model's verdict differs from its label."""
        verdict = judge(to_tiles(self.x), len(self.x))
        return np.where(self.y == ORDINARY, verdict.is_outlier, ~verdict.is_outlier | (verdict.kind != self.y))

    def taught(self, judge: Judge, background: Background, decision: Decision) -> "Reviews":
        """With a pattern for each row that `judge`, the trained model, does not give its label."""
        wrong = self.misjudged(judge)
        rivals = background.rivals(judge(to_tiles(background.normal), len(background.normal)).is_outlier)
        points, radii = apply(background.space, self.x), np.zeros(len(self.y))
        for k in np.unique(self.y[wrong]):
            alike = self.y == k
            radii[wrong & alike] = rivals.radii(points[wrong & alike], k, points[alike], points[~alike])
        if not (used := radii > 0).any():
            return replace(self, patterns=None)
        patterns = Patterns.of(points[used], _PEAK, radii[used] / _SIGMAS, self.y[used] + 1, int(self.y.max()) + 2)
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
