"""Dealing a table's events into buckets by key, so that each entity's events meet in one task."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from odlib.history.blobs import Spill, read_stretch, spill
from odlib.history.events import KEY, ROW, TIME, EventReader, Events, level_name, sliced, take
from odlib.history.timeline import in_order
from odlib.kernels.groups import order_by_group
from odlib.kernels.hashing import NO_KEY
from odlib.locations import Location
from odlib.tables.batches import Part
from odlib.workers import Workers

_BUCKET_ROWS = 500_000
_FEWEST_ROWS = 30_000  # in a bucket that is made only to give a worker something to do
_SPILL_ROWS = 2**20


@dataclass(frozen=True)
class Bucket:
    """The events in one of `count` equal shares of the hashes of an entity column."""

    entity: str
    number: int
    count: int
    rows: int
    spills: tuple[Spill, ...]

    def overlaps(self, lowest_key: int, highest_key: int) -> bool:
        return _bucket_of(lowest_key, self.count) <= self.number <= _bucket_of(highest_key, self.count)

    def read(self) -> Events:
        """In the order of key and time."""
        return in_order([read_stretch(spilled, self.number) for spilled in self.spills])


def _bucket_of(keys: Any, count: int) -> Any:
    return ((keys >> 31) * count) >> 32


@dataclass(frozen=True)
class _DealtBatch:
    spills: dict[str, Spill]  # by entity
    sizes: dict[str, np.ndarray]  # of its buckets
    columns: frozenset[str]
    timed_rows: int
    first: float
    median: float
    last: float


@dataclass(frozen=True)
class Shuffled:
    """A table's events. Those that have no time or no key are left out."""

    buckets: tuple[Bucket, ...]  # that have any
    columns: frozenset[str]  # that all of them have
    wanted_rows: int  # of the table, that will get features
    timed_rows: int  # of the table, that have a time
    first: float  # of the times
    middle: float  # one that a few wrong times do not move, or NaN
    last: float


def deal(
    workers: Workers,
    reader: EventReader,
    parts: Sequence[Part],
    folder: Location | None,
    wanted: np.ndarray | None = None,
    earlier_rows: int = 0,
) -> Shuffled:
    """Spill to the `folder` or, without one, keep in memory.

    `wanted` holds the rising positions of the rows that will get features, if not all will. The `earlier_rows` that
    they will look back on may make it worth using more workers.
    """
    rows = [part.rows for part in parts]
    count = _bucket_count(sum(rows), earlier_rows, workers.threads)
    handles = workers.map("Grouping", _deal_part, parts, reader, count, folder, wanted, rows=rows)
    batches = [batch for handle in handles for batch in workers.result(handle) if batch.timed_rows]
    wanted_rows = sum(rows) if wanted is None else len(wanted)
    if not batches:
        return Shuffled((), frozenset(), wanted_rows, 0, np.inf, np.nan, -np.inf)

    buckets = []
    for entity in reader.entities:
        spills = tuple(batch.spills[entity] for batch in batches)
        sizes = np.sum([batch.sizes[entity] for batch in batches], axis=0).tolist()
        buckets += [Bucket(entity, number, count, size, spills) for number, size in enumerate(sizes) if size]
    timed_rows = [batch.timed_rows for batch in batches]
    medians = [batch.median for batch in batches]
    return Shuffled(
        buckets=tuple(buckets),
        columns=frozenset.intersection(*(batch.columns for batch in batches)),
        wanted_rows=wanted_rows,
        timed_rows=sum(timed_rows),
        first=min(batch.first for batch in batches),
        middle=float(np.quantile(medians, 0.5, weights=timed_rows, method="inverted_cdf")),
        last=max(batch.last for batch in batches),
    )


def _bucket_count(rows: int, earlier_rows: int, threads: int) -> int:
    """The same number for each thread that is worth using."""
    busy_threads = min(threads, max((rows + earlier_rows) // _FEWEST_ROWS, 1))
    return busy_threads * max(math.ceil(rows / _BUCKET_ROWS / busy_threads), 1)


def _deal_part(
    part: Part, reader: EventReader, count: int, folder: Location | None, wanted: np.ndarray | None
) -> list[_DealtBatch]:
    dealt = []
    for batch in part.batches(reader.names, _SPILL_ROWS):
        events = reader.read(batch)
        events[ROW] = _places(batch.position, batch.size, wanted)
        dealt.append(_deal_batch(events, reader.entities, count, folder))
    return dealt


def _deal_batch(events: Events, entities: Sequence[str], count: int, folder: Location | None) -> _DealtBatch:
    has_time = np.isfinite(events[TIME])
    spills, sizes = {}, {}
    for entity in entities:
        own = dict(events)
        own[KEY] = own.pop(level_name(entity))
        buckets = _bucket_of(own[KEY], count).astype(np.int32)
        buckets[~has_time | (own[KEY] == NO_KEY)] = -1
        order, bounds = order_by_group(buckets, count)
        own = take(own, order)
        spills[entity] = spill([sliced(own, start, stop) for start, stop in pairwise(bounds)], folder)
        sizes[entity] = np.diff(bounds)
    times = events[TIME] if has_time.all() else events[TIME][has_time]
    median = np.median(times[:: len(times) // 1000 + 1]) if len(times) else np.nan
    first, last = times.min(initial=np.inf), times.max(initial=-np.inf)
    return _DealtBatch(spills, sizes, frozenset(events), len(times), first, median, last)


def _places(position: int, size: int, wanted: np.ndarray | None) -> np.ndarray:
    if wanted is None:
        return np.arange(position, position + size)
    start, stop = np.searchsorted(wanted, [position, position + size])
    places = np.full(size, -1)
    places[wanted[start:stop] - position] = np.arange(start, stop)
    return places
