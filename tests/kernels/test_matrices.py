"""Packing the columns of a matrix loses nothing."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from odlib.kernels.matrices import pack_columns, unpack_columns

VALUES = np.array([0, -0.0, 1, 13, 13.5, 14, 15, -1, 1e-40, 0.5, 3e38, np.inf, -np.inf, np.nan], np.float32)


@given(st.integers(0, 999), st.integers(1, 4), st.integers(0, 5), st.integers(0, 100))
def test_unpacking_gives_the_same_bits_and_touches_no_other_column(seed, lines, start, size):
    matrix = np.random.default_rng(seed).choice(VALUES, (lines, start + size + 2))
    packed = pack_columns(matrix, start, start + size)
    packed.flags.writeable = False  # as Arrow gives it back
    found = np.full((lines, size + 3), 7, np.float32)
    expected = found.copy()
    expected[:, 1 : 1 + size] = matrix[:, start : start + size]
    assert unpack_columns(packed, found, 1) == 1 + size
    assert found.tobytes() == expected.tobytes()
