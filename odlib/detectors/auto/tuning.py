"""Training the default method's autoencoders in torch: first to reconstruct rows, then through a PNN.

Networks this small cost little but overhead, so all members train at once, along the first axis of every tensor.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise

import numpy as np
import torch
from torch.nn import functional

from odlib.detectors.auto.batches import BatchLayout
from odlib.detectors.auto.folds import plan_members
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
_MININGS, _MINED_CELLS = 4, 1_000_000

Layer = tuple[torch.Tensor, torch.Tensor]


class Autoencoders:
    def __init__(self, members: int, columns: int, dimension: int, rng: np.random.Generator) -> None:
        def layer(inputs: int, outputs: int) -> Layer:
            weights = rng.uniform(-1, 1, (members, inputs, outputs)) / inputs**0.5
            return _tensor(weights), _tensor(np.zeros((members, 1, outputs)))

        self.encoder = [layer(*shape) for shape in pairwise((columns, *_HIDDEN, dimension))]
        self.decoder = [layer(*shape) for shape in pairwise((dimension, _HIDDEN[-1], columns))]
        # One fast-learning factor per column lets a few labels switch a whole column off.
        self.gates = _tensor(np.ones((members, columns, 1))).requires_grad_()
        self.weights = [each.requires_grad_() for pair in self.encoder + self.decoder for each in pair]

    def gated(self) -> list[Layer]:
        (weights, bias), *rest = self.encoder
        return [(weights * self.gates, bias), *rest]


def tuned_layers(examples: Examples, options: MethodOptions) -> list[tuple[Dense, ...]]:
    """Each member's encoder, for rows that have passed through asinh. Its code suits a PNN whose sigma is 1."""
    rng = np.random.default_rng(options.seed)
    known = [plan.known for plan in plan_members(examples, options)]
    x = np.arcsinh(examples.x)
    centre, scale = _standards(x, examples.is_outlier)
    x -= centre
    x /= scale
    with one_thread(), torch.enable_grad():
        networks = Autoencoders(len(known), x.shape[1], options.dimension or _DIMENSION, rng)
        _train(networks, torch.from_numpy(x), examples, known, rng)

    layers = [(weights.detach().numpy(), bias.detach().numpy()[:, 0]) for weights, bias in networks.gated()]
    # The first layer takes over the standardisation.
    weights, bias = layers[0]
    weights = weights / scale[:, None]
    layers[0] = weights, bias - np.einsum("c,mch->mh", centre, weights)
    return [_encoder_of(member, layers) for member in range(len(known))]


def _encoder_of(member: int, layers: list[tuple[np.ndarray, np.ndarray]]) -> tuple[Dense, ...]:
    hidden = [Dense.from_arrays(weights[member].T, bias[member], "relu") for weights, bias in layers[:-1]]
    weights, bias = layers[-1]
    return *hidden, Dense.from_arrays(weights[member].T, bias[member])


