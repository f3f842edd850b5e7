import numpy as np
import pandas as pd
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from odlib.features.encoding import LIMIT, Encoding
from odlib.kernels.tiles import from_tiles
from odlib.stats.metrics import roc_auc
from odlib.tables.cells import read_levels
from odlib.tables.schema import Column, Rows, Schema


def rows_of(values):
    return Rows(len(values), {"x": values if isinstance(values, np.ndarray) else read_levels(pa.array(values))})


def fitted(values, kind="number", targets=None, scaling="robust"):
    return Encoding.fit(rows_of(values), Schema((Column("x", kind),), (), {}, (), None, "auto"), targets, scaling)


def encoded(encoding, values):
    return from_tiles(encoding(rows_of(values)), len(values))


@given(
    st.lists(st.floats(allow_infinity=False), min_size=1, max_size=140),
    st.sampled_from(["robust", "standard", "minmax", "none"]),
)
def test_numbers_match_float64_and_stay_finite(values, scaling):
    values = np.array(values)
    encoding, x = fitted(values, scaling=scaling)
    (encoder,) = encoding.encoders
    with np.errstate(over="ignore"):
        exact = np.nan_to_num((values - encoder.centre) / encoder.scale).clip(-LIMIT, LIMIT)
    np.testing.assert_allclose(x[:, 0], exact, rtol=1e-6, atol=1e-30)
    if encoder.flags_empty:
        np.testing.assert_array_equal(x[:, 1], np.isnan(values))


def test_small_differences_survive_a_large_offset_and_a_wild_value():
    values = np.append(1e12 + np.random.default_rng(0).normal(size=500), 1e300)
    assert 0.9 < fitted(values)[1][:-1].std() < 1.1


def test_next_week_looks_like_this_one():
    seconds = pd.date_range("2026-01-01", periods=500, freq="h").as_unit("s").asi8.astype(float)
    encoding, x = fitted(seconds, "timestamp")
    np.testing.assert_array_equal(encoded(encoding, seconds + 52 * 7 * 86_400), x)
    assert len(np.unique(x, axis=0)) == 168


def test_the_weekday_is_no_feature_until_a_week_was_seen():
    seconds = np.arange(0, 2 * 86_400, 600.0)
    encoding, x = fitted(seconds, "timestamp")
    np.testing.assert_array_equal(encoded(encoding, seconds + 3 * 86_400), x)


def test_an_unseen_level_is_as_rare_as_one_seen_once():
    encoding, _ = fitted(["a"] * 50 + ["b"] * 30 + ["once"], "category")
    common, once, unseen = encoded(encoding, ["a", "once", "never"])
    np.testing.assert_array_equal(once, unseen)
    assert unseen[0] > common[0]


def test_a_row_does_not_see_its_own_label():
    random = np.random.default_rng(0)
    targets = (random.random(4000) < 0.1).astype(float)
    _, x = fitted([f"shop {n}" for n in random.integers(0, 1000, 4000)], "category", targets)
    assert abs(roc_auc(targets, x[:, -1]) - 0.5) < 0.06
