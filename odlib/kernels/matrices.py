"""Moving and packing the columns of a float32 matrix, whose lines are features.

Most features of the past are small counts or empty, and writing them costs more than packing them. A packed matrix is
uint32 words: its number of columns, four bits for each value, and then the values that four bits cannot tell.
"""

import numpy as np
from numpy import uintp

from odlib.kernels.lanes import kernel

_COMMON = np.array([*range(14), np.nan, 0], np.float32).view(np.uint32)  # by their code
_EMPTY, _OTHER = 14, 15


@kernel
def put_columns(matrix: np.ndarray, columns: np.ndarray, values: np.ndarray, first: int) -> None:
    """`matrix[:, columns] = values[:, first : first + len(columns)]`, several times as quick."""
    for line in range(len(matrix)):
        target, source = matrix[line], values[line, first:]
        for n in range(len(columns)):
            target[uintp(columns[n])] = source[n]


@kernel
def take_columns(matrix: np.ndarray, columns: np.ndarray, values: np.ndarray, first: int) -> None:
    """The other way round."""
    for line in range(len(matrix)):
        source, target = matrix[line], values[line, first:]
        for n in range(len(columns)):
            target[n] = source[uintp(columns[n])]


@kernel
def pack_columns(matrix: np.ndarray, start: int, stop: int) -> np.ndarray:
    """`matrix[:, start:stop]`, with no loss."""
    size = stop - start
    half = (size + 7) // 8 * 4  # a byte has one code of each half of a line
    code_words = len(matrix) * half // 4
    packed = np.empty(2 + code_words + len(matrix) * size, np.uint32)
    packed[0] = size
    pairs = packed[1 : 1 + code_words].view(np.uint8)
    end = uintp(1 + code_words)
    codes = np.zeros(2 * half, np.uint8)
    for line in range(len(matrix)):
        values = matrix[line, start:stop]
        bits = values.view(np.uint32)
        for n in range(size):
            whole = np.int32(values[n] if 0 < values[n] < _EMPTY else 0)
            code = whole if np.float32(whole).view(np.uint32) == bits[n] else _OTHER
            codes[n] = code if values[n] == values[n] else _EMPTY
        own_pairs, second_half = pairs[line * half :], codes[half:]
        for n in range(half):
            own_pairs[n] = codes[n] | second_half[n] << 4
        for n in range(size):
            packed[end] = bits[n]
            end += uintp(codes[n] == _OTHER)
    packed[end] = 0  # unpacking looks one ahead
    return packed[: end + uintp(1)].copy()


@kernel
def unpack_columns(packed: np.ndarray, matrix: np.ndarray, start: int) -> int:
    """Write them to the matrix from its column `start` on. Gives the column after the last."""
    size = int(np.intp(packed[0]))
    half = (size + 7) // 8 * 4
    code_words = len(matrix) * half // 4
    pairs = packed[1 : 1 + code_words].view(np.uint8)
    other = uintp(1 + code_words)
    codes = np.empty(2 * half, np.uint8)
    for line in range(len(matrix)):
        own_pairs, second_half = pairs[line * half :], codes[half:]
        for n in range(half):
            codes[n] = own_pairs[n] & 15
            second_half[n] = own_pairs[n] >> 4
        bits = matrix[line, start:].view(np.uint32)
        for n in range(size):
            is_other = uintp(codes[n] == _OTHER)
            bits[n] = _COMMON[codes[n]] | packed[other] * is_other
            other += is_other
    return start + size
