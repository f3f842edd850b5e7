"""The charts by which detectors are judged."""

from collections.abc import Sequence

import numpy as np
from markupsafe import Markup

from odlib.reports.charts import Axis, Series, line_chart, scatter_chart


def roc_chart(series: Sequence[Series]) -> Markup:
    """Each series has false-alarm rates as x, and recalls as y. A log axis shows the rates that alerts run at."""
    return line_chart("ROC curve", series, Axis("false-alarm rate", (1e-4, 1), log=True), Axis("recall", (0, 1)))


def precision_chart(series: Sequence[Series]) -> Markup:
    """Each series has recalls as x, and precisions as y."""
    return line_chart("Precision and recall", series, Axis("recall", (0, 1)), Axis("precision", (0, 1)))


def verdict_scatter(title: str, points: np.ndarray, is_outlier: np.ndarray, flagged: np.ndarray) -> Markup:
    """Rows in two dimensions, by what they are and what was decided. The few farthest stand at the edge."""
    x, y = points.T
    is_outlier = is_outlier.astype(bool)
    flagged = flagged.astype(bool)
    quiet = ~is_outlier & ~flagged
    false_alarm = ~is_outlier & flagged
    missed = is_outlier & ~flagged
    caught = is_outlier & flagged
    groups = [
        Series("normal", x[quiet], y[quiet], "normal"),
        Series("false alarm", x[false_alarm], y[false_alarm], 1),
        Series("missed", x[missed], y[missed], 0),
        Series("caught", x[caught], y[caught], "outlier"),
    ]
    return scatter_chart(title, groups, Axis("x1", _central_range(x)), Axis("x2", _central_range(y)))


def _central_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.quantile(values, [0.002, 0.998])
    return low, high
