"""Training one member's autoencoder in torch: first to reconstruct rows, then through a PNN."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from odlib.detectors.auto.adamw import AdamW
from odlib.detectors.auto.batches import BatchLayout
from odlib.features.base import Examples
from odlib.kernels.dense import Dense
from odlib.options import MethodOptions
from odlib.stats.sampling import at_most

_HIDDEN, _DIMENSION = (48, 24), 6
_PRETRAINING, _LEAST_STEPS, _MOST_STEPS = 40, 400, 1600
_RATE, _GATE_RATE, _DECAY = 0.01, 0.03, 0.05
_RECONSTRUCTION = 0.05
_NOISE, _SPARSITY = 0.9, 0.28  # with one labelled outlier; both fade as there are more
_OWN_PATTERN = 5.0  # taken off a row's log-kernel with itself: leave-one-out, unless it is alone in its class
_MININGS = 4
_SAMPLE_CELLS = 1_000_000

Layer = tuple[torch.Tensor, torch.Tensor]


class Autoencoder:
    def __init__(self, columns: int, dimension: int, rng: np.random.Generator) -> None:
        def layer(inputs: int, outputs: int) -> Layer:
            weights = rng.uniform(-1, 1, (inputs, outputs)) / inputs**0.5
            return _tensor(weights), _tensor(np.zeros(outputs))

        self.encoder = [layer(*shape) for shape in pairwise((columns, *_HIDDEN, dimension))]
        self.decoder = [layer(*shape) for shape in pairwise((dimension, _HIDDEN[-1], columns))]
        # One fast-learning factor per column lets a few labels switch a whole column off.
        self.gates = _tensor(np.ones((columns, 1))).requires_grad_()
        self.weights = [each.requires_grad_() for pair in self.encoder + self.decoder for each in pair]

    def gated(self) -> list[Layer]:
        (weights, bias), *rest = self.encoder
        return [(weights * self.gates, bias), *rest]


def tuned_layers(
    examples: Examples, known: list[np.ndarray], options: MethodOptions, rng: np.random.Generator
) -> tuple[Dense, ...]:
    """The encoder, for rows that have passed through asinh. Its code suits a PNN whose sigma is 1.

    `known` holds, for each class, the rows to learn from.
    """
    rows = _Rows(examples)
    with one_thread(), torch.enable_grad():
        network = Autoencoder(examples.x.shape[1], options.dimension or _DIMENSION, rng)
        _train(network, rows, examples, known, rng)

    layers = [(weights.detach().numpy().T, bias.detach().numpy()) for weights, bias in network.gated()]
    # The first layer takes over the standardisation.
    weights, bias = layers[0]
    weights = weights / rows.scale
    layers[0] = weights, bias - np.sum(weights * rows.centre, axis=1)
    *hidden, last = layers
    return *(Dense.from_arrays(weights, bias, "relu") for weights, bias in hidden), Dense.from_arrays(*last)


class _Rows:
    """The examples as the network reads them. They are worked out batch by batch, so that no member holds a copy."""

    def __init__(self, examples: Examples) -> None:
        self.x = examples.x
        self.centre, self.scale = _standards(examples)

    def __getitem__(self, rows: np.ndarray) -> torch.Tensor:
        return torch.from_numpy((np.arcsinh(self.x[rows]) - self.centre) / self.scale)


def _standards(examples: Examples) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale, with normal rows and outliers mixed as in a batch."""
    rng = np.random.default_rng(0)
    sides = ~examples.is_outlier, examples.is_outlier
    normal, outlying = (np.arcsinh(examples.x[_bounded_sample(np.flatnonzero(side), examples, rng)]) for side in sides)
    centre = normal.mean(axis=0, dtype=np.float64).astype(np.float32)
    normal_variance = np.square(normal - centre).mean(axis=0)
    outlier_variance = np.square(outlying - centre).mean(axis=0)
    return centre, np.sqrt(0.75 * normal_variance + 0.25 * outlier_variance).clip(0.1)


