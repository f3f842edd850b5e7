import datetime
import json
import struct
import sys
import uuid
import zlib
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from deltalake import DeltaTable, WriterProperties, convert_to_deltalake, write_deltalake
from hypothesis import given
from hypothesis import strategies as st
from pyroaring import BitMap

from odlib.errors import NoInput, OdlibError, Unavailable
from odlib.locations import Location
from odlib.readers import delta
from odlib.readers.files import list_files
from odlib.readers.inputs import refuse_overlap, unchanged_input
from tests.readers.lake_rows import assert_same, ids, sample
from tests.readers.store_proxy import proxied

NIGHT = datetime.date(2027, 1, 2)
SMALL_GROUPS = WriterProperties(max_row_group_size=3)


def commit(folder, *actions):
    """What Spark would commit, where deltalake cannot."""
    version = DeltaTable(folder).version() + 1
    (folder / f"_delta_log/{version:020}.json").write_text("\n".join(map(json.dumps, actions)))


def logged(folder, kind):
    lines = (folder / f"_delta_log/{0:020}.json").read_text().splitlines()
    return [action[kind] for action in map(json.loads, lines) if kind in action]


def delete_by_vector(folder, doomed):
    """A deletion vector for each file, as the protocol lays it out."""
    actions = []
    for number, add in enumerate(logged(folder, "add")):
        stored = pq.ParquetFile(folder / unquote(add["path"])).read()["id"].to_pylist()
        positions = BitMap(position for position, id_ in enumerate(stored) if id_ in doomed)
        if not positions:
            continue
        vector = struct.pack("<iqi", 1681511377, 1, 0) + positions.serialize()
        path = folder / f"vector{number}.bin"
        path.write_bytes(struct.pack(">bi", 1, len(vector)) + vector + struct.pack(">I", zlib.crc32(vector)))
        where = {"storageType": "p", "pathOrInlineDv": path.as_uri(), "offset": 1}
        described = where | {"sizeInBytes": len(vector), "cardinality": len(positions)}
        actions += [{"remove": {"path": add["path"], "dataChange": True}}, {"add": add | {"deletionVector": described}}]
    commit(folder, *actions)


@pytest.mark.parametrize("partitions", [[], ["day"], ["town", "day"], ["paid_at"]])
@pytest.mark.parametrize("mapping", ["none", "name", "id"])
def test_a_table_after_overwrites_and_deletes(rows, tmp_path, partitions, mapping):
    settings = {} if mapping == "none" else {"delta.columnMapping.mode": mapping}
    write_deltalake(tmp_path, sample(range(100, 104)), partition_by=partitions, configuration=settings)
    write_deltalake(tmp_path, sample(range(6)), mode="overwrite")
    DeltaTable(tmp_path).create_checkpoint()
    write_deltalake(tmp_path, sample(range(6, 12)), mode="append")
    DeltaTable(tmp_path).delete("id = 5 OR id = 9")
    DeltaTable(tmp_path).update({"amount": "99"}, predicate="id = 6")
    assert_same(rows(tmp_path), DeltaTable(tmp_path).scan())
    assert ids(rows(tmp_path)) == [0, 1, 2, 3, 4, 6, 7, 8, 10, 11]
    assert ids(rows(tmp_path / "day={date}")) == ids(rows(tmp_path / "PAID_AT={date}")) == [4, 6, 7]
    assert ids(rows(tmp_path / "day=2027-01-02..2027-01-03/town=a b%2F%2520")) == [4, 7, 10]
    with pytest.raises(NoInput, match=r"no rows in .*day=2027-01-26 \(Delta Lake version 4\)"):
        rows(tmp_path / "day=2027-01-26")


