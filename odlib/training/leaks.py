"""Finding a column that alone gives the label away, as one that is filled in after the fact does."""

import numpy as np

from odlib.errors import listing
from odlib.features.base import Examples
from odlib.stats.metrics import Curve
from odlib.stats.sampling import UNLABELLED, at_most
from odlib.tables.schema import Schema

_LEAST_OUTLIERS = 10
# The Matthews correlation of the best cut. A real measurement can separate the classes well, but seldom by one value.
_BY_ONE_VALUE, _BY_ANY_CUT = 0.8, 0.995
_LEAST_OUTLIERS_FOR_A_CUT = 50
_GLANCE = 1000  # rows of each side


def leak_warnings(examples: Examples, schema: Schema) -> list[str]:
    if examples.is_outlier.sum() < _LEAST_OUTLIERS:
        return []
    labelled = np.flatnonzero(examples.y != UNLABELLED)
    is_outlier = examples.is_outlier[labelled]
    weights = examples.weights[labelled]
    rng = np.random.default_rng(0)
    some_normal = examples.x[at_most(labelled[~is_outlier], _GLANCE, rng)]
    some_outliers = examples.x[at_most(labelled[is_outlier], _GLANCE, rng)]

    leaks: dict[str, None] = {}
    for feature in np.flatnonzero(_stand_apart(some_normal, some_outliers)):
        column = schema.features[examples.sources[feature]]
        by_one_value = _mostly_one_value(some_normal[:, feature]) or _mostly_one_value(some_outliers[:, feature])
        if by_one_value or column.kind == "category":
            needed = _BY_ONE_VALUE
        else:
            needed = _BY_ANY_CUT if is_outlier.sum() >= _LEAST_OUTLIERS_FOR_A_CUT else np.inf
        if _best_correlation(is_outlier, examples.x[labelled, feature], weights) >= needed:
            leaks[column.name] = None
    if not leaks:
        return []
    subject = listing(leaks) if len(leaks) == 1 else f"Each of {listing(leaks)}"
    return [
        f"{subject} alone gives the label away, so it is a likely leak. "
        "If it is not yet known when a row is scored, train again with --exclude."
    ]


def _stand_apart(normal: np.ndarray, outliers: np.ndarray) -> np.ndarray:
    """For each feature, whether most outliers lie beyond nearly all normal rows. Only those need the exact test."""
    low, high = np.quantile(normal, [0.1, 0.9], axis=0)
    middle = np.median(outliers, axis=0)
    return (middle < low) | (middle > high)


def _mostly_one_value(values: np.ndarray) -> bool:
    return bool(np.mean(values == np.median(values)) >= 0.9)


def _best_correlation(is_outlier: np.ndarray, values: np.ndarray, weights: np.ndarray) -> float:
    curve = Curve.from_scores(is_outlier, values, weights)
    outliers = curve.hits[-1]
    normals = curve.false_alarms[-1]
    hits = curve.hits[:-1]
    false_alarms = curve.false_alarms[:-1]
    flagged = hits + false_alarms
    covariance = hits * normals - false_alarms * outliers
    correlations = covariance / np.sqrt(flagged * (outliers + normals - flagged) * outliers * normals)
    return float(np.abs(correlations).max(initial=0))
