import re
from xml.etree import ElementTree

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.reports.charts import Axis, Mark, Series, bar_chart, histogram, line_chart, scatter_chart
from odlib.reports.page import percent, readable


def points(chart):
    paths = ElementTree.fromstring(chart).iterfind(".//g/path")
    return np.array([pair for path in paths for pair in re.findall(r"[ML](\S+) ([^MLh]+)", path.get("d"))], float)


def test_values_are_placed_along_their_axes():
    chart = line_chart("", [Series("", [1, 10, 100], [0, 1, 4])], Axis("", log=True), Axis("", limits=(0, 2)))
    assert points(chart)[:3].tolist() == [[52, 202], [199, 107], [346, 12]]


@given(st.lists(st.floats(width=32), max_size=8), st.booleans(), st.sampled_from([line_chart, scatter_chart]))
def test_any_numbers_stay_inside_the_picture(values, log, draw):
    drawn = points(draw("", [Series("", values, values[::-1])], Axis("", log=log), Axis(""))).reshape(-1, 2)
    assert ((drawn >= 0) & (drawn <= (360, 240))).all()


def test_a_long_curve_is_thinned():
    x = np.linspace(0, 1, 200_000)
    assert len(line_chart("", [Series("", x, x**2)], Axis(""), Axis(""))) < 10_000


def test_names_stay_text():
    name = '"><script>'
    series = [Series(name, [0, 1, 2], [3, 0])] * 2
    for chart in (
        histogram(name, series, Axis(name), Axis(name, log=True), [Mark(name, 1)]),
        bar_chart(name, [(name, 1)]),
    ):
        page = ElementTree.fromstring(chart)
        assert page.find(".//script") is None
        assert page.findtext("figcaption") == name


@pytest.mark.parametrize(
    ("value", "text"), [(1234567, "1,234,567"), (0.123456, "0.1235"), (12345.6, "12,346"), (np.nan, "\N{EN DASH}")]
)
def test_readable_numbers(value, text):
    assert readable(value) == text


def test_a_small_share_does_not_read_as_none():
    assert (percent(0.00002), percent(1), percent(0.1234)) == ("0.002%", "100%", "12.3%")
