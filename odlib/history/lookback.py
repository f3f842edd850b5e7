"""Looking back on the entities of a table's rows. Training, a night and a frame all do it this way."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.errors import OdlibError
from odlib.history.blobs import Spill, spill_folder
from odlib.history.buckets import BucketJob, Settings, derive_bucket
from odlib.history.derived import Blocks, DerivedColumns
from odlib.history.events import EventReader
from odlib.history.files import Destination, HistoryFile, StoredEvents
from odlib.history.past import EntityPast
from odlib.history.shuffle import Bucket, Shuffled, deal
from odlib.history.sources import Sources
from odlib.storage.staging import Staging
from odlib.tables.batches import Part
from odlib.workers import Workers

_ENOUGH_ROWS = 10  # to judge a column by
_MOST_ROWS_OF_A_KEY = 50_000_000  # one task holds them all, at about 100 bytes each


@dataclass(frozen=True)
class Derivation:
    columns: DerivedColumns
    recorded: StoredEvents
    repeats: np.ndarray  # for each stretch of rows that `edges` marks, those that a watched source has too


@dataclass(frozen=True)
class Lookback:
    workers: Workers
    staging: Staging | None  # without one, all stays in memory
    past: EntityPast
    reader: EventReader

    def deal(
        self, parts: Sequence[Part], place: str, earlier: Sequence[StoredEvents] = (), wanted: np.ndarray | None = None
    ) -> Shuffled:
        """Stop if the times cannot be read, since each row would pass for its entity's first."""
        earlier_rows = sum(source.rows for source in earlier)
        events = deal(self.workers, self.reader, parts, spill_folder(self.staging), wanted, earlier_rows)
        rows = sum(part.rows for part in parts)
        if rows >= _ENOUGH_ROWS and events.timed_rows < rows / 2:
            raise OdlibError(
                f"In {place}, {rows - events.timed_rows:,} of {rows:,} rows have no time in {self.past.time!r} that "
                "can be read. Check the column, or give --date-format."
            )
        return events

    def given_history(self, parts: Sequence[Part], own: Shuffled, table: str | None = None) -> StoredEvents:
        """Record the rows of --history that `own` or later rows can see. Without a `table`, only for this run."""
        return self.record(self.deal(parts, "the history"), own.first - self.past.reach, table)

    def record(self, events: Shuffled, since: float, table: str | None = None) -> StoredEvents:
        destination = Destination(self.staging, table or f"spool/{secrets.token_hex(8)}", since)
        for bucket in events.buckets:
            _refuse_crowd(bucket.entity, bucket.rows)
        jobs = list(enumerate(events.buckets))
        handles = self.workers.map("Recording", _record_bucket, jobs, destination, self.past.has_dates)
        return StoredEvents(tuple(filter(None, map(self.workers.result, handles))))

    def derive(
        self,
        own: Shuffled,
        earlier: Sequence[StoredEvents],
        destination: Destination | None = None,
        watched: int = 0,
        edges: Sequence[int] = (0,),
    ) -> Derivation:
        """The features of the wanted rows among `own`. With a `destination`, those events are recorded on the way.

        Where `earlier` sources disagree on a label, the last one holds. Own rows that the first `watched` sources have
        too are counted, in stretches that start at the `edges`.
        """
        past = self.past
        sources = {entity: Sources.within_reach(earlier, own, entity, past.reach) for entity in past.entities}
        jobs = [BucketJob(n, each, sources[each.entity].for_bucket(each)) for n, each in enumerate(own.buckets)]
        for job in jobs:
            _refuse_crowd(job.bucket.entity, job.bucket.rows + job.sources.rows_of_largest_key)
        blocks = Blocks.for_table(own.wanted_rows, len(jobs) // len(past.entities))
        settings = Settings(past, blocks, spill_folder(self.staging), destination, watched, np.array(edges))
        results = list(map(self.workers.result, self.workers.map("Looking back", derive_bucket, jobs, settings)))

        spills: dict[str, list[Spill]] = {entity: [] for entity in past.entities}
        repeats = {entity: np.zeros(len(edges), np.int64) for entity in past.entities}
        for bucket, result in zip(own.buckets, results, strict=True):
            spills[bucket.entity] += result.spills
            repeats[bucket.entity] += result.repeats
        names = {entity: tuple(past.features_of(entity)) for entity in past.entities}
        return Derivation(
            columns=DerivedColumns(names, spills, blocks),
            recorded=StoredEvents(tuple(result.recorded for result in results if result.recorded)),
            repeats=np.max(list(repeats.values()), axis=0),
        )

    def columns(
        self, parts: Sequence[Part], place: str, stored: Sequence[StoredEvents], given: Sequence[Part]
    ) -> DerivedColumns:
        """The features of all rows, leaving no history behind. `given` are the parts of --history."""
        own = self.deal(parts, place, stored)
        earlier = [*stored, self.given_history(given, own)] if given else stored
        return self.derive(own, earlier).columns


def _refuse_crowd(entity: str, rows: int) -> None:
    if rows > _MOST_ROWS_OF_A_KEY:
        raise OdlibError(
            f"One value of {entity!r} has about {rows:,} rows to look back on, and the limit is "
            f"{_MOST_ROWS_OF_A_KEY:,}. If it stands for no {entity}, as 0 or 'guest' may, leave those cells empty. "
            "Otherwise train without that entity."
        )


def _record_bucket(job: tuple[int, Bucket], destination: Destination, has_dates: bool) -> HistoryFile | None:
    number, bucket = job
    return destination.write(bucket.read(), bucket.entity, number, has_dates)
