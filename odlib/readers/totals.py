"""The row of totals that a spreadsheet's table may end in. Scored, it would be every night's first alert."""

import re
from collections.abc import Callable, Iterable

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.readers.blocks import Block
from odlib.tables.cells import one_array, read_numbers

_TOTAL = re.compile(r"(grand |overall )?(totals?|sum|summe|gesamt|totale|totaal|suma)\s*:?", re.IGNORECASE)


def ends_in_totals(last: Block, read_column: Callable[[int], Iterable[pa.Table]]) -> bool:
    """Whether the last row starts with a word such as `Total`, and has a number that is the sum of those above it.

    `read_column` gives all of the input's cells in the column at a position.
    """
    cells = [column[-1].as_py() for column in last.table.columns]
    filled = [position for position, cell in enumerate(cells) if cell and cell.strip()]
    if not filled or not _TOTAL.fullmatch(cells[filled[0]].strip()):
        return False
    for position in filled[1:]:
        mark = last.decimals.proved[position] or last.decimals.guess
        try:
            parts = [read_numbers(one_array(table.column(0)), mark)[0] for table in read_column(position)]
        except OdlibError:
            continue
        numbers = np.concatenate(parts)
        above, total = numbers[:-1], numbers[-1]
        is_sum = np.isclose(np.nansum(above), total, rtol=1e-6, atol=0)
        if is_sum and np.count_nonzero(np.nan_to_num(above)) > 1 and total not in above:
            return True
    return False
