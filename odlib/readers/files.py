"""The files that DATA names."""

import datetime
import re
from dataclasses import dataclass
from fnmatch import fnmatchcase
from typing import Any, TypeAlias
from urllib.parse import unquote

from fsspec import AbstractFileSystem

from odlib.errors import NoInput
from odlib.locations import Location
from odlib.readers.file_names import format_by_name, is_hidden, suffix
from odlib.readers.lakes import check_finished, is_job_marker
from odlib.readers.selection import select_tables
from odlib.readers.streams import Content
from odlib.retries import retrying

Entries: TypeAlias = dict[str, dict[str, Any]]  # what a file system says of each path

# What file systems change when a file is written. A disk's "created" also changes with permissions and links.
_DISK_STAMPS = "ino", "mtime"
_OTHER_STAMPS = "mtime", "created", "ETag", "etag", "generation"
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
        keys = _DISK_STAMPS if location.is_local else _OTHER_STAMPS
        stamp = " ".join(str(entry[key]) for key in keys if key in entry)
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


@retrying
def list_files(data: str, date: datetime.date, quiet: bool = False) -> list[InputFile]:
    """The files of a table, in the order of their paths. Unless `quiet`, it logs those that it skips."""
    named = Location.from_url(data.replace("{date}", date.isoformat()))
    fs = named.fs
    exists = named.exists()
    if exists and not fs.isdir(named.path):
        root = named.parent.path
        asked_for = named.name
        entries = {named.path: fs.info(named.path)}
    elif exists:
        root = named.path
        asked_for = ""
        entries = files_under(fs, root)
        check_finished(named)
    elif wildcard := _WILDCARD.search(named.path):
        root = named.path[: wildcard.start()].rpartition("/")[0]
        asked_for = _typed_ending(named.name)
        entries = _files_matching(named, root)
    else:
        raise NoInput(f"There is no file or folder {named}. Check the path.")

    paths = sorted(path for path in entries if not path.endswith("/"))
    empty = {path for path in paths if entries[path]["size"] == 0}
    tables = select_tables(fs, paths, lambda path: Content(Location(fs, path)), asked_for, quiet, empty)
    if not tables:
        raise NoInput(f"There are no files {'of rows ' if paths else ''}in {named}. Check the path.")
    return [InputFile.from_entry(Location(fs, path), entries[path], root) for path in tables]


def _typed_ending(name: str) -> str:
    """All of a name with no wildcard, and else its suffix: `*.json` does not ask for `manifest.json`."""
    if not _WILDCARD.search(name):
        return name
    return "" if format_by_name(name) else suffix(name)


def files_under(fs: AbstractFileSystem, folder: str) -> Entries:
    """The files that are not hidden, at any depth. It stops if a job is still writing some."""
    found: Entries = {}
    marked_folders = set()
    for path, entry in fs.find(folder, withdirs=True, detail=True).items():
        *parents, name = path.removeprefix(folder).split("/")
        if any(map(is_hidden, parents)):
            continue
        if is_job_marker(name):
            marked_folders.add(Location(fs, path).parent)
        if not name or is_hidden(name) or entry["type"] == "directory":
            continue
        is_linked_folder = entry.get("islink") and fs.isdir(path)
        found |= files_under(fs, path) if is_linked_folder else {path: entry}
    check_finished(*marked_folders)
    return found


def _files_matching(pattern: Location, root: str) -> Entries:
    """A hidden name is matched only where the pattern spells out its `_` or `.`."""
    fs = pattern.fs
    hidden_patterns = [name for name in pattern.path.removeprefix(root).split("/") if name.startswith(("_", "."))]

    def is_asked_for(name: str) -> bool:
        return name in hidden_patterns or any(fnmatchcase(name, each) for each in hidden_patterns)

    def is_visible(path: str) -> bool:
        names = path.removeprefix(root).split("/")
        return all(is_asked_for(name) for name in names if is_hidden(name))

    # A job that has committed no file yet leaves nothing else to match.
    marked_folders = set()
    for marker in fs.glob((pattern.parent / "[_.]*").path):
        folder = Location(fs, marker).parent
        if is_job_marker(Location(fs, marker).name) and is_visible(folder.path):
            marked_folders.add(folder)
    check_finished(*marked_folders)

    found: Entries = {}
    for path, entry in fs.glob(pattern.path, detail=True).items():
        if is_visible(path):
            is_folder = entry["type"] == "directory" or (entry.get("islink") and fs.isdir(path))
            found |= files_under(fs, path) if is_folder else {path: entry}
    check_finished(*{Location(fs, path).parent for path in found})
    return found
