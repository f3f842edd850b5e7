"""Which columns of the alerts get a column in PostgreSQL. The others share one of JSON."""

import json
import math
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pyarrow as pa

OTHER_VALUES = "other_values"
_SYSTEM_COLUMNS = ("tableoid", "xmin", "cmin", "xmax", "cmax", "ctid")
_NAME_BYTES = 63  # PostgreSQL cuts a longer name
_MOST_COLUMNS = 1500  # of its 1,600, among which dropped ones still count
_ROW_BYTES = 7800  # of its 8,160, less the row's header
_FIXED_BYTES = 8
_VARIABLE_BYTES = 32  # a longer value can be moved out of the row
_FIXED_TYPES = re.compile(r"boolean|smallint|integer|bigint|real|double precision|date|timestamp.*")
_REASON = re.compile(r"reason_\d(_value|_typical)?")


@dataclass(frozen=True)
class Layout:
    columns: dict[str, str]  # each one's name in PostgreSQL, by its name in the files
    in_json: list[str]

    @classmethod
    def for_table(cls, schema: pa.Schema, present: Mapping[str, str]) -> Layout:
        """`present` are the types of the table's columns. Those stay, and others are added while any row fits."""
        names = {name: _as_cut(_allowed_name(name, schema)) for name in schema.names}
        uses = Counter(names.values())
        columns = {name: stored for name, stored in names.items() if uses[stored] == 1 and "\0" not in name}
        old = {name: present[stored] for name, stored in columns.items() if stored in present}
        new = [name for name in columns if name not in old]
        new.sort(key=lambda name: not _REASON.fullmatch(name))  # they come last in the files, and matter more

        row_bytes = sum(_FIXED_BYTES if _FIXED_TYPES.fullmatch(each) else _VARIABLE_BYTES for each in old.values())
        for count, name in enumerate(new, start=len(present)):
            row_bytes += _FIXED_BYTES if _is_fixed(schema.field(name).type) else _VARIABLE_BYTES
            if row_bytes > _ROW_BYTES or count >= _MOST_COLUMNS:
                del columns[name]
        return cls(columns, [name for name in schema.names if name not in columns])

    def apply(self, alerts: pa.Table) -> pa.Table:
        table = alerts.select(list(self.columns)).rename_columns(list(self.columns.values()))
        if not self.in_json:
            return table
        rows = alerts.select(self.in_json).to_pylist()
        return table.append_column(OTHER_VALUES, pa.array(map(_as_json, rows), pa.string()))


def _allowed_name(name: str, schema: pa.Schema) -> str:
    if name in (*_SYSTEM_COLUMNS, OTHER_VALUES):
        while name in schema.names:
            name = f"input_{name}"
    return name


def _as_cut(name: str) -> str:
    return name.encode()[:_NAME_BYTES].decode(errors="ignore")


def _is_fixed(kind: pa.DataType) -> bool:
    checks = pa.types.is_boolean, pa.types.is_signed_integer, pa.types.is_floating, pa.types.is_timestamp
    return any(check(kind) for check in checks)


def _as_json(row: dict[str, Any]) -> str:
    values = {}
    for name, value in row.items():
        is_infinite = isinstance(value, float) and not math.isfinite(value)  # JSON has no such number
        values[name.replace("\0", "\N{REPLACEMENT CHARACTER}")] = str(value) if is_infinite else value
    return json.dumps(values, default=str, ensure_ascii=False)
