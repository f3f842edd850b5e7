"""The labels that training takes beside its table: those recorded in --out, and the files of --labels."""

import datetime
from collections.abc import Sequence

from odlib.errors import OdlibError
from odlib.labels.ages import whole_days
from odlib.labels.deliveries import unread
from odlib.labels.keys import ids_repeat
from odlib.labels.meanings import Meaning
from odlib.labels.reading import LabelLayout, LabelTable, date_of, files_until
from odlib.labels.recording import Recording
from odlib.labels.store import LabelStore
from odlib.locations import Location
from odlib.model.persistence import PreviousVersion
from odlib.options import ReadOptions, TrainJob
from odlib.passwords import without_password
from odlib.storage.staging import Staging
from odlib.tables.batches import Table
from odlib.tables.names import plain, require
from odlib.training.labelled_table import LabelledTable, RecordedLabels, has_column


def find_late_labels(
    job: TrainJob, previous: PreviousVersion, today: datetime.date, first_night: datetime.date, staging: Staging
) -> RecordedLabels | None:
    """Files that no night has recorded yet are read into the staging folder, so training changes nothing in --out."""
    if not job.has_labels:
        return None
    store = LabelStore.open(Location.from_url(job.out) if job.out else staging.folder / "no results")
    ids = job.id or (previous.schema.ids if previous.schema else ())
    if job.labels:
        store = _with_source(store, job.labels, job.label, ids, today, staging)
    labels = store.since(first_night if job.window else datetime.date.min)
    if not labels.files:
        return None
    return RecordedLabels(labels, () if ids_repeat(store.out) else ids)


def labels_known_on(job: TrainJob, today: datetime.date, delay: datetime.timedelta | None) -> datetime.date:
    """Today or, if labels have stopped arriving, the day that they did. Later rows must not pass for normal ones."""
    last = today
    if job.labels and "{date}" in job.labels:
        last = datetime.date.fromisoformat(max(date_of(file, job.labels) for file in files_until(job.labels, today)))
    elif job.out and not job.labels and (night := LabelStore.open(Location.from_url(job.out)).normal_through):
        last = night + whole_days(delay or datetime.timedelta())
    return min(last, today)


def with_late_labels(
    table: Table, history: Table | None, label: str | None, late: RecordedLabels | None, source: str
) -> tuple[Table, Table | None]:
    """The training table and that of --history, which may lack the ids."""
    if late is None or label is None:
        return table, history
    spelled = require(late.names, table.names(implied=True), source)
    late = RecordedLabels(late.labels, tuple(spelled.values()))
    if history and all(has_column(history, name) for name in late.names):
        history = LabelledTable(history, label, late)
    return LabelledTable(table, label, late), history


def _with_source(
    store: LabelStore, source: str, label: str | None, ids: tuple[str, ...], today: datetime.date, staging: Staging
) -> LabelStore:
    earlier = store.meanings

    def as_before(labels: Sequence[str]) -> dict[str, Meaning]:
        """What other labels mean is for training to find."""
        return {each: earlier.get(plain(each), Meaning(each, None)) for each in labels}

    files = unread(files_until(source, today), store)
    layout = LabelLayout({name: name for name in ids}, label)
    recording = Recording(store, staging, without_password(source), today, is_nightly=True)
    recording.add(LabelTable.open(files, staging.spool / "labels", layout, ReadOptions(), None), as_before)
    if not recording.store.deliveries:
        raise OdlibError(f"No row of {recording.source} has a label. Check --labels.")
    return recording.store
