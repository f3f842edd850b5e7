"""Measures of ranking and of decisions. A measure that the rows cannot give, such as recall with no outlier, is NaN.

`Curve`, `confusion` and `FlagMeasures` do not call scikit-learn: they run in the inner loops of training or while
scoring, which never imports it.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Curve:
    """What is flagged at each distinct score, from the highest down. Rows with tied scores are flagged together."""

    thresholds: np.ndarray
    hits: np.ndarray  # the weight of outliers with at least this score
    false_alarms: np.ndarray  # the weight of normal rows with at least this score

    @classmethod
    def from_scores(cls, is_outlier: np.ndarray, score: np.ndarray, weights: np.ndarray | None = None) -> Curve:
        weights = np.ones(len(score)) if weights is None else weights
        negated, level = np.unique(-score, return_inverse=True)
        hits = np.bincount(level, weights * (is_outlier != 0), len(negated))
        false_alarms = np.bincount(level, weights * (is_outlier == 0), len(negated))
        return cls(-negated, hits.cumsum(), false_alarms.cumsum())

    @property
    def recall(self) -> np.ndarray:
        return _ratio(self.hits, self.hits[-1:])

    @property
    def false_alarm_rate(self) -> np.ndarray:
        return _ratio(self.false_alarms, self.false_alarms[-1:])

    @property
    def precision(self) -> np.ndarray:
        return _ratio(self.hits, self.hits + self.false_alarms, 0.0)

    @property
    def roc_auc(self) -> float:
        area = np.trapezoid(np.append(0, self.recall), np.append(0, self.false_alarm_rate))
        return float(area) if len(self.hits) else np.nan

    @property
    def average_precision(self) -> float:
        recall_gained = np.diff(self.recall, prepend=0)
        return float(np.sum(recall_gained * self.precision)) if len(self.hits) else np.nan

    @property
    def precision_at_n(self) -> float:
        """Precision when as many rows are flagged as there are outliers, which is then also recall and F1."""
        if not self.hits.any():
            return np.nan
        flagged = np.append(0, self.hits + self.false_alarms)
        hits = np.append(0, self.hits)
        outliers = hits[-1]
        return float(np.interp(outliers, flagged, hits) / outliers)

    def recall_at(self, false_alarm_rates: np.ndarray) -> np.ndarray:
        """The ROC curve, read at these rates."""
        return np.interp(false_alarm_rates, np.append(0, self.false_alarm_rate), np.append(0, self.recall))

    def precision_at(self, recalls: np.ndarray) -> np.ndarray:
        """The precision at the highest threshold that reaches each recall."""
        reached = np.searchsorted(self.hits, np.maximum(recalls, 1e-12) * self.hits[-1])
        return self.precision[reached] if self.hits[-1] else np.full(len(recalls), np.nan)


def roc_auc(is_outlier: np.ndarray, score: np.ndarray, weights: np.ndarray | None = None) -> float:
    return Curve.from_scores(is_outlier, score, weights).roc_auc


def average_precision(is_outlier: np.ndarray, score: np.ndarray, weights: np.ndarray | None = None) -> float:
    return Curve.from_scores(is_outlier, score, weights).average_precision


def confusion(actual: np.ndarray, predicted: np.ndarray, classes: int, weights: np.ndarray | None = None) -> np.ndarray:
    """The weight of rows by actual class (down) and predicted class (across)."""
    cells = actual.astype(np.int64) * classes + predicted
    return np.bincount(cells, weights, classes * classes).reshape(classes, classes)


@dataclass(frozen=True)
class FlagMeasures:
    """How well outliers are told from normal rows, whatever their kinds."""

    precision: float
    recall: float  # the first paper's TNR (Eq. 11): it takes inliers as the positive class
    f1: float
    accuracy: float
    balanced_accuracy: float  # also the ROC-AUC of the decisions alone
    false_alarm_rate: float  # the first paper's FNR (Eq. 10)
    detection_rate: float  # Eq. 12

    @classmethod
    def from_flags(cls, is_outlier: np.ndarray, flagged: np.ndarray, weights: np.ndarray | None = None) -> FlagMeasures:
        (passed, false_alarms), (missed, hits) = confusion(is_outlier, flagged, 2, weights)
        recall = float(_ratio(hits, hits + missed))
        false_alarm_rate = float(_ratio(false_alarms, false_alarms + passed))
        return cls(
            precision=float(_ratio(hits, hits + false_alarms, 0.0)),
            recall=recall,
            f1=float(_ratio(2 * hits, 2 * hits + missed + false_alarms)),
            accuracy=float(_ratio(hits + passed, hits + passed + missed + false_alarms)),
            balanced_accuracy=(recall + 1 - false_alarm_rate) / 2,
            false_alarm_rate=false_alarm_rate,
            detection_rate=(1 - false_alarm_rate) * recall,
        )


@dataclass(frozen=True)
class ClassMeasures:
    """How well each class is named. The means run over the classes that have rows; one never named has precision 0."""

    macro_precision: float
    macro_recall: float
    f_score: float  # the first paper's F-Score: the harmonic mean of the two
    g_mean: float  # its G-Mean: their geometric mean

    @classmethod
    def from_confusion(cls, matrix: np.ndarray) -> ClassMeasures:
        from sklearn.metrics import precision_recall_fscore_support

        present = np.flatnonzero(matrix.sum(axis=1))
        if not len(present):
            return cls(np.nan, np.nan, np.nan, np.nan)
        # Each cell of the matrix counts as one row, of that weight.
        actual, predicted = np.indices(matrix.shape).reshape(2, -1)
        precision, recall, _, _ = precision_recall_fscore_support(
            actual, predicted, labels=present, average="macro", sample_weight=matrix.ravel(), zero_division=0
        )
        harmonic = float(_ratio(2 * precision * recall, precision + recall, 0.0))
        return cls(precision, recall, harmonic, (precision * recall) ** 0.5)


def _ratio(part: np.ndarray | float, whole: np.ndarray | float, undefined: float = np.nan) -> np.ndarray:
    return np.divide(part, whole, out=np.full(np.shape(part), undefined), where=np.not_equal(whole, 0))
