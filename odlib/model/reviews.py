"""Reviewed rows as the patterns of a PNN, which overrules the trained model close to them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from odlib.detectors.base import Detection
from odlib.kernels.checks import check_that
from odlib.kernels.density import Patterns
from odlib.kernels.tiles import Tiles, apply, take_rows, to_tiles
from odlib.model.decision import NORMAL, Decision, Predictions
from odlib.model.reference_sample import REVIEWED_NORMAL, SMALLEST_RADIUS, ReferenceSample
from odlib.tables.cells import Levels
from odlib.tables.schema import Rows

Predictor = Callable[[Tiles, int], Predictions]


@dataclass(frozen=True)
class ReviewedValues:
    """The reviewed rows as they were read, oldest first, from which a retrained model learns them again."""

    columns: dict[str, np.ndarray]  # numbers, or text as objects
    kinds: np.ndarray  # each row's outlier kind as text, or None for a normal row

    @classmethod
    def from_rows(cls, rows: Rows, kinds: Sequence[str | None]) -> ReviewedValues:
        columns = {}
        for name, values in rows.values.items():
            if isinstance(values, Levels):
                columns[name] = np.array(values.text().to_pylist(), object)
            else:
                columns[name] = values.astype(np.float64)
        return cls(columns, np.array(kinds, object))

    def check(self) -> None:
        check_that(
            all(each.shape == self.kinds.shape for each in self.columns.values()), "the reviews differ in length"
        )

    def followed_by(self, later: ReviewedValues) -> ReviewedValues:
        """In the columns of the later ones. Where the earlier ones lack a column, they are empty."""
        columns = {}
        for name, values in later.columns.items():
            own = self.columns.get(name)
            if own is None or own.dtype != values.dtype:
                own = np.full(len(self.kinds), None, values.dtype)
            columns[name] = np.concatenate([own, values])
        return ReviewedValues(columns, np.concatenate([self.kinds, later.kinds]))

    def latest(self, x: np.ndarray) -> ReviewedValues:
        """Of the rows that are equal when encoded as `x`, the last."""
        _, from_end = np.unique(_row_keys(x[::-1]), return_index=True)
        kept = np.sort(len(x) - 1 - from_end)
        return ReviewedValues({name: values[kept] for name, values in self.columns.items()}, self.kinds[kept])


@dataclass(frozen=True)
class Reviews:
    """Every reviewed row once, and a pattern for each that the trained model gets wrong.

    Each pattern has its own width, which stops short of the rows of other classes.
    A class's log density is above 0 inside its patterns' radii.
    """

    x: np.ndarray  # (rows, features), encoded, in the order of `_row_keys`
    y: np.ndarray  # an outlier kind, or REVIEWED_NORMAL
    new_kinds: tuple[str, ...] = ()  # numbered on from the trained classes
    patterns: Patterns | None = None  # of class y + 1
    threshold: float = 0.0  # the trained one
    span: float = 0.0  # how far past the threshold in use a pattern moves the score at its centre
    probability_span: float = 0.45  # how far past 0.5 it moves the probability there
    # The log density at a pattern's centre. This puts its radius at 6 sigmas: so steep that overlapping patterns
    # hardly reach further than one.
    peak: float = 18.0
    values: ReviewedValues | None = None

    def with_rows(self, x: np.ndarray, y: np.ndarray) -> Reviews:
        """With more rows. Of equal rows the last one counts, so a review can be corrected."""
        latest_first_x = np.concatenate([self.x, x])[::-1]
        latest_first_y = np.concatenate([self.y, y])[::-1]
        _, kept = np.unique(_row_keys(latest_first_x), return_index=True)
        return replace(self, x=latest_first_x[kept], y=latest_first_y[kept].astype(np.int32))

    def misjudged(self, predict: Predictor) -> np.ndarray:
        """For each row, whether a model's prediction differs from its label."""
        predictions = predict(to_tiles(self.x), len(self.x))
        flagged_as_labelled = predictions.is_outlier & (predictions.kind == self.y)
        return np.where(self.y == REVIEWED_NORMAL, predictions.is_outlier, ~flagged_as_labelled)

    def with_patterns(self, predict: Predictor, sample: ReferenceSample, decision: Decision) -> tuple[Reviews, Reviews]:
        """With a pattern for each row to which `predict`, the trained model, does not give its label.

        Also gives the rows that may still be misjudged. The others are each the centre of a pattern that is clear of
        all other classes.
        """
        already_flagged = predict(to_tiles(sample.normal), len(sample.normal)).is_outlier
        reference = sample.reference_points(already_flagged)
        points = apply(sample.space, self.x)

        wrong = self.misjudged(predict)
        radii = np.zeros(len(self.y))
        for label in np.unique(self.y[wrong]):
            alike = self.y == label
            radii[wrong & alike] = reference.radii(points[alike], wrong[alike], label, points[~alike])

        patterns = None
        if (used := radii > 0).any():
            patterns = Patterns.from_arrays(
                centres=points[used],
                log_weights=self.peak,
                sigmas=radii[used] / np.sqrt(2 * self.peak),
                classes=self.y[used] + 1,
                class_count=int(self.y.max()) + 2,
            )
        median_normal_score = decision.normal_rows.threshold(0.5)
        span = abs(decision.threshold - median_normal_score) / 2
        in_doubt = radii <= SMALLEST_RADIUS
        placed = replace(self, patterns=patterns, threshold=decision.threshold, span=span or 1.0)
        return placed, Reviews(self.x[in_doubt], self.y[in_doubt])

    def overrule(self, predictions: Predictions, detection: Detection, points: Tiles, threshold: float) -> Predictions:
        """The predictions, changed for the rows inside a pattern's radius.

        `points` are the rows in the reference sample's space, and `threshold` is the one in use.
        """
        assert self.patterns is not None
        log_density = self.patterns.log_density(points)
        highest = log_density.max(axis=1).ravel()
        rows = np.flatnonzero(highest > 0)
        labels = take_rows(log_density, rows).argmax(axis=1) - 1
        is_outlier = labels != REVIEWED_NORMAL
        strength = np.minimum(highest[rows] / self.peak, 1)  # from 0 at the radius to 1 at the centre

        score = _moved_past(predictions.score, rows, is_outlier, threshold, self.span * strength)
        probability = predictions.probability
        if probability is not None:
            probability = _moved_past(probability, rows, is_outlier, 0.5, self.probability_span * strength)
        moved = replace(predictions, score=score, probability=probability)
        return _relabelled(moved, detection, rows, labels, threshold)

    def uphold(self, predictions: Predictions, detection: Detection, x: Tiles, threshold: float) -> Predictions:
        """The predictions, with each reviewed row kept on its side of a threshold that is not the trained one.

        This is for the rows that the trained model got right. They have no pattern, which would slow every night.
        Only a row that lies between the two thresholds can have changed sides, so only those are looked up.
        """
        if threshold == self.threshold:
            return predictions
        flagged_as_trained = predictions.score > np.float64(self.threshold)
        between = np.flatnonzero(flagged_as_trained != predictions.is_outlier)
        keys = _row_keys(take_rows(x, between))
        nearest = np.searchsorted(self._keys, keys).clip(max=len(self.y) - 1)
        is_reviewed = self._keys[nearest] == keys

        rows = between[is_reviewed]
        labels = self.y[nearest[is_reviewed]]
        is_outlier = labels != REVIEWED_NORMAL
        least_margin = np.spacing(abs(threshold) + 1.0)
        score = _moved_past(predictions.score, rows, is_outlier, threshold, least_margin)
        return _relabelled(replace(predictions, score=score), detection, rows, labels, threshold)

    @cached_property
    def _keys(self) -> np.ndarray:
        return _row_keys(self.x)


