"""Charts as inline SVG. Each function returns markup for a page, to be placed inside an element of class `charts`."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from markupsafe import Markup

from odlib.reports.page import render

# The plotting area in a 360 by 240 picture: about a phone's width, so that its text is never shrunk.
_LEFT, _RIGHT, _TOP, _BOTTOM = 52, 346, 12, 202
_MOST_MARKERS = 40


@dataclass(frozen=True)
class Series:
    """Points that share a colour. Those that an axis cannot show, such as NaN, are left out."""

    name: str
    x: Any
    y: Any
    colour: int | Literal["normal", "outlier"] | None = None  # by default, the series' position picks it
    is_joined: bool = True  # in a line chart


@dataclass(frozen=True)
class Axis:
    label: str
    limits: tuple[float, float] | None = None  # by default those of the data; values beyond are drawn at the edge
    log: bool = False
    names: Sequence[str] = ()  # for an axis of categories or dates: the names of 0, 1, 2...


@dataclass(frozen=True)
class Mark:
    """A labelled upright line, such as the threshold."""

    label: str
    x: float
    is_faint: bool = False  # for one of many, whose short label stands above the plot


def line_chart(title: str, series: Sequence[Series], x: Axis, y: Axis, marks: Sequence[Mark] = ()) -> Markup:
    return _chart("lines", title, series, x, y, marks)


def scatter_chart(title: str, series: Sequence[Series], x: Axis, y: Axis) -> Markup:
    """Later series are drawn on top."""
    return _chart("dots", title, series, x, y, ())


def histogram(title: str, series: Sequence[Series], x: Axis, y: Axis, marks: Sequence[Mark] = ()) -> Markup:
    """Each series has the bins' edges as x, and their counts, one fewer, as y."""
    floor = 0.5 if y.log else 0.0
    outlines = []
    for each in series:
        heights = np.repeat(np.fmax(each.y, floor), 2)  # at the left and the right edge of each bin
        outline = np.pad(heights, 1, constant_values=floor)
        outlines.append(Series(each.name, np.repeat(each.x, 2), outline, each.colour))
    return _chart("areas", title, outlines, x, y, marks)


def bar_chart(title: str, bars: Sequence[tuple[str, float]]) -> Markup:
    """Level bars for amounts that are not negative. They are HTML, so that long names wrap."""
    longest = max((amount for _, amount in bars), default=0) or 1
    return Markup(render("bars.html", title=title, bars=bars, longest=longest))


@dataclass(frozen=True)
class _Scale:
    """An axis laid on the picture."""

    axis: Axis
    low: float  # in decades on a log axis
    high: float
    ends: tuple[int, int]

    @classmethod
    def fit(cls, axis: Axis, values: Sequence[Any], ends: tuple[int, int]) -> _Scale:
        along = _along(axis, axis.limits or np.concatenate([[], *values]))
        along = along[np.isfinite(along)]
        low, high = (along.min(), along.max()) if len(along) else (0.0, 1.0)
        is_flat = high - low <= 1e-12 * abs(high)
        margin = (abs(high) / 10 or 1) if is_flat else 0
        return cls(axis, low - margin, high + margin, ends)

    def place(self, values: Any) -> np.ndarray:
        along = _along(self.axis, values)
        places = np.interp(along, (self.low, self.high), self.ends)
        return np.where(np.isfinite(along), places, np.nan).round(1)

    @property
    def ticks(self) -> list[tuple[float, str]]:
        if names := self.axis.names:
            longest = max(map(len, names))
            most = max(2, 50 // (longest + 3))  # about 50 characters fit along an axis
            shown = range(0, len(names), math.ceil(len(names) / most))
            return [(float(self.place(n)), names[n]) for n in shown]
        if self.axis.log and self.high - self.low >= 2:
            values = 10 ** _round_numbers(self.low, self.high, least_step=1)
        elif self.axis.log:
            values = _round_numbers(10**self.low, 10**self.high)
        else:
            values = _round_numbers(self.low, self.high)
        return [(float(self.place(value)), _short(value)) for value in values]


def _along(axis: Axis, values: Any) -> np.ndarray:
    values = np.asarray(values, np.float64)
    return np.log10(np.where(values > 0, values, np.nan)) if axis.log else values


def _round_numbers(low: float, high: float, least_step: float = 0) -> np.ndarray:
    """Up to seven multiples of 1, 2 or 5 times a power of ten."""
    rough = max((high - low) / 6.5, least_step)
    power_of_ten = 10.0 ** math.floor(math.log10(rough))
    step = next(power_of_ten * factor for factor in (1, 2, 5, 10) if power_of_ten * factor >= rough)
    first = math.ceil(low / step - 1e-9)
    last = math.floor(high / step + 1e-9)
    return np.arange(first, last + 1) * step


def _short(value: float) -> str:
    for size, letter in (1e9, "G"), (1e6, "M"), (1e3, "k"):
        if size <= abs(value) < 1e12:
            return f"{value / size:g}{letter}"
    return f"{value:.5g}"


def _chart(form: str, title: str, series: Sequence[Series], x: Axis, y: Axis, marks: Sequence[Mark]) -> Markup:
    across = _Scale.fit(x, [*(each.x for each in series), [mark.x for mark in marks]], (_LEFT, _RIGHT))
    up = _Scale.fit(y, [each.y for each in series], (_BOTTOM, _TOP))
    drawn = []
    for number, each in enumerate(series):
        points = np.column_stack([across.place(each.x), up.place(each.y)])
        points = points[np.isfinite(points).all(axis=1)]
        # A curve of a million points has only a few hundred that the eye can tell apart.
        moves_on = np.diff(points.round(), axis=0, prepend=-1).any(axis=1)
        points = points[moves_on]
        places = [f"{a:g} {b:g}" for a, b in points.tolist()]
        colour = number if each.colour is None else each.colour
        joined = form != "dots" and each.is_joined
        marked = not joined or (form == "lines" and (len(each.x) <= _MOST_MARKERS or len(places) == 1))
        css_class = colour if isinstance(colour, str) else f"c{colour % 10}"
        drawn.append((each.name, css_class, places, joined, marked))
    lines = [(float(across.place(mark.x)), mark.label, mark.is_faint) for mark in marks if math.isfinite(mark.x)]
    return Markup(render("chart.html", form=form, title=title, across=across, up=up, series=drawn, marks=lines))
