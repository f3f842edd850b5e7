"""Which of the files in a folder or in a zip file hold the table's rows."""

import logging
import re
from collections.abc import Callable, Sequence

from fsspec import AbstractFileSystem

from odlib.errors import OdlibError, listing
from odlib.readers.file_names import format_by_name, is_never_data, suffix, without_compression
from odlib.readers.lakes import refuse_lake_tables
from odlib.readers.streams import UNREADABLE, Content

log = logging.getLogger(__name__)

_FIRST_LINE = 2**12  # bytes of it that are compared


def select_tables(
    fs: AbstractFileSystem,
    paths: Sequence[str],
    content_of: Callable[[str], Content],
    asked_for: str = "",
    quiet: bool = False,
) -> list[str]:
    """`asked_for` is an ending that the user typed, which no file is skipped for. Unless `quiet`, skips are logged."""
    refuse_lake_tables(fs, [path for path in paths if format_by_name(path) not in ("csv", "jsonl")])
    tables = [path for path in paths if not is_never_data(path) or (asked_for and path.endswith(asked_for))]
    if example := next(filter(format_by_name, tables), None):
        tables = [path for path in tables if _belongs_with(example, path, content_of)]
    skipped = sorted(set(paths) - set(tables))
    if skipped and not quiet:
        log.warning("Skipped files that are no part of the table: %s.", listing(skipped, 5))
    _refuse_copies(tables)
    return tables


def _belongs_with(table: str, path: str, content_of: Callable[[str], Content]) -> bool:
    """Beside a file that is named as a table, `b.txt` may be more rows or a note. Its first line tells which."""
    if format_by_name(path):
        return True
    if path.lower().endswith(".zip"):  # most often what the tables were unpacked from
        return False
    if not suffix(path):  # Athena gives its files none but `.gz`
        return True
    table_marks = _first_line_marks(content_of(table))
    own_marks = _first_line_marks(content_of(path))
    return 2 * len(table_marks & own_marks) > max(len(table_marks), len(own_marks))


def _first_line_marks(content: Content) -> set[bytes]:
    """What the files of one table have in common: Parquet's signature, JSON's keys, or the words of a header."""
    try:
        with content.open(start_only=True) as stream:
            start = stream.read(_FIRST_LINE)
    except UNREADABLE:
        return set()
    start = start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n")  # UTF-16's zeros, and byte-order marks
    if start.startswith(b"PAR1"):
        return {b"PAR1"}
    first_line = re.split(rb"[\r\n]", start)[0]
    if first_line.startswith(b"{"):
        return set(re.findall(rb'"([^"]*)"\s*:', first_line))
    return set(re.findall(rb"[\w\x80-\xff]+", first_line.lower()))


def _refuse_copies(paths: Sequence[str]) -> None:
    first_by_name: dict[str, str] = {}
    for path in paths:
        first = first_by_name.setdefault(without_compression(path), path)
        if first != path:
            raise OdlibError(
                f"{path} is named as a compressed copy of {first}. Remove one, or give only one as the input."
            )
    for name, path in first_by_name.items():
        stem = name.rpartition(".")[0]
        original = first_by_name.get(without_compression(stem))
        if original and format_by_name(original) and not format_by_name(path):
            raise OdlibError(f"{path} is named as a copy of {original}. Remove it, or rename it if its rows are new.")
