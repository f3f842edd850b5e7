"""Choosing the columns that a row may leave empty."""

from collections import Counter
from collections.abc import Set
from dataclasses import replace

import numpy as np
import pyarrow as pa

from odlib.tables.classes import Classes
from odlib.tables.schema import Schema
from odlib.training.missing_counts import MissingCounts

MOST_LOST = 0.005  # of all rows, and of each outlier kind's
_FEW_COLUMNS = 3

RowsByEmptyColumns = Counter[frozenset[str]]


def choose_optional_columns(
    schema: Schema, missing: MissingCounts, classes: Classes, class_sizes: np.ndarray, already: Set[str]
) -> Schema:
    """Make columns optional, emptiest first, until few enough rows and few enough outliers miss a required one.

    `class_sizes` counts each class, and last the unlabelled rows. The columns in `already` are optional in any case.
    """
    if schema.missing != "auto":
        return schema.reading(schema.missing, None)
    by_class = _rows_by_class(schema, missing, classes)
    optional = set(already) | {column.name for column in schema.features if column.kind == "text"}
    for code in np.flatnonzero(classes.outlier):
        optional |= _emptiest_columns(by_class[code], optional, MOST_LOST * class_sizes[code])
    all_rows = sum(by_class, RowsByEmptyColumns())
    allowed = MOST_LOST * class_sizes.sum()
    optional |= _emptiest_columns(all_rows, optional, allowed)
    if _complete_columns_will_have_holes(all_rows, allowed):
        optional = set(schema.names)
    features = tuple(replace(column, optional=column.name in optional) for column in schema.features)
    return replace(schema, features=features)


def _rows_by_class(schema: Schema, missing: MissingCounts, classes: Classes) -> list[RowsByEmptyColumns]:
    """For each class, and last for the unlabelled rows."""
    kinds = {column.name: column.kind for column in schema.features}
    codes = classes.codes(pa.array([pattern.label for pattern in missing.rows], pa.string()))
    by_class = [RowsByEmptyColumns() for _ in range(len(classes.names) + 1)]
    for code, (pattern, rows) in zip(codes, missing.rows.items(), strict=True):
        in_features = [hole for hole in pattern.holes if hole.column in kinds]
        empty = [hole.column for hole in in_features if not hole.is_word or kinds[hole.column] != "category"]
        by_class[code][frozenset(empty)] += rows
    return by_class


def _emptiest_columns(rows: RowsByEmptyColumns, optional: Set[str], allowed: float) -> set[str]:
    """The columns to make optional beside these, so that no more than the allowed rows miss a required one."""
    holes = _holes_by_column(rows)
    # A row is lost as soon as the fullest of its empty columns is required.
    lost_from: Counter[int] = Counter()
    for columns, size in rows.items():
        if required := columns - optional:
            lost_from[min(holes[name] for name in required)] += size
    lost = 0
    # Columns that are equally empty go together, so that their order cannot matter.
    for count in sorted(lost_from):
        lost += lost_from[count]
        if lost > allowed:
            return {name for name in holes if holes[name] >= count}
    return set()


def _complete_columns_will_have_holes(rows: RowsByEmptyColumns, allowed: float) -> bool:
    """Whether later rows would be lost to columns that happen to be complete here, as in a short table of sensors.

    By Good and Turing's estimate, they would be as common as the rows that hold some column's only hole.
    """
    with_one_hole = {name for name, holes in _holes_by_column(rows).items() if holes == 1}
    expected = sum(size for columns, size in rows.items() if columns & with_one_hole)
    return len(with_one_hole) > _FEW_COLUMNS and expected > allowed


def _holes_by_column(rows: RowsByEmptyColumns) -> Counter[str]:
    holes: Counter[str] = Counter()
    for columns, size in rows.items():
        for name in columns:
            holes[name] += size
    return holes
