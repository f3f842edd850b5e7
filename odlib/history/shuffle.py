"""Dealing a table's events into buckets by key, so that each entity's events meet in one task."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from odlib.errors import OdlibError
from odlib.history.blobs import Spill, as_events, read_stretch, spill
from odlib.history.events import KEY, ROW, TIME, EventReader, Events, join, level_name, take
from odlib.kernels.hashing import NO_KEY
from odlib.locations import Location
from odlib.tables.batches import Part
from odlib.workers import Workers

_BUCKET_ROWS = 500_000
_FEWEST_ROWS = 30_000  # in a bucket that is made only to give a worker something to do
_SPILL_ROWS = 2**20
_MOST_BUCKETS = 2**15 - 1
_ENOUGH_ROWS = 10  # to judge a column by


@dataclass(frozen=True)
class Bucket:
    """An equal share of the hashes of one entity column."""

    entity: str
    number: int
    count: int

    @staticmethod
    def numbers(keys: np.ndarray, count: int) -> np.ndarray:
        return (((keys >> 31) * count) >> 32).astype(np.int16)

    def overlaps(self, lowest_key: int, highest_key: int) -> bool:
        return ((lowest_key >> 31) * self.count) >> 32 <= self.number <= ((highest_key >> 31) * self.count) >> 32


def bucket_count(rows: int, workers: int) -> int:
    """For so many rows, those of history included."""
    count = max(math.ceil(rows / _BUCKET_ROWS), min(workers, rows // _FEWEST_ROWS), 1)
    return min(count, _MOST_BUCKETS)


@dataclass(frozen=True)
class SpilledPiece:
    spills: tuple[Spill, ...]
    number: int

    def read(self) -> Events:
        return join([as_events(read_stretch(spilled, self.number)) for spilled in self.spills])


@dataclass(frozen=True)
class Shuffled:
    """A table's events. Those that have no time or no key are left out."""

    spills: dict[str, tuple[Spill, ...]] = field(default_factory=dict)  # by entity
    first: float = np.inf  # of the times
    last: float = -np.inf
    medians: tuple[tuple[float, int], ...] = ()  # the median time and the rows of each batch
    unplaced: Counter[str] = field(default_factory=Counter)  # by the time's or an entity's column, the rows without

    def __add__(self, other: "Shuffled") -> "Shuffled":
        entities = self.spills | other.spills
        return Shuffled(
            spills={entity: self.spills.get(entity, ()) + other.spills.get(entity, ()) for entity in entities},
            first=min(self.first, other.first),
            last=max(self.last, other.last),
            medians=self.medians + other.medians,
            unplaced=self.unplaced + other.unplaced,
        )

    @property
    def middle(self) -> float:
        """A time in the midst of the rows, which a few wrong times do not move. NaN if no row has one."""
        if not self.medians:
            return np.nan
        times, rows = zip(*self.medians, strict=True)
        return float(np.quantile(times, 0.5, weights=rows, method="inverted_cdf"))

    def require_times(self, time: str, rows: int, place: str) -> None:
        """Stop if the times cannot be read, since each row would pass for its entity's first."""
        if rows >= _ENOUGH_ROWS and self.unplaced[time] > rows / 2:
            raise OdlibError(
                f"In {place}, {self.unplaced[time]:,} of {rows:,} rows have no time in {time!r} that can be read. "
                "Check the column, or give --date-format."
            )

    def piece(self, bucket: Bucket, first: float = -np.inf, last: float = np.inf) -> SpilledPiece:
        return SpilledPiece(self.spills.get(bucket.entity, ()), bucket.number)


@dataclass(frozen=True)
class Shuffle:
    """Where the work runs, and how it is divided."""

    workers: Workers
    folder: Location | None  # for spilled rows; None keeps them in memory
    reader: EventReader
    bucket_count: int

    @property
    def buckets(self) -> list[Bucket]:
        numbers = range(self.bucket_count)
        return [Bucket(entity, number, self.bucket_count) for entity in self.reader.entities for number in numbers]

    def deal(self, parts: Sequence[Part], wanted: np.ndarray | None = None) -> Shuffled:
        """`wanted` holds the rising positions of the rows that will get features, if not all will."""
        shared = self.reader, self.bucket_count, self.folder, wanted
        dealt = self.workers.map("Grouping", _deal_part, parts, *shared, rows=[part.rows for part in parts])
        return sum(map(self.workers.result, dealt), Shuffled())


def _deal_part(
    part: Part, reader: EventReader, count: int, folder: Location | None, wanted: np.ndarray | None
) -> Shuffled:
    dealt = Shuffled()
    for batch in part.batches(reader.names, _SPILL_ROWS):
        events = reader.read(batch)
        events[ROW] = _places(batch.position, batch.size, wanted)
        has_time = np.isfinite(events[TIME])
        times = events[TIME][has_time]
        unplaced = Counter({reader.time.name: batch.size - len(times)} if reader.time else {})
        spills: dict[str, tuple[Spill, ...]] = {}
        for entity in reader.entities:
            own = dict(events)
            own[KEY] = own.pop(level_name(entity))
            has_key = own[KEY] != NO_KEY
            unplaced[entity] = batch.size - int(np.count_nonzero(has_key))
            buckets = np.where(has_key & has_time, Bucket.numbers(own[KEY], count), np.int16(-1))
            order = np.argsort(buckets, kind="stable")
            bounds = np.bincount(buckets + 1, minlength=count + 1).cumsum()
            spills[entity] = (spill(take(own, order), bounds.tolist(), folder),)
        medians = ((float(np.median(times[:: len(times) // 1000 + 1])), len(times)),) if len(times) else ()
        dealt += Shuffled(spills, times.min(initial=np.inf), times.max(initial=-np.inf), medians, unplaced)
    return dealt


def _places(position: int, size: int, wanted: np.ndarray | None) -> np.ndarray:
    if wanted is None:
        return np.arange(position, position + size)
    start, stop = np.searchsorted(wanted, [position, position + size])
    places = np.full(size, -1)
    places[wanted[start:stop] - position] = np.arange(start, stop)
    return places
