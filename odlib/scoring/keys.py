"""The columns that tie a result to its input row."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from odlib.model.outputs import SCORE_FIELDS, SOURCE_FIELDS, output_name
from odlib.readers.partitions import Plan
from odlib.scoring.id_types import cast_exactly, stored_type
from odlib.tables.batches import Batch
from odlib.tables.cells import as_arrow, as_text
from odlib.tables.schema import Schema
from odlib.validation.screening import Screened


@dataclass(frozen=True)
class RowKeys:
    """The id columns, `source_file` and `source_row`."""

    schema: Schema
    id_types: tuple[pa.DataType, ...]

    @classmethod
    def for_night(cls, schema: Schema, plan: Plan, earlier: pa.Schema | None) -> RowKeys:
        """Where earlier nights hold an id in another type, that one holds for all."""
        types = []
        for name in schema.ids:
            stored = output_name(name, schema)
            if earlier and stored in earlier.names:
                types.append(earlier.field(stored).type)
            else:
                types.append(stored_type(plan, name))
        return cls(schema, tuple(types))

    @property
    def fields(self) -> list[pa.Field]:
        names = (output_name(name, self.schema) for name in self.schema.ids)
        return [*map(pa.field, names, self.id_types, strict=True), *SOURCE_FIELDS]

    def arrays(self, batch: Batch, rows: np.ndarray | None) -> list[pa.Array]:
        """The keys of the rows at these positions, or of all."""
        typed_names = zip(self.schema.ids, self.id_types, strict=True)
        ids = [cast_exactly(as_arrow(batch.column(name)), kind, name) for name, kind in typed_names]
        arrays = [*ids, batch.source_file, pa.array(batch.source_row)]
        return arrays if rows is None else [array.take(rows) for array in arrays]  # type: ignore[union-attr]

    @property
    def scores_schema(self) -> pa.Schema:
        return pa.schema([*self.fields, *SCORE_FIELDS])

    @property
    def rejected_schema(self) -> pa.Schema:
        """Values are text, as the one type that holds any cell of any night."""
        names = [*(output_name(name, self.schema) for name in self.schema.names), "cause", "reason"]
        return pa.schema([*self.fields, *((name, pa.string()) for name in names)])

    def rejected(self, screened: Screened) -> list[pa.Array]:
        batch = screened.batch
        rejections = screened.rejections
        rows = np.flatnonzero(rejections.mask)
        values = [as_text(batch.column(name).take(rows)) for name in self.schema.names]
        causes = pa.array(np.asarray(rejections.causes)[rows], pa.string())
        reasons = pa.array(np.asarray(rejections.reasons)[rows], pa.string())
        return [*self.arrays(batch, rows), *values, causes, reasons]
