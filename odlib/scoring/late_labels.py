"""Stored history, with the labels that have been recorded since it was written.

Each file's new labels are worked out once a night and spilled. Its rows are then read as usual, with those in place.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow.parquet as pq

from odlib.history.blobs import Blob, open_blob, read_stretch, spill
from odlib.history.events import ID_PREFIX, LABEL, NORMAL, TIME, UNKNOWN, Events, join, joined_column
from odlib.history.files import HistoryFile, StoredEvents, StoredPiece
from odlib.history.shuffle import Bucket
from odlib.labels.store import Labels
from odlib.locations import Location
from odlib.tables.time_text import DAY
from odlib.workers import Workers


@dataclass(frozen=True)
class LateLabels:
    """What has been learned about one source of history. No feature reads a label that is younger than the delay."""

    labels: Labels = field(default_factory=Labels)
    normal_before: float = -math.inf  # an earlier event that has no label is normal


@dataclass(frozen=True)
class _RelabelledPiece(StoredPiece):
    labels: tuple[Blob | None, ...] = ()  # for each file

    def read(self) -> Events:
        parts = []
        for (blob, groups), labels in zip(self.groups, self.labels, strict=True):
            events = StoredPiece(((blob, groups),)).read()
            if labels is not None:
                events[LABEL] = np.concatenate([read_stretch(labels, group)[LABEL].to_numpy() for group in groups])
            parts.append(events)
        return join(parts)


@dataclass(frozen=True)
class _RelabelledEvents(StoredEvents):
    labels: dict[str, Blob] = field(default_factory=dict)  # by a file's path: a stretch for each of its row groups

    def piece(self, bucket: Bucket, first: float, last: float) -> StoredPiece:
        groups = super().piece(bucket, first, last).groups
        return _RelabelledPiece(groups, tuple(self.labels.get(str(blob)) for blob, _ in groups))


def with_late_labels(
    workers: Workers,
    sources: Sequence[StoredEvents],
    late: Sequence[LateLabels],
    ids: Sequence[str],
    since: float,
    folder: Location,
) -> list[StoredEvents]:
    """`late` has an entry for each source. Files that end before `since` are out of reach, and stay as they are."""
    jobs = []
    for source, news in zip(sources, late, strict=True):
        if news != LateLabels():
            jobs += [(file, news) for file in source.files if file.contents.last >= since]
    if not jobs:
        return list(sources)
    # Many small files make one task.
    size = math.ceil(len(jobs) / (4 * workers.threads))
    groups = [jobs[start : start + size] for start in range(0, len(jobs), size)]
    handles = workers.map("Labelling", _relabel_files, groups, ID_PREFIX + ",".join(ids), folder)
    relabelled = {str(file.blob): (file, blob) for handle in handles for file, blob in workers.result(handle)}

    found: list[StoredEvents] = []
    for source in sources:
        own = {path: relabelled[path] for file in source.files if (path := str(file.blob)) in relabelled}
        files = tuple(own[str(file.blob)][0] if str(file.blob) in own else file for file in source.files)
        found.append(_RelabelledEvents(files, {path: blob for path, (_, blob) in own.items()}))
    return found


def _relabel_files(
    jobs: Sequence[tuple[HistoryFile, LateLabels]], id_column: str, folder: Location
) -> list[tuple[HistoryFile, Blob]]:
    return list(filter(None, (_relabel(file, late, id_column, folder) for file, late in jobs)))


def _relabel(file: HistoryFile, late: LateLabels, id_column: str, folder: Location) -> tuple[HistoryFile, Blob] | None:
    """None for events without ids. No label can find them, so the rest cannot be taken for normal either."""
    with open_blob(file.blob) as stream:
        parquet = pq.ParquetFile(stream, pre_buffer=False)
        group_rows = [parquet.metadata.row_group(group).num_rows for group in range(parquet.num_row_groups)]
    events = StoredPiece(((file.blob, list(range(len(group_rows)))),)).read()
    if id_column not in events:
        return None
    recorded = late.labels.outliers(events[id_column])
    labels = np.where(recorded == UNKNOWN, joined_column([events], LABEL), recorded)
    labels[(labels == UNKNOWN) & (events[TIME] < late.normal_before)] = NORMAL

    labelled_days = events[TIME][labels != UNKNOWN] // DAY
    label_counts = dict(zip(*np.unique(labelled_days, return_counts=True), strict=True))
    days = [(day, rows, int(label_counts.get(day, 0))) for day, rows, _ in file.contents.days]
    blob = spill({LABEL: labels}, np.cumsum([0, *group_rows]).tolist(), folder)
    return replace(file, contents=replace(file.contents, days=days)), blob
