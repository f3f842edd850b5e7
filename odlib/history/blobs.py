"""Files that are on a shared file system or, for a frame in this process, in memory."""

import secrets
from itertools import pairwise
from typing import Any, TypeAlias

import pyarrow as pa

from odlib.history.events import Events
from odlib.locations import Location

Blob: TypeAlias = Location | pa.Buffer
Spill: TypeAlias = Location | tuple[pa.RecordBatch, ...]


def open_blob(blob: Blob) -> Any:
    return blob.open() if isinstance(blob, Location) else pa.BufferReader(blob)


def spill(events: Events, bounds: list[int], folder: Location | None) -> Spill:
    """Keep rows for another task, in stretches that can be read alone. Without a folder they stay in memory."""
    rows = pa.record_batch(events)
    stretches = tuple(rows.slice(start, stop - start) for start, stop in pairwise(bounds))
    if folder is None:
        return stretches
    file = folder / f"{secrets.token_hex(8)}.arrow"  # Dask may run a task twice, so each attempt has its own name
    with file.open("wb") as stream, pa.ipc.new_file(stream, rows.schema) as writer:
        for stretch in stretches:
            writer.write_batch(stretch)
    return file


def read_stretch(spilled: Spill, number: int) -> pa.RecordBatch:
    if not isinstance(spilled, Location):
        return spilled[number]
    with spilled.open() as stream:
        return pa.ipc.open_file(stream, options=pa.ipc.IpcReadOptions(use_threads=False)).get_batch(number)


def as_events(rows: pa.Table | pa.RecordBatch) -> Events:
    return {name: column.to_numpy() for name, column in zip(rows.column_names, rows.columns, strict=True)}
