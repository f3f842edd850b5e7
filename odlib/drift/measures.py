"""How far two samples differ, and whether chance could explain it."""

import math
from statistics import NormalDist

import numpy as np


def stability_index(before: np.ndarray, now: np.ndarray) -> float:
    """The population stability index of two rows of counts: the sum of (q - p) ln(q / p) over the bins' shares."""
    if not (before.any() and now.any()):
        return math.nan
    counts = np.stack([before, now])[:, before + now > 0]
    # An empty bin would make it infinite, so each side gets one more row, spread over the bins as both sides are.
    smoothed = counts + (counts / counts.sum(axis=1, keepdims=True)).mean(axis=0)
    p, q = smoothed / smoothed.sum(axis=1, keepdims=True)
    return float(np.sum((q - p) * np.log(q / p)))


def share_effect(before: float, now: float) -> float:
    """Cohen's h. It is 0.2 from none to 1%, from 10% to 17%, and from 50% to 60%."""
    return 2 * (math.asin(math.sqrt(now)) - math.asin(math.sqrt(before)))


def counts_differ(before: np.ndarray, now: np.ndarray, chance: float) -> bool:
    """Whether two samples of one source would differ this much less often than `chance`, by the G-test."""
    counts = np.stack([before, now])[:, before + now > 0].astype(np.float64)
    freedom = counts.shape[1] - 1
    if freedom < 1 or not counts.any(axis=1).all():
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    g = 2 * np.sum(counts * np.log(np.where(counts > 0, counts, 1) / expected))
    # Wilson and Hilferty's form of the chi-squared quantile. G runs up to a sixth high where bins hold few rows.
    spread = 2 / (9 * freedom)
    return bool(g > freedom * ((1 - spread - NormalDist().inv_cdf(chance) * math.sqrt(spread)) ** 3 + 1 / 6))


def means_differ(gap: float, variances: tuple[float, float], sizes: tuple[int, int], chance: float) -> bool:
    """The same for two means. The larger variance counts for both, or a skewed column's few high rows would pass."""
    error = math.sqrt(max(*variances, 0) * (1 / sizes[0] + 1 / sizes[1]))
    return abs(gap) > -NormalDist().inv_cdf(chance / 2) * error
