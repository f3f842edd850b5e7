"""A PostgreSQL query as the input, streamed through ADBC."""

import contextlib
import datetime
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

from odlib.errors import OdlibError, Unavailable
from odlib.passwords import with_password_quoted, without_password
from odlib.readers.blocks import Block
from odlib.readers.decimals import DecimalMarks

_BLOCK_CELLS = 1_000_000
_FIRST_BLOCK = 1000  # rows; they show how large a row is
_BLOCK_BYTES = 2**25
_NATIVE = (
    pa.types.is_integer,
    pa.types.is_floating,
    pa.types.is_boolean,
    pa.types.is_string,
    pa.types.is_date,
    pa.types.is_timestamp,
)
_PASSING_FAULTS = ("08", "40", "53", "57", "58")  # the classes of SQLSTATE that blame the connection or the server
_UNTRANSLATABLE = "22P05"
# A failed connection has no SQLSTATE. These words of libpq, PostgreSQL and PgBouncer blame the URL.
_WRONG_URL = re.compile(
    r"authentication failed|no password supplied|does not exist|no such (database|user)|pg_hba\.conf"
    r"|permission denied for database|not permitted to log in|SSL was required|: invalid "
)
# The parts of a query in which `{date}` means something else than in the rest.
_SQL_PARTS = re.compile(
    r"""
      (?P<type> \b(?: date | timestamptz | timestamp (?:\s*\(\d\))? | (?:with|without)\s+time\s+zone ) \s* )?
      (?P<whole> '\{date\}'(?!') | \{date\} )
    | --[^\n]* | /\*.*?\*/                                    # comments
    | \bE'(?:[^'\\]|\\.|'')*' | '(?:[^']|'')*' | "[^"]*"      # strings, and quoted names
    | (?P<tag> \$(?:[^\W\d]\w*)?\$ ) .*? (?P=tag)
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)


@contextlib.contextmanager
def transaction(url: str) -> Iterator[Any]:
    """A cursor in one transaction, which is committed unless the block fails."""
    try:
        from adbc_driver_postgresql import dbapi
    except ImportError:
        raise OdlibError("PostgreSQL needs odlib's `sql` extra: run `pip install '.[sql]'` in its folder.") from None
    try:
        connection = dbapi.connect(with_password_quoted(url))
    except dbapi.Error as error:
        message = f"Cannot connect to {url}: {_cause(error)}."
        if _WRONG_URL.search(str(error)):
            raise OdlibError(f"{message} Check the URL, its user and the password.") from None
        raise Unavailable(f"{message} Check the URL and the server.") from None
    try:
        with connection, connection.cursor() as cursor:
            # COPY takes neither parameters nor cursors.
            cursor.adbc_statement.set_options(**{"adbc.postgresql.use_copy": "false"})
            # The driver takes all text for UTF-8, and the server would send and expect the database's own encoding.
            # LOCAL leaves a pooled connection as it was.
            cursor.execute("SET LOCAL client_encoding = 'UTF8'")
            yield cursor
            connection.commit()
    except dbapi.Error as error:
        message = f"The database {url} answered: {_cause(error)}."
        if error.sqlstate == _UNTRANSLATABLE:
            message += " Use a database whose encoding is UTF8."
        if not error.sqlstate or error.sqlstate.startswith(_PASSING_FAULTS):
            raise Unavailable(message) from None
        raise OdlibError(message) from None


def _cause(error: Exception) -> str:
    first = str(error).splitlines()[0]
    return re.sub(r"^.*(ERROR:|FATAL:|\[libpq\])\s*", "", first).rstrip(".")


@dataclass(frozen=True, repr=False)
class Query:
    """It stands where an `InputFile` does. Its size and its contents are unknown until it runs."""

    url: str
    text: str
    date: datetime.date
    size = 0
    stamp = None

    def __repr__(self) -> str:
        return without_password(self.url)

    def has_rows(self) -> bool:
        with self._transaction() as cursor:
            self._declare(cursor, "SELECT 1 FROM {} AS query LIMIT 1")
            return cursor.execute("FETCH 1 FROM odlib").fetch_arrow_table().num_rows > 0

    def blocks(self, decimal: str | None = None) -> Iterator[Block]:
        """The driver holds a whole result whose statement has parameters, so the rows come from a server's cursor."""
        with self._transaction() as cursor:
            self._declare(cursor, "SELECT * FROM {} AS query LIMIT 0")
            schema = cursor.execute("FETCH 1 FROM odlib").fetch_arrow_table().schema
            cursor.execute("CLOSE odlib")
            # The server writes NUMERIC, UUID, enums and the like as text, exactly. They are then read as in a CSV file.
            aliases = [f"c{n}" for n in range(len(schema))]
            columns = []
            marks = []
            for alias, kind in zip(aliases, schema.types, strict=True):
                is_native = any(check(kind) for check in _NATIVE)
                columns.append(alias if is_native else f"{alias}::text")
                marks.append(decimal if is_native else ".")
            self._declare(cursor, f"SELECT {', '.join(columns)} FROM {{}} AS query({', '.join(aliases)})")
            rows = _FIRST_BLOCK
            while len(table := cursor.execute(f"FETCH {rows} FROM odlib").fetch_arrow_table()):
                yield Block(table.rename_columns(schema.names), decimals=DecimalMarks(tuple(marks)))
                rows_by_cells = _BLOCK_CELLS // len(schema)
                rows_by_bytes = _BLOCK_BYTES * len(table) // table.nbytes
                rows = max(min(rows_by_cells, rows_by_bytes), 1)

    def _declare(self, cursor: Any, template: str) -> None:
        """Open the server's cursor on a SELECT, in whose `template` the query stands for `{}`."""
        cursor.execute("SET TRANSACTION READ ONLY")
        cursor.execute("SET LOCAL cursor_tuple_fraction = 1")
        text = _SQL_PARTS.sub(self._with_date, self.text.strip().rstrip(";"))
        # The line break ends a closing comment. WITH uses the parameter, so that the query need not.
        select = template.format(f"({text}\n)")
        cursor.execute(
            f"DECLARE odlib NO SCROLL CURSOR FOR WITH odlib_night AS (SELECT $1::date) {select}", [self.date]
        )

    def _with_date(self, part: re.Match[str]) -> str:
        """A parameter cannot follow a type's name or stand inside quotes. There the date is written out."""
        if not part["whole"]:
            return part[0].replace("{date}", self.date.isoformat())
        if part["type"]:
            return f"{part['type']}'{self.date.isoformat()}'"
        return "$1"

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[Any]:
        """Its errors speak of the query as it was written."""
        try:
            with transaction(self.url) as cursor:
                yield cursor
        except OdlibError as error:
            if "$1" in self.text:
                raise
            raise type(error)(str(error).replace("$1", "{date}")) from None
