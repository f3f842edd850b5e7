"""The page over all nights: real performance beside what training promised, with volume, drift and model changes."""

import datetime
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from markupsafe import Markup

from odlib.locations import Location
from odlib.performance.by_version import Pooled, pool_by_version
from odlib.performance.falls import Fall
from odlib.performance.measuring import Performance
from odlib.performance.tracking import FOLLOWED_NIGHTS, Tracking
from odlib.reports.charts import Axis, Mark, Series, line_chart
from odlib.reports.page import render
from odlib.storage.nights import read_rows, single_files

_RUN_COLUMNS = ("model_version", "rows_read", "alerts", "drifted_columns", "score_drifted", "precision", "recall")
_MEASURES = {"average_precision": "Average precision", "precision": "Precision", "recall": "Recall"}
_RECENT = 7  # measured nights, for the headline figures


@dataclass(frozen=True)
class _Night:
    date: datetime.date
    model_version: str
    rows_read: int
    alerts: int
    drifted_columns: list[str]
    score_drifted: bool
    precision: float | None  # by the labels in the night's own input
    recall: float | None
    real: Performance | None
    fall: Fall | None
    has_report: bool
    has_workbook: bool

    def figure(self, name: str) -> float | None:
        return getattr(self.real or self, name, None)


@dataclass(frozen=True)
class _Version:
    number: int
    name: str
    nights: list[_Night]
    real: Pooled | None

    @property
    def promised(self) -> float | None:
        return next((night.real.promised_average_precision for night in self.nights if night.real), None)


def overview_page(out: Location, tracking: Tracking) -> str | None:
    """None if no night is published."""
    runs = single_files(out / "runs")
    pages = {file.name for file in (out / "reports").children()}
    followed = dict(list(runs.items())[-FOLLOWED_NIGHTS:])
    nights = [
        _Night(
            date=date,
            **run,
            real=tracking.nights.get(date),
            fall=tracking.falls.get(date),
            has_report=f"{date}.html" in pages,
            has_workbook=f"{date}.xlsx" in pages,
        )
        for date, run in read_rows(followed, _RUN_COLUMNS).items()
    ]
    if not nights:
        return None
    versions = _versions(nights)
    numbers = {version.name: version.number for version in versions}
    judged = [tracking.nights[date] for date in tracking.falls]
    measured = [night.real for night in nights if night.real]
    return render(
        "overview.html",
        nights=nights,
        older=[date for date in runs if date not in followed and f"{date}.html" in pages],
        versions=versions,
        numbers=numbers,
        fall=tracking.standing_fall,
        judged=list(tracking.falls),
        recent=Pooled.from_nights(judged[-_RECENT:]),
        withheld=next((night.withheld for night in reversed(measured) if night.withheld), None),
        has_amounts=any(night.amount_caught is not None for night in measured),
        charts=_Charts(nights, numbers),
    )


def _versions(nights: Sequence[_Night]) -> list[_Version]:
    """Numbered in the order of their first nights, since their names are too long for a chart."""
    by_name: dict[str, list[_Night]] = {}
    for night in nights:
        by_name.setdefault(night.model_version, []).append(night)
    real = pool_by_version(night.real for night in nights if night.real)
    return [_Version(number, name, own, real.get(name)) for number, (name, own) in enumerate(by_name.items(), start=1)]


@dataclass(frozen=True)
class _Charts:
    nights: Sequence[_Night]
    numbers: dict[str, int]

    @property
    def quality(self) -> list[Markup]:
        charts = [self._measure(name) for name in _MEASURES if any(n.figure(name) is not None for n in self.nights)]
        caught = self._series("caught", lambda night: night.figure("amount_caught"), 2)
        if np.isfinite(caught.y).any():
            missed = self._series("missed", lambda night: night.figure("amount_missed"), 1)
            charts.append(self._chart("Amount of the outliers", "amount", [caught, missed]))
        return charts

    @property
    def volume(self) -> list[Markup]:
        drifted = self._series("drifted", lambda night: len(night.drifted_columns) + night.score_drifted)
        return [
            self._chart("Alerts", "rows", [self._series("alerts", lambda night: night.alerts)]),
            self._chart("Rows read", "rows", [self._series("rows", lambda night: night.rows_read)]),
            self._chart("Drift", "columns, the score among them", [drifted], least_top=5),
        ]

    def _measure(self, name: str) -> Markup:
        promised = self._series("promised by training", lambda night: night.figure(f"promised_{name}"), "normal")
        real = self._series("real", lambda night: night.figure(name), 0)
        # A fall is marked on the measure by which it was judged.
        measure = _MEASURES[name].lower()
        falls = self._series("a real fall", lambda n: n.figure(name) if n.fall and n.fall.measure == measure else None)
        series = [each for each in (promised, real) if np.isfinite(each.y).any()]
        if np.isfinite(falls.y).any():
            series.append(Series(falls.name, falls.x, falls.y, "outlier", is_joined=False))
        return line_chart(_MEASURES[name], series, self._axis, Axis(measure, (0, 1)), self._changes)

    def _chart(self, title: str, unit: str, series: Sequence[Series], least_top: float = 1) -> Markup:
        top = max(1.1 * np.nan_to_num([each.y for each in series]).max(), least_top)
        return line_chart(title, series, self._axis, Axis(unit, (0, top)), self._changes)

    def _series(
        self, name: str, value: Callable[[_Night], float | None], colour: int | Literal["normal"] = 0
    ) -> Series:
        days = [self._day(night) for night in self.nights]
        return Series(name, days, np.array(list(map(value, self.nights)), np.float64), colour)

    def _day(self, night: _Night) -> int:
        return (night.date - self.nights[0].date).days

    @property
    def _axis(self) -> Axis:
        days = self._day(self.nights[-1]) + 1
        form = "%m-%d" if days < 366 else "%Y-%m"
        names = [f"{self.nights[0].date + datetime.timedelta(day):{form}}" for day in range(days)]
        return Axis("night", (-0.5, days - 0.5), names=names)

    @property
    def _changes(self) -> list[Mark]:
        changed = [night for before, night in pairwise(self.nights) if night.model_version != before.model_version]
        is_crowded = len(changed) > 12
        labels = ["" if is_crowded else f"v{self.numbers[night.model_version]}" for night in changed]
        return [
            Mark(label, self._day(night) - 0.5, is_faint=True) for label, night in zip(labels, changed, strict=True)
        ]
