"""Files that are on a shared file system or, for a frame in this process, in memory."""

import secrets
from itertools import pairwise
from typing import Any, TypeAlias

import pyarrow as pa

from odlib.history.events import Events
from odlib.locations import Location

Blob: TypeAlias = Location | pa.Buffer


def open_blob(blob: Blob) -> Any:
    return blob.open() if isinstance(blob, Location) else pa.BufferReader(blob)


def spill(events: Events, bounds: list[int], folder: Location | None) -> Blob:
    """Keep rows for another task, in stretches that can be read alone. Without a folder they stay in memory."""
    # Dask may run a task twice, so each attempt has a name of its own.
    file = folder and folder / f"{secrets.token_hex(8)}.arrow"
    rows = pa.record_batch(events)
    sink = file.open("wb") if file else pa.BufferOutputStream()
    with sink:
        with pa.ipc.new_file(sink, rows.schema) as writer:
            for start, stop in pairwise(bounds):
                writer.write_batch(rows.slice(start, stop - start))
        return file or sink.getvalue()


def read_stretch(blob: Blob, number: int) -> pa.RecordBatch:
    with open_blob(blob) as stream:
        return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(number)


def as_events(rows: pa.Table | pa.RecordBatch) -> Events:
    return {name: column.to_numpy() for name, column in zip(rows.column_names, rows.columns, strict=True)}
