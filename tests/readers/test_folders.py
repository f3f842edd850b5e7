"""Which files are a table's rows, and keeping them so, on a disk and in S3."""

import datetime
import json
import os
import uuid

import pytest

from odlib.errors import NoInput, OdlibError, Unavailable
from odlib.locations import Location
from odlib.readers.files import list_files
from odlib.readers.inputs import unchanged_input
from tests.storage.test_publishing import contents, night, publish

DATE = datetime.date(2026, 3, 1)


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return Location.from_url(f"s3://{name}")


@pytest.fixture(params=["tmp_path", "bucket"])
def root(request):
    return Location.from_url(request.getfixturevalue(request.param))


def make(root, *names):
    for name in names:
        (root / name).write(b"rows")


def listed(root, data):
    return [str(file).removeprefix(f"{root}/") for file in list_files(f"{root}/{data}", DATE)]


@pytest.mark.parametrize(
    ("kind", "marker"),
    [
        ("Delta Lake", "_delta_log/00000000000000000000.json"),
        ("Hudi", ".hoodie/hoodie.properties"),
        ("Iceberg", "metadata/00001-ab.metadata.json"),
    ],
)
def test_the_files_of_a_lake_table_are_refused_however_they_are_reached(root, kind, marker):
    make(root, f"lake/t/{marker}", "lake/t/data/day=1/a.parquet", "lake/plain/data/a.parquet", "lake/plain/metadata/x")
    for data in "", "/t/data", "/t/data/day=1/a.parquet", "/**/*.parquet", "/*/data/day=*":
        with pytest.raises(OdlibError, match=f"lake/t is an? {kind} table") as refusal:
            listed(root, f"lake{data}")
        assert refusal.value.exit_status == 2
    assert listed(root, "lake/plain/data") == ["lake/plain/data/a.parquet"]


def test_a_link_into_a_lake_table_is_refused(tmp_path):
    make(Location.from_url(tmp_path), "t/_delta_log/0.json", "t/day=1/a.parquet")
    (tmp_path / "tonight").symlink_to("t/day=1")
    with pytest.raises(OdlibError, match="Delta Lake"):
        listed(tmp_path, "tonight")


def test_what_spark_is_writing_is_not_ready(root):
    part = "in/t/day=1/a.parquet"
    make(root, part, "in/t/_temporary/0/_temporary/attempt/day=1/b.parquet", "in/t/.staging/c.parquet")
    ways = "in", "in/t", "in/t/day=1", "in/**/*.parquet", "in/t/*/*.parquet", "in/t/day=1/*", "in/*", "in/**"
    for data in ways:
        with pytest.raises(NoInput, match="in/t is still being written"):
            listed(root, data)
    make(root, "in/t/_SUCCESS")
    for data in ways:
        assert listed(root, data) == [part]


def test_a_folder_with_no_committed_file_holds_up_its_table_and_no_other(root):
    make(root, "in/a/1.parquet", "in/b/_temporary/0/1.parquet", "_temporary/0/1.parquet")
    for data in "in", "in/*/*.parquet", "in/b", "in/b/*.parquet":
        with pytest.raises(NoInput, match="in/b is still being written"):
            listed(root, data)
    assert listed(root, "in/a") == ["in/a/1.parquet"]


def test_a_hidden_folder_is_read_where_it_is_spelled_out(root):
    make(root, "_in/a/_raw/1.csv", "_in/a/_old/1.csv", "_in/a/_key=1/1.csv")
    assert listed(root, "_in/*/_raw/*.csv") == ["_in/a/_raw/1.csv"]
    assert listed(root, "_in/*/*/*.csv") == ["_in/a/_key=1/1.csv"]
    assert listed(root, "_i*/a/_r*/1.csv") == ["_in/a/_raw/1.csv"]


@pytest.mark.parametrize(
    ("marker", "message"),
    [
        (".spark-staging-1/day=2/b.parquet", "still being written"),
        ("day=1/_started_7", "_started_7 and no _committed_7"),
        ("_spark_metadata/0", "Spark stream"),
    ],
)
def test_other_signs_that_the_files_are_not_the_table(root, marker, message):
    make(root, "in/t/day=1/a.parquet", "in/t/day=1/_started_6", "in/t/day=1/_committed_6")
    assert listed(root, "in") == ["in/t/day=1/a.parquet"]
    make(root, f"in/t/{marker}")
    for data in "in", "in/t", "in/t/day=1", "in/t/*/*.parquet":
        with pytest.raises(OdlibError, match=message):
            listed(root, data)


