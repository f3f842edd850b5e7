"""The columns that tie a result to its input row."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.model.outputs import SCORE_FIELDS, SOURCE_FIELDS, output_name
from odlib.readers.partitions import Plan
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
    def for_night(cls, schema: Schema, plan: Plan, earlier: pa.Schema | None) -> "RowKeys":
        """Ids keep the type that they were read in. Where earlier nights have another, that one holds for all."""
        types = []
        for name in schema.ids:
            stored = output_name(name, schema)
            if earlier and stored in earlier.names:
                types.append(earlier.field(stored).type)
            else:
                types.append(_common_type(plan.types(name)))
        return cls(schema, tuple(types))

    @property
    def fields(self) -> list[pa.Field]:
        names = (output_name(name, self.schema) for name in self.schema.ids)
        return [*map(pa.field, names, self.id_types), *SOURCE_FIELDS]

    def arrays(self, batch: Batch, rows: np.ndarray | None) -> list[pa.Array]:
        """The keys of the rows at these positions, or of all."""
        ids = [_cast_exactly(batch, name, kind) for name, kind in zip(self.schema.ids, self.id_types, strict=True)]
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


def _common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types} - {pa.null()}
    if len(kinds) == 1:
        return kinds.pop()
    has_integers = any(map(pa.types.is_integer, kinds))
    # pandas stores whole numbers as floats in a file where one is missing.
    if has_integers and all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.uint64() if pa.uint64() in kinds else pa.int64()
    return pa.string()


def _cast_exactly(batch: Batch, name: str, kind: pa.DataType) -> pa.Array:
    ids = as_arrow(batch.column(name))
    if ids.type == kind:
        return ids
    try:
        converted = ids.cast(kind)
        exact = not len(ids.drop_null()) or pc.all(pc.equal(converted.cast(ids.type), ids)).as_py()
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        exact = False
    if not exact:
        raise OdlibError(
            f"The id column {name!r} is {ids.type} here but {kind} in other files or earlier nights, and not every id "
            "converts exactly. Export it with one type, or score into another --out."
        )
    return converted
