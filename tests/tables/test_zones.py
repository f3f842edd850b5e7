import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import odlib
from odlib.tables.zones import NO_ZONE, SEVERAL_OFFSETS, find_zone, read_in_zone

LOCAL = pd.date_range("2026-03-01 12:00", periods=20, freq="D")  # New York's clocks change on the 8th
ZONED = LOCAL.tz_localize("America/New_York")
INSTANTS = ZONED.as_unit("s").asi8.tolist()


def text(times):
    return pa.array([time.isoformat() for time in times])


@pytest.mark.parametrize(
    ("cells", "zone"),
    [
        (pa.array(ZONED), "America/New_York"),
        (pa.array(LOCAL), NO_ZONE),
        (text(LOCAL), NO_ZONE),
        (pa.array(["2026-03-01", "2026-03-02"]), NO_ZONE),
        (text(ZONED[:5]), "-05:00"),
        (text(ZONED), SEVERAL_OFFSETS),
        (pa.array(["2026-03-01 12:00:00 UTC", "2026-03-01T12:00:00.5Z", "2026-03-01 12:00:00+00"]), "UTC"),
    ],
)
def test_the_zone_of_training(cells, zone):
    assert find_zone(cells, None) == zone


@pytest.mark.parametrize(
    "cells",
    [pa.array(LOCAL), text(LOCAL), pa.array(ZONED.tz_convert("Asia/Tokyo")), text([*LOCAL[:10], *ZONED[10:]])],
)
def test_times_without_a_zone_are_read_in_that_of_training(cells):
    assert read_in_zone(cells, None, "America/New_York")[0].tolist() == INSTANTS


def test_an_hour_that_the_clocks_skip_or_repeat_is_read():
    seconds, bad = read_in_zone(pa.array(["2026-03-08 02:30", "2026-11-01 01:30", None]), None, "America/New_York")
    hours = pd.to_datetime(seconds[:2], unit="s", utc=True).tz_convert("America/New_York").hour
    assert hours.tolist() == [3, 1] and np.isnan(seconds[2]) and bad is None


def test_one_ambiguous_time_costs_one_row():
    _, bad = read_in_zone(text([*ZONED.repeat(10), LOCAL[0]]), None, SEVERAL_OFFSETS)
    assert np.flatnonzero(bad).tolist() == [200]


@pytest.mark.parametrize(
    ("history", "night", "message"),
    [(text(ZONED).to_pylist(), LOCAL, "have no zone"), (LOCAL, ZONED, "have a zone")],
)
def test_hours_that_cannot_be_compared_are_refused(history, night, message):
    table = pd.DataFrame({"x": np.random.default_rng(0).normal(size=20), "paid": history})
    model = odlib.fit(table, method="iforest")
    with pytest.raises(odlib.OdlibError, match=f"'paid', the times {message}"):
        model.score(table.assign(paid=night))
