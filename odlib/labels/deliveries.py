"""The two ways in which labels are recorded: by `odlib label`, and each night from a job's source."""

import datetime
from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.history.blobs import Blob, open_blob
from odlib.history.events import ID_PREFIX
from odlib.labels.ages import whole_days
from odlib.labels.meanings import meanings
from odlib.labels.reading import LabelLayout, LabelTable, date_of, file_stamp, files_until
from odlib.labels.recording import Recording
from odlib.labels.store import LabelStore
from odlib.model.fitted import FittedModel
from odlib.options import LabelJob, LabelOptions, ReadOptions, ScoreJob
from odlib.passwords import without_password
from odlib.readers.input_file import InputFile
from odlib.storage.journal import parts_of
from odlib.storage.nights import GIVEN_HISTORY, Results
from odlib.storage.staging import Staging


def prepare_labels(
    files: Sequence[InputFile], results: Results, model: FittedModel, job: LabelJob, staging: Staging
) -> Recording:
    """`results.date` is the day on which the labels are known. Nothing is published yet."""
    nights = results.nights("scores")
    recording = Recording(LabelStore.open(results.folder), staging, without_password(job.labels), results.date)
    _read(files, recording, results, model, job)
    is_empty_list = job.rest_normal and all(file.size for file in files)  # a header, on a day with no outliers
    if not (recording.counts or is_empty_list):
        raise OdlibError(f"No row of {recording.source} has a label. Fill some in, and save the file.")
    if recording.counts and not recording.nights and not _is_of_history(recording, results, model):
        raise OdlibError(f"All {recording.unmatched_text}. Check the ids and --out, and score those nights first.")
    delay = model.label_delay if job.label_delay is None else job.label_delay
    recording.close([], recording.last_mature_night(delay, max(nights)) if job.rest_normal else None)
    return recording


def record_source(source: str, results: Results, model: FittedModel, job: ScoreJob, staging: Staging) -> list[str]:
    """Record the files of a job's `labels` that are new or have changed. Gives warnings."""
    store = LabelStore.open(results.folder)
    files = files_until(source, results.date)
    new_files = unread(files, store)
    recording = Recording(store, staging, without_password(source), results.date, is_nightly=True)
    _read(new_files, recording, results, model, LabelOptions())

    warnings = []
    if "{date}" in source and not any(date_of(file, source) == str(results.date) for file in files):
        warnings.append(f"There is no file of labels for {results.date} in {recording.source}.")
    elif recording.counts and not recording.nights and _has_mature_nights(results, model):
        warnings.append(f"All {recording.unmatched_text}. Check the ids in {recording.source}.")
    # Labels that are late or astray must not pass for a night with no outliers.
    is_whole = job.rest_normal and not warnings
    normal_through = recording.last_mature_night(model.label_delay, results.date) if is_whole else None
    recording.close(list(map(file_stamp, new_files)), normal_through)
    recording.publish()
    return warnings


def unread(files: Sequence[InputFile], store: LabelStore) -> list[InputFile]:
    read = {stamp for delivery in store.deliveries for stamp in delivery.files}
    return [file for file in files if file.stamp is None or file_stamp(file) not in read]


def _read(
    files: Sequence[InputFile], recording: Recording, results: Results, model: FittedModel, options: LabelOptions
) -> None:
    layout = LabelLayout.of_model(model, results.folder)
    tables = LabelTable.open(files, recording.staging.spool, layout, ReadOptions.from_options(options), options.label)
    recording.add(tables, partial(meanings, model=model, options=options, earlier=recording.store.meanings))


def _has_mature_nights(results: Results, model: FittedModel) -> bool:
    """On the first nights, the labels that arrive are all of earlier rows."""
    last = results.date - whole_days(model.label_delay or datetime.timedelta(days=1))
    return min(results.nights("scores"), default=results.date) <= last


def _is_of_history(recording: Recording, results: Results, model: FittedModel) -> bool:
    """Whether some label is of a row that training or --history gave."""
    blobs: list[Blob] = [file.blob for source in model.history for file in source.files]
    blobs += [file for night in results.nights(GIVEN_HISTORY).values() for file in parts_of(night)]
    unmatched = recording.store.from_source(recording.source).filed_under(None)
    return any((unmatched.outliers(hashes) >= 0).any() for hashes in _id_hashes(blobs))


def _id_hashes(blobs: Iterable[Blob]) -> Iterable[np.ndarray]:
    for blob in blobs:
        with open_blob(blob) as stream:
            file = pq.ParquetFile(stream)
            names = [name for name in file.schema_arrow.names if name.startswith(ID_PREFIX)]
            yield from (column.to_numpy() for column in file.read(names).columns)