def _row_keys(x: np.ndarray) -> np.ndarray:
    """Each row's bytes as one value, which can be sorted and searched for."""
    without_negative_zeros = np.ascontiguousarray(x + np.float32(0))
    return without_negative_zeros.view(f"V{x.itemsize * x.shape[1]}").ravel()


def _moved_past(
    values: np.ndarray, rows: np.ndarray, is_outlier: np.ndarray, middle: float, margin: np.ndarray | float
) -> np.ndarray:
    """A copy in which, of these rows, the outliers are at least `margin` above the middle and the others below it."""
    moved = values.astype(np.float64)
    raised = np.maximum(moved[rows], middle + margin)
    lowered = np.minimum(moved[rows], middle - margin)
    moved[rows] = np.where(is_outlier, raised, lowered)
    return moved


def _relabelled(
    predictions: Predictions, detection: Detection, rows: np.ndarray, labels: np.ndarray, threshold: float
) -> Predictions:
    """With `is_outlier` and `kind` to match the scores of these rows, which were moved to agree with their labels."""
    flagged = predictions.score > threshold
    normal_kind = NORMAL if detection.normal_class is None else detection.normal_class[rows]
    kind = predictions.kind.copy()
    kind[rows] = np.where(flagged[rows], labels, normal_kind)
    return replace(predictions, is_outlier=flagged, kind=kind)
