"""The first pass over a training table: its classes, its columns' roles, and how much of it to keep."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.options import TableOptions
from odlib.readers.segments import MAX_COLUMNS
from odlib.stats.sampling import uniform_by_position
from odlib.tables.batches import Batch, Part, Table, batch_rows
from odlib.tables.cells import Cells, as_arrow, as_text, is_numeric, read_numbers
from odlib.tables.classes import Classes, count_classes
from odlib.tables.names import require
from odlib.tables.roles import infer_schema
from odlib.tables.schema import Column, Rows, Schema
from odlib.training.optional_columns import choose_optional_columns
from odlib.validation.rules import Rule

_SURVEY_CELLS = 2_000_000
_SAMPLE_CELLS = 20_000_000


@dataclass(frozen=True)
class TableScope:
    """What to read of a table."""

    names: tuple[str, ...]
    label: str | None
    rows: int
    folders: tuple[str, ...]


@dataclass(frozen=True)
class Survey:
    labels: Counter[str]
    sample: tuple[Batch, ...]


@dataclass(frozen=True)
class TrainingSetup:
    schema: Schema
    classes: Classes
    rates: np.ndarray  # the share of rows to keep: for each class, and last for unlabelled rows
    warnings: tuple[str, ...] = ()


def scope_of(table: Table, options: TableOptions, rules: Sequence[Rule], source: str = "The table") -> TableScope:
    """Stops unless the table has rows, and every column that is named."""
    if not table.rows:
        raise OdlibError(f"{source} has no rows. Training needs a table with data.")
    named = *options.named_columns, *(name for rule in rules for name in rule.columns)
    spelled = require(named, table.names(implied=True), source)
    names = tuple(dict.fromkeys([*table.names(), *spelled.values()]))
    if len(names) > MAX_COLUMNS:
        raise OdlibError(f"{source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer.")
    return TableScope(names, None if options.label is None else spelled[options.label], table.rows, table.folder_names)


def survey_part(part: Part, scope: TableScope) -> Survey:
    rate = min(max(_SURVEY_CELLS // len(scope.names), 2000), 30_000) / scope.rows
    labels: Counter[str] = Counter()
    sample = []
    for batch in part.batches(scope.names, batch_rows(len(scope.names))):
        if scope.label is not None:
            labels += count_classes(batch.column(scope.label), scope.label)
        drawn = uniform_by_position(batch.position, batch.size, 0) < rate
        if batch.broken is not None:
            drawn &= batch.broken.is_null().to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(drawn)
        cells = {name: batch.column(name).take(rows) for name in scope.names}
        sample.append(Batch(len(rows), batch.position, cells, decimals=batch.decimals))
    return Survey(labels, tuple(sample))


def setup_from_surveys(
    surveys: Sequence[Survey], scope: TableScope, options: TableOptions, previous: Schema | None = None
) -> TrainingSetup:
    batches = [batch for survey in surveys for batch in survey.sample if batch.size]
    if not batches:
        raise OdlibError("No line has as many cells as the header. Check the file, or give --header-line.")
    joined = {name: _joined([batch.cells[name] for batch in batches]) for name in scope.names}
    schema = infer_schema(Batch(sum(batch.size for batch in batches), 0, joined), options, scope.folders)
    schema = replace(schema, features=tuple(_with_mark(column, batches) for column in schema.features))
    rows = Rows.join([_typed(batch, schema.features) for batch in batches])
    schema = choose_optional_columns(schema, rows, scope.rows)
    labels = sum((survey.labels for survey in surveys), Counter[str]())
    classes = Classes() if scope.label is None else Classes.fit(labels, scope.label, options.normal)
    sizes = np.bincount(
        classes.codes(pa.array(list(labels), pa.string())), list(labels.values()), len(classes.names) + 1
    )
    sizes[-1] = scope.rows - labels.total()
    budget = options.sample_rows or min(max(_SAMPLE_CELLS // len(schema.features), 10_000), 300_000)
    return TrainingSetup(schema, classes, np.minimum(_cap(sizes, budget) / np.maximum(sizes, 1), 1))


def _with_mark(column: Column, batches: Sequence[Batch]) -> Column:
    marks = {batch.decimals.get(column.name) for batch in batches} - {None}
    return replace(column, decimal=marks.pop()) if len(marks) == 1 else column


def _typed(batch: Batch, columns: Sequence[Column]) -> Rows:
    """A cell that does not parse is broken, not empty: it must not make its column optional."""
    values = {}
    for column in columns:
        found, bad = column.read(batch)
        values[column.name] = found if bad is None else np.where(bad, 0, np.asarray(found))
    return Rows(batch.size, values)


def _joined(parts: Sequence[Cells]) -> pa.Array:
    """One column from files that may type it differently."""
    arrays = [array for array in map(as_arrow, parts) if array.null_count < len(array)] or [pa.nulls(0)]
    if len({array.type for array in arrays}) == 1:
        return pa.concat_arrays(arrays)
    if all(is_numeric(array.type) for array in arrays):
        return pa.array(np.concatenate([read_numbers(array)[0] for array in arrays]), from_pandas=True)
    return pa.concat_arrays([as_text(array) for array in arrays])


def _cap(sizes: np.ndarray, budget: int) -> float:
    """The most rows of any one class, such that all fit the budget. Classes below it are kept whole."""
    for kept, size in enumerate(np.sort(sizes)):
        if size * (len(sizes) - kept) > budget:
            return budget / (len(sizes) - kept)
        budget -= size
    return np.inf
