"""What can be measured of an entity's past. A measure's name is stored in models, so its meaning must not change."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from odlib.history.events import NORMAL, OUTLIER, level_name
from odlib.history.quantities import Quantity
from odlib.history.windows import Windows
from odlib.kernels.checks import check_that
from odlib.kernels.hashing import NO_KEY

_PRIOR_ROWS = 4  # an entity's spread starts as the usual one, with the weight of so many rows
_DOUBTED_ROWS = 2  # a z-score against so many rows counts half
_MOST_LEAN = 0.5


@dataclass(frozen=True)
class PastFeature:
    entity: str
    measure: str
    window: float
    quantity: Quantity | None = None
    level: str | None = None  # a category column, or another entity
    baseline: float = 0.0  # the longer window that a trend or a peak is measured against
    is_encoded: bool = field(default=True, compare=False)  # or else it is there only for the analyst

    @property
    def subject(self) -> str:
        return self.quantity.column if self.quantity else self.level or ""

    def check(self) -> None:
        check_that(self.measure in MEASURES and self.window > 0, "a feature of the past is unknown")

    def __call__(self, past: Windows) -> np.ndarray:
        return MEASURES[self.measure].work_out(self, past)


def _rows(feature: PastFeature, past: Windows) -> np.ndarray:
    start, stop = past.stretch(feature.window)
    return stop - start


def _since_last_row(feature: PastFeature, past: Windows) -> np.ndarray:
    start, stop = past.stretch(feature.window)
    return past.age(stop - 1, exists=stop > start)


def _mean(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.quantity
    return feature.quantity.unscaled(past.moments(feature.quantity, feature.window).mean.astype(np.float32))


def _above_mean(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.quantity
    return past.scaled(feature.quantity) - past.moments(feature.quantity, feature.window).mean


def _z_score(feature: PastFeature, past: Windows) -> np.ndarray:
    """For an amount it leans upwards, as in the column's own units. Otherwise a tiny payment would pass a huge one."""
    quantity = feature.quantity
    assert quantity
    count = past.moments(quantity, feature.window).count.clip(min=1)
    variance = (past.squares(quantity, feature.window) + _PRIOR_ROWS) / (count - 1 + _PRIOR_ROWS)
    trust = count / (count + _DOUBTED_ROWS)
    z = (trust * _above_mean(feature, past) / np.sqrt(variance)).astype(np.float32)
    if quantity.origin:
        return z
    lean = min(quantity.spread, _MOST_LEAN)
    return np.expm1(np.minimum(lean * z, 30)) / lean


def _distinct_levels(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.level
    return past.distinct_levels(feature.level, feature.window)


def _new_level(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.level
    start, stop = past.stretch(feature.window)
    can_tell = (stop > start) & (past.own(level_name(feature.level)) != NO_KEY)
    return np.where(can_tell, past.last_with_level(feature.level) < start, np.nan)


def _count_label(label: int, feature: PastFeature, past: Windows) -> np.ndarray:
    _, start, stop = past.labelled(label, feature.window)
    return stop - start


def _outliers(feature: PastFeature, past: Windows) -> np.ndarray:
    return _count_label(OUTLIER, feature, past)


def _outlier_share(feature: PastFeature, past: Windows) -> np.ndarray:
    outliers = _count_label(OUTLIER, feature, past)
    with np.errstate(invalid="ignore"):
        return outliers / (outliers + _count_label(NORMAL, feature, past))


def _since_first_outlier(feature: PastFeature, past: Windows) -> np.ndarray:
    events, start, stop = past.labelled(OUTLIER, feature.window)
    return past.age(events.take(start), exists=stop > start)


def _since_last_label(label: int, feature: PastFeature, past: Windows) -> np.ndarray:
    events, start, stop = past.labelled(label, feature.window)
    return past.age(events.take(stop - 1), exists=stop > start)


def _since_last_outlier(feature: PastFeature, past: Windows) -> np.ndarray:
    return _since_last_label(OUTLIER, feature, past)


def _since_last_normal(feature: PastFeature, past: Windows) -> np.ndarray:
    return _since_last_label(NORMAL, feature, past)


def _latest_label(feature: PastFeature, past: Windows) -> np.ndarray:
    """Of an outlier and a normal row at the same time, the outlier counts."""
    since_outlier = _since_last_outlier(feature, past)
    since_either = np.fmin(since_outlier, _since_last_normal(feature, past))
    return np.where(np.isnan(since_either), np.nan, since_outlier == since_either)


def _outlier_mean(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.quantity
    return feature.quantity.unscaled(past.labelled_mean(feature.quantity, OUTLIER, feature.window).astype(np.float32))


def _trend(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.quantity
    return past.moments(feature.quantity, feature.window).mean - past.moments(feature.quantity, feature.baseline).mean


def _peak(feature: PastFeature, past: Windows) -> np.ndarray:
    assert feature.quantity
    return past.highest(feature.quantity, feature.window) - past.moments(feature.quantity, feature.baseline).mean


@dataclass(frozen=True)
class Measure:
    work_out: Callable[[PastFeature, Windows], np.ndarray]  # NaN where there is nothing to go by
    unit: Literal["count", "time", "share", "flag", "spreads", "value"]
    column: str  # its name in the alerts table, after the entity's
    phrase: str  # its name as a reason
    needs_labels: bool = False


MEASURES = {
    "rows": Measure(_rows, "count", "rows_{span}", "earlier rows of this {entity} in the last {window}"),
    "since_last_row": Measure(_since_last_row, "time", "since_last_row", "time since the last row of this {entity}"),
    "mean": Measure(_mean, "value", "{subject}_mean_{span}", "mean {subject} of this {entity} in the last {window}"),
    "above_mean": Measure(
        _above_mean, "spreads", "{subject}_above_mean_{span}", "{subject} against this {entity}'s in the last {window}"
    ),
    "z_score": Measure(_z_score, "spreads", "{subject}_z_score", "{subject} against this {entity}'s usual"),
    "trend": Measure(
        _trend, "spreads", "{subject}_trend_{span}", "mean {subject} of this {entity} in the last {window}"
    ),
    "peak": Measure(
        _peak, "spreads", "{subject}_peak_{span}", "highest {subject} of this {entity} in the last {window}"
    ),
    "distinct_levels": Measure(
        _distinct_levels,
        "count",
        "distinct_{subject}_{span}",
        "distinct {subject} values of this {entity} in the last {window}",
    ),
    "new_level": Measure(_new_level, "flag", "new_{subject}", "{subject} is new to this {entity}"),
    "outliers": Measure(
        _outliers, "count", "outliers_{span}", "outliers of this {entity} in the last {window} of labels", True
    ),
    "outlier_share": Measure(
        _outlier_share,
        "share",
        "outlier_share_{span}",
        "share of outliers of this {entity} in the last {window} of labels",
        True,
    ),
    "outlier_mean": Measure(
        _outlier_mean,
        "value",
        "{subject}_of_outliers_{span}",
        "mean {subject} of this {entity}'s outliers in the last {window} of labels",
        True,
    ),
    "latest_label": Measure(
        _latest_label, "flag", "latest_was_outlier", "the latest labelled row of this {entity} was an outlier", True
    ),
    "since_first_outlier": Measure(
        _since_first_outlier, "time", "since_first_outlier", "time since the first outlier of this {entity}", True
    ),
    "since_last_outlier": Measure(
        _since_last_outlier, "time", "since_last_outlier", "time since the last outlier of this {entity}", True
    ),
    "since_last_normal": Measure(
        _since_last_normal, "time", "since_last_normal", "time since the last normal row of this {entity}", True
    ),
}
