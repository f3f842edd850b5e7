"""One night's scores against its labels: its row in `performance`."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.history.events import NORMAL, OUTLIER, UNKNOWN
from odlib.labels.keys import id_hashes, published_batches
from odlib.labels.store import Labels
from odlib.locations import Location
from odlib.model.outputs import AMOUNT
from odlib.performance.flags import FlagFigures
from odlib.storage.nights import Results

PERFORMANCE = pa.schema(
    {
        "run_id": pa.string(),
        "model_version": pa.string(),
        "rows_scored": pa.int64(),
        "rows_labelled": pa.int64(),
        "rest_normal": pa.bool_(),
        "outliers": pa.int64(),
        "flagged_labelled": pa.int64(),
        "precision": pa.float64(),
        "recall": pa.float64(),
        "average_precision": pa.float64(),
        "outliers_alerted": pa.int64(),
        "amount_caught": pa.float64(),
        "amount_missed": pa.float64(),
        "withheld": pa.string(),
        "promised_precision": pa.float64(),
        "promised_recall": pa.float64(),
        "promised_average_precision": pa.float64(),
    }
)


@dataclass(frozen=True)
class Performance:
    """A figure is None if it is withheld, or if no row can tell."""

    run_id: str
    model_version: str
    rows_scored: int
    rows_labelled: int
    rest_normal: bool
    outliers: int
    flagged_labelled: int
    precision: float | None
    recall: float | None
    average_precision: float | None
    outliers_alerted: int
    amount_caught: float | None
    amount_missed: float | None
    withheld: str | None
    promised_precision: float | None = None
    promised_recall: float | None = None
    promised_average_precision: float | None = None


@dataclass(frozen=True)
class _Rows:
    label: np.ndarray
    score: np.ndarray
    flagged: np.ndarray
    amount: np.ndarray | None


def measure(results: Results, run_id: str, model_version: str, labels: Labels, rest_normal: bool) -> Performance:
    """The scores are read twice, so that only those of the outliers are held."""
    counts = np.zeros((3, 2), np.int64)  # normal rows, outliers and, last, unlabelled ones; each passed or flagged
    outlier_scores = [np.empty(0)]
    amounts = []
    for rows in _labelled(results.table("scores"), labels, rest_normal):
        counts += np.bincount(rows.label % 3 * 2 + rows.flagged, minlength=6).reshape(3, 2)
        outlier_scores.append(rows.score[rows.label == OUTLIER])
        amounts += _outliers_amount(rows)

    outliers_alerted = 0
    amounts_caught = []
    for rows in _labelled(results.table("alerts"), labels, rest_normal):
        outliers_alerted += int(np.sum(rows.label == OUTLIER))
        amounts_caught += _outliers_amount(rows)

    figures = FlagFigures.from_counts(counts)
    average_precision = None
    if figures.recall is not None:
        all_rows = _labelled(results.table("scores"), labels, rest_normal)
        average_precision = _average_precision(np.concatenate(outlier_scores), all_rows)
    return Performance(
        run_id=run_id,
        model_version=model_version,
        rows_scored=int(counts.sum()),
        rest_normal=rest_normal,
        average_precision=average_precision,
        outliers_alerted=outliers_alerted,
        amount_caught=sum(amounts_caught, 0.0) if amounts else None,
        amount_missed=max(sum(amounts) - sum(amounts_caught), 0.0) if amounts and not figures.withheld else None,
        **vars(figures),
    )


def _labelled(table: Location, labels: Labels, rest_normal: bool) -> Iterator[_Rows]:
    for batch in published_batches(table, ("score", "is_outlier", AMOUNT)):
        label = labels.outliers(id_hashes(batch))
        yield _Rows(
            label=np.where(label == UNKNOWN, NORMAL, label) if rest_normal else label,
            score=batch["score"].to_numpy(),
            flagged=batch["is_outlier"].to_numpy(zero_copy_only=False),
            amount=batch[AMOUNT].to_numpy(zero_copy_only=False) if AMOUNT in batch.schema.names else None,
        )


def _outliers_amount(rows: _Rows) -> list[float]:
    return [] if rows.amount is None else [float(np.nansum(rows.amount[rows.label == OUTLIER]))]


def _average_precision(outlier_scores: np.ndarray, batches: Iterator[_Rows]) -> float:
    """The mean, over the outliers, of the precision among the rows that score at least as high."""
    levels, outliers = np.unique(outlier_scores, return_counts=True)
    normal_rows = np.zeros(len(levels) + 1, np.int64)  # by how many of the levels they reach
    for rows in batches:
        reached = np.searchsorted(levels, rows.score[rows.label == NORMAL], "right")
        normal_rows += np.bincount(reached, minlength=len(normal_rows))
    hits = outliers[::-1].cumsum()
    false_alarms = normal_rows[:0:-1].cumsum()
    return float(np.average(hits / (hits + false_alarms), weights=outliers[::-1]))
