"""Numbers as people read them: 52.3912, not 52.391200000000026."""

import math

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.tables.schema import Schema

_REASON_DIGITS = 6


def rounded(value: float, digits: int) -> float:
    """To so many significant digits. A large amount keeps its cents."""
    if value == 0 or not math.isfinite(value):
        return value
    return round(value, max(digits - 1 - math.floor(math.log10(abs(value))), 2))


def rounded_reasons(columns: list[pa.Array], schema: Schema) -> list[pa.Array]:
    """The REASON_FIELDS, with the values of number columns rounded."""
    numbers = pa.array([column.name for column in schema.features if column.kind == "number"], pa.string())
    found = []
    for names, values, typical in zip(columns[::3], columns[1::3], columns[2::3], strict=True):
        is_number = pc.is_in(names, numbers)
        found += [names, _rounded_texts(values, is_number), _rounded_texts(typical, is_number)]
    return found


def _rounded_texts(texts: pa.Array, is_number: pa.Array) -> pa.Array:
    is_long = pc.and_(is_number, pc.match_substring_regex(texts, r"\.\d{3}")).fill_null(False)
    if not is_long.true_count:
        return texts
    values = texts.filter(is_long).cast(pa.float64()).to_pylist()
    shorter = pa.array(np.array([rounded(value, _REASON_DIGITS) for value in values])).cast(pa.string())
    return pc.replace_with_mask(texts, is_long, shorter)
