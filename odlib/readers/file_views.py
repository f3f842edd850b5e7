"""A lake table's data file as the table shows it: with today's columns, and only the live rows that were asked for."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.readers.conditions import Condition
from odlib.readers.parquet import ParquetSource
from odlib.readers.snapshots import DataFile, PackedRows, Snapshot, TableColumn
from odlib.tables.cells import is_string, one_array

_BATCH_ROWS = 2**18


@dataclass(frozen=True)
class FileView:
    source: ParquetSource
    schema: pa.Schema  # the table's
    origins: tuple[str | pa.Scalar, ...]  # for each column, its name in the file, or the one value that it has here
    group_sizes: tuple[int, ...]  # the rows that are shown of each row group
    shown: PackedRows | None = None  # unless all are

    @classmethod
    def open(cls, file: DataFile, snapshot: Snapshot) -> FileView:
        source, footer = ParquetSource.open(file.location, file.size)
        schema = pa.schema((column.name, column.type) for column in snapshot.columns)
        whole = cls(source, schema, _origins(snapshot.columns, file, footer.schema_arrow), source.group_sizes)
        is_shown = np.ones(sum(source.group_sizes), bool)
        for deleted in file.deleted:
            is_shown[deleted.positions()] = False
        for condition in snapshot.conditions:
            whole._hide_unmet(condition, footer.metadata, is_shown)
        if is_shown.all():
            return whole
        group_sizes = tuple(int(rows.sum()) for rows in np.split(is_shown, source.group_starts[1:-1]))
        return replace(whole, group_sizes=group_sizes, shown=PackedRows.from_mask(is_shown))

    @property
    def location(self) -> Location:
        return self.source.location

    def positions(self, start: int, rows: int) -> np.ndarray:
        """Where in the file these of the shown rows are."""
        return np.arange(start, start + rows) if self.shown is None else self.shown.positions()[start : start + rows]

    def read_range(self, names: list[str], start: int, rows: int, batch_rows: int) -> Iterator[pa.Table]:
        """These columns of `rows` of the shown rows, from `start` on."""
        columns = [self.schema.get_field_index(name) for name in names]
        stored_names = [origin for n in columns if isinstance(origin := self.origins[n], str)]
        if self.shown is None:
            tables = self.source.read_range(stored_names, start, rows, batch_rows)
        else:
            tables = self.source.read_positions(stored_names, self.positions(start, rows), batch_rows)
        for stored in tables:
            arrays = [self._cells(stored, n) for n in columns]
            yield pa.table(arrays, names) if arrays else stored

    def _cells(self, stored: pa.Table | pa.RecordBatch, column: int) -> pa.Array:
        origin = self.origins[column]
        if not isinstance(origin, str):
            return pa.repeat(origin, len(stored))
        cells = one_array(stored[origin])
        kind = self.schema.field(column).type
        is_coded_text = pa.types.is_dictionary(cells.type) and is_string(cells.type.value_type)
        if cells.type == kind or is_coded_text or pa.types.is_nested(cells.type):
            return cells
        # Spark stores times with no word of their zone, and perhaps finer than the table keeps them.
        return cells.cast(kind, safe=not pa.types.is_timestamp(kind))

    def _hide_unmet(self, condition: Condition, footer: pq.FileMetaData, is_shown: np.ndarray) -> None:
        """The column is read only in the row groups whose bounds leave it open."""
        column = self.schema.get_field_index(condition.column)
        origin = self.origins[column]
        if not isinstance(origin, str):
            is_shown &= condition.holds(pa.repeat(origin, 1))[0].as_py()
            return
        paths = [footer.schema.column(n).path for n in range(footer.num_columns)]
        groups = np.split(is_shown, self.source.group_starts[1:-1])  # views, through which it is changed
        undecided = []
        for number, rows in enumerate(groups):
            chunk = footer.row_group(number).column(paths.index(origin))
            bounds = _bounds(chunk, self.schema.field(column).type)
            if not condition.may_hold(bounds[:1], bounds[1:])[0].as_py():
                rows[:] = False
            elif rows.any() and not (condition.holds(bounds).true_count == 2 and chunk.statistics.null_count == 0):
                undecided.append(number)
        if undecided:
            batches = self.source.read_groups([origin], undecided, _BATCH_ROWS)
            kind = self.schema.field(column).type
            met = pa.concat_arrays([condition.holds(self._cells(batch, column).cast(kind)) for batch in batches])
            is_undecided = np.isin(np.arange(len(groups)), undecided).repeat(self.source.group_sizes)
            is_shown[is_undecided] &= met.to_numpy(zero_copy_only=False)


def _bounds(chunk: pq.ColumnChunkMetaData, kind: pa.DataType) -> pa.Array:
    """The lowest and the highest value, or nulls. Those of Spark's old timestamps mean nothing."""
    if not chunk.is_stats_set or not chunk.statistics.has_min_max or chunk.physical_type == "INT96":
        return pa.nulls(2, kind)
    return pa.array([chunk.statistics.min, chunk.statistics.max]).cast(kind, safe=False)


def _origins(columns: Sequence[TableColumn], file: DataFile, stored: pa.Schema) -> tuple[str | pa.Scalar, ...]:
    name_by_id = {}
    for field in stored:
        if field_id := (field.metadata or {}).get(b"PARQUET:field_id"):
            name_by_id[int(field_id)] = field.name
    if not name_by_id and not any(column.stored_names for column in columns):
        raise OdlibError("its columns have no ids, and the table has no name mapping. Set schema.name-mapping.default")
    # Spark takes no notice of case, so it may have written a name in another.
    spellings = {name.lower(): name for name in stored.names} | {name: name for name in stored.names}

    def stored_name(column: TableColumn) -> str | None:
        if name_by_id and column.field_id is not None:
            return name_by_id.get(column.field_id)
        candidates = (*column.stored_names, *map(str.lower, column.stored_names))
        return next((spellings[name] for name in candidates if name in spellings), None)

    origins = []
    for column in columns:
        name = stored_name(column)
        if name is None:
            origins.append(pa.scalar(file.partition.get(column.name, column.default), column.type))
        else:
            origins.append(name)
    return tuple(origins)
