"""Columns that are nearly all empty, stored as runs so that their size follows the cells that they have."""

from collections.abc import Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def sparse_column(rows: np.ndarray, cells: pa.Array, length: int) -> pa.RunEndEncodedArray:
    """A column of this length that has these cells at these rising rows, and is empty elsewhere."""
    run_ends = np.union1d(np.append(rows[rows > 0], length), rows + 1)
    places = np.searchsorted(rows, run_ends - 1)
    is_gap = np.append(rows, -1)[places] != run_ends - 1
    return pa.RunEndEncodedArray.from_arrays(run_ends.astype(np.int32), cells.take(pa.array(places, mask=is_gap)))


def is_sparse(kind: pa.DataType) -> bool:
    return pa.types.is_run_end_encoded(kind)


def dense_schema(schema: pa.Schema) -> pa.Schema:
    if not any(map(is_sparse, schema.types)):
        return schema
    return pa.schema(field.with_type(field.type.value_type) if is_sparse(field.type) else field for field in schema)


def dense_tables(table: pa.Table, rows: int) -> Iterator[pa.Table]:
    """The table with plain columns. If any are sparse, it comes this many rows at a time."""
    if not any(map(is_sparse, table.schema.types)):
        yield table
        return
    for start in range(0, len(table), rows):
        columns = table.slice(start, rows).columns
        plain = [pc.run_end_decode(column) if is_sparse(column.type) else column for column in columns]
        yield pa.table(plain, table.column_names)
