"""How much is downloaded from S3, and what its faults do."""

import gzip
import io
import os
import tempfile
import uuid

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import csv

import odlib
from odlib.errors import Unavailable, explain
from odlib.local_copies import LocalCopies
from odlib.locations import Location
from odlib.readers import parquet
from odlib.storage.staging import staging_folder
from tests.readers.store_proxy import proxied
from tests.readers.test_streams import zipped

RANDOM = np.random.default_rng(0)
TABLE = pa.table({f"c{n}": RANDOM.normal(size=60_000) for n in range(12)})


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return name


@pytest.fixture
def proxy(s3):
    with proxied() as server:
        yield server


def as_parquet(table, **settings):
    pq.write_table(table, sink := io.BytesIO(), **settings)
    return sink.getvalue()


def as_csv(table):
    csv.write_csv(table, sink := io.BytesIO())
    return sink.getvalue()


def read_all(plan, names):
    batches = [batch for part in plan.parts for batch in part.batches(tuple(names), 7000)]
    return pa.concat_tables(pa.table(dict(batch.cells)) for batch in batches).cast(TABLE.select(names).schema)


def downloaded(proxy):
    return sum(size for path, size in proxy.downloaded.items() if "?" not in path)  # not the listings


@pytest.mark.parametrize("held", [2**26, 2**19])
@pytest.mark.parametrize("names", [TABLE.column_names, ["c7", "c2", "c3"]])
@pytest.mark.parametrize("group_rows", [60_000, 2000])
def test_only_the_needed_columns_are_downloaded(s3, bucket, proxy, plan, monkeypatch, group_rows, names, held):
    monkeypatch.setattr(parquet, "_DOWNLOAD", held)
    monkeypatch.setattr("odlib.readers.partitions._CELLS", 120_000)
    s3.pipe(f"{bucket}/t.parquet", as_parquet(TABLE, row_group_size=group_rows))
    assert read_all(plan(f"s3://{bucket}/t.parquet", workers=4), names) == TABLE.select(names)
    needed = len(as_parquet(TABLE.select(names), row_group_size=group_rows))
    assert 0.98 * needed < downloaded(proxy) < 1.2 * needed


SMALL = TABLE.slice(0, 60)
FORMS = {
    "small Parquet": {f"{n}.parquet": as_parquet(SMALL.slice(20 * n, 20)) for n in range(3)},
    "small CSV": {f"{n}.csv": as_csv(SMALL.slice(20 * n, 20)) for n in range(3)},
    "gzip": {"0001": gzip.compress(as_csv(SMALL))},
    "zip": {"t.zip": zipped({f"{n}.csv": as_csv(SMALL.slice(20 * n, 20)) for n in range(3)})},
}


def upload(s3, bucket, files):
    s3.pipe({f"{bucket}/in/{name}": content for name, content in files.items()})
    return f"s3://{bucket}/in"


@pytest.mark.parametrize("form", FORMS)
def test_a_small_file_is_downloaded_once(s3, bucket, proxy, plan, form):
    assert read_all(plan(upload(s3, bucket, FORMS[form])), SMALL.column_names) == SMALL
    assert downloaded(proxy) < 1.01 * sum(map(len, FORMS[form].values()))


def test_a_large_text_file_is_downloaded_once(s3, bucket, proxy, plan, monkeypatch):
    monkeypatch.setattr("odlib.readers.streams._BLOCK", 2**20)
    text = as_csv(TABLE)
    assert read_all(plan(upload(s3, bucket, {"t.csv": text})), ["c1"]) == TABLE.select(["c1"])
    assert downloaded(proxy) == len(text)


