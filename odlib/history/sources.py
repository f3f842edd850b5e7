"""Which of the earlier sources a table's rows can see, and which of those may share events."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from odlib.history.events import ID_PREFIX, KEY, LABEL, ROW, SOURCE, TIME, level_name
from odlib.history.files import GROUP_ROWS, HistoryFile, StoredEvents
from odlib.history.shuffle import Bucket, Shuffled

OWN = -1  # the number of the table itself, as a source


@dataclass(frozen=True)
class Source:
    number: int  # its place among the earlier sources
    files: tuple[HistoryFile, ...]
    first: float  # of the times
    last: float
    columns: frozenset[str]
    may_share: bool = False  # whether its times overlap another source's


@dataclass(frozen=True)
class Sources:
    """For one entity column. They are in the order of their times, so that merging them seldom needs a sort."""

    earlier: tuple[Source, ...]
    identifying: tuple[str, ...]  # the columns that tell the events of those that `may_share` apart

    @property
    def may_share(self) -> bool:
        return any(source.may_share for source in self.earlier)

    @property
    def rows_of_largest_key(self) -> int:
        """By the row groups that it fills."""
        ranges = (keys for source in self.earlier for file in source.files for keys in file.contents.key_ranges)
        groups = Counter(lowest for lowest, highest in ranges if lowest == highest)
        return GROUP_ROWS * max(groups.values(), default=0)

    @classmethod
    def within_reach(cls, earlier: Sequence[StoredEvents], own: Shuffled, entity: str, reach: float) -> Sources:
        sources = [Source(OWN, (), own.first, own.last, own.columns - {level_name(entity)})]
        for number, stored in enumerate(earlier):
            files = tuple(stored.of_entity(entity))
            first = min((file.contents.first for file in files), default=float("inf"))
            last = max((file.contents.last for file in files), default=-float("inf"))
            if first <= own.last and last >= own.first - reach:
                columns = frozenset.intersection(*(frozenset(file.contents.columns) for file in files))
                sources.append(Source(number, files, first, last, columns))

        ordered = []
        for run in _overlapping_runs(sources):
            # Where sources share an event, their order decides which of them holds.
            run.sort(key=lambda source: (source.number == OWN, source.number))
            ordered += [replace(source, may_share=len(run) > 1) for source in run]
        sharing = [source.columns for source in ordered if source.may_share]
        return cls(tuple(source for source in ordered if source.number != OWN), _identifying_columns(sharing))

    def for_bucket(self, bucket: Bucket) -> Sources:
        """With only the files that may hold its keys."""

        def may_hold(file: HistoryFile) -> bool:
            key_ranges = file.contents.key_ranges
            return bucket.overlaps(key_ranges[0][0], key_ranges[-1][1])

        earlier = (replace(source, files=tuple(filter(may_hold, source.files))) for source in self.earlier)
        return replace(self, earlier=tuple(earlier))


def _overlapping_runs(sources: Sequence[Source]) -> list[list[Source]]:
    """In the order of time. No source overlaps one of another run."""
    runs: list[list[Source]] = []
    latest = -float("inf")
    for source in sorted(sources, key=lambda source: source.first):
        if source.first > latest:
            runs.append([])
        runs[-1].append(source)
        latest = max(latest, source.last)
    return runs


def _identifying_columns(columns: Sequence[frozenset[str]]) -> tuple[str, ...]:
    """Beside the key and the time: the ids if all the sources have them, and else the values that they all have."""
    if not columns:
        return ()
    shared = frozenset.intersection(*columns) - {KEY, TIME, LABEL, ROW, SOURCE}
    ids = [name for name in shared if name.startswith(ID_PREFIX)]
    return tuple(sorted(ids or shared))
