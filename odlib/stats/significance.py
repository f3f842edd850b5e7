"""Paired t-tests between methods over tables, as in section 5 of the first paper."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

import numpy as np

LEVEL = 0.025  # one-tailed, which is the paper's 95% confidence


@dataclass(frozen=True)
class PairedTest:
    first: str
    second: str
    tables: int
    mean_difference: float  # the first's measure less the second's
    t: float  # Eq. 15
    p: float  # one-tailed, in the direction of the difference
    p_holm: float  # corrected for all the pairs by Holm's method
    significant: bool  # by the paper's Eq. 16, which corrects almost nothing
    significant_holm: bool


def critical_p(comparisons: int) -> float:
    """Eq. 16."""
    return 1 - (1 - LEVEL / comparisons) ** comparisons


def holm(p: np.ndarray) -> np.ndarray:
    order = np.argsort(p)
    return np.minimum(np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1)), 1)[np.argsort(order)]


def paired_tests(measures: Mapping[str, Sequence[float]]) -> list[PairedTest]:
    """A test for each pair of methods, from each method's measure on the same tables.

    A table counts if every method has a measure on it. With fewer than two there is nothing to test.
    """
    from scipy.special import stdtr

    values = np.array(list(measures.values()), np.float64)
    if len(values) < 2 or (values := values[:, ~np.isnan(values).any(axis=0)]).shape[1] < 2:
        return []
    tables = values.shape[1]
    differences = np.array([first - second for first, second in combinations(values, 2)])
    means = differences.mean(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):  # equal differences give an infinite t, or 0/0
        t = np.where(means == 0, 0, means / (differences.std(axis=1, ddof=1) / np.sqrt(tables)))
    p = stdtr(tables - 1, -np.abs(t))
    figures = zip(combinations(measures, 2), means.tolist(), t.tolist(), p.tolist(), holm(p).tolist(), strict=True)
    critical = critical_p(len(p))
    return [
        PairedTest(*pair, tables, mean, t, p, corrected, p < critical, corrected < LEVEL)
        for pair, mean, t, p, corrected in figures
    ]
