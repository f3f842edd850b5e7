"""What a file's name says of it."""

import re
from pathlib import PurePosixPath

_FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".lzma", ".zip", ".zst", ".zstd", ".lz4", ".snappy")
_UPLOADS = (".tmp", ".temp", "._copying_", ".part", ".partial", ".filepart", ".crdownload", ".inprogress")
_BACKUPS = (".bak", ".old", ".orig", "~")
_CHECKSUMS_AND_MARKERS = (".md5", ".sha1", ".sha256", ".sha512", ".crc", ".done", ".ok", ".manifest", ".metadata")
_DOCUMENTS = (".md", ".pdf", ".doc", ".docx", ".html", ".png", ".jpg", ".yaml", ".yml")
_DESCRIPTION = re.compile(r"(readme|licen[cs]e|manifest)(\.txt|\.rst)?|(manifest|metadata|schema|datapackage)\.json")


def format_by_name(path: str) -> str | None:
    return _FORMATS.get(suffix(path))


def is_workbook(path: str) -> bool:
    return suffix(path) in _WORKBOOKS


def may_be_manifest(path: str) -> bool:
    """Redshift adds `manifest` to the prefix of its files, and Athena `-manifest.csv` to the id of its query."""
    return path.lower().endswith(("manifest", "-manifest.csv"))


def suffix(path: str) -> str:
    """In lower case, and apart from one for compression."""
    return PurePosixPath(without_compression(path)).suffix.lower()


def without_compression(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(_COMPRESSED) else path


def is_hidden(name: str) -> bool:
    """Names that start with `_`, `.` or Excel's `~$` are writers' markers or leftovers, unless they are Hive keys."""
    if name == ".":  # some programs start each name in a zip file with it
        return False
    return name.startswith((".", "~$")) or (name.startswith("_") and "=" not in name)


def is_never_data(path: str) -> bool:
    name = PurePosixPath(without_compression(path)).name.lower()
    endings = (*_UPLOADS, *_BACKUPS, *_CHECKSUMS_AND_MARKERS, *_DOCUMENTS)
    return name.endswith(endings) or bool(_DESCRIPTION.fullmatch(name))
