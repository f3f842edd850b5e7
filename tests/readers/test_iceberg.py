import json
import os
import shutil
import struct
import uuid
import zlib
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyiceberg import catalog as catalogs
from pyiceberg.manifest import DataFile, DataFileContent, FileFormat, ManifestContent, ManifestWriterV2
from pyiceberg.transforms import BucketTransform, DayTransform, IdentityTransform
from pyiceberg.typedef import Record
from pyiceberg.types import DoubleType
from pyiceberg.utils.config import Config
from pyroaring import BitMap

from odlib.errors import NoInput, OdlibError
from tests.readers.lake_rows import assert_same, ids, sample
from tests.readers.store_proxy import proxied

URL = "iceberg://lake/bank.payments"
pytestmark = pytest.mark.filterwarnings("ignore:Delete operation did not match")


@pytest.fixture
def catalog(tmp_path, monkeypatch):
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__URI", f"sqlite:///{tmp_path}/catalog.db")
    monkeypatch.setenv("PYICEBERG_CATALOG__LAKE__WAREHOUSE", (tmp_path / "lake").as_uri())
    monkeypatch.setattr(catalogs, "_ENV_CONFIG", Config())  # it is read once, on import
    with catalogs.load_catalog("lake") as lake:
        lake.create_namespace("bank")
        yield lake


@pytest.fixture
def table(catalog):
    return catalog.create_table("bank.payments", sample([0]).schema, properties={"write.parquet.row-group-limit": 3})


def local(url):
    return Path(url.removeprefix("file://"))


def commit_file(table, path, content, file_format=FileFormat.PARQUET):
    """What Spark or Flink would commit, where pyiceberg cannot."""
    described = {"file_path": path.as_uri(), "file_format": file_format, "file_size_in_bytes": path.stat().st_size}
    file = DataFile.from_args(content=content, partition=Record(), record_count=1, **described)
    file.spec_id = 0
    with pytest.MonkeyPatch.context() as patch:
        if content != DataFileContent.DATA:
            patch.setattr(ManifestWriterV2, "content", lambda self: ManifestContent.DELETES)
        with table.transaction() as transaction, transaction.update_snapshot().fast_append() as append:
            append.append_data_file(file)


PARTITIONS = {
    "none": [],
    "plain": [("day", IdentityTransform(), "day"), ("town", IdentityTransform(), "town")],
    "hidden": [("paid_at", DayTransform(), "paid_at_day"), ("id", BucketTransform(2), "id_bucket")],
}


@pytest.mark.parametrize("partitions", PARTITIONS)
def test_a_table_after_overwrites_and_deletes(rows, table, partitions, caplog):
    with pytest.raises(NoInput, match="no rows"):
        rows(URL)
    table.append(sample(range(100, 104)))
    table.overwrite(sample(range(6)))
    earlier = table.metadata_location
    with table.update_spec() as spec:
        for field in PARTITIONS[partitions]:
            spec.add_field(*field)
    table.append(sample(range(6, 12)))
    table.delete("id = 5 or id = 9")
    assert ids(rows(earlier)) == list(range(6))
    for data in URL, table.metadata_location, table.location():
        assert_same(rows(data), table.scan().to_arrow())
        assert ids(rows(f"{data}/day={{date}}")) == ids(rows(f"{data}/paid_at={{date}}")) == [4, 6, 7]
        assert ("newest metadata" in caplog.text) == (data == table.location())
    assert ids(rows(f"{URL}/paid_at={{date}}", timezone="Asia/Tokyo")) == [3, 4, 6]
    assert ids(rows(f"{URL}/town=Köln/id=1..9")) == [3, 6]
    if partitions == "hidden":
        assert ids(rows(f"{table.location()}/data/paid_at_day={{date}}", timezone="Asia/Tokyo")) == [4, 6, 7]
    with pytest.raises(NoInput, match=f"Iceberg snapshot {table.current_snapshot().snapshot_id}"):
        rows(f"{URL}/day=2027-01-26")


def puffin(data_path, positions):
    vector = b"\xd1\xd3\x39\x64" + struct.pack("<qi", 1, 0) + BitMap(positions).serialize()
    blob = struct.pack(">i", len(vector)) + vector + struct.pack(">I", zlib.crc32(vector))
    described = {"type": "deletion-vector-v1", "fields": [], "snapshot-id": -1, "sequence-number": -1, "offset": 4}
    described |= {"length": len(blob), "properties": {"referenced-data-file": data_path}}
    footer = json.dumps({"blobs": [described]}).encode()
    return b"PFA1" + blob + b"PFA1" + footer + struct.pack("<ii", len(footer), 0) + b"PFA1"


