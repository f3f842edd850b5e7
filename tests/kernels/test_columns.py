import numpy as np
import pytest

from odlib.kernels.columns import are_finite


@pytest.mark.parametrize("rows", [0, 1, 70, 1000])
def test_finite_columns_of_any_type_and_layout_are_found(rows):
    rng = np.random.default_rng(rows)
    columns = [np.arange(rows), np.ones(rows, bool)]
    for dtype in np.float32, np.float64:
        matrix = np.full((rows, 4), np.finfo(dtype).max, dtype)
        if rows:
            matrix[rng.integers(rows, size=3), [0, 2, 3]] = np.nan, np.inf, -np.inf
        columns += [*matrix.T, matrix[::-1, 1], matrix[: rows // 2, 0].copy()]
    assert are_finite(columns).tolist() == [np.isfinite(column).all() for column in columns]
