"""Telling the key of an entity, such as a card, from an ordinary category or measurement."""

import numpy as np

_LEAST_LEVELS = 20
LEAST_KEYED_SHARE = 0.15  # of the rows must have a key of their own
_LARGEST_SHARE = 0.055  # of the rows, for the level of a typical row
_SIGNIFICANT = 5  # standard errors


def has_many_small_levels(sizes: np.ndarray) -> bool:
    """`sizes` counts each level's rows. The largest is set aside, as it may stand for "guest" or "none"."""
    others = np.sort(sizes[sizes > 0])[:-1]
    if len(others) + 1 < _LEAST_LEVELS or others.sum() < LEAST_KEYED_SHARE * sizes.sum():
        return False
    typical_size = others[np.searchsorted(others.cumsum(), others.sum() / 2)]
    return bool(typical_size <= _LARGEST_SHARE * others.sum())


def label_clustering(levels: np.ndarray, is_outlier: np.ndarray, ordered: bool) -> float:
    """How far a row's label follows those of its level's other rows, up to 1. It is 0 if chance explains it.

    `levels` numbers each row's level from 0. If they are `ordered`, and neighbouring levels agree nearly as well, the
    column is a measurement that the label depends on, and the result is 0 too.
    """
    residuals = is_outlier - is_outlier.mean()
    total = np.square(residuals).sum()
    sizes = np.bincount(levels)
    sums = np.bincount(levels, residuals)
    squares = np.bincount(levels, np.square(residuals))
    repeated = sizes > 1
    others = sizes[repeated] - 1
    # Each row's residual, times the mean residual of the others in its level.
    by_level = (np.square(sums) - squares)[repeated] / others
    agreement = by_level.sum()
    standard_error = total / len(levels) * np.sqrt(np.sum(2 * sizes[repeated] / others))
    # Where outliers are few, two or three of them may well share one value of a measurement.
    coincidence = by_level.max(initial=0) if ordered else 0.0
    if agreement - coincidence <= _SIGNIFICANT * standard_error:
        return 0.0
    if ordered:
        means = sums / sizes.clip(1)
        if np.sum(sums[:-1] * means[1:]) > agreement / 3:
            return 0.0
    return float(agreement / total)
