import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import odlib
from odlib.detectors.novelty import UNPRECEDENTED, Novelty
from odlib.features.base import Examples
from odlib.kernels.excursions import ColumnScales
from odlib.kernels.tiles import apply, to_tiles
from odlib.options import MethodOptions


def fitted(x, y=None):
    y, outlier = (np.full(len(x), -1), np.empty(0, bool)) if y is None else (y, np.array([False, True]))
    novelty = Novelty.fit(Examples(x.astype("f4"), y, np.ones(len(x)), outlier, np.arange(x.shape[1])), MethodOptions())
    return lambda rows: novelty(to_tiles(rows))[: len(rows)]


@given(st.integers(0, 999), st.integers(1, 100), st.integers(1, 9))
def test_excursions_match_sorting(seed, rows, columns):
    rng = np.random.default_rng(seed)
    x, means = rng.standard_cauchy((rows, columns)).astype("f4"), rng.normal(size=columns).astype("f4")
    deviations, reaches = rng.uniform(1, 3, (2, columns)).astype("f4")
    gaps = np.abs(x.astype(float) - means)
    z = np.sort(np.column_stack([np.zeros(rows), gaps / deviations]), axis=1)
    expected = np.column_stack([np.linalg.norm(gaps / reaches, axis=1), z[:, -1] - 0.8 * z[:, -2]])
    np.testing.assert_allclose(apply(ColumnScales(means, deviations, reaches).excursions, x), expected, rtol=1e-4)


@pytest.mark.parametrize("draw", ["normal", "lognormal", "poisson"])
def test_novelty_is_the_log_of_a_share_of_normal_rows(draw):
    rows = getattr(np.random.default_rng(0), draw)(size=(70_000, 8)).astype(float)
    novelty = fitted(rows[:20_000])(rows[20_000:])
    for level in 1, 2, 3:
        assert 0.3 < np.mean(novelty > level) * 10**level < 1.5
    assert np.mean(novelty > UNPRECEDENTED) < 2e-4


def test_new_rows_are_no_more_novel_than_it_says_on_a_small_table_of_many_clusters():
    shares = []
    for seed in range(5):
        random = np.random.default_rng(seed)
        middles = random.normal(size=(300, 16))
        x = middles[random.zipf(1.5, 23_000) % 300] + random.normal(size=(23_000, 16)) / 4
        shares.append(np.mean(fitted(x[:3000])(x[3000:]) > 2))
    assert np.mean(shares) < 0.013


def test_labelled_outliers_do_not_become_familiar():
    rows, y = np.random.default_rng(0).normal(size=(3000, 4)), (np.arange(3000) < 300).astype(int)
    rows[y == 1] += 6
    assert np.median(fitted(rows, y)(rows[y == 1])) > UNPRECEDENTED
    assert np.median(fitted(rows)(rows[y == 1])) < 2


def test_an_odd_combination_of_ordinary_values_is_novel():
    rng = np.random.default_rng(0)
    rows = rng.normal(size=(5000, 1)) + rng.normal(0, 0.1, (5000, 2))
    usual, odd = fitted(rows)(np.array([[1, 1], [1, -1]]))
    assert usual < 1.5 < 3 < odd


def test_novelty_keeps_rising_with_a_wild_value():
    probes = np.zeros((11, 3))
    probes[:, 0] = 10.0 ** np.arange(2, 13)
    np.testing.assert_allclose(np.diff(fitted(np.random.default_rng(0).normal(size=(999, 3)))(probes)), 1, atol=0.05)


def test_numbers_that_pass_for_codes_are_no_more_novel_for_it():
    """Byte counts repeat as codes do. Were a new count novel, normal rows would hide the attacks of new kinds."""
    random = np.random.default_rng(0)
    sizes = random.choice(10_000, 15, replace=False)
    frame = pd.DataFrame({"size": random.choice(sizes, 2000), "x": random.normal(size=2000)})
    frame["label"] = frame["size"].isin(sizes[:1])
    as_codes, as_number = (odlib.fit(frame, "label", number=number) for number in (None, "size"))
    assert as_codes.fitted.encoding.guessed_features.any()
    tonight = frame[~frame.label].eval("size = size + 1")
    novelty = [model.score(tonight).novelty for model in (as_codes, as_number)]
    assert abs(novelty[0].mean() - novelty[1].mean()) < 0.1
