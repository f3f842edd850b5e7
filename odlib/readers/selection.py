"""Which of the files in a folder or in a zip file hold the table's rows."""

import logging
import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cache

from fsspec import AbstractFileSystem

from odlib.errors import OdlibError, is_store_fault, listing
from odlib.readers.file_names import (
    format_by_name,
    is_never_data,
    is_workbook,
    may_be_manifest,
    suffix,
    without_compression,
)
from odlib.readers.lakes import refuse_lake_files
from odlib.readers.streams import UNREADABLE, Content

log = logging.getLogger(__name__)

_START = 2**12  # bytes of a file that are compared
_MANIFEST = re.compile(rb'\{\s*"entries"\s*:|s3://')  # Redshift's, and Athena's


@dataclass(frozen=True)
class _FileStart:
    """The first bytes of a file, once it is unpacked. There are none if it is empty or damaged."""

    text: bytes

    @classmethod
    def read(cls, content: Content) -> _FileStart:
        try:
            with content.open() as stream:
                start = stream.read(_START)
        except UNREADABLE as error:
            if is_store_fault(error):
                raise
            start = b""
        return cls(start.replace(b"\0", b"").lstrip(b"\xef\xbb\xbf\xff\xfe \r\n"))  # UTF-16's zeros, byte-order marks

    @property
    def first_line(self) -> bytes:
        return re.split(rb"[\r\n]", self.text)[0]

    @property
    def is_parquet(self) -> bool:
        return self.text.startswith(b"PAR1")

    @property
    def marks(self) -> set[bytes]:
        """What the files of one table have in common: Parquet's signature, JSON's keys, or the words of a header."""
        if self.is_parquet:
            return {b"PAR1"}
        if self.text.startswith(b"{"):
            return set(re.findall(rb'"([^"]*)"\s*:', self.first_line))
        return set(re.findall(rb"[\w\x80-\xff]+", self.first_line.lower()))

    @property
    def separators(self) -> tuple[int, int]:
        """How often the first line's commonest separator stands in it, and which that is."""
        unquoted = re.sub(rb'"[^"]*"', b"", self.first_line)
        return max((unquoted.count(separator), separator) for separator in b",;\t|")

    @property
    def has_cells(self) -> bool:
        count, _ = self.separators
        return count > 0 and not self.text.startswith(b"{")


def select_tables(
    fs: AbstractFileSystem,
    paths: Sequence[str],
    content_of: Callable[[str], Content],
    asked_for: str = "",
    quiet: bool = False,
    empty: Collection[str] = (),
) -> list[str]:
    """`asked_for` is an ending that the user typed, which no file is skipped for. Unless `quiet`, skips are logged.

    The `empty` files, which have no bytes, are skipped if there are others.
    """
    refuse_lake_files(fs, [path for path in paths if format_by_name(path) not in ("csv", "jsonl")])
    start_of = cache(lambda path: _FileStart.read(content_of(path)))

    def is_candidate(path: str) -> bool:
        if asked_for and path.endswith(asked_for):
            return True
        return not is_never_data(path) and not (may_be_manifest(path) and _MANIFEST.match(start_of(path).text))

    tables = list(filter(is_candidate, paths))
    tables = [path for path in tables if path not in empty] or tables
    if named := list(filter(format_by_name, tables)):
        tables = [path for path in tables if format_by_name(path) or _belongs_with(named, path, start_of)]
    elif any(map(is_workbook, tables)):
        tables = [path for path in tables if is_workbook(path) or start_of(path).has_cells]
    skipped = sorted(set(paths) - set(tables))
    if skipped and not quiet:
        log.warning("Skipped files that are empty or no part of the table: %s.", listing(skipped, 5))
    _refuse_copies(tables)
    return tables


def _belongs_with(tables: Sequence[str], path: str, start_of: Callable[[str], _FileStart]) -> bool:
    """Beside files that are named as tables, `b.txt` may be more rows or a note. Its first line tells which."""
    if path.lower().endswith(".zip") or is_workbook(path):  # most often what the tables were unpacked or saved from
        return False
    own = start_of(path)
    table = next((start for start in map(start_of, tables) if start.text), None)
    if table is None:
        return not suffix(path) or own.has_cells
    if 2 * len(table.marks & own.marks) > max(len(table.marks), len(own.marks)):
        return True
    if suffix(path):
        return False
    # Athena and Redshift give their parts no suffix but `.gz`, and often no header. A damaged one must stop the run.
    return not own.text or own.is_parquet or (own.has_cells and own.separators == table.separators)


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
