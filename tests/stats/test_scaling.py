import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.stats.scaling import RobustScale, without_wild_rows


@given(
    st.integers(0, 99),
    st.sampled_from(["normal", "uniform", "poisson", "exponential"]),
    st.lists(st.sampled_from([-9999.0, 9999.0, -1e300, 1e300, 1.7e308]), min_size=1, max_size=3, unique=True),
    st.sampled_from([1, 20, 300]),
)
def test_placeholders_change_no_scale(seed, draw, placeholders, rows):
    clean = getattr(np.random.default_rng(seed), draw)(size=3000).astype(float)
    before, after = RobustScale.fit(clean), RobustScale.fit(np.append(clean, np.repeat(placeholders, rows)))
    for name in "median", "low", "high", "deviation", "reach", "tail_deviation":
        assert getattr(after, name) == getattr(before, name)


def test_garbage_of_any_size_changes_no_scale():
    random = np.random.default_rng(0)
    clean = random.normal(20, 2, 5000)
    garbage = random.choice([-1, 1], 100) * 10 ** random.uniform(3, 30, 100)
    assert RobustScale.fit(np.append(clean, garbage)).deviation == RobustScale.fit(clean).deviation


@pytest.mark.parametrize(
    "values",
    [
        np.r_[np.zeros(990), np.ones(10)],
        np.r_[np.zeros(980), 1, 2, np.geomspace(500, 1e6, 18)],
        np.r_[np.linspace(0, 1, 700), np.linspace(1000, 1001, 300)],
    ],
    ids=["a rare flag", "mostly zero", "two populations"],
)
def test_real_values_are_not_wild(values):
    assert len(RobustScale.fit(values).tame) == len(values)


def test_a_gaussian_has_spreads_of_one():
    scale = RobustScale.fit(np.random.default_rng(0).normal(size=100_000))
    assert [scale.deviation, scale.reach, scale.tail_deviation] == pytest.approx([1, 1, 1], abs=0.03)


def test_a_rare_levels_feature_makes_no_row_wild():
    rarity = np.repeat([0.0, 0.2, 4.0], [600, 350, 50])
    numbers = np.append(np.random.default_rng(0).normal(size=995), [5000.0] * 5)
    assert len(without_wild_rows(np.column_stack([rarity, numbers[::-1]]))) == 995
