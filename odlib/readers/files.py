"""The files that DATA names."""

import datetime
import re
from fnmatch import fnmatchcase
from typing import Any
from zoneinfo import ZoneInfo

from fsspec import AbstractFileSystem

from odlib.errors import NoInput
from odlib.locations import Location
from odlib.readers.file_names import format_by_name, is_hidden, suffix
from odlib.readers.input_file import InputFile
from odlib.readers.lakes import find_snapshot
from odlib.readers.selection import select_tables
from odlib.readers.spark_jobs import check_finished, is_job_marker
from odlib.readers.streams import Content
from odlib.retries import retrying

type Entries = dict[str, dict[str, Any]]  # what a file system says of each path

ANY_DATE = "[0-9][0-9][0-9][0-9]-[0-9][0-9]-[0-9][0-9]"  # as a glob, and as a regular expression
_WILDCARD = re.compile(r"[*?\[]")


@retrying
def list_files(data: str, date: datetime.date, quiet: bool = False, timezone: str | None = None) -> list[InputFile]:
    """The files of a table, in the order of their paths. Unless `quiet`, it logs those that it skips.

    A lake table is one `Snapshot`. `timezone` is the job's, in which a date chooses its rows.
    """
    url = data.replace("{date}", date.isoformat())
    if snapshot := find_snapshot(url, ZoneInfo(timezone) if timezone else None):
        return [snapshot]
    named = Location.from_url(url)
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
        remedy = "Check the path and the date" if "{date}" in data else "Check the path"
        raise NoInput(f"There is no file or folder {named}. {remedy}.")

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
