"""History as Parquet. A file holds one bucket of one entity column, in the order of key and time."""

import contextlib
import json
from collections.abc import Collection, Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError, Unavailable, is_store_fault
from odlib.history.blobs import Blob, Spill, as_events, open_blob, read_stretch
from odlib.history.events import KEY, LABEL, ROW, TIME, UNKNOWN, Events, between_keys, join, joined_column, take
from odlib.storage.staging import Staging
from odlib.tables.time_text import DAY

_METADATA = b"odlib:history"
GROUP_ROWS = 2**16  # a task holds one group of each source


@dataclass(frozen=True)
class Contents:
    """What a file holds. It is kept in the footer."""

    entity: str
    columns: Sequence[str]
    rows: int
    first: float  # of the times
    late: float  # one that a few wrong times do not move
    last: float
    key_ranges: Sequence[Sequence[int]]  # the lowest and the highest key of each row group
    days: Sequence[Sequence[int]]  # where times are dates: a day since 1970, its rows, and those with a label


@dataclass(frozen=True)
class HistoryFile:
    blob: Blob
    contents: Contents
    late_labels: Spill | None = None  # to read in place of the file's own: a stretch for each row group

    @classmethod
    def open(cls, blob: Blob) -> HistoryFile:
        with _explaining_damage(blob), open_blob(blob) as stream:
            return cls(blob, Contents(**json.loads(pq.read_metadata(stream).metadata[_METADATA])))


class FileReader:
    """Reads those of some columns that a file has. If the keys are asked for in order, no row group is read twice."""

    def __init__(self, file: HistoryFile, names: Collection[str]) -> None:
        self._file = file
        self._names = [name for name in file.contents.columns if name in names]
        self._lowest, self._highest = np.array(file.contents.key_ranges).T
        self._footer: pq.FileMetaData | None = None
        self._held: dict[int, Events] = {}  # the row group that was read last

    def rows_around(self, keys: np.ndarray) -> int:
        """About how many events must be read for these rising keys."""
        return min(GROUP_ROWS * len(self._groups_with(keys)), self._file.contents.rows)

    def _groups_with(self, keys: np.ndarray) -> np.ndarray:
        """The row groups that may hold any of these rising keys."""
        return np.flatnonzero(keys.searchsorted(self._lowest) < keys.searchsorted(self._highest, "right"))

    def read_keys(self, keys: np.ndarray) -> list[Events]:
        """The events of these rising keys, and some of the keys between them."""
        parts = []
        for group in self._groups_with(keys).tolist():
            if group not in self._held:
                self._held = {group: self._read_group(group)}
            parts.append(between_keys(self._held[group], keys[0], keys[-1]))
        if self._highest[-1] <= keys[-1]:
            self._held = {}
        return parts

    def read_all(self) -> Events:
        return join([self._read_group(group) for group in range(len(self._lowest))])

    def _read_group(self, group: int) -> Events:
        file = self._file
        with _explaining_damage(file.blob), open_blob(file.blob) as stream:
            parquet = pq.ParquetFile(stream, metadata=self._footer, page_checksum_verification=True, pre_buffer=False)
            self._footer = parquet.metadata
            events = as_events(parquet.read_row_group(group, self._names, use_threads=False))
        return events if file.late_labels is None else events | read_stretch(file.late_labels, group)


@dataclass(frozen=True)
class StoredEvents:
    """The files of one source, such as a night. No event is in them twice."""

    files: tuple[HistoryFile, ...] = ()

    @property
    def rows(self) -> int:
        """Of the entity column that has most."""
        entities = {file.contents.entity for file in self.files}
        return max((sum(file.contents.rows for file in self.of_entity(name)) for name in entities), default=0)

    def of_entity(self, entity: str) -> list[HistoryFile]:
        return [file for file in self.files if file.contents.entity == entity]


def open_files(blobs: Sequence[Blob]) -> tuple[HistoryFile, ...]:
    return tuple(map(HistoryFile.open, blobs))


@dataclass(frozen=True)
class Destination:
    """Where events are recorded: in a table of the staging folder or, without one, in memory."""

    staging: Staging | None
    table: str
    since: float = -np.inf  # earlier events are left out

    def write(self, events: Events, entity: str, number: int, has_dates: bool) -> HistoryFile | None:
        """The file of this number, from events in the order of key and time. None if it would be empty."""
        events = {name: values for name, values in events.items() if name != ROW}
        is_kept = events[TIME] >= self.since
        if not is_kept.any():
            return None
        if not is_kept.all():
            events = take(events, np.flatnonzero(is_kept))
        contents = _contents(entity, events, has_dates)
        rows = pa.table(events, metadata={_METADATA: json.dumps(asdict(contents))})
        if self.staging is None:
            sink = pa.BufferOutputStream()
            _write_table(rows, sink)
            return HistoryFile(sink.getvalue(), contents)
        name = f"{self.table}/part-{number:05}-{self.staging.run_id}.parquet"
        with self.staging.writing(name) as stream:
            _write_table(rows, stream)
        return HistoryFile(self.staging.folder / name, contents)


def _write_table(rows: pa.Table, stream: object) -> None:
    """Hashes do not compress, and every later night reads these files."""
    pq.write_table(
        rows,
        stream,
        GROUP_ROWS,
        use_dictionary=False,
        compression="none",
        write_statistics=False,
        write_page_checksum=True,
        write_batch_size=GROUP_ROWS,
        max_rows_per_page=GROUP_ROWS,
    )


def _contents(entity: str, events: Events, has_dates: bool) -> Contents:
    keys = events[KEY]
    times = events[TIME]
    starts = np.arange(0, len(keys), GROUP_ROWS)
    lasts = np.minimum(starts + GROUP_ROWS, len(keys)) - 1
    days = rows_by_day(times, joined_column([events], LABEL)) if has_dates else []
    late = float(np.quantile(times[:: len(times) // 10_000 + 1], 0.99))
    key_ranges = np.column_stack([keys[starts], keys[lasts]]).tolist()
    return Contents(entity, list(events), len(keys), times.min(), late, times.max(), key_ranges, days)


def rows_by_day(times: np.ndarray, labels: np.ndarray) -> list[list[int]]:
    """As `Contents.days` has them."""
    by_day = pa.table({"day": np.floor(times / DAY).astype(np.int64), "labelled": labels != UNKNOWN})
    counts = by_day.group_by("day", use_threads=False).aggregate([([], "count_all"), ("labelled", "sum")])
    return sorted([day["day"], day["count_all"], day["labelled_sum"]] for day in counts.to_pylist())


@contextlib.contextmanager
def _explaining_damage(blob: Blob) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, KeyError, TypeError) as error:
        if is_store_fault(error) or isinstance(error, PermissionError | Unavailable):
            raise
        raise OdlibError(
            f"The history file {blob} is damaged or gone ({error}). If it is a night's, score that night again."
        ) from None
