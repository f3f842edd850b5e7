"""Writing a night's Parquet files."""

import base64
import contextlib
from collections.abc import Callable, Iterator, Sequence

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.storage.staging import Staging

_REPEATING = ("source_file", "kind", "cause")


@contextlib.contextmanager
def table_writer(
    staging: Staging, table: str, number: int, schema: pa.Schema
) -> Iterator[Callable[[Sequence[pa.Array]], None]]:
    """A function that appends columns to one of a table's files.

    The first file is written even if it stays empty, so that every night has every table. Text may be given
    dictionary-encoded, which is much quicker to write; readers get it back as plain text.
    """
    with contextlib.ExitStack() as stack:
        stream = None
        writer = None

        def append(columns: Sequence[pa.Array]) -> None:
            nonlocal stream, writer
            batch = pa.record_batch(list(columns), schema.names)
            if writer is None:
                name = f"{table}/part-{number:05}-{staging.run_id}.parquet"
                stream = stack.enter_context(staging.writing(name))
                writer = stack.enter_context(_writer(stream, batch.schema, schema))
            writer.write_batch(batch)
            staging.write_behind(stream)

        yield append
        if writer is None and number == 0:
            append([pa.array([], each.type) for each in schema])


def _writer(stream: object, given: pa.Schema, schema: pa.Schema) -> pq.ParquetWriter:
    # Compressing numbers would cost as much as computing the scores.
    compression = {each.name: "none" if _is_number(each.type) else "snappy" for each in schema}
    # Spark before 3.3 refuses delta-packed integers, and run lengths for booleans, which are Arrow's default.
    booleans = [each.name for each in schema if pa.types.is_boolean(each.type)]
    writer = pq.ParquetWriter(
        stream,
        given,
        use_dictionary=[name for name in _REPEATING if name in schema.names],
        compression=compression,
        column_encoding=dict.fromkeys(booleans, "PLAIN"),
        write_statistics=[name for name in ("score", "is_outlier") if name in schema.names],
        write_batch_size=16_384,
        max_rows_per_page=2**17,  # a megabyte of numbers; each page is a write of its own
        store_schema=False,
    )
    writer.add_key_value_metadata({"ARROW:schema": base64.b64encode(schema.serialize().to_pybytes())})
    return writer


def _is_number(kind: pa.DataType) -> bool:
    return pa.types.is_floating(kind) or pa.types.is_integer(kind)
