"""Paired t-tests between methods over tables, as in section 5 of the first paper."""

import warnings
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
    tests_left = np.arange(len(p), 0, -1)
    corrected = np.maximum.accumulate(p[order] * tests_left).clip(max=1)
    return corrected[np.argsort(order)]


def paired_tests(measures: Mapping[str, Sequence[float]]) -> list[PairedTest]:
    """A test for each pair of methods, from each method's measure on the same tables.

    A table counts if every method has a measure on it. With fewer than two there is nothing to test.
    """
    from scipy import stats

    if len(measures) < 2:
        return []
    values = np.array(list(measures.values()), np.float64)  # (methods, tables)
    values = values[:, ~np.isnan(values).any(axis=0)]
    tables = values.shape[1]
    if tables < 2:
        return []

    differences = np.array([first - second for first, second in combinations(values, 2)])
    means = differences.mean(axis=1)
    with warnings.catch_warnings(action="ignore"):  # equal differences give an infinite t, or 0/0
        test = stats.ttest_1samp(differences, 0, axis=1)
    t = np.where(means == 0, 0, test.statistic)
    p = np.where(means == 0, 1, test.pvalue) / 2
    p_holm = holm(p)
    return [
        PairedTest(
            first=first,
            second=second,
            tables=tables,
            mean_difference=float(means[pair]),
            t=float(t[pair]),
            p=float(p[pair]),
            p_holm=float(p_holm[pair]),
            significant=bool(p[pair] < critical_p(len(p))),
            significant_holm=bool(p_holm[pair] < LEVEL),
        )
        for pair, (first, second) in enumerate(combinations(measures, 2))
    ]
