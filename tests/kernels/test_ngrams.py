import re

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from odlib.kernels.ngrams import NO_WORDS, hash_ngrams, sum_by_text


def plain_bucket(ngram, buckets):
    state = 0xCBF29CE484222325
    for character in ngram:
        state = (state ^ int.from_bytes(character.encode())) * 0x100000001B3 % 2**64
    return (state * 0x9E3779B97F4A7C15 % 2**64 >> 40) % buckets


def plain_buckets(text, buckets):
    words = [f" {word} " for word in re.findall(r"[^\x00- ]+", text)]
    ngrams = {word[start : start + n] for word in words for n in range(2, 6) for start in range(len(word) - n + 1)}
    return sorted({plain_bucket(ngram, buckets) for ngram in ngrams}) or [NO_WORDS]


@given(st.lists(st.text("ab.é€😀 \n\0", max_size=30), max_size=8), st.sampled_from([4, 2**10]))
def test_buckets_and_their_sums_match_plain_python(texts, buckets):
    data = np.frombuffer("".join(texts).encode(), np.uint8)
    offsets = np.cumsum([0, *(len(text.encode()) for text in texts)])
    table = np.random.default_rng(0).normal(size=(buckets, 2)).astype(np.float32)
    found, starts = hash_ngrams(data, offsets, 2, 5, buckets)
    sums = sum_by_text(found, starts, table)
    assert len(sums) == len(texts)
    for row, text in enumerate(texts):
        expected = plain_buckets(text, buckets)
        assert sorted(found[starts[row] : starts[row + 1]]) == expected
        np.testing.assert_allclose(sums[row], table[expected].astype(np.float64).sum(axis=0), atol=1e-12)
