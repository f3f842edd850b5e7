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
from odlib.storage.nights import Results

_NEARLY_ALL = 0.9  # of the flagged rows
_ALIKE = 0.5  # the share of the passed rows with a label, as a share of that among the flagged ones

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

    hits = int(counts[OUTLIER, 1])
    outliers = int(counts[OUTLIER].sum())
    flagged_labelled = hits + int(counts[NORMAL, 1])
    bias = _bias(counts)
    has_precision = flagged_labelled > 0 and (bias is None or _flagged_rows_are_judged(counts))
    has_recall = outliers > 0 and bias is None
    average_precision = None
    if has_recall:
        all_rows = _labelled(results.table("scores"), labels, rest_normal)
        average_precision = _average_precision(np.concatenate(outlier_scores), all_rows)
    return Performance(
        run_id=run_id,
        model_version=model_version,
        rows_scored=int(counts.sum()),
        rows_labelled=int(counts[:UNKNOWN].sum()),
        rest_normal=rest_normal,
        outliers=outliers,
        flagged_labelled=flagged_labelled,
        precision=hits / flagged_labelled if has_precision else None,
        recall=hits / outliers if has_recall else None,
        average_precision=average_precision,
        outliers_alerted=outliers_alerted,
        amount_caught=sum(amounts_caught, 0.0) if amounts else None,
        amount_missed=max(sum(amounts) - sum(amounts_caught), 0.0) if amounts and bias is None else None,
        withheld=bias,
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


def _bias(counts: np.ndarray) -> str | None:
    """Why the labelled rows cannot stand for the night, if they cannot."""
    if not counts[UNKNOWN].any():
        return None
    if not counts[:UNKNOWN].any():
        return "no row has a label"
    if not counts[NORMAL].any():
        return "only outliers have a label"
    if not counts[OUTLIER].any():
        return "only normal rows have a label"
    of_passed, of_flagged = counts[:UNKNOWN].sum(axis=0) / np.maximum(counts.sum(axis=0), 1)
    if not counts[NORMAL, 0] or of_passed < _ALIKE * of_flagged:
        return "the labels are mostly of alerts"
    return None


def _flagged_rows_are_judged(counts: np.ndarray) -> bool:
    """A list of outliers alone may cover nearly all of them too, and would always give a precision of 1."""
    flagged = counts[:, 1]
    has_both_sides = flagged[NORMAL] > 0 and flagged[OUTLIER] > 0
    return bool(flagged[UNKNOWN] <= has_both_sides * (1 - _NEARLY_ALL) * flagged.sum() + 1e-9)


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
