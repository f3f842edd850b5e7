"""Hashed character n-grams of Arrow's strings. Stored models hold weights by bucket, so the hash must never change.

An n-gram lies within one word, which has a space added at each end. A text counts each bucket once, and a text with no
word has the bucket NO_WORDS alone. The number of buckets is a power of two.
"""

import numpy as np

from odlib.kernels.lanes import inlined, kernel

NO_WORDS = 0
_SPACE = 32  # and all bytes below it part words too


@inlined
def _characters(text: np.ndarray, out: np.ndarray) -> int:
    """Write a number for each character, with one space around each word. Gives how many it wrote."""
    out[0] = _SPACE
    count = 1
    for byte in text:
        if byte & 0xC0 == 0x80:  # UTF-8 continues the character before
            out[count - 1] = out[count - 1] * 256 + byte
        elif byte > _SPACE or out[count - 1] != _SPACE:
            out[count] = max(byte, _SPACE)
            count += 1
    if out[count - 1] != _SPACE:
        out[count] = _SPACE
        count += 1
    return count


@inlined
def _new_buckets(characters: np.ndarray, shortest: int, longest: int, seen: np.ndarray, out: np.ndarray) -> int:
    """Write the text's distinct buckets, and give their number. `seen` flags each bucket, and is left clear."""
    count = 0
    for start in range(len(characters)):
        state = np.uint64(0xCBF29CE484222325)  # FNV-1a (Fowler, Noll and Vo), by characters
        for place in range(start, min(start + longest, len(characters))):
            state = (state ^ np.uint64(characters[place])) * np.uint64(0x100000001B3)
            if place - start + 1 >= shortest:
                mixed = (state * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(40)
                bucket = mixed & np.uint64(len(seen) - 1)
                out[count] = bucket
                count += not seen[bucket]
                seen[bucket] = True
            if place > start and characters[place] == _SPACE:
                break
    for place in range(count):
        seen[out[place]] = False
    if count == 0:
        out[0] = NO_WORDS
    return max(count, 1)


@kernel
def hash_ngrams(
    data: np.ndarray, offsets: np.ndarray, shortest: int, longest: int, buckets: int
) -> tuple[np.ndarray, np.ndarray]:
    """All the texts' buckets in a row, and where each text's begin, as a sparse matrix by rows has them."""
    texts = len(offsets) - 1
    found = np.empty((offsets[-1] - offsets[0] + 2 * texts) * (longest - shortest + 1), np.int32)
    starts = np.zeros(texts + 1, np.int64)
    characters = np.empty(offsets[-1] - offsets[0] + 2, np.int64)
    seen = np.zeros(buckets, np.bool_)
    for row in range(texts):
        length = _characters(data[offsets[row] : offsets[row + 1]], characters)
        count = _new_buckets(characters[:length], shortest, longest, seen, found[starts[row] :])
        starts[row + 1] = starts[row] + count
    return found[: starts[-1]], starts


@kernel
def sum_by_text(found: np.ndarray, starts: np.ndarray, table: np.ndarray) -> np.ndarray:
    """(texts, 2): the sums of the table's two columns over each text's buckets."""
    sums = np.empty((len(starts) - 1, 2))
    for row in range(len(sums)):
        first = second = 0.0
        for bucket in found[starts[row] : starts[row + 1]]:
            first += table[bucket, 0]
            second += table[bucket, 1]
        sums[row, 0] = first
        sums[row, 1] = second
    return sums
