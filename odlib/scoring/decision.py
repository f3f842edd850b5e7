"""From a detector's output to the score columns, by rules fixed at training on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from odlib.options import FitOptions, ThresholdOptions
from odlib.parts import UNLABELLED, Detection, Examples, HeldOut
from odlib.scoring.calibration import Calibration
from odlib.scoring.thresholds import Tail, best_f_threshold
from odlib.scoring.unseen import Unseen

UNKNOWN = -1  # the kind of a flagged row that is like no labelled kind
NORMAL = -2  # the kind of an unflagged row, when the model has no labels
DEFAULT_CONTAMINATION = 0.01


@dataclass(frozen=True)
class Verdict:
    """The score columns, one entry per row."""

    score: np.ndarray
    is_outlier: np.ndarray
    kind: np.ndarray  # a class, UNKNOWN or NORMAL
    probability: np.ndarray | None  # None without labels
    novelty: np.ndarray


@dataclass(frozen=True)
class Decision:
    threshold: float
    normal_rows: Tail  # without labels, every row counts as normal
    all_rows: Tail
    calibration: Calibration | None
    unseen: Unseen | None = None  # the papers' methods keep their own scores

    @classmethod
    def fit(cls, held_out: HeldOut, novelty: np.ndarray, examples: Examples, options: FitOptions) -> "Decision":
        """`novelty` is that of the held-out rows."""
        held, weights = examples.take(held_out.rows), table_weights(examples, held_out.rows)
        score, labelled = held_out.detection.score, held.y != UNLABELLED
        calibration, threshold = None, Tail.of(score, weights).threshold(DEFAULT_CONTAMINATION)
        if labelled.any():
            calibration = Calibration.fit(score[labelled], held.is_outlier[labelled], weights[labelled])
            if held.is_outlier.any():
                # With labels alone, the best F-score would follow the luck of the few outliers near the threshold.
                chance = (held.is_outlier + calibration(score)) / 2
                threshold = best_f_threshold(score[labelled], chance[labelled], weights[labelled])
            else:  # each kind has a single row, which training could not spare
                share = np.average(examples.is_outlier, weights=examples.weights)
                threshold = Tail.of(score, weights).threshold(share)
        if held_out.threshold is not None:
            threshold = held_out.threshold
        unseen = None
        if options.method == "auto":
            unseen = Unseen.fit(threshold, novelty[labelled], held.is_outlier[labelled], weights[labelled])
            score, threshold = unseen(score, novelty), unseen.threshold
        all_rows = Tail.of(score, weights)
        normal_rows = Tail.of(score[held.is_normal], weights[held.is_normal]) if held.is_normal.any() else all_rows
        return cls(threshold, normal_rows, all_rows, calibration, unseen).retuned(options)

    def retuned(self, options: ThresholdOptions) -> "Decision":
        """The decision at the false-alarm rate or contamination that the options ask for, if any."""
        if options.false_alarm_rate is not None:
            return replace(self, threshold=self.normal_rows.threshold(options.false_alarm_rate))
        if options.contamination is not None:
            return replace(self, threshold=self.all_rows.threshold(options.contamination))
        return self

    def __call__(self, detection: Detection, novelty: np.ndarray) -> Verdict:
        score = self.unseen(detection.score, novelty) if self.unseen else detection.score
        flagged = score > np.float64(self.threshold)
        if detection.outlier_class is None or detection.normal_class is None:
            kind = np.where(flagged, UNKNOWN, NORMAL)
        else:
            kind = np.where(flagged, detection.outlier_class, detection.normal_class)
            if self.unseen:
                kind[flagged & self.unseen.is_unknown(detection.score, novelty)] = UNKNOWN
        probability = self.calibration(detection.score) if self.calibration else None
        return Verdict(score, flagged, kind, probability, novelty)


def table_weights(examples: Examples, rows: np.ndarray) -> np.ndarray:
    """Weights by which some of the examples stand for the whole table, each class at its real size."""
    group, weights = examples.y - UNLABELLED, examples.weights[rows]
    return weights * np.bincount(group, examples.weights)[group[rows]] / np.bincount(group[rows], weights)[group[rows]]