def test_an_old_success_marker_does_not_cover_a_job_that_appends(tmp_path):
    root = Location.from_url(tmp_path)
    make(root, "a.parquet", "_SUCCESS")
    os.utime(tmp_path / "_SUCCESS", (0, 0))
    (tmp_path / "_temporary/0").mkdir(parents=True)
    assert listed(root, "") == ["a.parquet"]
    make(root, "_temporary/0/b.parquet")
    with pytest.raises(NoInput, match="newer than _SUCCESS"):
        listed(root, "")


def test_permissions_and_links_are_no_change_but_another_file_is(tmp_path):
    make(Location.from_url(tmp_path), "a.csv", "b.csv")
    data = f"{tmp_path}/a.csv"
    for name in "a.csv", "b.csv":
        os.utime(tmp_path / name, (0, 0))
    files = list_files(data, DATE)
    with unchanged_input(data, DATE, files):
        os.chmod(data, 0o600)
        os.link(data, tmp_path / "backup")
    with pytest.raises(NoInput, match="written again"), unchanged_input(data, DATE, files):
        os.replace(tmp_path / "b.csv", data)


CHANGES = {
    "replaced": (lambda folder: (folder / "a.csv").write(b"ROWS"), "written again: .*a.csv"),
    "cut short": (lambda folder: (folder / "a.csv").write(b"r"), "written again: .*a.csv"),
    "grown": (lambda folder: (folder / "a.csv").write(b"rows and more"), "written again: .*a.csv"),
    "removed": (lambda folder: (folder / "a.csv").remove(), "removed: .*a.csv"),
    "added": (lambda folder: make(folder, "c.csv"), "added: .*c.csv"),
    "all removed": (lambda folder: folder.remove(), "no file"),
    "being rewritten": (lambda folder: make(folder, "_temporary/0/a.csv"), "still being written"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_to_the_input_is_noticed(root, change):
    apply, message = CHANGES[change]
    make(root, "in/a.csv", "in/b.csv")
    data = f"{root}/in"
    files = list_files(data, DATE)
    with unchanged_input(data, DATE, files):
        make(root, "in/_SUCCESS.crc", "in/README.md")
    # Another process's writes do not clear this one's cached listings.
    fresh = Location(type(root.fs)(skip_instance_cache=True), root.path)
    with pytest.raises(NoInput, match=f"changed while it was being read.*{message}"):  # noqa: SIM117
        with unchanged_input(data, DATE, files):
            apply(fresh / "in")


def test_a_fault_in_reading_is_put_down_to_a_change_only_if_there_was_one(root):
    make(root, "a.csv")
    data = f"{root}/a.csv"
    files = list_files(data, DATE)
    with pytest.raises(OdlibError, match="damaged"), unchanged_input(data, DATE, files):
        raise OdlibError("damaged")
    with pytest.raises(NoInput, match="changed"), unchanged_input(data, DATE, files):
        (root / "a.csv").write(b"other rows")
        raise OdlibError("damaged")


@pytest.mark.parametrize("denied", ["*", "out/scores/*", "out/reports/*"])
def test_a_denied_delete_leaves_the_old_night(s3, bucket, denied):
    out = bucket / "out"
    publish(out, "old")
    rule = {"Effect": "Deny", "Principal": "*", "Action": "s3:DeleteObject"}
    policy = {"Statement": [rule | {"Resource": f"arn:aws:s3:::{bucket.path}/{denied}"}]}
    s3.call_s3("put_bucket_policy", Bucket=bucket.path, Policy=json.dumps(policy))
    with pytest.raises(Unavailable, match=r"did not delete .* Allow these credentials to delete"):
        publish(out, "new")
    assert contents(out) == night("old")

    s3.call_s3("delete_bucket_policy", Bucket=bucket.path)
    for lease in s3.glob(f"{out.path}/_odlib/*.lease"):  # the next run would wait a minute for it to run out
        s3.rm(lease)
    publish(out, "newer")
    assert contents(out) == night("newer") and not s3.find((out / "_odlib").path)
