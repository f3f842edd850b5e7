"""Training of one autoencoder: mean squared error, Adadelta, batches of 32.

The paper's stacks take up to a million steps on layers of a hundred weights. A step is a few microseconds of
arithmetic, far less than a tensor library spends on dispatching it, so the whole epoch is one compiled loop.
"""

import math

import numpy as np

from odlib.kernels.dense import ACTIVATION_CODES, Dense, activate
from odlib.kernels.lanes import WIDTH, inlined, kernel, load, store
from odlib.options import Activation

BATCH, DECAY, EPSILON = 32, 0.95, 1e-7
_STEEPEST = 1e15  # a float32 holds its square, and Adadelta's step hardly depends on the size of a large gradient


def train_autoencoder(
    x: np.ndarray, width: int, activation: Activation, epochs: int, rng: np.random.Generator
) -> tuple[Dense, Dense]:
    """The encoder and the linear decoder, from Glorot's uniform start."""
    x = np.ascontiguousarray(x, np.float32)
    rows, columns = x.shape
    values = np.zeros(2 * width * columns + width + columns, np.float32)
    limit = math.sqrt(6 / (columns + width))
    values[: 2 * width * columns] = rng.uniform(-limit, limit, 2 * width * columns)
    # Adadelta's two running means, held with epsilon added, which keeps them clear of slow subnormals.
    means = np.full((2, len(values)), EPSILON, np.float32)
    for _ in range(epochs):
        batches = np.resize(rng.permutation(rows), (math.ceil(rows / BATCH), BATCH))
        _epoch(x, batches, width, ACTIVATION_CODES[activation], values, means)
    encoder, decoder, encoder_bias, decoder_bias = _parts(values, columns, width)
    return Dense.from_arrays(encoder.T, encoder_bias, activation), Dense.from_arrays(decoder.T, decoder_bias)


@kernel
def _parts(values: np.ndarray, columns: int, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    size = columns * width
    encoder, decoder = values[:size].reshape(columns, width), values[size : 2 * size].reshape(width, columns)
    return encoder, decoder, values[2 * size : 2 * size + width], values[2 * size + width :]


@inlined
def _slope(output: np.float32, code: int) -> np.float32:
    """The derivative of an activation, from its output."""
    one = np.float32(1)
    if code == 0:
        return one
    if code == 1:
        return np.float32(output > 0)
    return output * (one - output) if code == 2 else one - output * output


@kernel
def _epoch(x: np.ndarray, batches: np.ndarray, width: int, code: int, values: np.ndarray, means: np.ndarray) -> None:
    columns = x.shape[1]
    gradients = np.empty_like(values)
    encoder, decoder, encoder_bias, decoder_bias = _parts(values, columns, width)
    d_encoder, d_decoder, d_encoder_bias, d_decoder_bias = _parts(gradients, columns, width)
    lines = (BATCH * width + WIDTH - 1) // WIDTH
    padded = np.zeros(lines * WIDTH, np.float32)
    hidden, d_hidden = padded[: BATCH * width].reshape(BATCH, width), np.empty((BATCH, width), np.float32)
    batch, d_output = np.empty((BATCH, columns), np.float32), np.empty((BATCH, columns), np.float32)
    per_cell = np.float32(2 / (BATCH * columns))
    for rows in batches:
        for r in range(BATCH):
            for c in range(columns):
                batch[r, c] = x[rows[r], c]
        np.dot(batch, encoder, hidden)
        for r in range(BATCH):
            for h in range(width):
                hidden[r, h] += encoder_bias[h]
        for line in range(lines):
            store(padded, line, activate(load(padded, line), code))
        np.dot(hidden, decoder, d_output)
        d_decoder_bias[:] = 0
        for r in range(BATCH):
            for c in range(columns):
                d_output[r, c] = (d_output[r, c] + decoder_bias[c] - batch[r, c]) * per_cell
                d_decoder_bias[c] += d_output[r, c]
        np.dot(hidden.T, d_output, d_decoder)
        np.dot(d_output, decoder.T, d_hidden)
        d_encoder_bias[:] = 0
        for r in range(BATCH):
            for h in range(width):
                d_hidden[r, h] *= _slope(hidden[r, h], code)
                d_encoder_bias[h] += d_hidden[r, h]
        np.dot(batch.T, d_hidden, d_encoder)
        _step(values, gradients, means[0], means[1])


@kernel
def _step(values: np.ndarray, gradients: np.ndarray, gradient_means: np.ndarray, step_means: np.ndarray) -> None:
    kept, taken, epsilon, most = np.float32(DECAY), np.float32(1 - DECAY), np.float32(EPSILON), np.float32(_STEEPEST)
    for i in range(len(values)):
        gradient = min(max(gradients[i], -most), most)
        gradient_means[i] = kept * gradient_means[i] + taken * (gradient * gradient + epsilon)
        step = gradient * np.sqrt(step_means[i] / gradient_means[i])
        step_means[i] = kept * step_means[i] + taken * (step * step + epsilon)
        values[i] -= step
