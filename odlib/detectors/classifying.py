"""What the papers' classifiers share: how support for classes becomes a score, and how a setting is cross-validated."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.stats.metrics import FlagMeasures
from odlib.stats.sampling import at_most
from odlib.stats.splitters import Split

FOLDS = 5
# Rows tested per class. Each is compared with every pattern, so these bound the cost on a large table.
TO_CHOOSE, TO_CALIBRATE = 2_000, 10_000


def by_support(support: np.ndarray, outlier: np.ndarray) -> Detection:
    """From (rows, classes) support: the best outlier kind's lead over the best normal class.

    The lead is above 0 exactly when the class with the most support is an outlier kind.
    """
    normal_classes = np.flatnonzero(~outlier)
    outlier_classes = np.flatnonzero(outlier)
    for_normal = support[:, normal_classes]
    for_outlier = support[:, outlier_classes]
    return Detection(
        score=for_outlier.max(axis=1) - for_normal.max(axis=1),
        normal_class=normal_classes[for_normal.argmax(axis=1)],
        outlier_class=outlier_classes[for_outlier.argmax(axis=1)],
    )


def held_out_support(rows: np.ndarray, support: np.ndarray, outlier: np.ndarray) -> HeldOut:
    return HeldOut(rows, by_support(support, outlier), threshold=0.0)


@dataclass(frozen=True)
class CrossValidation:
    splits: list[Split]
    rows: np.ndarray  # the examples that are tested, in order

    @classmethod
    def draw(cls, examples: Examples, seed: int, most_per_class: int) -> CrossValidation:
        splits = examples.splitter.splits(examples.y, FOLDS, seed)
        tested = np.concatenate([split.test for split in splits])
        rng = np.random.default_rng(seed)
        by_class = [tested[examples.y[tested] == k] for k in range(len(examples.outlier))]
        rows = np.sort(np.concatenate([at_most(members, most_per_class, rng) for members in by_class]))
        return cls([Split(split.train, np.intersect1d(split.test, rows)) for split in splits], rows)

    def run(self, predict: Callable[[np.ndarray, np.ndarray], np.ndarray], learners: np.ndarray) -> np.ndarray:
        """For each of `rows`, what `predict(known, asked)` says of it when `known` is the learners of its split."""
        parts = []
        for split in self.splits:
            known = learners[np.isin(learners, split.train)]
            parts.append(predict(known, split.test))
        asked = np.concatenate([split.test for split in self.splits])
        return np.concatenate(parts)[np.argsort(asked)]

    def detection_rate(self, support: np.ndarray, examples: Examples) -> float:
        """Eq. 12 for the tested rows. With no row to test on one side, the other side's rate alone."""
        flagged = by_support(support, examples.outlier).score > 0
        weights = examples.held_out_weights(self.rows)
        rates = FlagMeasures.from_flags(examples.is_outlier[self.rows], flagged, weights)
        return float(np.nanprod([rates.recall, 1 - rates.false_alarm_rate]))
