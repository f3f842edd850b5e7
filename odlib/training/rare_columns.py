"""Bounding the features that are nearly always empty. JSON Lines may have thousands of keys that a few lines use."""

from collections import Counter
from dataclasses import replace

from odlib.tables.roles import RARELY_FILLED
from odlib.tables.schema import Schema
from odlib.training.missing_counts import MissingCounts

_RARE = 0.01  # of the rows
_MANY = 200
_KEPT = 50


def without_rarest_columns(schema: Schema, missing: MissingCounts, table_rows: int) -> Schema:
    """Where there are many, keep the fullest. Each costs as much as any other feature, and teaches little."""
    blanks: Counter[str] = Counter()
    for pattern, rows in missing.rows.items():
        blanks.update({hole.column: rows for hole in pattern.holes if not hole.is_word})
    rare = [each.name for each in schema.features if not each.chosen and blanks[each.name] > (1 - _RARE) * table_rows]
    if len(rare) <= _MANY:
        return schema
    rarest = set(sorted(rare, key=lambda name: (blanks[name], name))[_KEPT:])
    dropped = [column for column in schema.features if column.name in rarest]
    return replace(
        schema,
        features=tuple(column for column in schema.features if column.name not in rarest),
        others=(*schema.others, *dropped),
        left_out=schema.left_out | {column.name: RARELY_FILLED for column in dropped},
    )
