"""Files that are on a shared file system or, for a frame in this process, in memory."""

import secrets
from collections.abc import Iterable
from itertools import chain
from typing import Any

import pyarrow as pa

from odlib.history.events import Events
from odlib.locations import Location
from odlib.storage.staging import Staging

type Blob = Location | pa.Buffer
type Spill = Location | tuple[pa.RecordBatch, ...]

_ON_THIS_THREAD = pa.ipc.IpcReadOptions(use_threads=False)


def open_blob(blob: Blob) -> Any:
    return blob.open() if isinstance(blob, Location) else pa.BufferReader(blob)


def spill_folder(staging: Staging | None) -> Location | None:
    return staging.spool / "entities" if staging else None


def spill(stretches: Iterable[Events], folder: Location | None) -> Spill:
    """Keep stretches of rows for other tasks, which can read each alone. Without a folder they stay in memory."""
    batches = map(pa.record_batch, stretches)
    if folder is None:
        return tuple(batches)
    first = next(batches)
    file = folder / f"{secrets.token_hex(8)}.arrow"  # Dask may run a task twice, so each attempt has its own name
    with file.open("wb") as stream, pa.ipc.new_file(stream, first.schema) as writer:
        for batch in chain([first], batches):
            writer.write_batch(batch)
    return file


def read_stretch(spilled: Spill, number: int) -> Events:
    if not isinstance(spilled, Location):
        return as_events(spilled[number])
    with spilled.open() as stream:
        return as_events(pa.ipc.open_file(stream, options=_ON_THIS_THREAD).get_batch(number))


def as_events(rows: pa.Table | pa.RecordBatch) -> Events:
    return {name: column.to_numpy() for name, column in zip(rows.column_names, rows.columns, strict=True)}
