"""The files that DATA names."""

import datetime
import logging
import re
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import unquote

from fsspec import AbstractFileSystem
from fsspec.utils import infer_compression

from odlib.errors import NoInput, listing
from odlib.locations import Location

log = logging.getLogger(__name__)


FORMATS = {
    **dict.fromkeys((".parquet", ".parq", ".pq"), "parquet"),
    **dict.fromkeys((".csv", ".tsv", ".tab", ".psv"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
}
_STAMPS = "mtime", "created", "ETag", "etag", "generation"  # what file systems change when a file is written
_WILDCARD = re.compile(r"[*?\[]")


@dataclass(frozen=True)
class InputFile:
    location: Location
    size: int
    root: str  # the folder that DATA named, or the one above its first wildcard
    stamp: str | None = None  # it differs once the file is written again, on the file systems that tell

    @classmethod
    def listed(cls, location: Location, entry: dict[str, Any], root: str) -> "InputFile":
        if entry.get("islink") and entry["size"]:  # a listing gives the times of the link, not of its file
            entry = location.fs.info(location.path)
        return cls(location, entry["size"], root, " ".join(str(entry[key]) for key in _STAMPS if key in entry) or None)

    def __str__(self) -> str:
        return str(self.location)

    @property
    def format(self) -> str | None:
        """By the file's name, apart from a compression suffix."""
        name = PurePosixPath(self.location.name.lower())
        return FORMATS.get((name.with_suffix("") if infer_compression(name.name) else name).suffix)

    def hive_values(self, below_root: bool = False) -> dict[str, str | None]:
        """The `key=value` folders above the file."""
        folders = self.location.parent.path.removeprefix(self.root if below_root else "").split("/")
        pairs = (folder.split("=", 1) for folder in folders if "=" in folder[1:])
        return {unquote(k): None if v == "__HIVE_DEFAULT_PARTITION__" else unquote(v) for k, v in pairs}


def list_files(data: str, date: datetime.date) -> list[InputFile]:
    """The files of a table, in the order of their paths."""
    named = Location.from_url(data.replace("{date}", date.isoformat()))
    fs, root = named.fs, named.path
    if named.exists() and not fs.isdir(root):
        return [InputFile.listed(named, fs.info(root), named.parent.path)]
    if named.exists():
        found = _files_under(fs, root)
    elif wildcard := _WILDCARD.search(root):
        found, root = {}, root[: wildcard.start()].rpartition("/")[0]
        for path, entry in fs.glob(named.path, detail=True).items():
            if not path.rpartition("/")[2].startswith(("_", ".")):
                found |= _files_under(fs, path) if entry["type"] == "directory" else {path: entry}
    else:
        raise NoInput(f"There is no file or folder {named}. Check the path.")
    files = [InputFile.listed(Location(fs, at), found[at], root) for at in sorted(found) if not at.endswith("/")]
    if not files:
        raise NoInput(f"There are no files in {named}. Check the path.")
    # Beside tables, a file with some other suffix is a note or a checksum. One with no suffix may be data.
    if any(file.format for file in files):
        skipped = {file.location.path for file in files if not file.format and "." in file.location.name}
        if skipped:
            log.warning("Skipped files that are not named as tables: %s.", listing(sorted(skipped), 5))
        files = [file for file in files if file.location.path not in skipped]
    return files


def _files_under(fs: AbstractFileSystem, folder: str) -> dict[str, dict[str, Any]]:
    """Entries by path. Names that start with `_` or `.` are writers' markers or leftovers, unless Hive keys."""
    found: dict[str, dict[str, Any]] = {}
    for path, entry in fs.find(folder, detail=True).items():
        if any(re.match(r"\.|_[^=]*$", name) for name in path.removeprefix(folder).split("/")):
            continue
        linked = entry.get("islink") and fs.isdir(path)
        found |= _files_under(fs, path) if linked else {path: entry}
    return found
