"""The first pass over a training table: its classes, its columns' roles, and how much of it to keep."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError
from odlib.history.base import EntityFeatures
from odlib.history.files import StoredEvents
from odlib.options import TableOptions
from odlib.readers.blocks import MAX_COLUMNS
from odlib.stats.sampling import uniform_by_position
from odlib.tables.batches import Batch, Part, Table, batch_rows
from odlib.tables.cells import Cells, as_arrow, as_text, is_numeric, read_numbers
from odlib.tables.classes import Classes, count_classes
from odlib.tables.kinds import SampledColumn
from odlib.tables.long_text import shortened
from odlib.tables.names import require
from odlib.tables.roles import Choices, Role, infer_roles, schema_from_roles
from odlib.tables.schema import Schema
from odlib.training.missing_counts import MissingCounts
from odlib.training.optional_columns import choose_optional_columns
from odlib.training.previous_roles import describe_changes, keep_role, previous_roles, with_previous_choices
from odlib.training.rare_columns import without_rarest_columns
from odlib.validation.rules import Rule

_SURVEY_CELLS = 2_000_000
_SAMPLE_CELLS = 20_000_000
_CELLS_IN_A_TEXT = 200  # as many numbers take about the room of a long text


@dataclass(frozen=True)
class TableScope:
    """What to read of a table."""

    names: tuple[str, ...]
    label: str | None
    rows: int
    folders: tuple[str, ...]


@dataclass(frozen=True)
class Survey:
    """What one part of the table holds."""

    labels: Counter[str]
    missing: MissingCounts
    sample: tuple[Batch, ...]


@dataclass(frozen=True)
class TrainingSetup:
    schema: Schema
    classes: Classes
    rates: np.ndarray  # the share of rows to keep: for each class, and last for unlabelled rows
    warnings: tuple[str, ...] = ()
    entities: EntityFeatures | None = None
    history: tuple[StoredEvents, ...] = ()  # the latest events, which the model keeps


def scope_of(table: Table, options: TableOptions, rules: Sequence[Rule], source: str = "The table") -> TableScope:
    """Stops unless the table has rows, and every column that is named."""
    if not table.rows:
        raise OdlibError(f"{source} has no rows. Training needs a table with data.")
    named = list(options.named_columns)
    for rule in rules:
        named += rule.columns
    spelled = require(named, table.names(implied=True), source)
    names = tuple(dict.fromkeys([*table.names(), *spelled.values()]))
    if len(names) > MAX_COLUMNS:
        raise OdlibError(f"{source} has {len(names):,} columns, and the limit is {MAX_COLUMNS:,}. Select fewer.")
    label = None if options.label is None else spelled[options.label]
    return TableScope(names, label, table.rows, table.folder_names)


def survey_part(part: Part, scope: TableScope) -> Survey:
    sample_rows = np.clip(_SURVEY_CELLS // len(scope.names), 2000, 30_000)
    labels: Counter[str] = Counter()
    missing = MissingCounts()
    sample = []
    for batch in part.batches(scope.names, batch_rows(len(scope.names))):
        if scope.label is not None:
            labels += count_classes(batch.column(scope.label), scope.label)
        missing = MissingCounts.total([missing, MissingCounts.from_batch(batch, scope.names, scope.label)])
        drawn = uniform_by_position(batch.position, batch.size, 0) < sample_rows / scope.rows
        if batch.broken is not None:
            drawn &= batch.broken.is_null().to_numpy(zero_copy_only=False)
        rows = np.flatnonzero(drawn)
        cells = {name: _taken(batch.column(name), rows) for name in scope.names}
        # Even an empty array takes room, and a sparse table would leave thousands of them for each batch.
        cells = {name: each for name, each in cells.items() if not _is_empty_text(each)}
        sample.append(
            Batch(len(rows), batch.position, cells, decimals=batch.decimals, guessed_decimal=batch.guessed_decimal)
        )
    return Survey(labels, missing, tuple(sample))


def _is_empty_text(cells: Cells) -> bool:
    return isinstance(cells, pa.StringArray | pa.NullArray) and cells.null_count == len(cells)


def _taken(cells: Cells, rows: np.ndarray) -> Cells:
    """A few rows of a category keep only their own levels, or they would hold on to those of the whole batch."""
    taken = cells.take(rows)
    if not isinstance(taken, pa.DictionaryArray):
        return taken if isinstance(taken, np.ndarray) else shortened(taken)
    used = taken.indices.dictionary_encode()
    return pa.DictionaryArray.from_arrays(used.indices, shortened(taken.dictionary.take(used.dictionary)))


def setup_from_surveys(
    surveys: Sequence[Survey],
    scope: TableScope,
    options: TableOptions,
    previous: Schema | None = None,
    free_text: bool = True,
) -> TrainingSetup:
    """`previous` is the schema of the version that this one follows, and `free_text` whether the method reads any."""
    batches = [batch for survey in surveys for batch in survey.sample if batch.size]
    if not batches:
        raise OdlibError("No line has as many cells as the header. Check the file, or give --header-line.")
    earlier = previous_roles(previous, scope.names)
    columns = [_sampled_column(name, batches, earlier.get(name)) for name in scope.names]
    schema, warnings = _decide_roles(columns, scope, options, previous, earlier, free_text)

    labels = sum((survey.labels for survey in surveys), Counter[str]())
    unlabelled = scope.rows - labels.total()
    classes = Classes() if scope.label is None else Classes.fit(labels, scope.label, options.normal, unlabelled)
    class_sizes = _class_sizes(classes, labels, scope.rows)

    missing = MissingCounts.total(survey.missing for survey in surveys)
    schema = without_rarest_columns(schema, missing, scope.rows)
    were_optional = set()
    if previous is not None and previous.missing == "auto":
        were_optional = {name for name, role in earlier.items() if role.column.optional}
    schema = choose_optional_columns(schema, missing, classes, class_sizes, were_optional)

    cells_in_a_row = sum(_CELLS_IN_A_TEXT if column.kind == "text" else 1 for column in schema.features)
    budget = options.sample_rows or int(np.clip(_SAMPLE_CELLS // cells_in_a_row, 10_000, 300_000))
    rates = _most_rows_per_class(class_sizes, budget) / np.maximum(class_sizes, 1)
    return TrainingSetup(schema, classes, np.minimum(rates, 1), tuple(warnings))


def _decide_roles(
    columns: Sequence[SampledColumn],
    scope: TableScope,
    options: TableOptions,
    previous: Schema | None,
    earlier: dict[str, Role],
    free_text: bool,
) -> tuple[Schema, list[str]]:
    """By the options, then by the previous version, then by the values. Also gives the lines that say what changed."""
    given = Choices.from_options(options, scope.names, scope.folders)
    choices = replace(with_previous_choices(given, earlier), free_text=free_text)
    roles = infer_roles(columns, scope.rows, choices, options.date_format, earlier)
    carried_over = choices.left_out.keys() - given.left_out.keys()
    for column in columns:
        name = column.name
        if name in earlier:
            inferred = roles[name]
            roles[name] = keep_role(column, inferred, earlier[name], name in choices.kinds or name in choices.left_out)
            if str(roles[name]) != str(inferred):
                carried_over.add(name)
    carried_over.discard(options.time or "")  # this run's own option leaves it out
    return schema_from_roles(roles, choices, options), describe_changes(previous, earlier, roles, carried_over)


def _sampled_column(name: str, batches: Sequence[Batch], earlier: Role | None) -> SampledColumn:
    parts = [batch.column(name) for batch in batches]
    trained_mark = earlier.column.decimal if earlier else None
    marks = {batch.decimal_mark(name, trained_mark) for batch in batches} - {None}
    mark = marks.pop() if len(marks) == 1 else None
    declared_category = any(isinstance(part, pa.DictionaryArray) for part in parts)
    return SampledColumn.from_array(name, _joined(parts), mark, declared_category)


def _joined(parts: Sequence[Cells]) -> pa.Array:
    """One column from files that may type it differently."""
    arrays = [as_arrow(part) for part in parts]
    types = {array.type for array in arrays if array.null_count < len(array)}
    if len(types) <= 1:
        shared = types.pop() if types else pa.null()
        # A file in which the column is empty may have given it any type.
        return pa.concat_arrays([array if array.type == shared else pa.nulls(len(array), shared) for array in arrays])
    if all(is_numeric(array.type) for array in arrays):
        return as_arrow(np.concatenate([read_numbers(array)[0] for array in arrays]))
    return pa.concat_arrays([as_text(array) for array in arrays])


def _class_sizes(classes: Classes, labels: Counter[str], table_rows: int) -> np.ndarray:
    """The rows of each class, and last the unlabelled ones."""
    codes = classes.codes(pa.array(list(labels), pa.string()))
    sizes = np.bincount(codes, weights=list(labels.values()), minlength=len(classes.names) + 1)
    sizes[-1] = table_rows - labels.total()
    return sizes


def _most_rows_per_class(sizes: np.ndarray, budget: int) -> float:
    """The most rows of any one class, such that all fit the budget. Classes below it are kept whole."""
    for kept_whole, size in enumerate(np.sort(sizes)):
        classes_left = len(sizes) - kept_whole
        if size * classes_left > budget:
            return budget / classes_left
        budget -= size
    return np.inf
