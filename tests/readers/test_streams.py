import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from odlib import OdlibError
from odlib.locations import Location

TEXTS = {"csv": b"x,y\n1,a\n2,b\n", "jsonl": b'\xef\xbb\xbf\n{"x": 1, "y": "a"}\n{"x": 2, "y": "b"}\n'}


def zipped(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def tarred(content):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        member = tarfile.TarInfo("a.csv")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return buffer.getvalue()


PACKERS = {
    "gz": lambda text: gzip.compress(text[:9]) + gzip.compress(text[9:]),
    "bz2": bz2.compress,
    "xz": lzma.compress,
    "zst": lambda text: pa.compress(text, "zstd", asbytes=True),
    "zstd": lambda text: b"".join(b"P*M\x18\4\0\0\0size" + PACKERS["zst"](part) for part in (text[:9], text[9:])),
    "lz4": lambda text: pa.compress(text, "lz4", asbytes=True),
    "zip": lambda text: zipped({"rows": text}),
    "GZ": bytes,  # unpacked by a download
}


@pytest.mark.parametrize("has_suffix", [True, False])
@pytest.mark.parametrize("suffix", PACKERS)
@pytest.mark.parametrize("form", TEXTS)
def test_compression_and_format_are_told_from_the_content(read, tmp_path, form, suffix, has_suffix):
    name = f"0001.{suffix}" if has_suffix else "0001"
    (tmp_path / name).write_bytes(PACKERS[suffix](TEXTS[form]))
    assert read(tmp_path, {"x": "number"})[0].x.tolist() == [1, 2]


@pytest.fixture(params=["folder", "zip"])
def saved(request, tmp_path):
    """Saves files in a folder or in a zip file, and gives its path."""

    def save(files):
        if request.param == "zip":
            (tmp_path / "in").write_bytes(zipped(files))
        else:
            for name, content in files.items():
                Location.from_url(tmp_path / "in" / name).write(content)
        return tmp_path / "in"

    return save


@pytest.mark.parametrize(
    ("tables", "leftovers", "notes"),
    [
        (["a.csv", "b.gz", "c"], ["a.zip", "a.csv.bak.gz", "d.csv.part"], ["notes.txt", "README", "manifest.json"]),
        (["a.txt", "b.txt.gz", "c.zip"], [], ["README.md", "LICENSE", "notes.pdf"]),
        (["a.csv", "b.txt", "export.2027-01-01.gz"], [], ["run.log", "a.csv.sha256"]),
        (["000000_0", "a.gz"], ["000001_0._COPYING_", "b.gz.tmp"], ["a.gz.md5", "manifest"]),
    ],
)
def test_which_files_are_tables(plan, saved, tables, leftovers, notes):
    path = saved(dict.fromkeys(tables + leftovers, TEXTS["csv"]) | dict.fromkeys(notes, b"About x\n"))
    assert [segment.source for segment in plan(path).segments] == [f"{path}/{name}" for name in tables]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.csv", "a.csv.gz"], "compressed copy"),
        (["a.csv", "a.csv.1"], "a copy of"),
        (["t/a.csv", "t/_temporary/0/b.csv"], "still being written"),
        (["_temporary/0/b.csv"], "still being written"),
        (["a.csv.tmp"], "no files of rows|no table"),
    ],
)
def test_files_that_are_not_one_whole_table_are_refused(plan, saved, names, message):
    with pytest.raises(OdlibError, match=message):
        plan(saved(dict.fromkeys(names, TEXTS["csv"])))


@pytest.mark.parametrize("name", ["./a.csv", "/a.csv", "/t/a.csv", "_a.csv"])
def test_odd_names_in_a_zip(plan, tmp_path, name):
    (tmp_path / "n.zip").write_bytes(zipped({name: TEXTS["csv"]}))
    assert plan(tmp_path).rows == 2


@pytest.mark.parametrize(
    "log", [b"started\nended\n", b"12:00:01,345 INFO started, with 2 jobs\n", b'{"level": "info", "text": "go"}\n']
)
def test_a_packed_log_beside_a_table_is_skipped(plan, saved, log, caplog):
    assert plan(saved({"a.csv": TEXTS["csv"], "a_old.gz": gzip.compress(log)})).rows == 2
    assert "a_old.gz" in caplog.text