def test_position_deletes_and_deletion_vectors(rows, table, tmp_path):
    table.append(sample(range(10)))
    table.append(sample(range(10, 20)))
    second, first = (task.file.file_path for task in table.scan().plan_files())
    pq.write_table(pa.table({"file_path": [first, first, second], "pos": [0, 5, 9]}), tmp_path / "deletes.parquet")
    commit_file(table, tmp_path / "deletes.parquet", DataFileContent.POSITION_DELETES)
    (tmp_path / "deletes.puffin").write_bytes(puffin(second, [0, 1, 2, 9]))
    commit_file(table, tmp_path / "deletes.puffin", DataFileContent.POSITION_DELETES, FileFormat.PUFFIN)
    found = rows(URL, partition_rows=2)
    assert_same(found, table.scan().to_arrow())
    assert ids(found) == sorted(set(range(20)) - {0, 5, 10, 11, 12, 19})
    assert [row["source_row"] for row in found] == [id_ % 10 for id_ in ids(found)]
    assert ids(rows(f"{URL}/day={{date}}")) == [4, 6, 7]


def test_columns_that_were_added_renamed_widened_and_dropped(rows, table, tmp_path):
    table.append(sample(range(4)))
    pq.write_table(sample(range(4, 6)), tmp_path / "no ids.parquet")
    table.add_files([str(tmp_path / "no ids.parquet")])
    with table.update_schema() as schema:
        schema.update_column("amount", DoubleType()).rename_column("day", "date").delete_column("town")
    with table.update_schema() as schema:
        schema.add_column("fee", DoubleType())
    table.append(pa.Table.from_pylist([{"id": 9, "fee": 0.5}], table.schema().as_arrow()))
    found = rows(URL)
    assert_same(found, table.scan().to_arrow())
    assert (found[1]["amount"], found[0]["fee"], found[-1]["fee"]) == (0.25, None, 0.5)
    assert ids(rows(f"{URL}/date={{date}}")) == [4, 5]


@pytest.mark.parametrize(
    ("content", "file_format", "message"),
    [
        (DataFileContent.EQUALITY_DELETES, FileFormat.PARQUET, "equality deletes.*rewrite_data_files"),
        (DataFileContent.DATA, FileFormat.ORC, "has ORC files"),
        (DataFileContent.POSITION_DELETES, FileFormat.AVRO, "has AVRO files"),
    ],
)
def test_a_feature_that_cannot_be_honoured_is_named(rows, table, tmp_path, content, file_format, message):
    table.append(sample(range(4)))
    pq.write_table(pa.table({"id": [1]}), tmp_path / "file")
    commit_file(table, tmp_path / "file", content, file_format)
    with pytest.raises(OdlibError, match=message) as refusal:
        rows(URL)
    assert refusal.value.exit_status == 2


def test_which_metadata_a_folder_is_read_by(rows, table):
    table.append(sample(range(4)))
    folder = local(table.location())
    current = local(table.metadata_location)
    shutil.copy(next(current.parent.glob("00000-*")), current.with_name("00001-lost.metadata.json"))
    with pytest.raises(OdlibError, match=r"Only its catalog knows.*00001-lost"):
        rows(folder)
    current.with_name("version-hint.text").write_text(current.name)
    assert len(rows(folder)) == 4

    # As Hadoop's tables have it. The hint is written after the commit, and may lag.
    current.rename(current.with_name("v10.metadata.json"))
    for number, other in enumerate(current.parent.glob("0000*.json")):
        other.rename(other.with_name(f"v{8 + number}.metadata.json"))
    current.with_name("version-hint.text").write_text("9")
    assert len(rows(folder)) == 4


def test_a_wrong_name(rows, table):
    with pytest.raises(NoInput, match="catalog has no table"):
        rows("iceberg://lake/bank.other")
    with pytest.raises(OdlibError, match="PYICEBERG_CATALOG__OTHER__URI"):
        rows("iceberg://other/bank.payments")


def test_a_table_in_s3(s3, catalog, rows, tmp_path):
    s3.mkdir(bucket := uuid.uuid4().hex)
    store = {"py-io-impl": "pyiceberg.io.fsspec.FsspecFileIO", "s3.endpoint": os.environ["AWS_ENDPOINT_URL"]}
    with catalogs.load_catalog("lake", **store) as lake:
        table = lake.create_table("bank.remote", sample([0]).schema, f"s3://{bucket}/t")
        for first in 0, 4, 8:
            table.append(sample(range(first, first + 4)))
    with proxied() as proxy:
        proxy.fault = lambda number, *_: number in (9, 30) and "503"
        assert ids(rows(f"s3://{bucket}/t/day={{date}}")) == [4, 5, 6, 7]
    assert len([path for path in proxy.downloaded if path.endswith(".parquet")]) == 1


def test_scoring_from_a_catalog(cli, catalog, payments, model_folder, tmp_path):
    frame = payments(200).assign(day=["2027-01-01", "2027-01-02"] * 100)
    table = catalog.create_table("bank.payments", pa.table(frame).schema)
    table.append(pa.table(frame))
    cli("score", f"{URL}/day={{date}}", "--model", model_folder, "--out", tmp_path / "out", "--date", "2027-01-02")
    scores = pd.read_parquet(tmp_path / "out/scores")
    assert scores.id.tolist() == frame.id[1::2].tolist() and scores.source_row.tolist() == list(range(1, 200, 2))
    (inputs,) = pd.read_parquet(tmp_path / "out/runs").inputs
    assert inputs.tolist() == [f"{URL}/day=2027-01-02 (Iceberg snapshot {table.current_snapshot().snapshot_id})"]
