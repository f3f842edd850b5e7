"""Stored history, with the labels that have been recorded since it was written.

Each file's new labels are worked out once a night and spilled. Its rows are then read as usual, with those in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

import numpy as np

from odlib.history.blobs import spill, spill_folder
from odlib.history.events import LABEL, NORMAL, TIME, UNKNOWN, id_name
from odlib.history.files import GROUP_ROWS, FileReader, HistoryFile, StoredEvents, rows_by_day
from odlib.history.lookback import Lookback
from odlib.labels.store import Labels
from odlib.locations import Location


@dataclass(frozen=True)
class LateLabels:
    """What has been learned about one source of history. No feature reads a label that is younger than the delay."""

    labels: Labels = field(default_factory=Labels)
    normal_before: float = -math.inf  # an earlier event that has no label is normal


def with_late_labels(
    lookback: Lookback, sources: Sequence[StoredEvents], late: Sequence[LateLabels], since: float
) -> list[StoredEvents]:
    """`late` has an entry for each source. Files that end before `since` are out of reach, and stay as they are.

    So do files without ids. No label can find their events, so the rest cannot be taken for normal either.
    """
    workers = lookback.workers
    id_column = id_name(lookback.reader.ids)
    jobs = {}
    for number, (source, news) in enumerate(zip(sources, late, strict=True)):
        for place, file in enumerate(source.files):
            if news != LateLabels() and file.contents.last >= since and id_column in file.contents.columns:
                jobs[number, place] = file, news
    if not jobs:
        return list(sources)
    # Many small files make one task.
    size = math.ceil(len(jobs) / (4 * workers.threads))
    groups = [list(jobs.values())[start : start + size] for start in range(0, len(jobs), size)]
    handles = workers.map("Labelling", _relabel_files, groups, id_column, spill_folder(lookback.staging))

    files = [list(source.files) for source in sources]
    for (number, place), file in zip(jobs, chain.from_iterable(map(workers.result, handles)), strict=True):
        files[number][place] = file
    return [StoredEvents(tuple(each)) for each in files]


def _relabel_files(
    jobs: Sequence[tuple[HistoryFile, LateLabels]], id_column: str, folder: Location | None
) -> list[HistoryFile]:
    return [_relabel(file, late, id_column, folder) for file, late in jobs]


def _relabel(file: HistoryFile, late: LateLabels, id_column: str, folder: Location | None) -> HistoryFile:
    events = FileReader(file, (TIME, LABEL, id_column)).read_all()
    labels = late.labels.outliers(events[id_column])
    labels = np.where(labels == UNKNOWN, events.get(LABEL, labels), labels)
    labels[(labels == UNKNOWN) & (events[TIME] < late.normal_before)] = NORMAL

    days = rows_by_day(events[TIME], labels) if file.contents.days else []
    stretches = [{LABEL: labels[start : start + GROUP_ROWS]} for start in range(0, len(labels), GROUP_ROWS)]
    return HistoryFile(file.blob, replace(file.contents, days=days), spill(stretches, folder))
