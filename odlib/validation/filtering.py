"""Setting aside the rows that cannot be scored, each with its reason."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from odlib.kernels.columns import are_finite
from odlib.tables.batches import Batch
from odlib.tables.cells import Cells, Levels, as_text
from odlib.tables.schema import Rows, Schema, Values, is_empty


@dataclass
class Rejections:
    """The first fault found in each row of a batch."""

    size: int
    causes: np.ndarray | None = None  # for each row: "" or its kind of fault, which many rows share
    reasons: np.ndarray | None = None  # the cause, with the text at fault
    mask: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        self.mask = np.zeros(self.size, bool)

    def add(self, faulty: np.ndarray, cause: str, cells: Cells | None = None) -> None:
        rows = np.flatnonzero(faulty & ~self.mask)
        if not len(rows):
            return
        if self.causes is None or self.reasons is None:
            self.causes = np.empty(self.size, object)
            self.reasons = np.empty(self.size, object)
        self.mask[rows] = True
        self.causes[rows] = cause
        self.reasons[rows] = cause
        if cells is not None:
            texts = as_text(cells.take(rows)).to_pylist()
            self.reasons[rows] = [f"{cause}: {text}" if text and text.strip() else cause for text in texts]

    def counts(self) -> Counter[str]:
        return Counter() if self.causes is None else Counter(self.causes[self.mask])

    def reason_column(self) -> pa.Array:
        text = pa.large_string()
        return pa.nulls(self.size, text) if self.reasons is None else pa.array(self.reasons, text)


def filter_rows(batch: Batch, schema: Schema) -> tuple[Rows, Rejections]:
    """Every row typed, and the faults: a broken line, then a cell that does not parse, then a missing value."""
    parsed, rejections = parse_rows(batch, schema)
    return reject_incomplete(batch, parsed, schema, rejections), rejections


def parse_rows(batch: Batch, schema: Schema) -> tuple[Rows, Rejections]:
    rejections = Rejections(batch.size)
    if batch.broken is not None:
        rejections.add(batch.broken.is_valid().to_numpy(zero_copy_only=False), "malformed line", batch.broken)
    values = {}
    for column in schema.features:
        values[column.name], unreadable = column.read(batch)
        if unreadable is not None:
            remedy = " (see --date-format)" if column.kind == "timestamp" else ""
            rejections.add(unreadable, f"not a {column.kind} in {column.name!r}{remedy}", batch.cells[column.name])
    return Rows(batch.size, values), rejections


def reject_incomplete(batch: Batch, parsed: Rows, schema: Schema, rejections: Rejections) -> Rows:
    """Add the rows with a missing or infinite value to `rejections`. Gives all the rows, with NaN for infinities."""
    values = dict(parsed.values)
    for place in np.flatnonzero(~_are_complete([values[name] for name in schema.names])):
        column = schema.features[place]
        found = values[column.name]
        if not column.optional:
            cells = batch.cells.get(column.name)
            written = isinstance(cells, pa.Array) and not pa.types.is_floating(cells.type)
            rejections.add(is_empty(found), f"missing value in {column.name!r}", cells if written else None)
        if isinstance(found, np.ndarray) and (infinite := np.isinf(found)).any():
            values[column.name] = np.where(infinite, np.nan, found)
            if schema.missing != "keep":
                rejections.add(infinite, f"infinite value in {column.name!r}")
    return Rows(batch.size, values)


def _are_complete(columns: list[Values]) -> np.ndarray:
    complete = are_finite([values.codes if isinstance(values, Levels) else values for values in columns])
    for place, values in enumerate(columns):
        if isinstance(values, Levels):
            complete[place] = values.codes.min(initial=0) >= 0
    return complete
