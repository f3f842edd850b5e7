"""From a detector's output to the score columns, by rules fixed at training on held-out rows."""

from dataclasses import dataclass, replace

import numpy as np

from odlib.detectors.base import Detection, HeldOut
from odlib.features.base import Examples
from odlib.model.methods import method_for
from odlib.model.novelty_rule import NoveltyRule
from odlib.options import FitOptions, ThresholdOptions
from odlib.stats.calibration import Calibration
from odlib.stats.metrics import average_precision
from odlib.stats.sampling import UNLABELLED
from odlib.stats.thresholds import ScoreQuantiles, best_f_threshold

UNKNOWN = -1  # the kind of a flagged row that is like no labelled kind
NORMAL = -2  # the kind of an unflagged row, when the model has no labels
DEFAULT_CONTAMINATION = 0.01
_MOST_ALERTS = 3  # for each outlier, at the default threshold


@dataclass(frozen=True)
class Predictions:
    """The score columns, one entry per row."""

    score: np.ndarray
    is_outlier: np.ndarray
    kind: np.ndarray  # a class, UNKNOWN or NORMAL
    probability: np.ndarray | None  # None without held-out outliers to calibrate on
    novelty: np.ndarray

    def take(self, rows: slice | np.ndarray) -> Predictions:
        return Predictions(
            score=self.score[rows],
            is_outlier=self.is_outlier[rows],
            kind=self.kind[rows],
            probability=None if self.probability is None else self.probability[rows],
            novelty=self.novelty[rows],
        )


@dataclass(frozen=True)
class Decision:
    threshold: float
    normal_rows: ScoreQuantiles  # without labels, every row counts as normal
    all_rows: ScoreQuantiles
    calibration: Calibration | None
    novelty_rule: NoveltyRule | None = None  # the papers' methods keep their own scores

    @classmethod
    def fit(
        cls, held_out: HeldOut, novelty: np.ndarray, examples: Examples, options: FitOptions, by_chance: bool = False
    ) -> Decision:
        """`novelty` is that of the held-out rows. `by_chance` says that their scores are no better than chance."""
        held = examples.take(held_out.rows)
        weights = examples.held_out_weights(held_out.rows)
        score = held_out.detection.score
        labelled = held.y != UNLABELLED
        calibration = None
        if held.is_outlier.any() and held.is_normal.any():
            calibration = Calibration.fit(score[labelled], held.is_outlier[labelled], weights[labelled])

        if by_chance and options.score_threshold is None:
            # The best F-score of a blind guess comes from flagging most rows.
            share = min(_outlier_share(examples), DEFAULT_CONTAMINATION)
            threshold = ScoreQuantiles.fit(score, weights).threshold(share)
        elif held_out.threshold is not None:
            threshold = held_out.threshold
        elif calibration:
            threshold = _best_threshold(score[labelled], held.is_outlier[labelled], weights[labelled], calibration)
        else:  # there are no labels, or each kind has a single row, which training could not spare
            share = _outlier_share(examples) if len(examples.outlier) else DEFAULT_CONTAMINATION
            threshold = ScoreQuantiles.fit(score, weights).threshold(share)

        novelty_rule = None
        if method_for(options).scores_novelty:
            novelty_rule = NoveltyRule.fit(threshold, novelty[labelled], held.is_outlier[labelled], weights[labelled])
            score = novelty_rule(score, novelty)
            threshold = novelty_rule.threshold
        all_rows = normal_rows = ScoreQuantiles.fit(score, weights)
        if held.is_normal.any():
            normal_rows = ScoreQuantiles.fit(score[held.is_normal], weights[held.is_normal])
        return cls(threshold, normal_rows, all_rows, calibration, novelty_rule).retuned(options)

    def retuned(self, options: ThresholdOptions) -> Decision:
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
                alerts = np.flatnonzero(flagged)
                kind[alerts[self.novelty_rule.is_unknown(detection.score[alerts], novelty[alerts])]] = UNKNOWN
        probability = self.calibration(detection.score) if self.calibration else None
        return Predictions(score, flagged, kind, probability, novelty)


def _outlier_share(examples: Examples) -> float:
    return float(np.average(examples.is_outlier, weights=examples.weights))


def _best_threshold(score: np.ndarray, is_outlier: np.ndarray, weights: np.ndarray, calibration: Calibration) -> float:
    """By the F-score, unless that would flood the alerts, as it does for a weak model."""
    # With labels alone, the best F-score would follow the luck of the few outliers near the threshold.
    chance = (is_outlier + calibration(score)) / 2
    best = best_f_threshold(score, chance, weights)
    # Average precision is the share of outliers, times the model's lead over chance.
    share = float(np.average(is_outlier, weights=weights))
    most_flagged = min(_MOST_ALERTS * share, max(average_precision(is_outlier, score, weights), share))
    if np.average(score > best, weights=weights) <= most_flagged:
        return best
    return ScoreQuantiles.fit(score, weights).threshold(most_flagged)
