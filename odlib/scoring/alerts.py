"""The alerts table: the night's highest-scoring rows, with their values and reasons.

Each partition writes a shortlist of its best rows. Workers merge the shortlists, a few at a time, until one is left,
and only its rows are explained. Sorts are stable and shortlists meet in the table's order, so that of rows with equal
scores the earlier one always wins.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.history.keys import hash_keys
from odlib.model.fitted import FittedModel
from odlib.model.outputs import (
    AMOUNT,
    ENTITY_RANK,
    EXPECTED_LOSS,
    REASON_FIELDS,
    SCORE_FIELDS,
    SOURCE_FIELDS,
    output_name,
)
from odlib.options import AlertOptions
from odlib.readers.partitions import Plan
from odlib.scoring.amounts import amount_column, expected_loss
from odlib.scoring.columns import ScoreColumns
from odlib.scoring.keys import RowKeys
from odlib.scoring.shortlists import BestScores, Shortlist, best_scores
from odlib.scoring.top_entities import entity_to_count, top_entities
from odlib.storage.parquet import table_writer
from odlib.storage.staging import Staging
from odlib.tables.cells import Levels, read_levels
from odlib.tables.classes import Classes
from odlib.tables.names import positions
from odlib.tables.schema import Column, Rows, Values
from odlib.tables.time_text import clock_text, to_timestamps
from odlib.tables.zones import NO_ZONE
from odlib.validation.screening import Screened

FILE_ROWS = 5000  # alerts that one worker explains and writes
# The default cap. Explaining a row costs as much as scoring a hundred.
_CAP_ROWS = 20_000
_CAP_CELLS = 5_000_000
_ROWS_PER_ENTITY = 20  # that are shortlisted, where they come to more than the cap
_SHOWN = 50  # alerts that come back to the driver, for the report
_TYPES = {
    "number": pa.float64(),
    "boolean": pa.bool_(),
    "timestamp": pa.timestamp("ms"),
    "category": pa.string(),
    "text": pa.string(),
}


def _save(rows: pa.RecordBatch, staging: Staging, name: str) -> str:
    with staging.writing(_path(name)) as stream, pa.ipc.new_file(stream, rows.schema) as writer:
        writer.write_table(pa.table(rows), FILE_ROWS)
    return name


def _path(name: str) -> str:
    return f"shortlists/{name}.arrow"


@dataclass(frozen=True)
class Alerts:
    """Which rows are a night's alerts, and how they are written."""

    limit: int
    top: bool  # whether rows below the threshold may be alerts too
    keys: RowKeys
    staging: Staging
    stored: dict[str, str]  # the NumPy type of each number column in the first file
    derived: tuple[str, ...] = ()  # the columns that come from an entity's other rows
    amount: Column | None = None
    ranked_by: str = "score"  # or EXPECTED_LOSS
    entity: str | None = None  # that the budget counts
    entity_count: int = 0

    @classmethod
    def for_night(
        cls, options: AlertOptions, keys: RowKeys, plan: Plan, staging: Staging, model: FittedModel
    ) -> Alerts:
        names = keys.schema.names
        derived = model.derived_names
        stored = {}
        for segment in plan.segments[:1]:
            for name, position in positions(names, tuple(segment.schema.names)).items():
                kind = segment.schema.field(position).type
                if pa.types.is_integer(kind) or kind == pa.float32():
                    stored[name] = np.dtype(kind.to_pandas_dtype()).name
        cap = options.max_alerts or int(np.clip(_CAP_CELLS // len(names + derived), 5000, _CAP_ROWS))
        amount = options.amount or model.options.get("amount")
        entity = entity_to_count(model, options)
        budget = options.top or 0
        return cls(
            limit=max(cap, _ROWS_PER_ENTITY * budget) if entity else budget or cap,
            top=options.top is not None,
            keys=keys,
            staging=staging,
            stored=stored | dict.fromkeys(derived, "float32"),
            derived=derived,
            amount=amount_column(model.schema, amount) if amount else None,
            ranked_by=EXPECTED_LOSS if amount and model.decision.calibration else "score",
            entity=entity,
            entity_count=budget,
        )

    @property
    def warnings(self) -> tuple[str, ...]:
        if self.amount and self.ranked_by != EXPECTED_LOSS:
            return ("The model gives no probability, so alerts rank by score and not by expected loss.",)
        return ()

    @property
    def scores_schema(self) -> pa.Schema:
        schema = self.keys.scores_schema
        return schema.append(pa.field(AMOUNT, pa.float64())) if self.amount else schema

    @property
    def _shortlist_schema(self) -> pa.Schema:
        """Without the values, which come last."""
        schema = self.scores_schema
        return schema.append(pa.field(EXPECTED_LOSS, pa.float64())) if self.ranked_by == EXPECTED_LOSS else schema

    @property
    def _best_scores(self) -> BestScores:
        return best_scores(self.staging.run_id, self.limit)

    def shortlist(self) -> Shortlist:
        """An empty one, for a partition."""
        return Shortlist(self.limit, self.ranked_by, self._best_scores.floor)

    def save(self, shortlist: Shortlist, partition: int) -> tuple[str, ...]:
        """Write a partition's shortlist, unless it is empty. Gives the names written."""
        rows = shortlist.ranked()
        if rows is None:
            return ()
        self._best_scores.add(partition, rows[self.ranked_by].to_numpy())
        return (_save(rows, self.staging, f"{partition:09}"),)

    @property
    def _columns(self) -> tuple[Column, ...]:
        """Those whose values an alert shows."""
        schema = self.keys.schema
        keys = (Column(name, "category") for name in schema.entities if name not in schema.ids)
        return *keys, *schema.features, *(Column(name, "number") for name in self.derived)

    @property
    def schema(self) -> pa.Schema:
        inputs = self.keys.schema
        values = [(output_name(column.name, inputs), _output_type(column)) for column in self._columns]
        entity_rank = [(ENTITY_RANK, pa.int64())] if self.entity else []
        return pa.schema([("rank", pa.int64()), *self._shortlist_schema, *entity_rank, *values, *REASON_FIELDS])

    def count(self, scored: int, flagged: int) -> int:
        return min(self.limit, scored if self.top else flagged)

    def offer(
        self,
        shortlist: Shortlist,
        screened: Screened,
        columns: ScoreColumns,
        kinds: Classes,
        amounts: np.ndarray | None,
    ) -> None:
        priority = columns.score
        if amounts is not None and self.ranked_by == EXPECTED_LOSS:
            priority = expected_loss(columns.probability, amounts)
        rows = shortlist.contenders(priority, None if self.top else columns.is_outlier)
        if not len(rows):
            return
        rows_in_batch = rows if screened.kept is None else screened.kept[rows]
        keys = self.keys.arrays(screened.batch, rows_in_batch)
        scores = columns.take(rows).arrays(kinds)
        if amounts is not None:
            scores.append(pa.array(amounts[rows], from_pandas=True))
        if self.ranked_by == EXPECTED_LOSS:
            scores.append(pa.array(priority[rows]))
        scored = pa.record_batch([*keys, *scores], self._shortlist_schema.names).cast(self._shortlist_schema)
        values = []
        for column in self._columns:
            if column.name in screened.rows.values:
                values.append(_shortlisted(screened.rows.values[column.name][rows]))
            else:  # an entity's key
                values.append(_shortlisted(read_levels(screened.batch.column(column.name).take(rows_in_batch))))
        no_names = [""] * len(values)  # an input column may be named "score" too
        shortlist.add(pa.record_batch([*scored.columns, *values], [*scored.schema.names, *no_names]))

    def merge(self, names: Sequence[str]) -> str:
        """Write one shortlist in place of these, which are in the table's order. Gives its name."""
        shortlist = Shortlist(self.limit, self.ranked_by)
        for name in names:
            for rows in self._read(name):
                kept = shortlist.contenders(rows[self.ranked_by].to_numpy())
                if not len(kept):
                    break
                shortlist.add(rows.take(kept))
        merged = shortlist.ranked()
        assert merged is not None
        return _save(merged, self.staging, f"{names[0]}+")

    def group(self, name: str) -> tuple[str, int, int]:
        """Write the rows of the best entities in place of the last shortlist. Gives its name, rows and entities."""
        assert self.entity is not None
        rows = pa.concat_batches(list(self._read(name)))
        first_value = len(self._shortlist_schema)
        value_names = [column.name for column in self._columns]
        if self.entity in value_names:
            keys = rows.column(first_value + value_names.index(self.entity))
        else:
            keys = rows.column(output_name(self.entity, self.keys.schema))
        flagged = rows["is_outlier"].to_numpy(zero_copy_only=False)
        chosen, ranks = top_entities(hash_keys(keys), flagged, self.entity_count)
        grouped = rows.take(chosen).add_column(first_value, ENTITY_RANK, pa.array(ranks))
        return _save(grouped, self.staging, "grouped"), len(chosen), int(ranks[-1])

    def write(self, number: int, names: Sequence[str], model: FittedModel) -> pa.Table | None:
        """Explain and write one file's share of the last shortlist. The first also gives what the report shows."""
        with table_writer(self.staging, "alerts", number, self.schema) as write:
            if not names:
                return None
            (best,) = self._read(names[0], number)
            columns = self._explained(best, number * FILE_ROWS + 1, model)
            write(columns)
        if number > 0:
            return None
        inputs = self.keys.schema
        key_names = [output_name(name, inputs) for name in dict.fromkeys((*inputs.ids, *inputs.entities))]
        optional = [name for name in (EXPECTED_LOSS, ENTITY_RANK) if name in self.schema.names]
        shown = pa.table(columns, schema=self.schema).select(
            ["rank", *key_names, *SOURCE_FIELDS.names, *SCORE_FIELDS.names, *optional, *REASON_FIELDS.names]
        )
        return shown.take(np.arange(min(len(best), _SHOWN)))  # a slice would carry its whole buffers along

    def _explained(self, best: pa.RecordBatch, first_rank: int, model: FittedModel) -> list[pa.Array]:
        """The columns of the alerts table, for these rows of a shortlist."""
        features = self._columns
        scores = best.columns[: -len(features)]
        values = {}
        outputs = []
        for column, array in zip(features, best.columns[-len(features) :], strict=True):
            values[column.name] = self._values(column, array)
            outputs.append(_output_array(column, array))
        rank = pa.array(np.arange(len(best)) + first_rank)
        return [rank, *scores, *outputs, *model.reasons(Rows(len(best), values))]

    def _read(self, name: str, only: int | None = None) -> Iterator[pa.RecordBatch]:
        with (self.staging.folder / _path(name)).open() as stream:
            reader = pa.ipc.open_file(stream)
            numbers = range(reader.num_record_batches) if only is None else [only]
            yield from map(reader.get_batch, numbers)

    def _values(self, column: Column, array: pa.Array) -> Values:
        """Numbers get their own type back, so that a reason shows a float32's 0.1 as it was written."""
        if column.kind in ("category", "text"):
            return read_levels(array)
        values = array.to_numpy()
        if column.kind != "number" or column.name not in self.stored:
            return values
        with np.errstate(invalid="ignore", over="ignore"):
            narrow = values.astype(self.stored[column.name])
        return narrow if np.array_equal(narrow, values, equal_nan=True) else values


def _shortlisted(values: Values) -> pa.Array:
    """Text or float64, so that the shortlists of files that are typed differently can be joined."""
    return values.text().cast(pa.string()) if isinstance(values, Levels) else pa.array(values.astype(np.float64))


def _output_type(column: Column) -> pa.DataType:
    if column.is_time_of_day:
        return pa.string()  # Spark cannot read Parquet's type for times
    if column.kind == "timestamp" and column.zone not in (None, NO_ZONE, "UTC"):
        return pa.timestamp("ms", "UTC")  # or the model would read its own alerts as local times
    return _TYPES[column.kind]


def _output_array(column: Column, shortlisted: pa.Array) -> pa.Array:
    if column.kind in ("category", "text"):
        return shortlisted
    values = shortlisted.to_numpy()
    if column.is_time_of_day:
        return clock_text(values)
    array = to_timestamps(values) if column.kind == "timestamp" else pa.array(values, from_pandas=True)
    return array.cast(_output_type(column))
