"""Carrying the current version's reviews over to a retrained model."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from odlib.errors import listing
from odlib.kernels.tiles import from_tiles
from odlib.model.fitted import FittedModel
from odlib.model.reference_sample import REVIEWED_NORMAL
from odlib.model.reviews import ReviewedValues, Reviews
from odlib.tables.cells import Levels, read_levels
from odlib.tables.names import plain
from odlib.tables.schema import Rows, Values


def carry_over(model: FittedModel, earlier: Reviews) -> tuple[FittedModel, list[str]]:
    """The model with the reviews learned again from their values. Also gives warnings."""
    values = earlier.values
    warnings = []
    lost = len(earlier.y) - (len(values.kinds) if values else 0)
    if lost > 0:
        warnings.append(
            f"{lost:,} reviews were saved without their values, and do not carry over. Run `odlib learn` again."
        )
    if values is None:
        return model, warnings

    x, absent = encode_values(values, model)
    if len(absent) > len(model.encoding.names) / 2:
        return model, [
            *warnings,
            f"The reviews lack most columns, such as {listing(absent, 3)}, and do not carry over.",
        ]
    if absent:
        warnings.append(f"The reviews lack {listing(absent, 3)}, so they hold for rows with typical values there.")

    trained = {plain(name): code for code, name in enumerate(model.classes.names)}
    new_kinds = sorted({kind for kind in values.kinds if kind is not None and plain(kind) not in trained})

    def code_of(kind: str | None) -> int:
        if kind is None:
            return REVIEWED_NORMAL
        if kind in new_kinds:
            return len(trained) + new_kinds.index(kind)
        code = trained[plain(kind)]
        return code if model.classes.outlier[code] else REVIEWED_NORMAL

    reviews = Reviews(x[:0], np.empty(0, np.int32), tuple(new_kinds), values=values)
    reviews = reviews.with_rows(x, np.array(list(map(code_of, values.kinds))))
    reviews, _ = reviews.with_patterns(model.predict, model.reference_sample, model.decision)
    return replace(model, reviews=reviews), warnings


def encode_values(values: ReviewedValues, model: FittedModel) -> tuple[np.ndarray, list[str]]:
    """The rows as this model encodes them, and the columns that they lack. Those take their typical values."""
    size = len(values.kinds)
    stored = {plain(name): column for name, column in values.columns.items()}
    categories = {column.name for column in model.schema.features if column.kind in ("category", "text")}
    typed: dict[str, Values] = {}
    absent = []
    intervals = {interval.name: interval for interval in model.encoding.intervals}
    for name in (name for name in model.encoding.names if name not in intervals):
        column = stored.get(plain(name))
        if column is not None and name in categories:
            typed[name] = read_levels(
                pa.array(column, pa.string() if column.dtype == object else None, from_pandas=True)
            )
        elif column is not None and column.dtype != object:
            typed[name] = column
        else:
            absent.append(name)
            no_levels = Levels(np.full(size, -1, np.int32), pa.array([""]))
            typed[name] = no_levels if name in categories else np.full(size, np.nan)
    absent += [name for name, interval in intervals.items() if {interval.start, interval.end} & set(absent)]
    x = np.array(from_tiles(model.encoding(Rows(size, typed)), size))
    is_absent = np.isin(model.encoding.names, absent)[model.encoding.sources]
    x[:, is_absent] = model.typical_values.features[is_absent]
    return x, absent
