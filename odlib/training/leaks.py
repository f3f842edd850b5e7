"""Finding a column that alone gives the label away, as one that is filled in after the fact does."""

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import partial

import numpy as np

from odlib.errors import listing
from odlib.features.base import Examples
from odlib.stats.metrics import Curve
from odlib.stats.sampling import UNLABELLED, at_most
from odlib.tables.schema import Column, Schema

_LEAST_OUTLIERS = 10
# The Matthews correlation of the best cut. A real measurement can separate the classes well, but seldom by one value.
_BY_LEVELS, _BY_ANY_CUT = 0.9, 0.995
_NEVER_IN_NORMAL_ROWS = 0.7  # for what normal rows all but never have, it is enough that half of the outliers do
_LEAST_OUTLIERS_FOR_A_CUT = 50
_GLANCE = 1000  # rows of each side


def leak_warnings(examples: Examples, schema: Schema, names: Sequence[str], keys: Collection[str]) -> list[str]:
    """`names` are the encoded columns. A key is no leak, though it gives away the labels of its known rows."""
    if examples.is_outlier.sum() < _LEAST_OUTLIERS:
        return []
    labelled = np.flatnonzero(examples.y != UNLABELLED)
    is_outlier = examples.is_outlier[labelled]
    rng = np.random.default_rng(0)
    some_normal = examples.x[at_most(labelled[~is_outlier], _GLANCE, rng)]
    some_outliers = examples.x[at_most(labelled[is_outlier], _GLANCE, rng)]

    leaks: dict[str, None] = {}
    for feature, source in enumerate(examples.sources):
        column = schema.column(names[source])
        if column is None:  # it is derived from earlier rows
            continue
        for view, needed in _suspect_views(some_normal[:, feature], some_outliers[:, feature], column):
            values = view(examples.x[labelled, feature])
            if column.name not in keys and _best_correlation(is_outlier, values, examples.weights[labelled]) >= needed:
                leaks[column.name] = None
    if not leaks:
        return []
    subject = listing(leaks) if len(leaks) == 1 else f"Each of {listing(leaks)}"
    return [
        f"{subject} alone gives the label away, so it is a likely leak. "
        "If it is not yet known when a row is scored, train again with --exclude."
    ]


def _suspect_views(
    normal: np.ndarray, outliers: np.ndarray, column: Column
) -> Iterator[tuple[Callable[[np.ndarray], np.ndarray], float]]:
    """The ways to look at a feature that deserve the exact test, each with the correlation that makes it a leak."""
    for side, other in (normal, outliers), (outliers, normal):
        usual = np.sort(side)[len(side) // 2]
        if np.mean(side == usual) > 0.5 and np.mean(other == usual) < 0.5:
            in_normal_rows = np.mean(normal == usual)
            is_exclusive = min(in_normal_rows, 1 - in_normal_rows) < 0.005
            yield partial(np.not_equal, usual), _NEVER_IN_NORMAL_ROWS if is_exclusive else _BY_LEVELS
    low, high = np.quantile(normal, [0.1, 0.9])
    if low <= np.median(outliers) <= high:
        return
    gap = max(outliers.min() - normal.max(), normal.min() - outliers.max())
    if column.kind == "category":
        yield np.asarray, _BY_LEVELS
    elif len(outliers) >= _LEAST_OUTLIERS_FOR_A_CUT or gap > np.ptp(normal):
        yield np.asarray, _BY_ANY_CUT


def _best_correlation(is_outlier: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    curve = Curve.from_scores(is_outlier, values.astype(np.float64), weights)
    outliers = curve.hits[-1]
    normals = curve.false_alarms[-1]
    hits = curve.hits[:-1]
    false_alarms = curve.false_alarms[:-1]
    flagged = hits + false_alarms
    covariance = hits * normals - false_alarms * outliers
    correlations = covariance / np.sqrt(flagged * (outliers + normals - flagged) * outliers * normals)
    return float(np.abs(correlations).max(initial=0))
