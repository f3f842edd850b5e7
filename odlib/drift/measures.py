"""How far two samples differ, and whether chance could explain it.

SciPy is imported late, and without `scipy.stats`, which would add half a second to every night.
"""

import math
from statistics import NormalDist

import numpy as np


def stability_index(before: np.ndarray, now: np.ndarray) -> float:
    """The population stability index of two rows of counts: the sum of (q - p) ln(q / p) over the bins' shares."""
    if not (before.any() and now.any()):
        return math.nan
    counts = _occupied_bins(before, now)
    shares = counts / counts.sum(axis=1, keepdims=True)
    # An empty bin would make it infinite, so each side gets one more row, spread over the bins as both sides are.
    smoothed = counts + shares.mean(axis=0)
    p, q = smoothed / smoothed.sum(axis=1, keepdims=True)
    return float(np.sum((q - p) * np.log(q / p)))


def share_effect(before: float, now: float) -> float:
    """Cohen's h. It is 0.2 from none to 1%, from 10% to 17%, and from 50% to 60%."""
    return 2 * (math.asin(math.sqrt(now)) - math.asin(math.sqrt(before)))


def counts_differ(before: np.ndarray, now: np.ndarray, chance: float) -> bool:
    """Whether two samples of one source would differ this much less often than `chance`, by the G-test."""
    from scipy.special import chdtrc, rel_entr

    counts = _occupied_bins(before, now)
    if counts.shape[1] < 2 or not (before.any() and now.any()):
        return False
    expected = np.outer(counts.sum(axis=1), counts.sum(axis=0)) / counts.sum()
    statistic = 2 * rel_entr(counts, expected).sum()
    degrees = counts.shape[1] - 1
    excess = degrees / 6  # G runs up to a sixth high where bins hold few rows
    return bool(chdtrc(degrees, max(statistic - excess, 0)) < chance)


def means_differ(gap: float, variances: tuple[float, float], sizes: tuple[int, int], chance: float) -> bool:
    """The same for two means. The larger variance counts for both, or a skewed column's few high rows would pass."""
    standard_error = math.sqrt(max(*variances, 0) * (1 / sizes[0] + 1 / sizes[1]))
    return bool(abs(gap) > -NormalDist().inv_cdf(chance / 2) * standard_error)


def _occupied_bins(before: np.ndarray, now: np.ndarray) -> np.ndarray:
    """(2, bins): the counts, without the bins that both leave empty."""
    return np.stack([before, now])[:, before + now > 0].astype(np.float64)
