"""A night's alerts in a PostgreSQL table."""

import datetime
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.database import transaction

_INCOMING = "odlib_incoming"
_REQUIRED = ("run_date", "source_row", "score")  # a table without these is not one of alerts


def replace_alerts(url: str, table: str, date: datetime.date, files: Sequence[Location]) -> None:
    """Replace the night's rows with those of these files, in one transaction.

    The table is created if it is absent, and gains the columns that a newer model brings.
    """
    target = ".".join(map(_quoted, table.split(".")))
    with transaction(url) as cursor:
        # Two nights must not both create or widen the table.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext($1)) IS NULL", [target]).fetchall()
        # Behind a pooler, the server's session and its temporary tables outlive this connection.
        cursor.execute(f"DROP TABLE IF EXISTS pg_temp.{_INCOMING}")
        for batch in _batches(files, date):
            cursor.adbc_ingest(_INCOMING, batch, mode="create_append", temporary=True)
        wanted = _columns(cursor, f"pg_temp.{_INCOMING}")
        present = _columns(cursor, target)
        if not present:
            cursor.execute(f"CREATE TABLE {target} (LIKE pg_temp.{_INCOMING})")
            cursor.execute(f"CREATE INDEX ON {target} (run_date)")
        elif lacking := [name for name in _REQUIRED if name not in present]:
            raise OdlibError(f"The table {table} has no column {lacking[0]!r}, so it holds no alerts. Name another.")
        else:
            for name, sql_type in wanted.items():
                if name not in present:
                    cursor.execute(f"ALTER TABLE {target} ADD COLUMN {_quoted(name)} {sql_type}")
        names = ", ".join(map(_quoted, wanted))
        cursor.execute(f"DELETE FROM {target} WHERE run_date = $1", [date])
        cursor.execute(f"INSERT INTO {target} ({names}) SELECT {names} FROM pg_temp.{_INCOMING}")
        cursor.execute(f"DROP TABLE pg_temp.{_INCOMING}")


def _quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def _columns(cursor: Any, table: str) -> dict[str, str]:
    """Types by name; none if there is no such table."""
    cursor.execute(
        "SELECT attname::text, format_type(atttypid, atttypmod) FROM pg_attribute "
        "WHERE attrelid = to_regclass($1) AND attnum > 0 AND NOT attisdropped ORDER BY attnum",
        [table],
    )
    return dict(cursor.fetchall())


def _batches(files: Sequence[Location], date: datetime.date) -> Iterator[pa.Table]:
    """The first is empty, so that a night without alerts has its columns too."""
    for file in files:
        with file.open() as stream:
            parquet = pq.ParquetFile(stream, pre_buffer=False)
            yield _storable(parquet.schema_arrow.empty_table(), date)
            for batch in parquet.iter_batches(use_threads=False):
                yield _storable(pa.table(batch), date)


def _storable(table: pa.Table, date: datetime.date) -> pa.Table:
    columns = {"run_date": pa.repeat(date, len(table))}
    for name, column in zip(table.column_names, table.columns, strict=True):
        if column.type == pa.uint64():
            column = column.cast(pa.decimal128(20, 0))
        elif column.type in (pa.string(), pa.large_string(), pa.string_view(), pa.null()):
            # PostgreSQL's text cannot hold this character.
            column = pc.replace_substring(column.cast(pa.string()), "\0", "\N{REPLACEMENT CHARACTER}")
        elif pa.types.is_unsigned_integer(column.type):
            column = column.cast(pa.int64())
        columns[name] = column
    return pa.table(columns)
