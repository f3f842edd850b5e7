"""The results use only what Spark reads. `python -m benchmarks.spark` puts that to Spark itself."""

import datetime
import decimal
import uuid

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.scoring.id_types import cast_exactly

KEY = uuid.UUID("0189f7a2-5c3e-7abc-8def-0123456789ab")
NOON = datetime.datetime(2026, 4, 1, 12, 0, 0, 7)
LONG = decimal.Decimal("1" * 45)


@pytest.fixture
def score(cli, model_folder, payments, tmp_path):
    def call(one_id, date="2026-04-01", **settings):
        table = pa.table(payments(30).drop(columns="id")).append_column("id", one_id.take([0] * 30))
        pq.write_table(table, tmp_path / "night.parquet", **settings)
        where = "--model", model_folder, "--out", tmp_path / "out"
        cli("score", tmp_path / "night.parquet", *where, "--date", date, "--top", 3)

    return call


@pytest.mark.parametrize(
    ("one_id", "settings", "stored"),
    [
        (pa.array([KEY.bytes], pa.uuid()), {}, pa.scalar(str(KEY))),
        (pa.array([NOON]), {"use_deprecated_int96_timestamps": True, "store_schema": False}, pa.scalar(NOON)),
        (pa.array([NOON], pa.timestamp("ns", "UTC")), {}, pa.scalar(NOON, pa.timestamp("us", "UTC"))),
        (pa.array([7], pa.timestamp("ns")), {}, pa.scalar("1970-01-01 00:00:00.000000007")),
        (pa.array([NOON.time()]), {}, pa.scalar("12:00:00.000007")),
        (pa.array([b"ab"], pa.binary(2)), {}, pa.scalar(b"ab")),
        (pa.array([decimal.Decimal("1.5")]), {}, pa.scalar(decimal.Decimal("1.5"))),
        (pa.array([LONG]), {}, pa.scalar(str(LONG))),
        (pa.array(np.array([1.5], "float16")), {}, pa.scalar(1.5, pa.float32())),
    ],
)
def test_an_id_is_stored_exactly_in_a_type_and_encoding_that_spark_reads(score, tmp_path, one_id, settings, stored):
    score(one_id, **settings)
    for table in "scores", "alerts":
        assert pq.read_table(tmp_path / "out" / table)["id"][0] == stored
    for file in (tmp_path / "out").rglob("*.parquet"):
        group = pq.read_metadata(file).row_group(0)
        for column in map(group.column, range(group.num_columns)):
            assert set(column.encodings) <= {"PLAIN", "RLE", "RLE_DICTIONARY"}
            assert "PLAIN" in column.encodings or not column.num_values  # RLE may be only for the nulls


def test_nights_that_hold_uuids_as_such_go_on_so(score, tmp_path):
    one_id = pa.array([KEY.bytes], pa.uuid())
    score(one_id)
    (file,) = (tmp_path / "out/scores").rglob("*.parquet")
    table = pq.ParquetFile(file).read()
    pq.write_table(table.set_column(0, "id", one_id.take([0] * 30)), file)  # as an earlier release wrote them
    score(one_id, date="2026-04-02")
    assert pq.read_table(tmp_path / "out/scores")["id"].to_pylist() == [KEY] * 60
    assert len(pd.read_parquet(tmp_path / "out/scores")) == 60


@given(st.lists(st.none() | st.uuids()), st.integers(0, 3))
def test_uuids_are_written_as_python_writes_them(keys, start):
    ids = pa.array([key and key.bytes for key in keys], pa.uuid())[start:]
    assert cast_exactly(ids, pa.string(), "id").to_pylist() == [key and str(key) for key in keys[start:]]
