"""The files that DATA names."""

import datetime
import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, TypeAlias
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from odlib.errors import NoInput, OdlibError, listing
from odlib.locations import Location
from odlib.readers.lakes import SPARK_SCRATCH, check_finished, refuse_lake_tables

log = logging.getLogger(__name__)

Entries: TypeAlias = dict[str, dict[str, Any]]  # what a file system says of each path

FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_COMPRESSED = (".gz", ".gzip", ".bz2", ".xz", ".lzma", ".zip", ".zst", ".lz4", ".snappy")
_STAMPS = "mtime", "created", "ETag", "etag", "generation"  # what file systems change when a file is written
_README = re.compile(r"(^|/)(readme|licen[cs]e)(\.\w+)?$", re.IGNORECASE)
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class InputFile:
    location: Location
    size: int
    root: str  # the folder that DATA named, or the one above its first wildcard
    stamp: str | None = None  # it differs once the file is written again, on the file systems that tell

    @classmethod
    def from_entry(cls, location: Location, entry: dict[str, Any], root: str) -> "InputFile":
        if entry.get("islink") and entry["size"]:  # a listing gives the times of the link, not of its file
            entry = location.fs.info(location.path)
        stamp = " ".join(str(entry[key]) for key in _STAMPS if key in entry)
        return cls(location, entry["size"], root, stamp or None)

    def __str__(self) -> str:
        return str(self.location)

    def hive_values(self, below_root: bool = False) -> dict[str, str | None]:
        """The `key=value` folders above the file."""
        folders = self.location.parent.path.removeprefix(self.root if below_root else "")
        values = {}
        for folder in folders.split("/"):
            key, equals, value = folder.partition("=")
            if key and equals:
                values[unquote(key)] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
        return values


def list_files(data: str, date: datetime.date, quiet: bool = False) -> list[InputFile]:
    """The files of a table, in the order of their paths. Unless `quiet`, it logs those that it skips."""
    named = Location.from_url(data.replace("{date}", date.isoformat()))
    fs = named.fs
    exists = named.exists()
    if exists and not fs.isdir(named.path):
        root = named.parent.path
        entries = {named.path: fs.info(named.path)}
    elif exists:
        root = named.path
        entries = _files_under(fs, root)
        check_finished(named)
    elif wildcard := _WILDCARD.search(named.path):
        root = named.path[: wildcard.start()].rpartition("/")[0]
        entries = _files_matching(named, root)
    else:
        raise NoInput(f"There is no file or folder {named}. Check the path.")

    paths = sorted(path for path in entries if not path.endswith("/"))
    if not paths:
        raise NoInput(f"There are no files in {named}. Check the path.")
    refuse_lake_tables(fs, [path for path in paths if format_by_name(path) not in ("csv", "jsonl")])
    tables = without_notes(paths, quiet)
    _refuse_compressed_copies(tables)
    return [InputFile.from_entry(Location(fs, path), entries[path], root) for path in tables]


def format_by_name(path: str) -> str | None:
    """By the file's suffix, apart from one for compression."""
    return FORMATS.get(PurePosixPath(_without_compression(path)).suffix.lower())


def is_hidden(name: str) -> bool:
    """Names that start with `_` or `.` are writers' markers or leftovers, unless they are Hive keys."""
    return name.startswith(".") or (name.startswith("_") and "=" not in name)


def without_notes(paths: Sequence[str], quiet: bool = False) -> list[str]:
    """Beside tables, a file with some other suffix is a note or a checksum. One with no suffix may be data."""
    notes = {path for path in paths if _README.search(path) and not format_by_name(path)}
    if any(map(format_by_name, paths)):
        notes |= {path for path in paths if _has_other_suffix(path)}
    tables = [path for path in paths if path not in notes]
    if not tables:
        return list(paths)
    if notes and not quiet:
        log.warning("Skipped files that are not named as tables: %s.", listing(sorted(notes), 5))
    return tables


def _has_other_suffix(path: str) -> bool:
    """Athena gives its files no suffix but `.gz`. A bare `.zip` is more often what the tables were unpacked from."""
    if format_by_name(path):
        return False
    return path.lower().endswith(".zip") or bool(PurePosixPath(_without_compression(path)).suffix)


def _without_compression(path: str) -> str:
    return path.rpartition(".")[0] if path.lower().endswith(_COMPRESSED) else path


def _refuse_compressed_copies(paths: Sequence[str]) -> None:
    first_by_name: dict[str, str] = {}
    for path in paths:
        first = first_by_name.setdefault(_without_compression(path), path)
        if first != path:
            raise OdlibError(
                f"{path} is named as a compressed copy of {first}. Remove one, or give only one as the input."
            )


def _files_under(fs: AbstractFileSystem, folder: str) -> Entries:
    found: Entries = {}
    for path, entry in fs.find(folder, withdirs=True, detail=True).items():
        *parents, name = path.removeprefix(folder).split("/")
        if any(map(is_hidden, parents)):
            continue
        if name == SPARK_SCRATCH:
            check_finished(Location(fs, path).parent)
        if not name or is_hidden(name) or entry["type"] == "directory":
            continue
        is_linked_folder = entry.get("islink") and fs.isdir(path)
        found |= _files_under(fs, path) if is_linked_folder else {path: entry}
    return found


def _files_matching(pattern: Location, root: str) -> Entries:
    """A wildcard never matches a hidden name. One that the pattern spells out is read."""
    fs = pattern.fs
    spelled_out = set(pattern.path.split("/"))

    def is_visible(path: str) -> bool:
        names = path.removeprefix(root).split("/")
        return not any(is_hidden(name) and name not in spelled_out for name in names)

    # A job that has committed no file yet leaves nothing else to match.
    for scratch in fs.glob((pattern.parent / SPARK_SCRATCH).path):
        if is_visible(Location(fs, scratch).parent.path):
            check_finished(Location(fs, scratch).parent)
    found: Entries = {}
    for path, entry in fs.glob(pattern.path, detail=True).items():
        if is_visible(path):
            is_folder = entry["type"] == "directory" or (entry.get("islink") and fs.isdir(path))
            found |= _files_under(fs, path) if is_folder else {path: entry}
    check_finished(*{Location(fs, path).parent for path in found})
    return found
