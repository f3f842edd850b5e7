"""The columns that a model gives for a row, and the names of input columns that stand beside them."""

from collections.abc import Sequence

import pyarrow as pa

from odlib.tables.classes import Classes
from odlib.tables.names import plain, positions, snake_case
from odlib.tables.schema import Schema

SCORE_FIELDS = pa.schema(
    {
        "score": pa.float64(),
        "is_outlier": pa.bool_(),
        "kind": pa.string(),
        "probability": pa.float64(),
        "novelty": pa.float64(),
    }
)
REASONS = 3
REASON_FIELDS = pa.schema(
    (f"reason_{n + 1}{part}", pa.string()) for n in range(REASONS) for part in ("", "_value", "_typical")
)
SOURCE_FIELDS = pa.schema({"source_file": pa.string(), "source_row": pa.int64()})
AMOUNT, EXPECTED_LOSS, ENTITY_RANK = "amount_at_stake", "expected_loss", "entity_rank"  # with --amount, and with --top
VERDICT = "verdict"  # the analyst's column in a workbook
_ALERT_COLUMNS = ("score", "is_outlier", "reason_1")
_OUTPUT_NAMES = frozenset(
    [*SOURCE_FIELDS.names, *SCORE_FIELDS.names, *REASON_FIELDS.names, "reason", "cause", "rank", "run_date"]
) | {AMOUNT, EXPECTED_LOSS, ENTITY_RANK}


def output_name(name: str, schema: Schema) -> str:
    """An input column's name in the results: with `input_` before it, if one of our columns has that name."""
    if plain(name) not in _OUTPUT_NAMES:
        return name
    taken = set(map(plain, (*schema.names, *schema.ids)))
    while plain(name) in taken or plain(name) in _OUTPUT_NAMES:
        name = f"input_{name}"
    return name


def workbook_name(name: str) -> str:
    """A workbook has one more column of ours."""
    return f"input_{name}" if plain(name) == VERDICT else name


def derived_names(wanted: Sequence[str], schema: Schema) -> list[str]:
    """Names for derived columns, which any reader of Parquet takes and which no other column has."""
    taken = {plain(column.name) for column in (*schema.features, *schema.others)} | _OUTPUT_NAMES
    names = []
    for name in map(snake_case, wanted):
        while name in taken:
            name += "_"
        taken.add(name)
        names.append(name)
    return names


def input_names(names: tuple[str, ...], present: tuple[str, ...], schema: Schema) -> tuple[str, ...]:
    """What a table calls these input columns. In an alerts table, `score` is ours and `input_score` the user's."""
    is_alerts = len(positions(_ALERT_COLUMNS, present)) == len(_ALERT_COLUMNS)
    if not is_alerts:
        return names
    in_alerts = [output_name(name, schema) for name in names]
    return tuple(workbook_name(name) if workbook_name(name) in present else name for name in in_alerts)


def kind_names(classes: Classes) -> pa.Array:
    """The text for each `Predictions.kind`, from NORMAL (-2) and UNKNOWN (-1) up."""
    return pa.array(["normal", "unknown", *classes.names], pa.string())