def test_a_damaged_part_is_not_skipped(plan, saved):
    with pytest.raises(OdlibError, match=r"b\.gz.*damaged"):
        plan(saved({"a.csv": TEXTS["csv"], "b.gz": gzip.compress(TEXTS["csv"])[:-12]}))


REDSHIFT_MANIFEST = b'{\n  "entries": [\n    {"url":"s3://bucket/venue_0000_part_00"}\n  ]\n}\n'


@pytest.mark.parametrize("suffix", ["", ".gz", ".zst", ".csv"])
@pytest.mark.parametrize("manifest", ["manifest", "venue_manifest", "venuemanifest"])
def test_what_redshift_unloads(read, saved, manifest, suffix):
    pack = PACKERS.get(suffix[1:], bytes)
    parts = [pack(b""), pack(b"1|a\n2|b\n"), b"", pack(b"3|c\n")]
    path = saved({manifest: REDSHIFT_MANIFEST} | {f"venue_000{n}_part_00{suffix}": p for n, p in enumerate(parts)})
    assert read(path, {"x": "number"}, column_names="x,y")[0].x.tolist() == [1, 2, 3]


def test_empty_parts_and_manifests_beside_parquet(plan, tmp_path, caplog):
    pq.write_table(pa.table({"x": [1, 2]}), tmp_path / "1.parquet")
    pq.write_table(pa.table({"other": pa.array([], pa.int8())}), tmp_path / "2.parquet")
    (tmp_path / "0.parquet").touch()
    (tmp_path / "q-manifest.csv").write_text("s3://bucket/1.parquet\ns3://bucket/2.parquet\n")
    (tmp_path / "venue_manifest").write_bytes(REDSHIFT_MANIFEST)
    table = plan(tmp_path)
    assert (table.rows, table.names()) == (2, ("x",))
    assert "0.parquet" in caplog.text


def test_a_table_may_be_named_manifest(plan, saved):
    assert plan(saved({"a.csv": TEXTS["csv"], "cargo-manifest.csv": TEXTS["csv"]})).rows == 4


def test_a_leftover_is_read_if_it_is_asked_for(plan, tmp_path):
    (tmp_path / "a.tmp").write_bytes(TEXTS["csv"])
    assert plan(tmp_path / "a.tmp").rows == plan(tmp_path / "*.tmp").rows == 2


def test_a_zip_is_read_as_a_folder_is(plan, tmp_path):
    members = {
        "night/": "",
        "night/2.csv.gz": gzip.compress(b"x\n3\n"),
        "night/1.jsonl": TEXTS["jsonl"],
        "night/README.md": "Read me",
        "__MACOSX/night/._1.csv": "\0\5",
    }
    (tmp_path / "n.zip").write_bytes(zipped(members))
    batches = list(plan(tmp_path).parts[0].batches(("x",), 10))
    assert [x for batch in batches for x in batch.cells["x"].to_pylist()] == ["1", "2", "3"]
    sources = [source for batch in batches for source in batch.source_file.to_pylist()]
    assert sources == [f"{tmp_path}/n.zip/night/{name}" for name in ("1.jsonl", "1.jsonl", "2.csv.gz")]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("t.tar.gz", tarred(TEXTS["csv"]), "tar archive"),
        ("t.zip", zipped({"1.csv": TEXTS["csv"], "2.parquet": b"PAR1...."}), "2.parquet.*Unpack it"),
        ("t.csv", zipped({"[Content_Types].xml": "<Types/>"}), "Save it as"),
        ("t.zip", zipped({"1.csv": TEXTS["csv"]})[:-30], "damaged"),
        ("t.zst", PACKERS["zst"](TEXTS["csv"] * 99)[:-5], "damaged"),
        ("t.gz", gzip.compress(b'{\n"x": [1]}'), "not JSON Lines"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_an_archive_that_cannot_be_read_is_named(plan, tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(OdlibError, match=message):
        plan(tmp_path / name)
