"""A night's alerts in a PostgreSQL table."""

import datetime
import logging
import re
from collections.abc import Iterator, Sequence
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.database import transaction
from odlib.storage.alerts_layout import OTHER_VALUES, Layout

log = logging.getLogger(__name__)

_INCOMING = "odlib_incoming"
_BATCH_ROWS = 1000  # as Python objects, on their way to JSON, wide rows take much memory
_FLOATS = ("real", "double precision")
_FRACTIONS = (*_FLOATS, "numeric")
_NUMBERS = (*_FRACTIONS, "smallint", "integer", "bigint")
_ZONED = "timestamp with time zone"
_TIMES = ("date", "timestamp without time zone", _ZONED)  # each holds those before it
# The driver cannot go on after an error, so the server catches it. The query and its answer pass through settings.
_TRY_QUERY = """DO $$
DECLARE answer text;
BEGIN
    EXECUTE current_setting('odlib.query') INTO answer;
    PERFORM set_config('odlib.answer', answer, true);
EXCEPTION WHEN data_exception OR integrity_constraint_violation THEN
    PERFORM set_config('odlib.answer', 'failed', true);
END $$"""
_REQUIRED = ("run_date", "source_row", "score")  # a table without these is not one of alerts


def replace_alerts(url: str, table: str, date: datetime.date, files: Sequence[Location]) -> None:
    """Replace the night's rows with those of these files, in one transaction.

    The table is created if it is absent, and gains the columns that a newer model brings. A column that cannot hold
    the new values is widened. Values that can have no column of their own go into one of JSON.
    """
    target = ".".join(map(_quoted, table.split(".")))
    with transaction(url) as cursor:
        # Two nights must not both create or widen the table.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtext($1)) IS NULL", [target]).fetchall()
        # A time with no zone is taken in UTC wherever it is converted below.
        cursor.execute("SET LOCAL TimeZone = 'UTC'")
        # Behind a pooler, the server's session and its temporary tables outlive this connection.
        cursor.execute(f"DROP TABLE IF EXISTS pg_temp.{_INCOMING}")
        present = _columns(cursor, target)
        if present and (lacking := [name for name in _REQUIRED if name not in present]):
            raise OdlibError(f"The table {table} has no column {lacking[0]!r}, so it holds no alerts. Name another.")
        _load_incoming(cursor, _batches(files, date), present)
        if present:
            _widen_columns(cursor, target, present)
            _add_columns(cursor, target, present)
        else:
            cursor.execute(f"CREATE TABLE {target} (LIKE pg_temp.{_INCOMING})")
            cursor.execute(f"CREATE INDEX ON {target} (run_date)")
        wanted = _columns(cursor, f"pg_temp.{_INCOMING}")
        stored = _columns(cursor, target)
        names = ", ".join(map(_quoted, wanted))
        values = ", ".join(_converted(_quoted(name), wanted[name], stored[name]) for name in wanted)
        cursor.execute(f"DELETE FROM {target} WHERE run_date = $1", [date])
        cursor.execute(f"INSERT INTO {target} ({names}) SELECT {values} FROM pg_temp.{_INCOMING}")
        cursor.execute(f"DROP TABLE pg_temp.{_INCOMING}")


def _load_incoming(cursor: Any, batches: Iterator[pa.Table], present: dict[str, str]) -> None:
    empty = next(batches)
    layout = Layout.for_table(empty.schema, present)
    cursor.adbc_ingest(_INCOMING, layout.apply(empty), temporary=True)
    for batch in batches:
        cursor.adbc_ingest(_INCOMING, layout.apply(batch), mode="append", temporary=True)
    if layout.in_json:
        cursor.execute(f"ALTER TABLE pg_temp.{_INCOMING} ALTER {OTHER_VALUES} TYPE jsonb USING {OTHER_VALUES}::jsonb")


def _widen_columns(cursor: Any, target: str, present: dict[str, str]) -> None:
    for name, new_type in _columns(cursor, f"pg_temp.{_INCOMING}").items():
        column = _quoted(name)
        if name not in present or _accepts(cursor, column, present[name], new_type):
            continue
        if _is_in_a_view(cursor, target, name):
            log.warning("A view keeps %s of %s from being widened. Its values are in %s.", column, target, OTHER_VALUES)
            _move_to_json(cursor, name)
        else:
            wider = _type_for_both(present[name], new_type)
            cursor.execute(f"ALTER TABLE {target} ALTER {column} TYPE {wider} USING {column}::{wider}")


def _add_columns(cursor: Any, target: str, present: dict[str, str]) -> None:
    for name, new_type in _columns(cursor, f"pg_temp.{_INCOMING}").items():
        if name not in present:
            cursor.execute(f"ALTER TABLE {target} ADD COLUMN {_quoted(name)} {new_type}")


def _is_in_a_view(cursor: Any, table: str, name: str) -> bool:
    cursor.execute(
        "SELECT 1 FROM pg_depend JOIN pg_attribute ON attrelid = refobjid AND attnum = refobjsubid "
        "WHERE classid = 'pg_rewrite'::regclass AND refobjid = to_regclass($1) AND attname::text = $2",
        [table, name],
    )
    return bool(cursor.fetchall())


def _move_to_json(cursor: Any, name: str) -> None:
    incoming = f"pg_temp.{_INCOMING}"
    cursor.execute(f"ALTER TABLE {incoming} ADD COLUMN IF NOT EXISTS {OTHER_VALUES} jsonb DEFAULT '{{}}'")
    entry = f"jsonb_build_object($1::text, {_quoted(name)})"
    cursor.execute(f"UPDATE {incoming} SET {OTHER_VALUES} = {OTHER_VALUES} || {entry}", [name])
    cursor.execute(f"ALTER TABLE {incoming} DROP COLUMN {_quoted(name)}")


def _accepts(cursor: Any, column: str, old_type: str, new_type: str) -> bool:
    """Whether the incoming values of a column would come back unchanged from one of the old type."""
    if old_type in (new_type, "text"):
        return True
    if new_type in _FLOATS and _base(old_type) in _FRACTIONS:  # any rounding is the choice of the table's owner
        return True
    if new_type == _ZONED and _base(old_type) in _TIMES:
        return _base(old_type) == _ZONED
    stored = _converted(column, new_type, old_type)
    read_back = _converted(stored, old_type, new_type)
    count_changed = f"SELECT count(*) FROM pg_temp.{_INCOMING} WHERE {read_back} <> {column}"
    cursor.execute("SELECT set_config('odlib.query', $1, true)", [count_changed]).fetchall()
    cursor.execute(_TRY_QUERY)
    [(changed,)] = cursor.execute("SELECT current_setting('odlib.answer')").fetchall()
    return changed == "0"


def _type_for_both(old_type: str, new_type: str) -> str:
    both = _base(old_type), _base(new_type)
    if all(each in _NUMBERS for each in both):
        return "numeric"
    if all(each in _TIMES for each in both):
        return max(both, key=_TIMES.index)
    return "text"


def _base(sql_type: str) -> str:
    """The type without its precision."""
    return re.sub(r"\(.*\)", "", sql_type)


def _converted(value: str, from_type: str, to_type: str) -> str:
    """By way of text, since PostgreSQL has no direct cast between most types."""
    return value if from_type == to_type else f"{value}::text::{to_type}"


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
            for batch in parquet.iter_batches(_BATCH_ROWS, use_threads=False):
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
