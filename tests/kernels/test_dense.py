from functools import partial
from itertools import pairwise

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from odlib.kernels.dense import Dense, through
from odlib.kernels.tiles import apply

TWINS = {"linear": lambda v: v, "relu": lambda v: np.maximum(v, 0), "sigmoid": expit, "tanh": np.tanh}


@given(st.integers(0, 140), st.integers(1, 20), st.integers(1, 11), st.sampled_from(list(TWINS)), st.integers(0, 99))
def test_matches_float64(rows, inputs, outputs, activation, seed):
    random = np.random.default_rng(seed)
    layer = Dense.from_arrays(random.normal(size=(outputs, inputs)), random.normal(size=outputs), activation)
    x = random.normal(size=(rows, inputs)).astype(np.float32)
    exact = TWINS[activation](x.astype(np.float64) @ layer.weights.T + layer.bias)
    np.testing.assert_allclose(apply(layer, x), exact, atol=1e-5)


@given(st.integers(1, 140), st.lists(st.integers(1, 11), min_size=4, max_size=4), st.integers(0, 99))
def test_layers_together_give_what_they_give_one_by_one(rows, widths, seed):
    random = np.random.default_rng(seed)
    layers = [Dense.from_arrays(random.normal(size=(b, a)), random.normal(size=b), "relu") for a, b in pairwise(widths)]
    x = one_by_one = random.normal(size=(rows, widths[0])).astype(np.float32)
    for layer in layers:
        one_by_one = apply(layer, one_by_one)
    np.testing.assert_array_equal(apply(partial(through, layers), x), one_by_one)


def test_squashing_saturates_on_huge_input():
    layer = Dense.from_arrays(np.ones((1, 1)), np.zeros(1), "tanh")
    np.testing.assert_allclose(apply(layer, np.array([[-1e12], [1e12]])), [[-1], [1]])
