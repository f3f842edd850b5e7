"""A fully connected layer."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from odlib.kernels.checks import check_array
from odlib.kernels.lanes import LN2, exp2, fma, inlined, kernel, load, maximum, minimum, splat, store
from odlib.kernels.tiles import Tiles, empty_tiles
from odlib.options import Activation

ACTIVATION_CODES = {"linear": 0, "relu": 1, "sigmoid": 2, "tanh": 3}


@dataclass(frozen=True)
class Dense:
    """activation(x @ weights.T + bias)."""

    weights: np.ndarray  # (outputs, inputs), float32
    bias: np.ndarray  # (outputs,), float32
    activation: Activation = "linear"

    @classmethod
    def from_arrays(cls, weights: np.ndarray, bias: np.ndarray, activation: Activation = "linear") -> "Dense":
        """A layer from arrays of any type and order."""
        return cls(np.array(weights, np.float32, order="C"), np.array(bias, np.float32), activation)

    def check(self) -> None:
        check_array(self.weights, np.float32, None, None)
        check_array(self.bias, np.float32, len(self.weights))

    def __call__(self, x: Tiles) -> Tiles:
        if x.shape[1] != self.weights.shape[1]:
            raise ValueError(f"the layer takes {self.weights.shape[1]} columns, not {x.shape[1]}")
        out = empty_tiles(len(x), len(self.bias))
        _dense(x, self.weights, self.bias, ACTIVATION_CODES[self.activation], out)
        return out


@inlined
def activate(value: Any, code: int) -> Any:
    if code == 0:
        return value
    if code == 1:
        return maximum(value, 0.0)
    gain = code - 1.0  # tanh(v) = 2 sigmoid(2 v) - 1
    return gain / (exp2(minimum(value * (-gain / LN2), 100.0)) + 1.0) - (gain - 1.0)


@kernel
def _dense(x: Tiles, weights: np.ndarray, bias: np.ndarray, code: int, out: Tiles) -> None:
    outputs, inputs = weights.shape
    last = outputs - 1
    for tile in range(len(x)):
        # Four outputs share each load. Past the end they repeat the last one.
        for i in range(0, outputs, 4):
            j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
            wa, wb, wc, wd = weights[i], weights[j], weights[k], weights[m]
            a, b, c, d = splat(bias[i]), splat(bias[j]), splat(bias[k]), splat(bias[m])
            for column in range(inputs):
                value = load(x, tile * inputs + column)
                a, b = fma(value, wa[column], a), fma(value, wb[column], b)
                c, d = fma(value, wc[column], c), fma(value, wd[column], d)
            first = tile * outputs
            store(out, first + i, a)
            store(out, first + j, b)
            store(out, first + k, c)
            store(out, first + m, d)
        if code:
            for line in range(tile * outputs, (tile + 1) * outputs):
                store(out, line, activate(load(out, line), code))
