"""The history that published nights hold: finding it, expiring it, and telling what it lacks."""

import datetime
import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from odlib.history.files import StoredEvents, open_files
from odlib.history.past import EntityPast
from odlib.locations import Location
from odlib.storage.journal import parts_of
from odlib.storage.nights import GIVEN_HISTORY, HISTORY, Results
from odlib.tables.time_text import DAY
from odlib.tables.week import weekday
from odlib.workers import Workers, map_in_groups

_KEPT_NIGHTS = 45  # at the least, whatever the times say: a night of wrong dates must not wipe the history
_NAMED_NIGHTS = 30  # that are looked for, where times are no dates
_THIN = 0.25  # of a usual day's rows
_LEAST_USUAL = 5  # rows. A quieter day may be empty by chance
_EPOCH = datetime.date(1970, 1, 1)


@dataclass(frozen=True)
class NightEvents:
    date: datetime.date
    folder: Location
    events: StoredEvents


@dataclass(frozen=True)
class PublishedHistory:
    """What a night may look back on, oldest first. Later nights are left out, so a rerun sees what the run did."""

    scored: tuple[NightEvents, ...]
    given: tuple[NightEvents, ...]  # with --history, on that night

    @classmethod
    def open(cls, results: Results, workers: Workers, replaces_given: bool) -> PublishedHistory:
        def nights(table: str, last: datetime.date) -> tuple[NightEvents, ...]:
            folders = {date: folder for date, folder in results.nights(table).items() if date <= last}
            opened = map_in_groups(workers, "Opening", _open_night, list(folders.values()))
            return tuple(map(NightEvents, folders, folders.values(), opened, strict=True))

        yesterday = results.date - datetime.timedelta(1)
        return cls(nights(HISTORY, yesterday), nights(GIVEN_HISTORY, yesterday if replaces_given else results.date))

    def expired(self, past: EntityPast, date: datetime.date, now: float) -> list[Location]:
        """History stays twice as long as a row can look back, so that recent nights can be run again."""
        folders = []
        for night in (*self.scored, *self.given):
            is_out_of_reach = all(file.contents.late < now - 2 * past.reach for file in night.events.files)
            if is_out_of_reach and (date - night.date).days > _KEPT_NIGHTS:
                folders.append(night.folder)
        return folders

    def missing_nights(
        self, past: EntityPast, date: datetime.date, now: float, earlier: Sequence[StoredEvents], tonight: StoredEvents
    ) -> list[datetime.date]:
        """The nights within reach that were not published, and whose rows no source has."""
        published = {night.date for night in self.scored}
        if not past.has_dates:
            recent = (date - datetime.timedelta(back) for back in range(_NAMED_NIGHTS, 0, -1))
            covered = max([min(published, default=date), *(night.date for night in self.given)])
            return [night for night in recent if night > covered and night not in published]

        rows, _ = _rows_by_day(past, [*earlier, tonight])
        today = int(now // DAY)
        # Days are UTC's. A night that is not leaves part of its day to its neighbour, which must not hide its absence.
        own_rows, _ = _rows_by_day(past, [tonight])
        own_share = max(own_rows[today] / max(own_rows.total(), 1), 0.5)
        least_share = 1 - own_share + _THIN * own_share
        first_day = min((day for day in rows if rows[day] >= _THIN * _usual_rows(past, day)), default=today)
        missing = []
        for back in range(math.ceil(past.reach / DAY), 0, -1):
            day = today - back
            night = date - datetime.timedelta(back)
            usual = _usual_rows(past, day)
            if day > first_day and night not in published and usual >= _LEAST_USUAL and rows[day] < least_share * usual:
                missing.append(night)
        return missing


def labels_end(past: EntityPast, now: float, sources: Sequence[StoredEvents]) -> datetime.date | None:
    """The last day that has labels, if the model reads labels and some that should be known by now are not there."""
    if past.label_delay is None:
        return None
    _, labels = _rows_by_day(past, sources)
    due = int((now - past.label_delay) // DAY)
    days = [day for day, count in labels.items() if count and day <= due]
    overdue = [day for day in range(max(days, default=due) + 1, due)[:14] if _usual_rows(past, day)]
    return _EPOCH + datetime.timedelta(max(days)) if len(overdue) > 1 else None


def _open_night(folder: Location) -> StoredEvents:
    return StoredEvents(open_files(parts_of(folder)))


def _rows_by_day(past: EntityPast, sources: Sequence[StoredEvents]) -> tuple[Counter[int], Counter[int]]:
    """All rows, and those with a label."""
    rows: Counter[int] = Counter()
    labels: Counter[int] = Counter()
    for entity in past.entities:
        own_rows: Counter[int] = Counter()
        own_labels: Counter[int] = Counter()
        for file in (file for source in sources for file in source.of_entity(entity)):
            for day, count, labelled in file.contents.days:
                own_rows[day] += count
                own_labels[day] += labelled
        rows |= own_rows
        labels |= own_labels
    return rows, labels


def _usual_rows(past: EntityPast, day: int) -> float:
    return past.rows_by_weekday[weekday(day)]
