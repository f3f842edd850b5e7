import numpy as np
import pandas as pd
import pytest

import odlib
from odlib.stats.metrics import average_precision


def off_a_curve(rng):
    """Each value is ordinary; only the combination is not."""
    turn = rng.uniform(0, 2 * np.pi, 3000)
    normal = np.column_stack([wave(n * turn) for n in (1, 2) for wave in (np.sin, np.cos)])
    return normal + rng.normal(0, 0.03, normal.shape), rng.uniform(-0.3, 0.3, (30, 4))


def a_tight_group(rng):
    return rng.normal(size=(3000, 6)), rng.normal(3, 0.02, (60, 6))


def among_idle_columns(rng):
    rows = rng.uniform(size=(3030, 20))
    rows[3000:, :2] += 1.5
    return rows[:3000], rows[3000:]


@pytest.mark.parametrize("make", [off_a_curve, a_tight_group, among_idle_columns])
def test_outliers_of_different_sorts_rank_first(make):
    normal, outliers = make(np.random.default_rng(0))
    frame = pd.DataFrame(np.concatenate([normal, outliers]))
    score = odlib.fit(frame).score(frame)["score"].to_numpy()
    assert average_precision(np.arange(len(frame)) >= len(normal), score) > 0.8


def test_the_seed_decides_the_model(payments):
    frame = payments().drop(columns=["id", "label"])
    first, again, other = (odlib.fit(frame, seed=seed).score(frame)["score"] for seed in (0, 0, 1))
    assert first.equals(again)
    assert not first.equals(other)