@pytest.fixture
def scratch(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.mark.parametrize("name", ["t.parquet", "t.csv"])
def test_later_passes_download_nothing_again(s3, bucket, proxy, plan, scratch, name):
    content = as_csv(TABLE) if name == "t.csv" else as_parquet(TABLE, row_group_size=20_000)
    data = upload(s3, bucket, {name: content})
    with staging_folder(Location.from_url(f"s3://{bucket}/out"), "night") as staging:
        table = plan(data, spool=staging.spool)
        for names in ["c7", "c2"], TABLE.column_names, TABLE.column_names:
            assert read_all(table, names) == TABLE.select(names)
        assert downloaded(proxy) < 1.01 * len(content)
        assert [folder.stat().st_mode & 0o777 for folder in scratch.iterdir()] == [0o700]
        staging.copies.remove()
        assert read_all(table, ["c1"]) == TABLE.select(["c1"])
    assert not list(scratch.iterdir())


@given(st.lists(st.lists(st.builds(range, st.integers(0, 50), st.integers(0, 50)), max_size=1), max_size=9))
def test_kept_ranges_are_the_files_and_are_downloaded_once(scratch, calls):
    copies = LocalCopies(uuid.uuid4().hex)
    asked = []

    def download(gaps):
        asked.extend(byte for gap in gaps for byte in gap)
        return list(map(bytes, gaps))

    for wanted in calls:
        assert copies.ranges("s3://file", wanted, download) == list(map(bytes, wanted))
    assert sorted(asked) == sorted({byte for wanted in calls for each in wanted for byte in each})


def test_copies_keep_to_their_room_and_abandoned_ones_are_removed(scratch, monkeypatch):
    monkeypatch.setenv("ODLIB_CACHE_GB", "0")
    copies = LocalCopies("own")
    copies.keep_whole("s3://file", b"rows")
    assert not copies.whole("s3://file").exists()
    for name in "running", "killed":
        (scratch / f"odlib-copies-{name}").mkdir()
    os.utime(scratch / "odlib-copies-killed", (0, 0))
    copies.remove()
    assert [folder.name for folder in scratch.iterdir()] == ["odlib-copies-running"]


@pytest.mark.parametrize("form", ["small Parquet", "gzip"])
def test_any_one_request_may_fail_and_a_lasting_fault_has_status_5(s3, bucket, proxy, plan, monkeypatch, form):
    monkeypatch.setattr("odlib.retries.PATIENCE", 0.02)
    data = upload(s3, bucket, dict([*FORMS[form].items()][:1]))

    def read_with(fault):
        proxy.requests = 0
        proxy.fault = fault
        return read_all(plan(data), ["c1"])

    clean = read_with(lambda *request: None)
    for first in range(proxy.requests):
        assert read_with(lambda number, *_: number == first and "503") == clean  # noqa: B023
        with pytest.raises(Unavailable, match="failed with status 503"):
            read_with(lambda number, *_: number >= first and "503")  # noqa: B023


def test_a_download_that_breaks_off_is_made_again(s3, bucket, proxy, plan):
    table = plan(upload(s3, bucket, FORMS["small Parquet"]))
    proxy.requests = 0
    proxy.fault = lambda number, *_: number < 5 and "cut"  # s3fs itself tries five times
    assert read_all(table, SMALL.column_names) == SMALL


def test_a_model_is_not_called_damaged_when_the_store_fails(s3, bucket, proxy, model):
    version = model.save(f"s3://{bucket}/model")
    proxy.fault = lambda number, method, path: method == "GET" and path.endswith(".parquet") and "503"
    with pytest.raises(Unavailable, match="status 503") as failure:
        odlib.load(f"s3://{bucket}/model")
    assert explain(failure.value).exit_status == 5
    proxy.fault = lambda number, method, path: number % 7 == 0 and "503"
    assert odlib.load(f"s3://{bucket}/model").version == version


def test_a_damaged_file_is_still_called_so(s3, bucket, proxy, plan):
    with pytest.raises(odlib.OdlibError, match="damaged or cut short") as failure:
        plan(upload(s3, bucket, {"t.parquet": as_parquet(SMALL)[:-20]}))
    assert failure.value.exit_status == 2
