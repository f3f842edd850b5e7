"""Choosing the columns that a row may leave empty."""

from dataclasses import replace

import numpy as np

from odlib.tables.schema import Column, Rows, Schema, is_empty

MOST_LOST = 0.05


def choose_optional_columns(schema: Schema, rows: Rows, table_rows: int) -> Schema:
    """Make columns optional, emptiest first, until no more than 5% of the rows miss a required one.

    `rows` is a sample of the table. If it is not all of it, the bound leaves room for the sampling error.
    """
    if schema.missing != "auto":
        return schema.reading(schema.missing, None)
    empty = {name: is_empty(values) for name, values in rows.values.items()}
    counts = {name: int(mask.sum()) for name, mask in empty.items()}
    allowed = MOST_LOST * rows.size - 3 * np.sqrt(MOST_LOST * rows.size * max(1 - rows.size / table_rows, 0))
    lost, optional_from = np.zeros(rows.size, bool), np.inf
    # Columns that are equally empty go together, so that their order cannot matter.
    for count in sorted(set(counts.values()) - {0}):
        for name in (name for name in counts if counts[name] == count):
            lost |= empty[name]
        if lost.sum() > allowed:
            optional_from = count
            break

    def excused(column: Column) -> Column:
        return replace(column, optional=counts[column.name] >= optional_from)

    return replace(schema, features=tuple(map(excused, schema.features)))
