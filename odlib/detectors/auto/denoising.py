"""Training a denoising autoencoder in torch (Vincent, Larochelle, Bengio and Manzagol).

It learns to pull a noisy row back to where the normal rows lie. How far it moves a row tells how far from them that is.
"""

from itertools import pairwise

import numpy as np
import torch

from odlib.detectors.auto.adamw import AdamW
from odlib.detectors.auto.tuning import one_thread
from odlib.kernels.dense import Dense

_HIDDEN = 96, 48
_BATCH, _RATE, _DECAY = 128, 0.008, 0.01
_NOISE = 0.5  # standard deviations


def denoising_layers(points: np.ndarray, rng: np.random.Generator, steps: int = 800) -> tuple[Dense, ...]:
    columns = points.shape[1]
    layers = []
    for inputs, outputs in pairwise((columns, *_HIDDEN, columns)):
        arrays = (rng.uniform(-1, 1, shape) / inputs**0.5 for shape in ((outputs, inputs), outputs))
        layers.append([torch.tensor(each, dtype=torch.float32, requires_grad=True) for each in arrays])
    rows = torch.from_numpy(np.ascontiguousarray(points))
    # Each step takes a window of this noise, which is quicker than drawing it anew.
    noise = torch.from_numpy(rng.standard_normal((32 * _BATCH, columns), np.float32)) * _NOISE

    with one_thread(), torch.enable_grad():
        optimiser = AdamW([each for layer in layers for each in layer], _DECAY)
        for step in range(steps):
            clean = rows[rng.integers(len(rows), size=_BATCH)]
            window = rng.integers(31 * _BATCH)
            x = clean + noise[window : window + _BATCH]
            for number, (weights, bias) in enumerate(layers):
                x = torch.nn.functional.linear(x.relu() if number else x, weights, bias)
            torch.nn.functional.mse_loss(x, clean).backward()
            optimiser.step(_RATE * (1 - step / steps))

    *hidden, last = ([each.detach().numpy() for each in layer] for layer in layers)
    return *(Dense.from_arrays(weights, bias, "relu") for weights, bias in hidden), Dense.from_arrays(last[0], last[1])
