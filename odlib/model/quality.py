"""How well a model did on rows whose labels it had not learned."""

from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples, table_weights
from odlib.model.decision import Predictions
from odlib.stats.metrics import Curve, FlagMeasures


@dataclass(frozen=True)
class Quality:
    """The measures are weighted to the table's class balance, and are NaN without held-out outliers."""

    rows: int
    outliers: int
    flagged_share: float
    average_precision: float = np.nan
    roc_auc: float = np.nan
    precision: float = np.nan
    recall: float = np.nan
    false_alarm_rate: float = np.nan

    def __str__(self) -> str:
        if not self.outliers:
            return f"{self.flagged_share:.2%} of {self.rows:,} training rows flagged; no labelled outliers to judge by"
        return (
            f"average precision {self.average_precision:.3f}, ROC-AUC {self.roc_auc:.3f}, "
            f"precision {self.precision:.3f}, recall {self.recall:.3f}, false alarms {self.false_alarm_rate:.2%} "
            f"({self.rows:,} rows, {self.outliers:,} outliers)"
        )


def held_out_quality(predictions: Predictions, rows: np.ndarray, examples: Examples) -> Quality:
    weights, is_outlier = table_weights(examples, rows), examples.is_outlier[rows]
    share = float(np.average(predictions.is_outlier, weights=weights)) if len(rows) else np.nan
    if not is_outlier.any():
        return Quality(len(rows), 0, share)
    weights = weights * (examples.y[rows] >= 0)
    curve, flags = (
        Curve.from_scores(is_outlier, predictions.score, weights),
        FlagMeasures.from_flags(is_outlier, predictions.is_outlier, weights),
    )
    measures = curve.average_precision, curve.roc_auc, flags.precision, flags.recall, flags.false_alarm_rate
    return Quality(int((weights > 0).sum()), int(is_outlier.sum()), share, *measures)
