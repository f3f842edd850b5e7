"""Nested records and arrays as JSON and Parquet, with no pickle.

A record becomes a JSON object with its tag and its fields. The arrays inside it become the list columns of a one-row
table, and the JSON gives each one's column and shape.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa


@dataclass(frozen=True)
class Record:
    """A part of a model as it is stored. A field holds plain values, arrays, records, or tuples or dicts of these."""

    tag: str
    fields: dict[str, Any]


def flatten(value: Any) -> tuple[Any, pa.Table]:
    """The JSON form of a value, and the table of its arrays."""
    arrays: dict[str, pa.Array] = {}

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            flat = pa.array(value.ravel(), pa.large_string() if value.dtype == object else None)
            arrays[path] = pa.LargeListArray.from_arrays([0, len(flat)], flat)
            return {"array": path, "shape": value.shape}
        if isinstance(value, Record):
            content = {name: visit(item, f"{path}/{name}".lstrip("/")) for name, item in value.fields.items()}
            return {"record": value.tag, "fields": content}
        if isinstance(value, dict):
            return {"mapping": {key: visit(item, f"{path}/{n}") for n, (key, item) in enumerate(value.items())}}
        if isinstance(value, tuple | list):
            return [visit(item, f"{path}/{n}") for n, item in enumerate(value)]
        if isinstance(value, np.generic):
            value = value.item()
        if isinstance(value, float) and not np.isfinite(value):
            return {"float": str(value)}
        return value

    form = visit(value, "")
    return form, pa.table(arrays)


def unflatten(form: Any, arrays: pa.Table) -> Any:
    """The value that `flatten` took apart."""
    match form:
        case list():
            return tuple(unflatten(item, arrays) for item in form)
        case {"array": path, "shape": shape}:
            flat = arrays[path][0].values.to_numpy(zero_copy_only=False)
            return np.array(flat).reshape(shape)
        case {"record": tag, "fields": content}:
            return Record(tag, {name: unflatten(item, arrays) for name, item in content.items()})
        case {"mapping": content}:
            return {key: unflatten(item, arrays) for key, item in content.items()}
        case {"float": text}:
            return float(text)
    return form


def map_records(value: Any, change: Callable[[Record], Any]) -> Any:
    """The value with `change` applied to each record in it, innermost first."""
    if isinstance(value, Record):
        return change(Record(value.tag, map_records(value.fields, change)))
    if isinstance(value, dict):
        return {key: map_records(item, change) for key, item in value.items()}
    if isinstance(value, tuple):
        return tuple(map_records(item, change) for item in value)
    return value
