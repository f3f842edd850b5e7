"""History as Parquet. A file holds one bucket of one entity column, in the order of the keys."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError, Unavailable, is_store_fault
from odlib.history.blobs import Blob, as_events, open_blob
from odlib.history.events import KEY, LABEL, ROW, TIME, UNKNOWN, Events, join, take
from odlib.history.shuffle import Bucket, Shuffle, Shuffled, SpilledPiece
from odlib.storage.staging import Staging
from odlib.tables.time_text import DAY

_METADATA = b"odlib:history"
_GROUP_ROWS = 2**15


@dataclass(frozen=True)
class Contents:
    """What a file holds. It is kept in the footer."""

    entity: str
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

    @classmethod
    def open(cls, blob: Blob) -> "HistoryFile":
        with _explaining_damage(blob), open_blob(blob) as stream:
            return cls(blob, Contents(**json.loads(pq.read_metadata(stream).metadata[_METADATA])))


@dataclass(frozen=True)
class StoredPiece:
    groups: tuple[tuple[Blob, list[int]], ...]  # of each file, the row groups to read

    def read(self) -> Events:
        parts = []
        for blob, groups in self.groups:
            with _explaining_damage(blob), open_blob(blob) as stream:
                file = pq.ParquetFile(stream, page_checksum_verification=True, pre_buffer=False)
                parts.append(as_events(file.read_row_groups(groups, use_threads=False)))
        return join(parts)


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

    def piece(self, bucket: Bucket, first: float, last: float) -> StoredPiece:
        """What may hold events of this bucket between these times."""
        found = []
        for file in self.of_entity(bucket.entity):
            contents = file.contents
            groups = [n for n, keys in enumerate(contents.key_ranges) if bucket.overlaps(*keys)]
            if groups and contents.first <= last and contents.last >= first:
                found.append((file.blob, groups))
        return StoredPiece(tuple(found))


def open_files(blobs: Sequence[Blob]) -> tuple[HistoryFile, ...]:
    return tuple(map(HistoryFile.open, blobs))


def record(shuffle: Shuffle, events: Shuffled, since: float, staging: Staging | None, table: str) -> StoredEvents:
    """Write the events from this time on as a table of the staging folder or, without one, in memory."""
    jobs = [(number, bucket.entity, events.piece(bucket)) for number, bucket in enumerate(shuffle.buckets)]
    has_dates = shuffle.reader.time is not None and shuffle.reader.time.kind == "timestamp"
    written = shuffle.workers.map("Recording", _write_file, jobs, since, has_dates, staging, table)
    return StoredEvents(tuple(filter(None, map(shuffle.workers.result, written))))


def _write_file(
    job: tuple[int, str, SpilledPiece], since: float, has_dates: bool, staging: Staging | None, table: str
) -> HistoryFile | None:
    number, entity, piece = job
    events = {name: values for name, values in piece.read().items() if name != ROW}
    order = np.argsort(events[KEY]) if events else np.empty(0, int)
    if len(order) and since > -np.inf:
        order = order[events[TIME][order] >= since]
    if not len(order):
        return None
    events = take(events, order)
    contents = _contents(entity, events, has_dates)
    rows = pa.table(events, metadata={_METADATA: json.dumps(asdict(contents))})
    # Hashes do not compress, and every later night reads these files.
    settings = {"use_dictionary": False, "compression": "none", "write_statistics": False, "write_page_checksum": True}
    if staging is None:
        sink = pa.BufferOutputStream()
        pq.write_table(rows, sink, _GROUP_ROWS, **settings)
        return HistoryFile(sink.getvalue(), contents)
    name = f"{table}/part-{number:05}-{staging.run_id}.parquet"
    with staging.writing(name) as stream:
        pq.write_table(rows, stream, _GROUP_ROWS, **settings)
    return HistoryFile(staging.folder / name, contents)


def _contents(entity: str, events: Events, has_dates: bool) -> Contents:
    keys = events[KEY]
    times = events[TIME]
    starts = np.arange(0, len(keys), _GROUP_ROWS)
    lasts = np.minimum(starts + _GROUP_ROWS, len(keys)) - 1
    days = []
    if has_dates:
        is_labelled = events[LABEL] != UNKNOWN if LABEL in events else np.zeros(len(keys), bool)
        by_day = pa.table({"day": np.floor(times / DAY).astype(np.int64), "labelled": is_labelled})
        counts = by_day.group_by("day", use_threads=False).aggregate([([], "count_all"), ("labelled", "sum")])
        days = sorted([day["day"], day["count_all"], day["labelled_sum"]] for day in counts.to_pylist())
    late = float(np.quantile(times[:: len(times) // 10_000 + 1], 0.99))
    key_ranges = np.column_stack([keys[starts], keys[lasts]]).tolist()
    return Contents(entity, len(keys), times.min(), late, times.max(), key_ranges, days)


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
