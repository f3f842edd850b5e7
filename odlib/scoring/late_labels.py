"""Stored history, with the labels that have been recorded since it was written.

Each file's new labels are worked out once a night and spilled. Its rows are then read as usual, with those in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from odlib.history.blobs import spill, spill_folder
from odlib.history.events import LABEL, NORMAL, SOURCE, TIME, UNKNOWN, id_name
from odlib.history.files import GROUP_ROWS, FileReader, HistoryFile, StoredEvents, rows_by_day
from odlib.history.lookback import Lookback
from odlib.history.shuffle import Shuffled
from odlib.labels.store import Labels
from odlib.locations import Location
from odlib.workers import map_in_groups


@dataclass(frozen=True)
class LateLabels:
    """What has been learned about one source of history. No feature reads a label that is younger than the delay."""

    labels: Labels = field(default_factory=Labels)
    normal_before: float = -math.inf  # an earlier event that has no label is normal


def with_late_labels(
    lookback: Lookback, sources: Sequence[StoredEvents], late: Sequence[LateLabels], own: Shuffled
) -> list[StoredEvents]:
    """`late` has an entry for each source. Only the files that hold labels which `own` can see are worked on.

    Where no label can find a file's events, the rest cannot be taken for normal either.
    """
    past = lookback.past
    id_column = id_name(lookback.reader.ids) if lookback.reader.ids else SOURCE
    first, last = own.first - past.reach, own.last - (past.label_delay or 0)
    jobs = {}
    for number, (source, news) in enumerate(zip(sources, late, strict=True)):
        for place, file in enumerate(source.files):
            is_seen = file.contents.first <= last and file.contents.last >= first
            if is_seen and news != LateLabels() and id_column in file.contents.columns:
                jobs[number, place] = file, news
    folder = spill_folder(lookback.staging)
    relabelled = map_in_groups(lookback.workers, "Labelling", _relabel, list(jobs.values()), id_column, folder)

    files = [list(source.files) for source in sources]
    for (number, place), file in zip(jobs, relabelled, strict=True):
        files[number][place] = file
    return [StoredEvents(tuple(each)) for each in files]


def _relabel(job: tuple[HistoryFile, LateLabels], id_column: str, folder: Location | None) -> HistoryFile:
    file, late = job
    events = FileReader(file, (TIME, LABEL, id_column)).read_all()
    labels = late.labels.outliers(events[id_column])
    labels = np.where(labels == UNKNOWN, events.get(LABEL, labels), labels)
    labels[(labels == UNKNOWN) & (events[TIME] < late.normal_before)] = NORMAL

    days = rows_by_day(events[TIME], labels) if file.contents.days else []
    stretches = [{LABEL: labels[start : start + GROUP_ROWS]} for start in range(0, len(labels), GROUP_ROWS)]
    return HistoryFile(file.blob, replace(file.contents, days=days), spill(stretches, folder))