def _bounded_sample(rows: np.ndarray, examples: Examples, rng: np.random.Generator) -> np.ndarray:
    return at_most(rows, max(_SAMPLE_CELLS // examples.x.shape[1], 5000), rng)


def _train(
    network: Autoencoder, x: _Rows, examples: Examples, known: list[np.ndarray], rng: np.random.Generator
) -> None:
    """Steps below 0 only learn to reconstruct."""
    outliers = int(examples.is_outlier.sum())
    steps = min(_LEAST_STEPS + outliers // 2, _MOST_STEPS)
    layout = BatchLayout.for_examples(examples)
    batches = layout.draw(examples, known, _PRETRAINING + steps, rng)
    batch_size = batches.shape[1]
    # Each step takes a window of this noise, which is quicker than drawing it anew.
    noise = _tensor(rng.standard_normal((8 * batch_size, examples.x.shape[1]), np.float32))
    noise *= _NOISE * outliers**-0.4
    y = examples.y.astype(np.int64)
    log_shares = _tensor(layout.log_shares)
    weights_optimiser = AdamW(network.weights, _DECAY, second_beta=0.98)
    gates_optimiser = AdamW([network.gates], 0.0, second_beta=0.98)
    mining_steps = {steps * n // (_MININGS + 1) for n in range(1, _MININGS + 1)}

    for step, batch in enumerate(batches, -_PRETRAINING):
        if step in mining_steps:
            _mine(network, x, examples, known, layout, batches[_PRETRAINING + step :], rng)
        rows = x[batch]
        layers = network.gated()
        window = rng.integers(7 * batch_size)
        code = _through(layers, rows + noise[window : window + batch_size])
        loss = functional.mse_loss(_through(network.decoder, code), rows)
        pace = 1.0
        if step >= 0:
            is_own_pattern = batch[layout.patterns, None] == batch[layout.asked]
            handicap = _tensor(is_own_pattern * _OWN_PATTERN)
            density = _log_density(code[layout.asked], code[layout.patterns], layout, handicap)
            classes = torch.from_numpy(y[batch[layout.asked]])
            loss = _RECONSTRUCTION * loss + functional.cross_entropy(density.T + log_shares, classes)
            first_weights, _ = layers[0]
            loss = loss + _SPARSITY * outliers**-0.55 * first_weights.norm(dim=1).sum()
            pace = min(0.05 + 10 * step / steps, (1 - step / steps) / 0.9)  # a short rise, and a long fall
        loss.backward()
        weights_optimiser.step(_RATE * pace)
        gates_optimiser.step(_GATE_RATE * pace)


def _through(layers: list[Layer], x: torch.Tensor) -> torch.Tensor:
    for n, (weights, bias) in enumerate(layers):
        x = torch.addmm(bias, x.relu() if n else x, weights)
    return x


def _log_density(
    asked: torch.Tensor, patterns: torch.Tensor, layout: BatchLayout, handicap: torch.Tensor | float = 0.0
) -> torch.Tensor:
    """Eq. 2 as (classes, asked rows), less a term that all classes share."""
    kernels = torch.addmm(-0.5 * patterns.square().sum(1, keepdim=True) - handicap, patterns, asked.T)
    kernels = kernels.unflatten(0, (-1, layout.per_class))
    top = kernels.detach().amax(1, keepdim=True)
    # The floor keeps the sums and their gradients clear of slow subnormal numbers.
    return (kernels - top).clamp_min(-30).exp().sum(1).log() + top.squeeze(1)


@torch.no_grad()
def _mine(
    network: Autoencoder,
    x: _Rows,
    examples: Examples,
    known: list[np.ndarray],
    layout: BatchLayout,
    batches: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw the coming batches' hard rows anew: normal rows, each by its chance of passing for an outlier."""
    pool = _bounded_sample(np.concatenate([known[k] for k in np.flatnonzero(~examples.outlier)]), examples, rng)
    layers = network.gated()
    patterns = _through(layers, x[batches[0, layout.patterns]])
    codes = (_through(layers, x[pool[start : start + 4096]]) for start in range(0, len(pool), 4096))
    shares = torch.cat([_log_density(code, patterns, layout).softmax(0) for code in codes], dim=1)
    chance = shares[torch.from_numpy(examples.outlier)].sum(0).double().numpy() + 1e-6
    hard = batches[:, layout.hard]
    hard[:] = rng.choice(pool, hard.shape, p=chance / chance.sum())


def _tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(array.astype(np.float32))


@contextmanager
def one_thread() -> Iterator[None]:
    """Threads would change the order of sums, and so the model."""
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
