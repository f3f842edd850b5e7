"""How well a model did on rows whose labels it had not learned."""

from dataclasses import dataclass

import numpy as np

from odlib.features.base import Examples
from odlib.model.decision import Predictions
from odlib.stats.metrics import Curve, FlagMeasures
from odlib.stats.sampling import UNLABELLED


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
    held_out: str | None = None  # how the rows were held out
    no_better_than_chance: bool = False
    # With an entity's key, the rows of new keys and of known ones are measured apart. This is the lower of the two.
    keys: str | None = None  # such as "new 'card' values"
    other_keys: Quality | None = None

    @classmethod
    def measure(cls, predictions: Predictions, held: Examples) -> Quality:
        """`held` are the held-out rows, weighted to stand for the table."""
        is_outlier = held.is_outlier
        share = float(np.average(predictions.is_outlier, weights=held.weights)) if len(held.y) else np.nan
        if not is_outlier.any():
            return cls(len(held.y), 0, share)
        labelled = held.y != UNLABELLED
        weights = held.weights * labelled
        curve = Curve.from_scores(is_outlier, predictions.score, weights)
        flags = FlagMeasures.from_flags(is_outlier, predictions.is_outlier, weights)
        return cls(
            rows=int(labelled.sum()),
            outliers=int(is_outlier.sum()),
            flagged_share=share,
            average_precision=curve.average_precision,
            roc_auc=curve.roc_auc,
            precision=flags.precision,
            recall=flags.recall,
            false_alarm_rate=flags.false_alarm_rate,
        )

    def __str__(self) -> str:
        if not self.outliers:
            return f"{self.flagged_share:.2%} of {self.rows:,} training rows flagged; no labelled outliers to judge by"
        return (
            f"average precision {self.average_precision:.3f}, ROC-AUC {self.roc_auc:.3f}, "
            f"precision {self.precision:.3f}, recall {self.recall:.3f}, false alarms {self.false_alarm_rate:.2%} "
            f"({self.rows:,} rows, {self.outliers:,} outliers)"
        )
