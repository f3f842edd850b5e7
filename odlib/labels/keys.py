"""What a label is tied to a row by: a hash of its ids, or else of its file and row number."""

from collections.abc import Iterator, Sequence

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.history.keys import row_hashes
from odlib.locations import Location
from odlib.model.outputs import SOURCE_FIELDS
from odlib.storage.journal import parts_of
from odlib.storage.nights import nights_of

BATCH_ROWS = 2**20
SOURCE_NAMES = tuple(SOURCE_FIELDS.names)
_COMPARED_ROWS = 2**16


def id_names(published: pa.Schema) -> tuple[str, ...]:
    """The columns that identify a row of `scores`, `rejected` or `alerts`: the ids, or else the source."""
    before_source = published.names[: published.get_field_index(SOURCE_NAMES[0])]
    return tuple(name for name in before_source if name != "rank") or SOURCE_NAMES


def id_hashes(published: pa.RecordBatch) -> np.ndarray:
    return row_hashes([published[name] for name in id_names(published.schema)])


def published_batches(
    table: Location, more: Sequence[str] | None = (), batch_rows: int = BATCH_ROWS
) -> Iterator[pa.RecordBatch]:
    """A night's ids and source, with those of the `more` columns that it has. With None, all its columns."""
    for file in parts_of(table):
        with file.open() as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            schema = parquet.schema_arrow
            wanted = schema.names if more is None else (*id_names(schema), *SOURCE_NAMES, *more)
            yield from parquet.iter_batches(batch_rows, columns=[name for name in schema.names if name in wanted])


def ids_repeat(out: Location) -> bool:
    """Whether the two newest nights share most of their ids, as machines' names or numbers that start anew do."""
    hashes = []
    for night in list(nights_of(out / "scores").values())[-2:]:
        first_rows = next(published_batches(night, batch_rows=_COMPARED_ROWS), None)
        if first_rows is not None:
            hashes.append(id_hashes(first_rows))
    if len(hashes) < 2:
        return False
    fewer, more = sorted(hashes, key=len)
    return bool(np.isin(fewer, more).mean() > 0.5)


def places_among(distinct: np.ndarray, hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Which of the `hashes` are among the rising `distinct` ones, and where those stand."""
    if not len(distinct):
        return np.zeros(len(hashes), bool), np.empty(0, np.intp)
    places = np.searchsorted(distinct, hashes).clip(max=len(distinct) - 1)
    is_found = distinct[places] == hashes
    return is_found, places[is_found]