def _standards(x: np.ndarray, is_outlier: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's centre and scale, with normal rows and outliers mixed as in a batch."""
    centre = x.mean(axis=0, dtype=np.float64).astype(np.float32)
    normal_variance = np.square(x[~is_outlier] - centre).mean(axis=0)
    outlier_variance = np.square(x[is_outlier] - centre).mean(axis=0)
    return centre, np.sqrt(0.75 * normal_variance + 0.25 * outlier_variance).clip(0.1)


def _train(
    networks: Autoencoders, x: torch.Tensor, examples: Examples, known: list[list[np.ndarray]], rng: np.random.Generator
) -> None:
    """`known` holds, for each member and class, the rows to learn from. Steps below 0 only learn to reconstruct."""
    members = len(known)
    outliers = int(examples.is_outlier.sum())
    steps = min(_LEAST_STEPS + outliers // 2, _MOST_STEPS)
    layout = BatchLayout.for_examples(examples)
    batches = np.stack([layout.draw(examples, rows, _PRETRAINING + steps, rng) for rows in known], axis=1)
    batch_size = batches.shape[2]
    # Each step takes a window of this noise, which is quicker than drawing it anew.
    noise = _tensor(rng.standard_normal((members, 8 * batch_size, x.shape[1]), np.float32))
    noise *= _NOISE * outliers**-0.4
    y = torch.from_numpy(examples.y.astype(np.int64))
    log_shares = _tensor(layout.log_shares[:, None])
    groups = [{"params": networks.weights, "weight_decay": _DECAY}, {"params": [networks.gates], "weight_decay": 0.0}]
    optimiser = torch.optim.AdamW(groups, betas=(0.9, 0.98), fused=True)
    mining_steps = {steps * n // (_MININGS + 1) for n in range(1, _MININGS + 1)}

    for step, batch in enumerate(torch.from_numpy(batches), -_PRETRAINING):
        if step in mining_steps:
            _mine(networks, x, examples, known, layout, batches[_PRETRAINING + step :], rng)
        rows = x[batch]
        layers = networks.gated()
        window = rng.integers(7 * batch_size)
        code = _through(layers, rows + noise[:, window : window + batch_size])
        loss = functional.mse_loss(_through(networks.decoder, code), rows)
        pace = 1.0
        if step >= 0:
            is_own_pattern = batch[:, layout.patterns, None] == batch[:, None, layout.asked]
            handicap = is_own_pattern * _OWN_PATTERN
            density = _log_density(code[:, layout.asked], code[:, layout.patterns], layout, handicap)
            loss = _RECONSTRUCTION * loss + functional.cross_entropy(density + log_shares, y[batch[:, layout.asked]])
            first_weights, _ = layers[0]
            loss = loss + _SPARSITY * outliers**-0.55 / members * first_weights.norm(dim=2).sum()
            pace = min(0.05 + 10 * step / steps, (1 - step / steps) / 0.9)  # a short rise, and a long fall
        for group, rate in zip(optimiser.param_groups, (_RATE, _GATE_RATE), strict=True):
            group["lr"] = rate * pace
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()


def _through(layers: list[Layer], x: torch.Tensor) -> torch.Tensor:
    for n, (weights, bias) in enumerate(layers):
        x = torch.baddbmm(bias, x.relu() if n else x, weights)
    return x


def _log_density(
    asked: torch.Tensor, patterns: torch.Tensor, layout: BatchLayout, handicap: torch.Tensor | float = 0.0
) -> torch.Tensor:
    """Eq. 2 as (members, classes, asked rows), less a term that all classes share."""
    kernels = torch.baddbmm(-0.5 * patterns.square().sum(2, keepdim=True) - handicap, patterns, asked.mT)
    kernels = kernels.unflatten(1, (-1, layout.per_class))
    top = kernels.detach().amax(2, keepdim=True)
    # The floor keeps the sums and their gradients clear of slow subnormal numbers.
    return (kernels - top).clamp_min(-30).exp().sum(2).log() + top.squeeze(2)


@torch.no_grad()
def _mine(
    networks: Autoencoders,
    x: torch.Tensor,
    examples: Examples,
    known: list[list[np.ndarray]],
    layout: BatchLayout,
    batches: np.ndarray,
    rng: np.random.Generator,
) -> None:
    """Draw the coming batches' hard rows anew: normal rows, each by its chance of passing for an outlier."""
    outlier = torch.from_numpy(examples.outlier)
    gated = networks.gated()
    for m, by_class in enumerate(known):
        normal = np.concatenate([by_class[k] for k in np.flatnonzero(~examples.outlier)])
        pool = at_most(normal, max(_MINED_CELLS // x.shape[1], 5000), rng)
        layers = [(weights[m : m + 1], bias[m : m + 1]) for weights, bias in gated]
        patterns = _through(layers, x[batches[0, m, layout.patterns]][None])
        codes = (_through(layers, x[rows][None]) for rows in torch.from_numpy(pool).split(4096))
        shares = torch.cat([_log_density(code, patterns, layout)[0].softmax(0) for code in codes], dim=1)
        chance = shares[outlier].sum(0).double().numpy() + 1e-6
        hard = batches[:, m, layout.hard]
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
