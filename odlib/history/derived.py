"""Working out the features of the past bucket by bucket, and reading them back in the table's order."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol

import numpy as np
import pyarrow as pa

from odlib.history.blobs import Spill, read_stretch, spill
from odlib.history.events import KEY, LABEL, ROW, Events, level_name, number_name
from odlib.history.keys import distinct_keys
from odlib.history.measures import MEASURES, PastFeature
from odlib.history.past import EntityPast
from odlib.history.shuffle import Bucket, Shuffle, Shuffled
from odlib.history.timeline import Timeline
from odlib.history.windows import Windows
from odlib.locations import Location

_SPILL_ROWS = 600_000  # whose features a task holds at once, however many rows one entity has
_CHUNK_ROWS = 2**15  # that are worked on at once, in cache
_SMALLEST_BLOCK, _LARGEST_BLOCK = 2**17, 2**20
_PIECE_ROWS = 4096  # that a block should get from each bucket


class Piece(Protocol):
    def read(self) -> Events:
        """One source's events of one bucket, and perhaps others. Empty if there are none."""


class Source(Protocol):
    def piece(self, bucket: Bucket, first: float, last: float) -> Piece: ...


@dataclass(frozen=True)
class DerivedColumns:
    """The features of each wanted row, kept in blocks of consecutive rows."""

    names: dict[str, tuple[str, ...]]  # by entity
    spills: dict[str, tuple[Spill, ...]]  # by entity. Each has a stretch for every block
    block_rows: int
    _held: dict[int, dict[str, np.ndarray]] = field(default_factory=dict)  # the block that was read last

    def for_one_reader(self) -> "DerivedColumns":
        """A copy that holds a block of its own. Threads must not share one."""
        return replace(self, _held={})

    def read(self, start: int, rows: int) -> dict[str, np.ndarray]:
        """Quickest if the rows are asked for in order. A row that has no key or no time has no past, and gets NaN."""
        parts = []
        for number in range(start // self.block_rows, (start + rows - 1) // self.block_rows + 1):
            first = number * self.block_rows
            wanted = slice(max(start - first, 0), start + rows - first)
            parts.append({name: values[wanted] for name, values in self._block(number).items()})
        return parts[0] if len(parts) == 1 else {name: np.concatenate([p[name] for p in parts]) for name in parts[0]}

    def _block(self, number: int) -> dict[str, np.ndarray]:
        if number not in self._held:
            self._held.clear()
            self._held[number] = self._read_block(number)
        return self._held[number]

    def _read_block(self, number: int) -> dict[str, np.ndarray]:
        columns: dict[str, np.ndarray] = {}
        for entity, names in self.names.items():
            pieces = [read_stretch(spilled, number) for spilled in self.spills[entity]]
            if not pieces:
                columns |= {name: np.full(self.block_rows, np.nan, np.float32) for name in names}
                continue
            rows = pa.concat_batches(pieces)
            # Rows that are absent take a NaN from after the last one.
            order = np.full(self.block_rows, len(rows))
            order[rows[ROW].to_numpy()] = np.arange(len(rows))
            for name in names:
                columns[name] = np.append(rows[name].to_numpy(), np.float32(np.nan)).take(order)
        return columns


@dataclass(frozen=True)
class Derivation:
    columns: DerivedColumns
    repeats: np.ndarray  # for each stretch of rows that `edges` marks, those that a watched source has too


@dataclass(frozen=True)
class _Job:
    entity: str
    earlier: tuple[Piece, ...]
    own: Piece


@dataclass(frozen=True)
class _Settings:
    past: EntityPast
    rows: int
    block_rows: int
    folder: Location | None
    watched: int
    edges: np.ndarray


def derive(
    shuffle: Shuffle,
    past: EntityPast,
    own: Shuffled,
    rows: int,
    earlier: Sequence[Source],
    watched: int = 0,
    edges: Sequence[int] = (0,),
) -> Derivation:
    """The features of the `rows` wanted ones among `own`.

    Where `earlier` sources disagree on a label, the last one holds. Own rows that the first `watched` sources have too
    are counted, in stretches that start at the `edges`.
    """
    block_rows = min(int(np.clip(_PIECE_ROWS * shuffle.bucket_count, _SMALLEST_BLOCK, _LARGEST_BLOCK)), max(rows, 1))
    jobs = []
    for bucket in shuffle.buckets:
        pieces = tuple(source.piece(bucket, own.first - past.reach, own.last) for source in earlier)
        jobs.append(_Job(bucket.entity, pieces, own.piece(bucket)))
    settings = _Settings(past, rows, block_rows, shuffle.folder, watched, np.array(edges))
    handles = shuffle.workers.map("Looking back", _derive_bucket, jobs, settings)

    spills: dict[str, tuple[Spill, ...]] = dict.fromkeys(past.entities, ())
    repeats = {entity: np.zeros(len(edges), np.int64) for entity in past.entities}
    for job, handle in zip(jobs, handles, strict=True):
        written, repeated = shuffle.workers.result(handle)
        spills[job.entity] += written
        repeats[job.entity] += repeated
    names = {entity: tuple(past.features_of(entity)) for entity in past.entities}
    return Derivation(DerivedColumns(names, spills, block_rows), np.max(list(repeats.values()), axis=0))


def _derive_bucket(job: _Job, settings: _Settings) -> tuple[tuple[Spill, ...], np.ndarray]:
    features = settings.past.features_of(job.entity)
    timeline, watched = _timeline(job, list(features.values()), settings.watched)
    if timeline is None:
        return (), np.zeros(len(settings.edges), np.int64)

    spills = []
    wanted = np.flatnonzero(timeline.events[ROW] >= 0)
    blocks = -(-settings.rows // settings.block_rows)
    of_timeline: dict = {}
    for start in range(0, len(wanted), _SPILL_ROWS):
        rows = wanted[start : start + _SPILL_ROWS]
        values = _work_out(list(features.values()), timeline, rows, settings.past.label_delay or 0.0, of_timeline)
        places = timeline.events[ROW].take(rows)
        block_of_row = (places // settings.block_rows).astype(np.uint16)
        order = np.argsort(block_of_row, kind="stable")
        for column in values:
            column[:] = column.take(order)
        columns = {
            ROW: (places.take(order) % settings.block_rows).astype(np.int32),
            **dict(zip(features, values, strict=True)),
        }
        bounds = np.bincount(block_of_row, minlength=blocks).cumsum()
        spills.append(spill(columns, [0, *bounds.tolist()], settings.folder))

    repeated = np.unique(timeline.copied_rows[(timeline.copy_sources < watched) & (timeline.copied_rows >= 0)])
    stretches = np.searchsorted(settings.edges, repeated, "right") - 1
    return tuple(spills), np.bincount(stretches, minlength=len(settings.edges))


def _work_out(
    features: Sequence[PastFeature], timeline: Timeline, rows: np.ndarray, label_delay: float, of_timeline: dict
) -> np.ndarray:
    """(features, rows). Each chunk starts its windows anew, so a large entity takes larger chunks."""
    values = np.empty((len(features), len(rows)), np.float32)
    chunk = max(_CHUNK_ROWS, int(np.diff(timeline.bounds).max()) // 16)
    for start in range(0, len(rows), chunk):
        windows = Windows(timeline, rows[start : start + chunk], label_delay, of_timeline)
        with np.errstate(over="ignore"):
            for number, feature in enumerate(features):
                values[number, start : start + chunk] = feature(windows)
    return values


def _timeline(job: _Job, features: Sequence[PastFeature], watched: int) -> tuple[Timeline | None, int]:
    """None if no row is wanted. Also gives how many of the timeline's sources are watched."""
    own = job.own.read()
    keys = distinct_keys(own[KEY][own[ROW] >= 0]) if own else np.empty(0)
    if not len(keys):
        return None, 0
    earlier = [piece.read() for piece in job.earlier]
    # Of an earlier source's rows, none is wanted.
    sources = [{name: values for name, values in events.items() if name != ROW} for events in earlier if events]
    names = [LABEL] if any(MEASURES[feature.measure].needs_labels for feature in features) else []
    names += [number_name(feature.quantity.column) for feature in features if feature.quantity]
    names += [level_name(feature.level) for feature in features if feature.level]
    return Timeline.merge([*sources, own], keys, names), sum(map(bool, earlier[:watched]))
