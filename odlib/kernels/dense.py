"""A fully connected layer."""

from collections.abc import Sequence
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
    def from_arrays(cls, weights: np.ndarray, bias: np.ndarray, activation: Activation = "linear") -> Dense:
        """A layer from arrays of any type and order."""
        return cls(np.array(weights, np.float32, order="C"), np.array(bias, np.float32), activation)

    def check(self) -> None:
        check_array(self.weights, np.float32, None, None)
        check_array(self.bias, np.float32, len(self.weights))

    def __call__(self, x: Tiles) -> Tiles:
        return through((self,), x)


def through(layers: Sequence[Dense], x: Tiles) -> Tiles:
    """The last layer's output. A tile passes through all the layers before the next starts, and so stays in cache."""
    if not layers:
        return x
    width = x.shape[1]
    for layer in layers:
        if width != layer.weights.shape[1]:
            raise ValueError(f"the layer takes {layer.weights.shape[1]} columns, not {width}")
        width = len(layer.bias)
    weights = tuple(layer.weights for layer in layers)
    biases = tuple(layer.bias for layer in layers)
    codes = tuple(ACTIVATION_CODES[layer.activation] for layer in layers)
    work = empty_tiles(2, max(map(len, biases)))
    out = empty_tiles(len(x), width)
    _through(x, weights, biases, codes, work, out)
    return out


@inlined
def activate(value: Any, code: int) -> Any:
    if code == 0:
        return value
    if code == 1:
        return maximum(value, 0.0)
    gain = code - 1.0  # tanh(v) = 2 sigmoid(2 v) - 1
    return gain / (exp2(minimum(value * (-gain / LN2), 100.0)) + 1.0) - (gain - 1.0)


@inlined
def _layer(x: Tiles, first: int, weights: np.ndarray, bias: np.ndarray, code: int, out: Tiles, first_out: int) -> None:
    """One tile, from the line `first` of `x` to the line `first_out` of `out`."""
    outputs, inputs = weights.shape
    last = outputs - 1
    # Four outputs share each load. Past the end they repeat the last one.
    for i in range(0, outputs, 4):
        j, k, m = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        wa, wb, wc, wd = weights[i], weights[j], weights[k], weights[m]
        a, b, c, d = splat(bias[i]), splat(bias[j]), splat(bias[k]), splat(bias[m])
        for column in range(inputs):
            value = load(x, first + column)
            a, b = fma(value, wa[column], a), fma(value, wb[column], b)
            c, d = fma(value, wc[column], c), fma(value, wd[column], d)
        store(out, first_out + i, a)
        store(out, first_out + j, b)
        store(out, first_out + k, c)
        store(out, first_out + m, d)
    if code:
        for line in range(first_out, first_out + outputs):
            store(out, line, activate(load(out, line), code))


@kernel
def _through(x: Tiles, weights: tuple, biases: tuple, codes: tuple, work: Tiles, out: Tiles) -> None:
    last = len(weights) - 1
    for tile in range(len(x)):
        source, first = x, tile * x.shape[1]
        for n in range(len(weights)):
            # Hidden layers write to the two tiles of `work` in turn.
            target, first_out = (out, tile * out.shape[1]) if n == last else (work, n % 2 * work.shape[1])
            _layer(source, first, weights[n], biases[n], codes[n], target, first_out)
            source, first = target, first_out
