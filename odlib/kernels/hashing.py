"""Hashes of keys. Stored history holds them in place of the keys, so they must never change."""

import numpy as np

from odlib.kernels.lanes import inlined, kernel

NO_KEY = 0  # the hash of an empty cell. All others are positive int64
_MINUS, _POINT, _ZERO, _NINE, _SPACE = b"-.09 "


@inlined
def _mixed(state: np.uint64) -> np.int64:
    """SplitMix64 (Steele, Lea and Flood), cut to 63 bits."""
    state = state + np.uint64(0x9E3779B97F4A7C15)
    state = (state ^ (state >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    state = (state ^ (state >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return max(np.int64((state ^ (state >> np.uint64(31))) >> np.uint64(1)), np.int64(1))


@kernel
def hash_integers(values: np.ndarray) -> np.ndarray:
    hashes = np.empty(len(values), np.int64)
    for row in range(len(values)):
        hashes[row] = _mixed(np.uint64(values[row]))
    return hashes


@kernel
def hash_texts(data: np.ndarray, offsets: np.ndarray) -> np.ndarray:
    """Of Arrow's strings, trimmed. One that spells a whole number, such as 007 or 7.0, has that number's hash."""
    hashes = np.empty(len(offsets) - 1, np.int64)
    for row in range(len(hashes)):
        start = np.int64(offsets[row])
        stop = np.int64(offsets[row + 1])
        while start < stop and data[start] <= _SPACE:
            start += 1
        while start < stop and data[stop - 1] <= _SPACE:
            stop -= 1
        if start == stop:
            hashes[row] = NO_KEY
            continue

        is_negative = data[start] == _MINUS
        first_digit = place = start + is_negative
        number = np.uint64(0)
        while place < stop and _ZERO <= data[place] <= _NINE:
            number = number * np.uint64(10) + np.uint64(data[place] - _ZERO)
            place += 1
        has_digits = place > first_digit
        if place < stop and data[place] == _POINT:
            place += 1
            while place < stop and data[place] == _ZERO:
                place += 1
        if has_digits and place == stop:
            hashes[row] = _mixed(np.uint64(0) - number if is_negative else number)
            continue

        state = np.uint64(0xCBF29CE484222325)  # FNV-1a (Fowler, Noll and Vo)
        for place in range(start, stop):
            state = (state ^ np.uint64(data[place])) * np.uint64(0x100000001B3)
        hashes[row] = _mixed(state)
    return hashes
