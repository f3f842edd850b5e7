"""Frozen dataclasses as JSON and Parquet, with no pickle.

A record becomes a JSON object that names its class. Its arrays become the list columns of a one-row table, and the
JSON gives each one's column and shape.
"""

from dataclasses import fields, is_dataclass
from pkgutil import resolve_name
from typing import Any

import numpy as np
import pyarrow as pa


def flatten(record: Any) -> tuple[Any, pa.Table]:
    """The JSON form of a record, and the table of its arrays."""
    arrays: dict[str, pa.Array] = {}

    def visit(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            flat = pa.array(value.ravel(), pa.large_string() if value.dtype == object else None)
            arrays[path] = pa.LargeListArray.from_arrays([0, len(flat)], flat)
            return {"array": path, "shape": value.shape}
        if is_dataclass(value):
            content = {f.name: visit(getattr(value, f.name), f"{path}/{f.name}".lstrip("/")) for f in fields(value)}
            return {"record": f"{type(value).__module__}:{type(value).__name__}", "fields": content}
        if isinstance(value, dict):
            return {"mapping": {key: visit(item, f"{path}/{n}") for n, (key, item) in enumerate(value.items())}}
        if isinstance(value, tuple | list):
            return [visit(item, f"{path}/{n}") for n, item in enumerate(value)]
        value = value.item() if isinstance(value, np.generic) else value
        return {"float": str(value)} if isinstance(value, float) and not np.isfinite(value) else value

    return visit(record, ""), pa.table(arrays)


def rebuild(form: Any, arrays: pa.Table) -> Any:
    """The record that `flatten` took apart. Only odlib's own dataclasses are ever built."""
    match form:
        case list():
            return tuple(rebuild(item, arrays) for item in form)
        case {"array": path, "shape": shape}:
            return np.array(arrays[path][0].values.to_numpy(zero_copy_only=False)).reshape(shape)
        case {"record": name, "fields": content}:
            return _record_class(name)(**{key: rebuild(item, arrays) for key, item in content.items()})
        case {"mapping": content}:
            return {key: rebuild(item, arrays) for key, item in content.items()}
        case {"float": text}:
            return float(text)
    return form


def _record_class(name: str) -> type:
    found = resolve_name(name) if name.startswith("odlib.") and "__" not in name else None
    if not (isinstance(found, type) and is_dataclass(found) and f"{found.__module__}:{found.__name__}" == name):
        raise ValueError(f"{name!r} is not a part of a model")
    return found
