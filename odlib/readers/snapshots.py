"""One state of a lake table: its columns, its data files and their deleted rows, in no library's terms."""

import hashlib
import zlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

import numpy as np
import pyarrow as pa

from odlib.locations import Location
from odlib.readers.conditions import Condition
from odlib.readers.input_file import InputFile


class RowSet(Protocol):
    def positions(self) -> np.ndarray:
        """Of some rows in a data file, from 0."""


@dataclass(frozen=True)
class PackedRows:
    """A set of rows that is small enough to send with each task."""

    bits: bytes

    @classmethod
    def from_mask(cls, mask: np.ndarray) -> PackedRows:
        return cls(zlib.compress(np.packbits(mask).tobytes()))

    def positions(self) -> np.ndarray:
        return np.flatnonzero(np.unpackbits(np.frombuffer(zlib.decompress(self.bits), np.uint8)))


@dataclass(frozen=True)
class TableColumn:
    """A column may have been added, renamed or widened since a file was written."""

    name: str
    type: pa.DataType
    field_id: int | None  # by which a file holds it, if the table goes by ids
    stored_names: tuple[str, ...]  # by which a file holds it otherwise
    default: Any = None  # its value in files that lack it


@dataclass(frozen=True)
class DataFile:
    location: Location
    size: int
    partition: Mapping[str, Any]  # the columns that have one value in all its rows
    deleted: tuple[RowSet, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Snapshot(InputFile):
    """It stands where a file does. Its location is the table's folder, and its size that of the files to read.

    Two are equal if they hold the same rows, whatever was committed to the rest of the table in between.
    """

    url: str  # as it was typed
    version: str = field(compare=False)
    columns: tuple[TableColumn, ...]
    conditions: tuple[Condition, ...]
    files: tuple[DataFile, ...]  # those that may hold rows that meet the conditions

    @classmethod
    def from_files(
        cls,
        table: Location,
        url: str,
        version: str,
        columns: Sequence[TableColumn],
        conditions: Sequence[Condition],
        files: Sequence[DataFile],
    ) -> Snapshot:
        ordered = tuple(sorted(files, key=lambda file: file.location.path))
        return cls(
            location=table,
            size=sum(file.size for file in files),
            root=table.path,
            stamp=hashlib.sha256(repr((columns, conditions, ordered)).encode()).hexdigest(),
            url=url,
            version=version,
            columns=tuple(columns),
            conditions=tuple(conditions),
            files=ordered,
        )

    def __str__(self) -> str:
        return f"{self.url} ({self.version})"
