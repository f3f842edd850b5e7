"""The type in which an id is stored: the one that it was read in, unless Spark cannot read that."""

from collections.abc import Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.readers.partitions import Plan
from odlib.tables.cells import as_arrow

_MOST_DIGITS = 38  # of Spark's decimals
_SAMPLE_ROWS = 1000
_UUID_FORM = np.frombuffer(b"00000000-0000-0000-0000-000000000000", np.uint8)
_UUID_DIGITS = np.flatnonzero(np.equal(_UUID_FORM, ord("0")))
_HEX_PAIRS = np.frombuffer(bytes(range(256)).hex().encode(), np.uint16)


def stored_type(plan: Plan, name: str) -> pa.DataType:
    kind = _common_type(plan.types(name))
    if kind == pa.float16():
        return pa.float32()
    if pa.types.is_fixed_size_binary(kind):
        return pa.binary()
    if _has_nanoseconds(kind) and _starts_with_whole_microseconds(plan, name):
        return pa.timestamp("us", kind.tz)
    return pa.string() if _is_written_as_text(kind) else kind


def cast_exactly(ids: pa.Array, kind: pa.DataType, name: str) -> pa.Array:
    if ids.type == kind:
        return ids
    if pa.types.is_string(kind) and _is_written_as_text(ids.type):
        return _uuid_text(ids) if ids.type == pa.uuid() else ids.cast(kind)
    try:
        converted = ids.cast(kind)
        exact = ids.type == pa.float16() and kind == pa.float32()
        exact = exact or not len(ids.drop_null()) or pc.all(pc.equal(converted.cast(ids.type), ids)).as_py()
    except pa.ArrowInvalid, pa.ArrowNotImplementedError:
        exact = False
    if not exact:
        raise OdlibError(
            f"The id column {name!r} is {ids.type} here but {kind} in other files or earlier nights, and not every id "
            "converts exactly. Export it with one type, or score into another --out."
        )
    return converted


def _common_type(types: Iterable[pa.DataType]) -> pa.DataType:
    kinds = {kind.value_type if pa.types.is_dictionary(kind) else kind for kind in types} - {pa.null()}
    if len(kinds) == 1:
        return kinds.pop()
    has_integers = any(map(pa.types.is_integer, kinds))
    # pandas stores whole numbers as floats in a file where one is missing.
    if has_integers and all(pa.types.is_integer(kind) or pa.types.is_floating(kind) for kind in kinds):
        return pa.uint64() if pa.uint64() in kinds else pa.int64()
    return pa.string()


def _is_written_as_text(kind: pa.DataType) -> bool:
    is_long_decimal = pa.types.is_decimal(kind) and kind.precision > _MOST_DIGITS
    return kind == pa.uuid() or pa.types.is_time(kind) or is_long_decimal or _has_nanoseconds(kind)


def _has_nanoseconds(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) and kind.unit == "ns"


def _starts_with_whole_microseconds(plan: Plan, name: str) -> bool:
    """Before version 3, pandas wrote all times in nanoseconds. A clock that does count them shows it at once."""
    batches = (batch for part in plan.parts for batch in part.batches((name,), _SAMPLE_ROWS))
    for batch in batches:
        if len(times := as_arrow(batch.column(name)).drop_null()):
            return not (times.cast(pa.int64()).to_numpy() % 1000).any()
    return True


def _uuid_text(ids: pa.ExtensionArray) -> pa.Array:
    values = ids.storage
    raw = np.frombuffer(values.buffers()[1], np.uint8, count=16 * len(values), offset=16 * values.offset)
    text = np.tile(_UUID_FORM, (len(values), 1))
    text[:, _UUID_DIGITS] = _HEX_PAIRS[raw].view(np.uint8).reshape(-1, 32)
    fixed = pa.Array.from_buffers(pa.binary(len(_UUID_FORM)), len(values), [None, pa.py_buffer(text)])
    return pc.if_else(values.is_valid(), fixed.cast(pa.string()), None)
