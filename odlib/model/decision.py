"""From a detector's output to the score columns, by rules fixed at training on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples, table_weights
from odlib.model.methods import method_for
from odlib.model.novelty_rule import NoveltyRule
from odlib.options import FitOptions, ThresholdOptions
from odlib.stats.calibration import Calibration
from odlib.stats.sampling import UNLABELLED
from odlib.stats.thresholds import ScoreQuantiles, best_f_threshold

UNKNOWN = -1  # the kind of a flagged row that is like no labelled kind
NORMAL = -2  # the kind of an unflagged row, when the model has no labels
DEFAULT_CONTAMINATION = 0.01


@dataclass(frozen=True)
class Predictions:
    """The score columns, one entry per row."""

    score: np.ndarray
    is_outlier: np.ndarray
    kind: np.ndarray  # a class, UNKNOWN or NORMAL
    probability: np.ndarray | None  # None without labels
    novelty: np.ndarray

    def head(self, rows: int) -> "Predictions":
        return Predictions(
            score=self.score[:rows],
            is_outlier=self.is_outlier[:rows],
            kind=self.kind[:rows],
            probability=None if self.probability is None else self.probability[:rows],
            novelty=self.novelty[:rows],
        )


@dataclass(frozen=True)
class Decision:
    threshold: float
    normal_rows: ScoreQuantiles  # without labels, every row counts as normal
    all_rows: ScoreQuantiles
    calibration: Calibration | None
    novelty_rule: NoveltyRule | None = None  # the papers' methods keep their own scores

    @classmethod
    def fit(cls, held_out: HeldOut, novelty: np.ndarray, examples: Examples, options: FitOptions) -> "Decision":
        """`novelty` is that of the held-out rows."""
        held, weights = examples.take(held_out.rows), table_weights(examples, held_out.rows)
        score, labelled = held_out.detection.score, held.y != UNLABELLED
        calibration, threshold = None, ScoreQuantiles.fit(score, weights).threshold(DEFAULT_CONTAMINATION)
        if labelled.any():
            calibration = Calibration.fit(score[labelled], held.is_outlier[labelled], weights[labelled])
            if held.is_outlier.any():
                # With labels alone, the best F-score would follow the luck of the few outliers near the threshold.
                chance = (held.is_outlier + calibration(score)) / 2
                threshold = best_f_threshold(score[labelled], chance[labelled], weights[labelled])
            else:  # each kind has a single row, which training could not spare
                share = np.average(examples.is_outlier, weights=examples.weights)
                threshold = ScoreQuantiles.fit(score, weights).threshold(share)
        if held_out.threshold is not None:
            threshold = held_out.threshold
        novelty_rule = None
        if method_for(options).scores_novelty:
            novelty_rule = NoveltyRule.fit(threshold, novelty[labelled], held.is_outlier[labelled], weights[labelled])
            score, threshold = novelty_rule(score, novelty), novelty_rule.threshold
        all_rows = ScoreQuantiles.fit(score, weights)
        normal_rows = (
            ScoreQuantiles.fit(score[held.is_normal], weights[held.is_normal]) if held.is_normal.any() else all_rows
        )
        return cls(threshold, normal_rows, all_rows, calibration, novelty_rule).retuned(options)

    def retuned(self, options: ThresholdOptions) -> "Decision":
        """The decision at the false-alarm rate or contamination that the options ask for, if any."""
        if options.false_alarm_rate is not None:
            return replace(self, threshold=self.normal_rows.threshold(options.false_alarm_rate))
        if options.contamination is not None:
            return replace(self, threshold=self.all_rows.threshold(options.contamination))
        return self

    def __call__(self, detection: Detection, novelty: np.ndarray) -> Predictions:
        score = self.novelty_rule(detection.score, novelty) if self.novelty_rule else detection.score
        flagged = score > np.float64(self.threshold)
        if detection.outlier_class is None or detection.normal_class is None:
            kind = np.where(flagged, UNKNOWN, NORMAL)
        else:
            kind = np.where(flagged, detection.outlier_class, detection.normal_class)
            if self.novelty_rule:
                kind[flagged & self.novelty_rule.is_unknown(detection.score, novelty)] = UNKNOWN
        probability = self.calibration(detection.score) if self.calibration else None
        return Predictions(score, flagged, kind, probability, novelty)
