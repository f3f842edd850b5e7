"""Handing a kernel many columns in one call, by their addresses.

A call for each column would give up Python's lock each time, and two threads would spend longer passing it to and fro
than working.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa
from numba import carray, types
from numba.extending import intrinsic

from odlib.kernels.lanes import inlined, kernel


@dataclass(frozen=True)
class ColumnGroup:
    """Columns of one type and length. Their addresses hold while the group lives."""

    places: np.ndarray  # among the columns that were given
    addresses: np.ndarray
    like: np.ndarray  # the first of them, to tell a kernel their type and length
    buffers: list[pa.Buffer]


def by_type(columns: Sequence[np.ndarray]) -> list[ColumnGroup]:
    places = defaultdict(list)
    for place, column in enumerate(columns):
        places[column.dtype, len(column)].append(place)
    groups = []
    for (dtype, _), own in places.items():
        buffers = [pa.py_buffer(np.ascontiguousarray(columns[place])) for place in own]
        addresses = np.array([buffer.address for buffer in buffers], np.uintp)
        like = np.frombuffer(buffers[0], dtype)
        like.flags.writeable = False  # or each kernel would be compiled twice
        groups.append(ColumnGroup(np.array(own), addresses, like, buffers))
    return groups


@intrinsic
def _pointer(_: Any, address: Any, like: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.inttoptr(arguments[0], context.get_value_type(signature.return_type))

    return types.CPointer(like.dtype)(address, like), emit


@inlined
def column_at(address: int, like: np.ndarray) -> np.ndarray:
    return carray(_pointer(address, like), len(like))


def are_finite(columns: Sequence[np.ndarray]) -> np.ndarray:
    """For each column of numbers, whether all its values are."""
    finite = np.ones(len(columns), bool)
    for group in by_type(columns):
        if group.like.dtype.kind == "f":
            finite[group.places] = _are_finite(group.addresses, group.like)
    return finite


@kernel
def _are_finite(addresses: np.ndarray, like: np.ndarray) -> np.ndarray:
    finite = np.empty(len(addresses), np.bool_)
    for n, address in enumerate(addresses):
        values = column_at(address, like)
        others = np.int32(0)
        for row in range(len(values)):
            others = np.int32(others | (values[row] - values[row] != 0))
        finite[n] = others == 0
    return finite
