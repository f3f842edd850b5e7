"""Precision and recall, where the rows that have a label can stand for the night."""

from dataclasses import dataclass

import numpy as np

from odlib.history.events import NORMAL, OUTLIER, UNKNOWN

_NEARLY_ALL = 0.9  # of the flagged rows
_ALIKE = 0.5  # the share of the passed rows with a label, as a share of that among the flagged ones


@dataclass(frozen=True)
class FlagFigures:
    """A figure is None if it is withheld, or if no row can tell."""

    rows_labelled: int
    outliers: int
    flagged_labelled: int
    precision: float | None
    recall: float | None
    withheld: str | None  # why

    @classmethod
    def from_counts(cls, counts: np.ndarray) -> FlagFigures:
        """`counts` holds normal rows, outliers and unlabelled rows, each as passed and flagged."""
        hits = int(counts[OUTLIER, 1])
        outliers = int(counts[OUTLIER].sum())
        flagged_labelled = hits + int(counts[NORMAL, 1])
        bias = _bias(counts)
        has_precision = flagged_labelled > 0 and (bias is None or _flagged_rows_are_judged(counts))
        return cls(
            rows_labelled=int(counts[:UNKNOWN].sum()),
            outliers=outliers,
            flagged_labelled=flagged_labelled,
            precision=hits / flagged_labelled if has_precision else None,
            recall=hits / outliers if outliers and bias is None else None,
            withheld=bias,
        )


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
