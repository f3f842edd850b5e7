"""The rows of a stream, before anything is typed."""

from dataclasses import dataclass, field

import pyarrow as pa

from odlib.readers.decimals import DecimalMarks


@dataclass(frozen=True)
class Block:
    """Consecutive rows. A line that is no row of the table has empty cells, and its text in `broken`."""

    table: pa.Table
    broken: pa.Array | None = None
    decimals: DecimalMarks = field(default_factory=DecimalMarks)
