import datetime
from decimal import Decimal

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.tables.cells import read_booleans, read_clock, read_labels, read_levels, read_numbers, read_timestamps


@pytest.mark.parametrize(
    ("text", "mark", "value"),
    [
        (" 1.5 ", ".", 1.5),
        ("+2E3", ".", 2000),
        ("1,234,567.5", ".", 1234567.5),
        ("12,34,567", ".", 1234567),
        ("1'234", ".", 1234),
        ("1 234,5", ",", 1234.5),
        ("1.234", ",", 1234),
        ("1,5e3", ",", 1500),
        ("1,5", None, 1.5),
        ("1,234.5", None, 1234.5),
        ("-$1,200.50", ".", -1200.5),
        ("(12.5)", ".", -12.5),
        ("12,5-", ",", -12.5),
        ("\N{MINUS SIGN}3", ".", -3),
        ("12.5%", ".", 0.125),
        ("-Infinity", ".", -np.inf),
    ],
)
def test_numbers_as_people_write_them(text, mark, value):
    values, bad = read_numbers(pa.array([text, "NULL", None, ""]), mark)
    np.testing.assert_array_equal(values, [value, np.nan, np.nan, np.nan])
    assert bad is None


@pytest.mark.parametrize(("text", "mark"), [("1,5", "."), ("1.5", ","), ("1 2", "."), ("0x10", "."), ("1.2.3", ".")])
def test_what_is_no_number(text, mark):
    assert read_numbers(pa.array([text, "1"]), mark)[1].tolist() == [True, False]


@given(st.text("0123456789.,e+- infa(%", max_size=7), st.sampled_from(".,"))
def test_a_cell_reads_the_same_beside_a_bad_one(text, mark):
    (alone, bad_alone), (beside, bad) = read_numbers(pa.array([text]), mark), read_numbers(pa.array([text, "x"]), mark)
    np.testing.assert_array_equal(alone, beside[:1])
    assert bad[0] == (bad_alone is not None)


@given(st.floats(allow_nan=False))
def test_floats_survive_text(value):
    assert read_numbers(pa.array([repr(value), "x"]))[0][0] == value


def test_stored_types_are_numbers():
    for array in pa.array([Decimal("1.50"), None]), pa.array([datetime.timedelta(seconds=1.5), None]):
        np.testing.assert_array_equal(read_numbers(array)[0], [1.5, np.nan])


def test_booleans():
    values, bad = read_booleans(pa.array(["TRUE", " false", "1", "no", None, "maybe"]))
    np.testing.assert_array_equal(values, [1, 0, 1, 0, np.nan, np.nan])
    assert np.flatnonzero(bad).tolist() == [5]


def test_one_instant_reads_the_same_in_any_form():
    noon = datetime.datetime(2027, 1, 2, 12, tzinfo=datetime.UTC)
    text = ["2027-01-02 12:00", "2027-01-02T13:00:00+01:00", "2027-01-02T12:00:00.000Z", "02/01/2027 12:00", "now", "7"]
    values, bad = read_timestamps(pa.array(text), "%d/%m/%Y %H:%M")
    assert values[:4].tolist() == [noon.timestamp()] * 4 and bad.tolist() == [False] * 4 + [True] * 2
    assert read_timestamps(pa.array([noon], pa.timestamp("ns", "Asia/Tokyo")))[0] == noon.timestamp()


def test_levels_do_not_depend_on_the_stored_type():
    for cells in (
        np.array([3.0, np.nan]),
        pa.array([3, None]),
        pa.array([" 3.0", " "]),
        pa.array([Decimal("3.00"), None]),
    ):
        assert read_levels(cells).text().to_pylist() == ["3", None]
    assert read_levels(pa.array(["TRUE", "NA"])).text().to_pylist() == ["True", "NA"]
    assert read_levels(pa.array(["Ko\u0308ln", "Bonn", None])).text().to_pylist() == ["Köln", "Bonn", None]
    assert read_labels(pa.array(["true", "NA", "none"])).text().to_pylist() == ["True", None, "none"]


@given(st.lists(st.sampled_from([*"abcdefg", None]), min_size=1), st.data())
def test_taking_rows_keeps_their_levels(cells, data):
    rows = data.draw(st.lists(st.integers(0, len(cells) - 1)))
    taken = read_levels(pa.array(cells, pa.string()))[np.array(rows, int)]
    assert taken.text().to_pylist() == [cells[row] for row in rows] and len(taken.names) <= len(rows)


def test_unix_times_in_any_unit_or_as_text():
    for cells in np.array([1_800_000_000, 1_800_000_000_000]), pa.array(["1800000000000000", "2027-01-15 08:00"]):
        assert read_timestamps(cells, "%s")[0].tolist() == [1.8e9, 1.8e9]


def test_float_levels_are_spelled_as_in_text():
    assert read_levels(np.float32([0.1, 2])).text().to_pylist() == ["0.1", "2"]
    assert read_levels(np.array([123456789012.0, np.inf])).text().to_pylist() == ["123456789012", "inf"]


def test_decimal_levels_lose_their_padding():
    stored = pa.array([Decimal(3), Decimal(0), Decimal("2.5"), Decimal(100)], pa.decimal128(38, 9))
    assert read_levels(stored).text().to_pylist() == ["3", "0", "2.5", "100"]


@pytest.mark.parametrize(
    ("cell", "known", "place"),
    [
        ("MÁLAGA", ["Lyon", "Málaga"], 1),
        ("STRASSE", ["Straße"], 0),
        ("İZMİR", ["İzmir"], 0),
        ("ΒΌΛΟΣ", ["Βόλος"], 0),
        ("MA", ["Ma", "MA"], 1),
        ("ma", ["Ma", "MA"], 0),
        ("3.000", ["30", "3"], 1),
        ("0E-9", ["1", "0"], 1),
        ("2.5", ["2.500000000"], 0),
        ("250.10", ["250.1", "250.10"], 1),
        ("1067", ["01067"], 0),
        ("Malaga", ["Málaga"], 1),
        ("30", ["3"], 1),
    ],
)
def test_a_level_is_found_in_another_case_or_padding_unless_both_are_known(cell, known, place):
    assert read_levels(pa.array([cell, None])).among(pa.array(known)).tolist() == [place, len(known) + 1]


def test_hours_and_minutes():
    text = ["14:05", "2:05:30 PM", "12:00 am", "00:00:01.5", "1 days 00:00:01", "36:00:00", "NA", "14:61"]
    values, bad = read_clock(pa.array(text))
    np.testing.assert_array_equal(values, [50_700, 50_730, 0, 1.5, 86_401, 129_600, np.nan, np.nan])
    assert np.flatnonzero(bad).tolist() == [7]
