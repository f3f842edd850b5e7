import numpy as np
import pytest
import torch

from odlib.kernels.adadelta import BATCH, DECAY, EPSILON, train_autoencoder
from odlib.kernels.tiles import apply

ACTIVATIONS = {"linear": lambda v: v, "relu": torch.relu, "sigmoid": torch.sigmoid, "tanh": torch.tanh}


@pytest.mark.parametrize("activation", ACTIVATIONS)
@pytest.mark.parametrize(("rows", "columns", "width"), [(100, 7, 3), (5, 1, 1), (64, 2, 9)])
def test_training_follows_torchs_adadelta_in_float64(activation, rows, columns, width):
    x = np.random.default_rng(0).normal(size=(rows, columns)).astype(np.float32)
    rng = np.random.default_rng(1)
    start = train_autoencoder(x, width, activation, 0, rng)
    values = [torch.tensor(a, dtype=torch.float64, requires_grad=True) for d in start for a in (d.weights, d.bias)]
    optimiser = torch.optim.Adadelta(values, lr=1, rho=DECAY, eps=EPSILON)
    for _ in range(10):
        for batch in torch.tensor(x[np.resize(rng.permutation(rows), (-(-rows // BATCH), BATCH))]).double():
            code = ACTIVATIONS[activation](batch @ values[0].T + values[1])
            optimiser.zero_grad()
            torch.nn.functional.mse_loss(code @ values[2].T + values[3], batch).backward()
            optimiser.step()
    trained = train_autoencoder(x, width, activation, 10, np.random.default_rng(1))
    for ours, twin in zip((a for d in trained for a in (d.weights, d.bias)), values, strict=True):
        np.testing.assert_allclose(ours, twin.detach(), atol=1e-5)


def test_it_learns_a_plane():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(1000, 2)) @ rng.normal(size=(2, 6))
    encoder, decoder = train_autoencoder(x, 2, "linear", 100, rng)
    assert np.mean((apply(decoder, apply(encoder, x)) - x) ** 2) < 1e-3 * x.var()


def test_unscaled_columns_leave_the_weights_finite():
    rng = np.random.default_rng(0)
    layers = train_autoencoder(rng.uniform(-1e12, 1e12, (200, 4)), 2, "relu", 20, rng)
    assert all(np.isfinite(layer.weights).all() for layer in layers)
