"""A column of keys as hashes, the same whatever type a file stores the keys in."""

from collections.abc import Sequence
from functools import cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.kernels.hashing import NO_KEY, hash_integers, hash_texts
from odlib.tables.cells import NO_LABEL, Cells, as_arrow, is_string, read_levels


def hash_keys(cells: Cells) -> np.ndarray:
    """NO_KEY for a cell that is empty, or holds what programs write for a null. Case matters, as it does in base64."""
    if isinstance(cells, pa.DictionaryArray):
        of_levels = np.append(hash_keys(cells.dictionary), NO_KEY)
        return of_levels[cells.indices.cast(pa.int32()).fill_null(-1).to_numpy()]
    array = as_arrow(cells)
    if pa.types.is_integer(array.type):
        hashes = hash_integers(array.fill_null(0).cast(pa.int64(), safe=False).to_numpy())
    elif is_string(array.type) and not pc.string_is_ascii(array).false_count:
        hashes = _hash_texts(array)
    else:
        levels = read_levels(array)
        hashes = np.append(_hash_texts(levels.names), NO_KEY)[levels.codes]
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = NO_KEY
    if not pa.types.is_integer(array.type):
        hashes[np.isin(hashes, _null_words())] = NO_KEY
    return hashes


def distinct_keys(keys: np.ndarray) -> np.ndarray:
    """In rising order. Several times as quick as `numpy.unique`."""
    ordered = np.sort(keys)
    return ordered[np.diff(ordered, prepend=NO_KEY) != 0]


def combined(columns: list[np.ndarray]) -> np.ndarray:
    """One hash for each row, from several columns of whole numbers."""
    hashes = columns[0].astype(np.int64, copy=False)
    for column in columns[1:]:
        hashes = hash_integers(hashes) ^ column
    return hashes


def row_hashes(columns: Sequence[Cells]) -> np.ndarray:
    """What history and labels know a row by, from its ids. It is the same for 7, 7.0 and "007"."""
    return combined([hash_keys(column) for column in columns])


def _hash_texts(text: pa.Array) -> np.ndarray:
    text = text.cast(pa.large_string())
    _, offsets, data = text.buffers()
    own_offsets = np.frombuffer(offsets or bytes(8), np.int64)[text.offset : text.offset + len(text) + 1]
    return hash_texts(np.frombuffer(data or b"", np.uint8), own_offsets)


@cache
def _null_words() -> np.ndarray:
    return _hash_texts(pa.array(NO_LABEL))
