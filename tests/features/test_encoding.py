from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from odlib.features.context import EncodingContext
from odlib.features.encoding import Encoding
from odlib.features.numbers import LIMIT, NumberEncoder
from odlib.kernels.tiles import from_tiles
from odlib.stats.metrics import roc_auc
from odlib.stats.splitters import StratifiedFolds
from odlib.tables.cells import read_levels
from odlib.tables.schema import Column, Rows, Schema


def rows_of(values):
    return Rows(len(values), {"x": values if isinstance(values, np.ndarray) else read_levels(pa.array(values))})


def fitted(values, kind="number", targets=None, scaling="robust", times=None):
    context = EncodingContext(scaling, np.ones(len(values), bool), times)
    if targets is not None:
        splits = StratifiedFolds().cross_fitting(targets.astype(int), 5, 0)
        context = replace(
            context, targets=targets, target_encoding=True, cross_fitting=splits, testable_rows=np.arange(len(values))
        )
    return Encoding.fit(rows_of(values), Schema((Column("x", kind),), (), {}, (), None, "auto"), context)


def encoded(encoding, values):
    return from_tiles(encoding(rows_of(values)), len(values))


@given(
    st.lists(st.floats(allow_infinity=False), min_size=1, max_size=90),
    st.sampled_from(["robust", "standard", "minmax", "none"]),
)
def test_numbers_match_float64_and_stay_finite(values, scaling):
    values = np.array(values)
    encoding, x = fitted(values, scaling=scaling)
    (encoder,) = encoding.encoders
    for low, high in encoder.placeholders:
        values = np.where((low <= values) & (values <= high), np.nan, values)
    with np.errstate(over="ignore"):
        exact = np.nan_to_num((values - encoder.centre) / encoder.scale).clip(-LIMIT, LIMIT)
    np.testing.assert_allclose(x[:, 0], exact, rtol=1e-6, atol=1e-30)
    if encoder.flags_empty:
        np.testing.assert_array_equal(x[:, 1], np.isnan(values))


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint8", "int32", "int64", "uint64", "float32"])
def test_a_number_is_encoded_alike_in_any_type(dtype):
    values = np.arange(-70, 70).astype(dtype)[::-1]
    encoding = Encoding(("x",), (NumberEncoder(3.0, 7.0, True, floor=-20.0, ceiling=50.0),))
    exact = values.astype(np.float64)
    expected = np.clip((exact - 3) / 7 + 1e4 * (exact > 50) - 1e4 * (exact < -20), -LIMIT, LIMIT)
    np.testing.assert_allclose(encoded(encoding, values), np.column_stack([expected, 0 * exact]), rtol=1e-6)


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
    assert all(abs(roc_auc(targets, feature) - 0.5) < 0.06 for feature in x.T)


def test_a_keys_outlier_rate_is_a_feature_only_if_it_helps():
    random = np.random.default_rng(1)
    shops = random.integers(0, 200, 4000)
    names, chance = [f"shop {n}" for n in shops], random.random(4000)
    idle, telling = (fitted(names, "category", 1.0 * targets)[1] for targets in (chance < 0.1, shops < 20))
    assert telling.shape[1] == idle.shape[1] + 1
    assert roc_auc(shops < 20, telling[:, -1]) > 0.99


@given(st.integers(0, 99), st.sampled_from(["region {}x", "R{}", "{}"]), st.integers(2, 40))
def test_the_order_of_rows_changes_no_category_feature(seed, pattern, levels):
    numbers = np.random.default_rng(seed).integers(0, levels, 500)
    asked = [*map(pattern.format, range(levels + 2)), "other"]
    one, other = (fitted([*map(pattern.format, each)], "category")[0] for each in (numbers, np.sort(numbers)))
    np.testing.assert_allclose(encoded(one, asked), encoded(other, asked), atol=1e-6)


def test_the_next_batch_is_ordinary_and_any_other_new_level_is_not():
    encoding, _ = fitted([f"batch {n // 100}" for n in range(500)], "category")
    known, following, stranger, far = encoded(encoding, ["batch 0", "batch 31", "test run", "batch 9999"])
    np.testing.assert_array_equal(far, stranger)
    np.testing.assert_array_equal(known, following)
    assert stranger[0] > known[0] + 4


@pytest.mark.parametrize(("arriving", "stands_out"), [(True, False), (False, True)])
def test_time_tells_whether_new_levels_keep_arriving(arriving, stands_out):
    times = np.random.default_rng(0).permutation(1000).astype(float)
    names = ["abcdefghij"[int(time // 100 if arriving else time % 10)] for time in times]
    known, unseen = encoded(fitted(names, "category", times=times)[0], ["a", "z"])
    assert (unseen[0] > known[0] + 1) == stands_out


@given(st.lists(st.floats(-1e9, 1e9), min_size=1, max_size=100))
def test_a_value_beyond_the_bounds_jumps_out(values):
    encoder, values = NumberEncoder(3.0, 2.0, False, floor=-1.0, ceiling=50.0), np.array(values)
    exact = (values - 3) / 2 + 1e4 * (values > 50) - 1e4 * (values < -1)
    np.testing.assert_allclose(encoded(Encoding(("x",), (encoder,)), values)[:, 0], exact, rtol=1e-6)


def test_an_unseen_code_stands_out_from_a_long_fixed_list():
    encoding, _ = fitted([str(3000 + 7 * (n % 60)) for n in range(3000)], "category")
    known, unseen = encoded(encoding, ["3007", "5412"])
    assert unseen[0] > known[0] + 4
