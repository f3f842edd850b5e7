import numpy as np
import pandas as pd
import pytest

from odlib import OdlibError
from odlib.options import TableOptions
from odlib.readers.frames import Frame
from odlib.reports.text import roles
from odlib.tables.classes import Classes
from odlib.tables.roles import infer_schema

ROWS = 400
random = np.random.default_rng(0)
times = pd.Timestamp("2026-01-01") + pd.to_timedelta(random.integers(0, 60 * 86_400, ROWS), "s")
words = np.array(["the", "payment", "was", "late", "again", "and", "nobody", "called", "back", "about", "it"])


def role(values, name="x", **options):
    frame = pd.DataFrame({name: values, "other": 0.5})
    (batch,) = Frame.from_pandas(frame, (name, "other")).batches((name, "other"), ROWS)
    return roles(infer_schema(batch, TableOptions(**options)))[name]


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
    "remarks": ([" ".join(random.choice(words, 6)) for _ in range(ROWS)], "left out: free text"),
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


def test_times_written_as_numbers_are_known_by_their_name_and_size():
    seconds, days = times.as_unit("s").asi8, times.strftime("%Y%m%d").astype(int)
    assert {role(seconds, "unix_time"), role(seconds * 1000, "paid_at"), role(days, "Date")} == {"timestamp"}
    assert role(seconds, timestamp="x") == role(seconds.astype(str), "ts") == "timestamp"
    assert role(seconds % 5000, "response_time") == "number"


def test_a_repeating_id_is_a_category():
    assert role(random.integers(0, 60, ROWS), "customer_id") == "category"


def test_huge_measurements_are_no_keys():
    assert role(random.lognormal(40, 0.1, ROWS)) == "number"
