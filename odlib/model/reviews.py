"""Reviewed rows as the patterns of a PNN, which overrules the trained model close to them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from odlib.detectors.base import Detection
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, apply, to_tiles
from odlib.model.decision import NORMAL, Decision, Predictions
from odlib.model.reference_sample import REVIEWED_NORMAL, ReferenceSample

_SIGMAS = 6.0  # in a pattern's radius; so steep that overlapping patterns hardly reach further than one
_PEAK = _SIGMAS**2 / 2

Predictor = Callable[[Tiles, int], Predictions]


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

    def misjudged(self, predict: Predictor) -> np.ndarray:
        """For each row, whether a model's verdict differs from its label."""
        predictions = predict(to_tiles(self.x), len(self.x))
        return np.where(
            self.y == REVIEWED_NORMAL, predictions.is_outlier, ~predictions.is_outlier | (predictions.kind != self.y)
        )

    def taught(self, predict: Predictor, reference_sample: ReferenceSample, decision: Decision) -> "Reviews":
        """With a pattern for each row that `judge`, the trained model, does not give its label."""
        wrong = self.misjudged(predict)
        reference_points = reference_sample.reference_points(
            predict(to_tiles(reference_sample.normal), len(reference_sample.normal)).is_outlier
        )
        points, radii = apply(reference_sample.space, self.x), np.zeros(len(self.y))
        for k in np.unique(self.y[wrong]):
            alike = self.y == k
            radii[wrong & alike] = reference_points.radii(points[wrong & alike], k, points[alike], points[~alike])
        if not (used := radii > 0).any():
            return replace(self, patterns=None)
        patterns = Patterns.from_arrays(
            points[used], _PEAK, radii[used] / _SIGMAS, self.y[used] + 1, int(self.y.max()) + 2
        )
        span = abs(decision.threshold - decision.normal_rows.threshold(0.5)) / 2 or 1.0
        return replace(self, patterns=patterns, threshold=decision.threshold, span=span)

    def overrule(self, predictions: Predictions, detection: Detection, points: Tiles, threshold: float) -> Predictions:
        """The verdict, changed for the rows inside a pattern's radius. `points` are in the background's space."""
        assert self.patterns is not None
        density = self.patterns.log_density(points)
        strength = density.max(axis=1).ravel() / _PEAK
        rows = np.flatnonzero(strength > 0)
        tile, lane = np.divmod(rows, points.shape[2])
        label = density[tile, :, lane].argmax(axis=1) - 1
        is_kind, strength = label != REVIEWED_NORMAL, np.minimum(strength[rows], 1)

        def moved(values: np.ndarray, middle: float, span: float) -> np.ndarray:
            values, up, down = values.astype(np.float64), middle + span * strength, middle - span * strength
            values[rows] = np.where(is_kind, np.maximum(values[rows], up), np.minimum(values[rows], down))
            return values

        score, kind = moved(predictions.score, self.threshold, self.span), predictions.kind.copy()
        flagged = score > threshold
        normal_kind = NORMAL if detection.normal_class is None else detection.normal_class[rows]
        kind[rows] = np.where(flagged[rows], np.where(is_kind, label, kind[rows]), normal_kind)
        probability = None if predictions.probability is None else moved(predictions.probability, 0.5, 0.45)
        return Predictions(score, flagged, kind, probability, predictions.novelty)