@given(doomed=st.sets(st.integers(0, 19), min_size=1, max_size=18), partition_rows=st.integers(1, 9))
def test_deletion_vectors(rows, tmp_path_factory, doomed, partition_rows):
    folder = tmp_path_factory.mktemp("a table")
    settings = {"configuration": {"delta.enableDeletionVectors": "true"}, "writer_properties": SMALL_GROUPS}
    by_town = ["town"] * (partition_rows % 2)
    write_deltalake(folder, sample(range(20)), partition_by=by_town, **settings)
    delete_by_vector(folder, doomed)
    found = rows(folder, partition_rows=partition_rows)
    assert_same(found, DeltaTable(folder).scan())
    assert ids(found) == sorted(set(range(20)) - doomed)
    assert [row["source_row"] for row in found] == [id_ // 3 if by_town else id_ for id_ in ids(found)]
    assert ids(rows(folder / "day={date}", partition_rows=partition_rows)) == sorted({4, 5, 6, 7} - doomed)


def test_columns_that_were_added_renamed_and_dropped(rows, tmp_path):
    write_deltalake(tmp_path, sample(range(4)), configuration={"delta.columnMapping.mode": "name"})
    (metadata,) = logged(tmp_path, "metaData")
    swapped = metadata["schemaString"].replace('"amount"', '"total"').replace('"town"', '"amount"')
    commit(tmp_path, {"metaData": metadata | {"schemaString": swapped}})
    DeltaTable(tmp_path).alter.drop_columns(["day"])
    write_deltalake(tmp_path, pa.table({"id": [9], "fee": [0.5]}), mode="append", schema_mode="merge")
    found = rows(tmp_path)
    assert_same(found, DeltaTable(tmp_path).scan())
    assert (found[0]["amount"], found[0]["fee"], found[-1]["fee"]) == ("Köln", None, 0.5)


def test_columns_of_every_type_after_a_delete(rows, tmp_path):
    table = pa.table(
        {
            "id": [1, 2, 3],
            "tags": [["a"], [], None],
            "shop": [{"name": "x", "size": 1}] * 3,
            "extras": pa.array([[("k", "v")]] * 3, pa.map_(pa.string(), pa.string())),
            "price": pa.array([1, 2, 3], pa.decimal128(12, 2)),
            "raw": [b"\xff"] * 3,
            "paid": [True, False, True],
        }
    )
    write_deltalake(tmp_path, table)
    DeltaTable(tmp_path).delete("id = 3")
    assert_same(rows(tmp_path / "paid=true"), table.slice(0, 1))


def test_sparks_timestamps_and_the_jobs_zone(rows, tmp_path):
    write_deltalake(tmp_path, sample(range(12)))
    (add,) = logged(tmp_path, "add")
    as_spark = {"use_deprecated_int96_timestamps": True, "store_schema": False, "row_group_size": 5}
    pq.write_table(sample(range(12)), tmp_path / "spark.parquet", **as_spark)
    size = (tmp_path / "spark.parquet").stat().st_size
    replaced = add | {"path": "spark.parquet", "size": size, "stats": None}
    commit(tmp_path, {"remove": {"path": add["path"], "dataChange": True}}, {"add": replaced})
    assert_same(rows(tmp_path / "paid_at={date}"), sample(range(4, 8)))
    assert ids(rows(tmp_path / "paid_at={date}", timezone="Asia/Tokyo")) == [3, 4, 5, 6]


@pytest.mark.parametrize(
    "days",
    [
        [20270101, 20270102, 20270103],
        ["2027-01-01", "2027-01-02", "2027-01-03"],
        ["2027-01-01T23:59", "2027-01-02 00:00", "2027-01-03T00:00"],
        [datetime.datetime(2027, 1, 1, 23, 59), datetime.datetime(2027, 1, 2, 23, 59), datetime.datetime(2027, 1, 3)],
    ],
)
def test_a_date_chooses_rows_whatever_its_columns_type(rows, tmp_path, days):
    pq.write_table(pa.table({"id": [1, 2, 3, 4], "my day": [*days, None]}), tmp_path / "a.parquet")
    convert_to_deltalake(tmp_path)
    assert ids(rows(tmp_path / "my day={date}", timezone="Asia/Tokyo")) == [2]


def test_a_run_keeps_to_its_snapshot(plan, tmp_path):
    write_deltalake(tmp_path, sample(range(8)), partition_by=["day"])
    data = f"{tmp_path}/day={{date}}"
    before = list_files(data, NIGHT)
    table = plan(data)
    with unchanged_input(data, NIGHT, before):
        write_deltalake(tmp_path, sample(range(8, 12)), mode="append")
        assert list_files(data, NIGHT) == before  # another night's rows
        DeltaTable(tmp_path).delete("id = 5")
        assert list_files(data, NIGHT)[0].stamp != before[0].stamp
        assert next(table.parts[0].batches(("id",), 9)).cells["id"].to_pylist() == [4, 5, 6, 7]
        assert next(table.parts[0].batches(("day",), 9)).cells["day"].to_pylist() == [NIGHT] * 4


def test_what_is_refused(rows, tmp_path, monkeypatch):
    write_deltalake(tmp_path, sample(range(8)))
    with pytest.raises(OdlibError, match=r"no column 'dai'. Did you mean 'day'"):
        rows(tmp_path / "dai={date}")
    for term in "day=today", "amount=1", "id=99999999999999999999":
        with pytest.raises(OdlibError, match="does not fit the column"):
            rows(tmp_path / term)
    with pytest.raises(OdlibError, match="inside the table"):
        refuse_overlap(
            f"{tmp_path}/id=1", list_files(f"{tmp_path}/id=1", NIGHT), Location.from_url(tmp_path / "out"), ()
        )
    for feature in "catalogManaged", "timeMachine":
        features = {"readerFeatures": [feature], "writerFeatures": [feature]}
        protocol = {"protocol": {"minReaderVersion": 3, "minWriterVersion": 7, **features}}
        (tmp_path / f"_delta_log/{1:020}.json").write_text(json.dumps(protocol))
        with pytest.raises(OdlibError, match=f"(?i){feature[:4]}.*{feature[-7:]}") as refusal:
            rows(tmp_path)
        assert refusal.value.exit_status == 2
    monkeypatch.setitem(sys.modules, "deltalake", None)
    monkeypatch.delitem(sys.modules, "odlib.readers.delta")
    with pytest.raises(OdlibError, match="`delta` extra"):
        rows(tmp_path)


def test_only_the_nights_files_and_row_groups_are_downloaded(s3, plan):
    s3.mkdir(bucket := uuid.uuid4().hex)
    settings = {"storage_options": {"AWS_ALLOW_HTTP": "true"}, "mode": "append"}
    for first in 0, 1:
        seconds = pd.date_range("2027-01-01", periods=86_400, freq="10s", unit="us") + pd.Timedelta(days=10 * first)
        table = pa.table({"at": seconds, "x": pd.Series(range(len(seconds))) ** 0.5})
        groups = WriterProperties(max_row_group_size=8640)
        write_deltalake(f"s3://{bucket}/t", table, writer_properties=groups, **settings)
    with proxied() as proxy:
        table = plan(f"s3://{bucket}/t/at={{date}}")
        assert sum(batch.size for part in table.parts for batch in part.batches(("at", "x"), 5000)) == 8640
    (path,) = (path for path in proxy.downloaded if path.endswith(".snappy.parquet") or "/part-" in path)
    assert proxy.downloaded[path] < 1.2 * s3.size(path) / 10


def test_a_store_that_fails_is_no_damaged_table(s3, plan, monkeypatch):
    s3.mkdir(bucket := uuid.uuid4().hex)
    write_deltalake(f"s3://{bucket}/t", sample(range(4)), storage_options={"AWS_ALLOW_HTTP": "true"})
    options = delta._storage_options
    monkeypatch.setattr(delta, "_storage_options", lambda folder: options(folder) | {"max_retries": "0"})
    with proxied() as proxy:
        assert plan(f"s3://{bucket}/t").rows == 4
        for ending in "_last_checkpoint", ".json", ".parquet":
            proxy.fault = lambda number, method, path, ending=ending: path.endswith(ending) and "503"
            with pytest.raises(Unavailable, match="503"):
                plan(f"s3://{bucket}/t")


def test_training_and_scoring_from_a_table(cli, payments, tmp_path):
    frame = payments(900).assign(day=[datetime.date(2027, 1, 1 + n // 300) for n in range(900)])
    write_deltalake(tmp_path / "t", frame, partition_by=["day"])
    DeltaTable(tmp_path / "t").delete("age < 20")
    where = "--model", tmp_path / "model"
    cli(
        "train",
        tmp_path / "t/day=2027-01-01..2027-01-02",
        *where,
        "--label",
        "label",
        "--id",
        "id",
        "--method",
        "iforest",
    )
    cli("score", tmp_path / "t/day={date}", *where, "--out", tmp_path / "out", "--date", "2027-01-03")
    assert pd.read_parquet(tmp_path / "out/scores").id.tolist() == frame[600:].query("age >= 20").id.tolist()
    (inputs,) = pd.read_parquet(tmp_path / "out/runs").inputs
    assert inputs.tolist() == [f"{tmp_path}/t/day=2027-01-03 (Delta Lake version 1)"]
