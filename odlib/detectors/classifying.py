"""What the papers' classifiers share: how support for classes becomes a score, and how a setting is cross-validated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.stats.metrics import FlagMeasures
from odlib.stats.sampling import NEVER_HELD_OUT, UNLABELLED, hold_out, stratified_folds

FOLDS = 5
# Rows judged per class. Each is compared with every pattern, so these bound the cost on a large table.
TO_CHOOSE, TO_CALIBRATE = 2_000, 10_000


def by_support(support: np.ndarray, outlier: np.ndarray) -> Detection:
    """From (rows, classes) support: the best outlier kind's lead over the best normal class.

    The lead is above 0 exactly when the class with the most support is an outlier kind.
    """
    normals, kinds = np.flatnonzero(~outlier), np.flatnonzero(outlier)
    for_normal, for_kind = support[:, normals], support[:, kinds]
    lead = for_kind.max(axis=1) - for_normal.max(axis=1)
    return Detection(lead, normals[for_normal.argmax(axis=1)], kinds[for_kind.argmax(axis=1)])


def held_out_support(rows: np.ndarray, support: np.ndarray, outlier: np.ndarray) -> HeldOut:
    return HeldOut(rows, by_support(support, outlier), threshold=0.0)


@dataclass(frozen=True)
class CrossValidation:
    folds: np.ndarray  # for each example
    rows: np.ndarray  # the examples that are judged, in order

    @classmethod
    def draw(cls, examples: Examples, seed: int, most_per_class: int) -> "CrossValidation":
        y = examples.y
        folds = stratified_folds(y, FOLDS, seed, examples.copies)
        small = np.append(np.bincount(y[y != UNLABELLED]) <= most_per_class, False)[y]
        judged = (small | hold_out(y, 1.0, seed, most_per_class)) & (folds != NEVER_HELD_OUT)
        return cls(folds, np.flatnonzero(judged))

    def run(self, judge: Callable[[np.ndarray, np.ndarray], np.ndarray], learners: np.ndarray) -> np.ndarray:
        """For each of `rows`, what `judge(known, asked)` says of it when `known` is the learners of other folds."""
        folds = self.folds[self.rows]
        parts = [judge(learners[self.folds[learners] != k], self.rows[folds == k]) for k in range(FOLDS)]
        return np.concatenate(parts)[np.argsort(np.argsort(folds, kind="stable"))]

    def detection_rate(self, support: np.ndarray, examples: Examples) -> float:
        """Eq. 12 for the judged rows. With no row to judge on one side, the other side's rate alone."""
        y = examples.y[self.rows]
        weights = examples.class_sizes[y] / np.bincount(y)[y]
        rates = FlagMeasures.from_flags(examples.outlier[y], by_support(support, examples.outlier).score > 0, weights)
        return float(np.nanprod([rates.recall, 1 - rates.false_alarm_rate]))
