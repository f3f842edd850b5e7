"""The rows of a stream, before anything is typed."""

from dataclasses import dataclass, field

import pyarrow as pa

from odlib.errors import OdlibError
from odlib.readers.decimals import DecimalMarks

MAX_COLUMNS = 5000


def batch_bytes(rows: int, columns: int) -> int:
    """The most that a batch of this shape should hold: as much as numbers take. Text then comes in fewer rows."""
    return max(8 * rows * columns, 2**24)


def too_wide(columns: int) -> OdlibError:
    return OdlibError(f"it has {columns:,} columns, and the limit is {MAX_COLUMNS:,}. Export fewer")


@dataclass(frozen=True)
class Block:
    """Consecutive rows. A line that is no row of the table has empty cells, and its text in `broken`."""

    table: pa.Table
    broken: pa.Array | None = None
    decimals: DecimalMarks = field(default_factory=DecimalMarks)
