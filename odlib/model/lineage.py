"""Where a version came from, and which rows it has seen."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from odlib.history.keys import combined, hash_keys
from odlib.kernels.checks import check_array
from odlib.kernels.hashing import hash_integers
from odlib.tables.cells import Levels
from odlib.tables.schema import Rows, Schema


@dataclass(frozen=True)
class Lineage:
    made_by: Literal["train", "learn"]
    parent: str | None = None  # the version that was current
    nights: tuple[str, ...] = ()  # the first and the last of its window
    comparison: str | None = None  # with the parent, in words
    held_back: str | None = None  # why training did not make it current


@dataclass(frozen=True)
class SeenRows:
    """What tells the rows that a model learned from: the time of the last or, with no time, their hashes."""

    last_time: float | None
    hashes: np.ndarray

    @classmethod
    def fit(cls, rows: Rows, schema: Schema, times: np.ndarray | None) -> SeenRows:
        if times is None or np.isnan(times).all():
            return cls(None, np.unique(value_hashes(rows, schema)))
        early, late = np.nanquantile(times, [0.001, 0.999])
        is_plausible = times <= late + (late - early) / 100  # a few wrong dates must not hide all later rows
        return cls(float(times[is_plausible].max()), np.empty(0, np.int32))

    def check(self) -> None:
        check_array(self.hashes, np.int32, None)


def value_hashes(rows: Rows, schema: Schema) -> np.ndarray:
    """Of each row's features, whatever types a file stored them in."""
    columns = []
    for name in schema.names:
        values = rows.values[name]
        if isinstance(values, Levels):
            columns.append(np.append(hash_keys(values.names), 0)[values.codes])
        else:
            with np.errstate(over="ignore"):
                numbers = np.nan_to_num(values.astype(np.float32), nan=np.inf) + np.float32(0)  # -0.0 becomes 0.0
            columns.append(numbers.view(np.int32).astype(np.int64))
    return hash_integers(combined(columns)).astype(np.int32)
