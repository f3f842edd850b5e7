import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib import OdlibError
from odlib.locations import Location
from odlib.options import ReadOptions, TableOptions
from odlib.readers.files import list_files
from odlib.readers.frames import Frame
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.reports.text import roles
from odlib.tables.classes import Classes
from odlib.training.survey import scope_of, setup_from_surveys, survey_part

ROWS = 400
random = np.random.default_rng(0)
times = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 60 * 86_400, ROWS), "s")
words = np.array(["the", "payment", "was", "late", "again", "and", "nobody", "called", "back", "about", "it"])


def surveyed(table, **options):
    settings = TableOptions(**options)
    scope = scope_of(table, settings, ())
    return setup_from_surveys([survey_part(part, scope) for part in table.parts], scope, settings).schema


def role(values, name="x", beside=None, **options):
    frame = pd.DataFrame({name: values, "other": 0.5, **(beside or {})})
    return roles(surveyed(Frame.from_pandas(frame, tuple(frame)), missing="drop", **options))[name]


CASES = {
    "measurements": (random.normal(size=ROWS), "number"),
    "cents, all different": (random.lognormal(16, 1, ROWS).round(), "number"),
    "sorted cents": (np.sort(random.lognormal(16, 1, ROWS).round()), "number"),
    "counts": (random.poisson(3, ROWS), "number"),
    "constant": (np.ones(ROWS), "number"),
    "numbers with many bad cells": (
        np.where(np.arange(ROWS) % 4, random.normal(size=ROWS).astype(str), "ERR"),
        "number",
    ),
    "flags with a bad cell": (["0", "1"] * (ROWS // 2 - 1) + ["0", "x"], "number"),
    "booleans": (random.random(ROWS) < 0.5, "boolean"),
    "booleans as text": (random.choice(["TRUE", "false"], ROWS), "boolean"),
    "yes and no": (random.choice(["yes", "no"], ROWS), "category"),
    "binned counts": (random.choice(["1", "2", "3", "4 or more"], ROWS), "category"),
    "postcodes": (random.choice(["01067", "10115", "80331"], ROWS), "category"),
    "many levels": ([f"shop {n}" for n in random.integers(0, 200, ROWS)], "category"),
    "timestamps": (times, "timestamp"),
    "timestamps as text": (times.strftime("%Y-%m-%dT%H:%M:%SZ"), "timestamp"),
    "day first": (times.strftime("%d/%m/%Y %H:%M"), "timestamp"),
    "month names": (times.strftime("%d %b %Y"), "timestamp"),
    "one day": (["2026-01-01"] * ROWS, "left out: timestamps that cover no whole day or week"),
    "row numbers": (np.arange(ROWS), "left out: row number or key"),
    "sampled row numbers": (random.permutation(4 * ROWS)[:ROWS], "left out: row number or key"),
    "64-bit keys": (random.integers(0, 2**63, ROWS), "left out: row number or key"),
    "text keys": ([f"K{n}" for n in range(ROWS)], "left out: unique key"),
    "remarks": ([" ".join(random.choice(words, 6)) for _ in range(ROWS)], "text, optional"),
    "codes among numeric ones": (random.choice([*map(str, range(400, 460)), "250.01", "V57"], ROWS), "category"),
    "codes with a suffix": (random.choice([*map(str, range(85100, 85130)), "85123A"], ROWS), "category"),
    "a rare last bin": (random.choice(["1", "2", "3", "4+"], ROWS, p=[0.4, 0.3, 0.27, 0.03]), "category"),
    "ages with slips": (random.choice([*map(str, range(18, 80)), "12x", "ERR"], ROWS), "number"),
    "declared codes": (pd.Categorical(random.choice([4111, 5411, 7995], ROWS)), "category"),
    "repeating hashes": (random.choice(random.integers(2**60, 2**63, 40), ROWS), "category"),
    "keys in tens": (np.arange(ROWS) * 10, "left out: row number or key"),
    "months": (times.strftime("%Y-%m"), "left out: a running count"),
    "text stored as bytes": ([word.encode() for word in random.choice(words, ROWS)], "category"),
    "Unix times": (times.as_unit("s").asi8, "timestamp"),
    "dates as numbers": (times.strftime("%Y%m%d").astype(float), "timestamp"),
    "durations as text": (pd.to_timedelta(random.integers(0, 9000, ROWS), "s").astype(str), "number"),
    "short durations as a clock": (times.strftime("00:%M:%S"), "number"),
    "pandas' bins": (pd.cut(np.arange(ROWS) % 9, 3), "category"),
    "empty": ([None] * ROWS, "left out: always empty"),
    "lists": ([[1, 2]] * ROWS, "left out: nested or binary"),
}


@pytest.mark.parametrize("case", CASES)
def test_roles(case):
    values, expected = CASES[case]
    assert role(values) == expected


def test_a_sparse_key_is_known_by_its_name():
    keys = random.integers(0, 10**12, ROWS)
    assert (role(keys, "order_id"), role(keys, "paid")) == ("left out: row number or key", "number")


def test_options_override():
    rows = np.arange(ROWS)
    assert [role(rows, **{option: "X "}) for option in ("number", "category", "id", "exclude")] == [
        *("number", "category", "id", "left out: excluded")
    ]


def test_dates_that_read_both_ways_ask():
    dates = [f"{n % 12 + 1:02}/{n % 5 + 1:02}/2026" for n in range(ROWS)]
    with pytest.raises(OdlibError, match=r"two ways.*--date-format"):
        role(dates)
    assert role(dates, date_format="%d/%m/%Y") == "timestamp"
    assert role(dates, exclude="x") == "left out: excluded"


@pytest.mark.parametrize(
    ("counts", "normal", "outliers"),
    [
        ({"a": 60, "b": 40}, (), ["b"]),
        ({"a": 70, "b": 10, "c": 9, "d": 11}, (), ["c"]),
        ({"0": 10, "1": 90}, ("0.0",), ["1"]),
        ({"ok": 90, "OK": 1, "Fraud": 5, "fraud ": 4}, (), ["Fraud"]),
    ],
)
def test_outlier_kinds(counts, normal, outliers):
    assert Classes.fit(counts, "y", normal).named(outlier=True) == outliers


@pytest.mark.parametrize(
    ("counts", "normal", "message"),
    [
        ({"a": 5}, (), "one class only"),
        ({"a": 5, "b": 5}, (), "--normal"),
        (dict.fromkeys("abcdefghijk", 5), (), "--normal"),
        ({"a": 9, "b": 1}, ("c",), "no class 'c'"),
        (dict.fromkeys(map(str, range(101)), 1), (), "limit of 100 classes"),
    ],
)
def test_labels_that_cannot_work(counts, normal, message):
    with pytest.raises(OdlibError, match=message):
        Classes.fit(counts, "y", normal)


def test_times_written_as_numbers_are_known_by_their_size():
    seconds, days = times.as_unit("s").asi8, times.strftime("%Y%m%d").astype(int)
    assert {role(seconds, "unix_time"), role(seconds * 1000, "paid_at"), role(days, "Date")} == {"timestamp"}
    assert role(seconds, timestamp="x") == role(seconds.astype(str), "ts") == "timestamp"
    assert role(seconds % 5000, "response_time") == "number"


def test_a_repeating_id_is_a_category():
    assert role(random.integers(0, 60, ROWS), "customer_id") == "category"


def test_huge_measurements_are_no_keys():
    assert role(random.lognormal(40, 0.1, ROWS)) == "number"


@pytest.mark.parametrize("name", ["lifetime_bytes", "updates", "cpu_time_ns", "spend_to_date", "x"])
def test_measurements_of_the_size_of_unix_times_are_numbers(name):
    rng = np.random.default_rng(1)
    assert role(rng.integers(10**9, 2 * 10**9, ROWS), name) == "number"
    assert role(rng.normal(1.7e9, 5e7, ROWS).round(), name) == "number"


@pytest.mark.parametrize(
    "values",
    [
        times.strftime("%H:%M"),
        times.strftime("%I:%M:%S %p"),
        times.time,
        pd.to_datetime(times.strftime("%H:%M:%S"), format="%H:%M:%S"),
    ],
)
def test_times_of_day_in_any_form(values):
    table = Frame.from_pandas(pd.DataFrame({"x": values}), ("x",))
    (column,) = surveyed(table).features
    seconds, bad = column.read(next(table.batches(("x",), ROWS)))
    assert column.is_time_of_day and bad is None
    assert (seconds // 60).tolist() == (times.hour * 60 + times.minute).tolist()


day = (times - times.min()).days.to_numpy()


@pytest.mark.parametrize(
    ("name", "values", "counts"),
    [
        ("x", day, True),
        ("x", np.where(np.arange(ROWS) % 50, day, -1), True),
        ("x", day // 7, True),
        ("x", (times - times.min()).total_seconds() / 7.3, True),
        ("x", (times + pd.Timedelta(days=15)).month_name(), True),
        ("order_month", (times - pd.Timedelta(days=31)).month, True),
        ("x", times.year, True),
        ("x", times.month, True),
        ("x", day + np.arange(ROWS) % 7, True),
        ("x", np.ones(ROWS), False),
        ("x", 1 + (np.arange(ROWS) % 50 == 0), False),
        ("fiscal_year", times.year, True),
        ("x", times.day_of_week, False),
        ("day", times.day, False),
        ("x", day + np.random.default_rng(1).normal(0, 10, ROWS), False),
        ("temperature", 10 + day / 6 + np.random.default_rng(1).normal(0, 0.2, ROWS), False),
        ("x", (day < 30).astype(int), False),
        ("x", (day > 30).astype(int), False),
    ],
)
def test_a_column_that_follows_the_time_is_left_out(name, values, counts):
    assert role(values, name, beside={"at": times}) == ("left out: a running count" if counts else "number")


def test_without_a_time_the_name_tells_a_day_counter_from_a_duration():
    assert [role(day + 126, name) for name in ("tx_days", "day", "delivery_days")] == [
        *("left out: a running count", "left out: a running count", "number")
    ]


@pytest.mark.parametrize("codes", [np.arange(12), np.arange(1, 13), np.random.default_rng(0).choice(10**5, 12)])
def test_twelve_months_stay_a_feature_however_they_are_numbered(codes):
    assert role(np.resize(codes, ROWS), "month") == "number"


@pytest.mark.parametrize(
    ("sizes", "expected"),
    [([3, 20, 9, 2, 12, 3, 25, 4], "number"), ([2, 10, 12, 9, 11, 14, 12, 3], "left out: a running count")],
)
def test_some_numbered_months_count_time_only_if_they_keep_a_steady_pace(sizes, expected):
    assert role(np.resize(np.repeat(np.arange(len(sizes)), sizes), ROWS), "month") == expected


def test_a_countdown_is_left_out_but_is_no_running_count():
    assert role(365 - day, "day", beside={"at": times}) == "left out: a countdown"


def test_dates_and_periods_as_plain_numbers_need_no_timestamp_beside_them():
    months = (times - pd.Timedelta(days=20)).strftime("%Y%m").astype(int)
    assert {role(months), role(day, "elapsed_days")} == {"left out: a running count"}
    assert role(46_000 + day, "order_date") == role(46_000 + day, "paid", timestamp="paid") == "timestamp"
    assert [role(46_000 + day, name) for name in ("paid_on", "CreatedOn", "hours_on")] == [*["timestamp"] * 2, "number"]
    assert {role(202_600 + day), role(46_000 + day, "paid"), role(46_000 + day, "spend_to_date")} == {"number"}


def test_a_name_does_not_drop_a_measurement():
    rng = np.random.default_rng(1)
    for name in "time", "time_ms", "step", "transaction_time":
        assert role(rng.uniform(10, 100, ROWS).round(2), name) == "number"
    assert role(rng.integers(1.5e9, 1.55e9, ROWS), "size_bytes") == "number"
    assert role(rng.lognormal(11, 1, ROWS).round(), "packet_number") == "number"
    assert role(rng.normal(5e5, 6e4, ROWS).round(), "number") == "number"
    assert role(50 + np.arange(ROWS) / 10, "time") == "left out: a running count"
    assert role(rng.integers(0, 10**9, ROWS), "invoice_number") == "left out: row number or key"


@pytest.mark.parametrize("bad", [["ERR42"], ["5K"], ["10-20"], ["E01", "1/2", "5K"]])
def test_a_few_bad_cells_leave_numbers_numbers(bad):
    rng = np.random.default_rng(1)
    for numbers in rng.lognormal(4, 1, 3000).astype(int), rng.poisson(2, 3000), rng.integers(18, 80, 3000):
        assert role([*bad * 6, *map(str, numbers)]) == "number"


def test_one_marker_among_amounts_is_no_code_however_common():
    amounts = np.random.default_rng(1).lognormal(4, 1, 3000).astype(int)
    assert role(["ERR42"] * 200 + [*map(str, amounts)]) == "number"


@pytest.mark.parametrize("rows", [1000, 4000, 10_000])
def test_codes_are_a_category_in_a_table_of_any_length(rows):
    rng = np.random.default_rng(1)
    with_decimals = [*rng.uniform(100, 999, 700).round(2).astype(str), *["V45.81", "V57.1", "E878.8"] * 15]
    assert role(rng.choice(with_decimals, rows)) == "category"
    for others in ["401a"], ["UNK", "OTH", "XX"]:
        assert role(rng.choice([*map(str, range(400, 440)), *others], rows)) == "category"


def test_a_column_of_0_and_1_reads_true_and_false():
    (column,) = surveyed(Frame.from_pandas(pd.DataFrame({"x": [0, 1] * 50}), ("x",))).features
    values, bad = column.parse(pa.array(["true", " FALSE", "1", None, "y"]), ".")
    np.testing.assert_array_equal(values, [1, 0, 1, np.nan, np.nan])
    assert bad.tolist() == [False, False, False, False, True]


@pytest.mark.parametrize("hole", ["n.a.", "--", "(null)", "NIL", "\N{EM DASH}"])
def test_holes_written_as_words_make_a_column_optional(hole):
    frame = pd.DataFrame({"x": [hole] * 20 + [str(n / 7) for n in range(ROWS)]})
    (column,) = surveyed(Frame.from_pandas(frame, ("x",))).features
    assert column.kind == "number" and column.optional


def test_times_stay_timestamps_when_they_are_no_features():
    frame = pd.DataFrame({"a": times, "b": times.strftime("%d %b %Y"), "c": times[0], "other": 0.5})
    schema = surveyed(Frame.from_pandas(frame, tuple(frame)), id="a", exclude="b")
    assert [column.kind for column in schema.others] == ["timestamp"] * 3


def whole_numbers(seed):
    """A table of the sorts of whole numbers that have a role of their own."""
    rng = np.random.default_rng(seed)
    seconds = np.sort(rng.integers(0, 20 * 86_400, ROWS))
    at = pd.Timestamp("2026-01-01") + pd.to_timedelta(seconds, "s")
    columns = {
        "row": (np.arange(ROWS), "left out: row number or key"),
        "cents": (rng.lognormal(12, 1, ROWS).astype(int), "number"),
        "wait_time": (rng.geometric(0.02, ROWS), "number"),
        "customer_id": (rng.integers(0, 60, ROWS), "category"),
        "elapsed": (seconds // 86_400, "left out: a running count"),
        "when": (at.as_unit("s").asi8, "timestamp"),
        "booked": (at.strftime("%Y%m%d").astype(int), "timestamp"),
    }
    frame = pd.DataFrame({name: np.asarray(values) for name, (values, _) in columns.items()})
    return frame, {name: expected for name, (_, expected) in columns.items()}


STORED = {
    "integer": lambda frame: frame,
    "float": lambda frame: frame.astype(float),
    "decimal": lambda frame: frame.map(lambda number: Decimal(f"{number}.000000000")),
    "text": lambda frame: frame.astype(str),
}


@given(
    seed=st.integers(0, 1000),
    order=st.sampled_from([None, "row", "cents", "wait_time", "customer_id"]),
    stored=st.sampled_from(list(STORED)),
    form=st.sampled_from(["frame", "parquet", "csv"]),
)
def test_neither_the_order_of_rows_nor_the_stored_type_changes_a_role(tmp_path_factory, seed, order, stored, form):
    frame, expected = whole_numbers(seed)
    frame = frame.sort_values(order) if order else frame.sample(frac=1, random_state=seed)
    frame = STORED[stored](frame)
    table = Frame.from_pandas(frame, tuple(frame))
    if form != "frame":
        folder = tmp_path_factory.mktemp("table")
        getattr(frame, f"to_{form}")(folder / f"t.{form}", index=False)
        files = list(enumerate(list_files(str(folder / f"t.{form}"), datetime.date(2027, 1, 2))))
        table = Plan.from_segments(open_files(files, Location.from_url(folder / "spool"), ReadOptions(), ()), 2, 150)
    assert roles(surveyed(table)) == expected
