import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import odlib
from odlib.features.categories import CategoryEncoder
from odlib.features.context import EncodingContext
from odlib.features.integer_codes import CodeEncoder, are_integer_codes
from odlib.kernels.tiles import apply, empty_tiles, from_tiles
from odlib.tables.cells import read_levels

ROWS = 4000
random = np.random.default_rng(0)
UNLABELLED = EncodingContext("robust", np.ones(ROWS, bool))
CASES = {
    "merchant codes": (random.choice([4111, 5411, 7995], ROWS), True),
    "scattered branches": (random.choice(random.choice(10**6, 300), ROWS), True),
    "levels numbered in no order": (random.permutation(40)[random.geometric(0.1, ROWS).clip(max=39)], True),
    "ages": (random.normal(45, 12, ROWS).round(), False),
    "counts": (random.poisson(3, ROWS), False),
    "ratings": (random.integers(1, 6, ROWS), False),
    "amounts in hundreds": (100 * random.integers(1, 60, ROWS), False),
    "cents": (random.lognormal(9, 1, ROWS).round(), False),
    "a sensor that piles up at its bounds": (random.normal(8, 12, ROWS).round().clip(0, 16), False),
    "fractions": (random.choice([0.5, 411.1, 799.5], ROWS), False),
    "empty": (np.full(ROWS, np.nan), False),
}


@pytest.mark.parametrize("case", CASES)
def test_codes_are_told_from_measurements_without_labels(case):
    values, expected = CASES[case]
    assert are_integer_codes(values, UNLABELLED) == expected


@pytest.mark.parametrize("in_order", [True, False])
def test_labels_show_whether_the_order_matters(in_order):
    random = np.random.default_rng(1)
    values = random.integers(30, size=ROWS)
    rates = np.geomspace(0.01, 0.5, 30)
    targets = random.random(ROWS) < (rates if in_order else random.permutation(rates))[values]
    context = EncodingContext("robust", np.ones(ROWS, bool), targets=targets.astype(float), target_encoding=True)
    assert are_integer_codes(values, context) != in_order


@pytest.mark.parametrize(
    ("rates", "expected"),
    [([0.05, 0.3, 0.1], True), ([0.2, 0.02, 0.02, 0.2], True), ([0.05, 0.12, 0.2], False), ([0.1] * 5, False)],
)
def test_a_few_values_are_codes_if_their_labels_follow_no_line(rates, expected):
    random = np.random.default_rng(1)
    values = random.integers(len(rates), size=ROWS)
    targets = random.random(ROWS) < np.array(rates)[values]
    context = EncodingContext("robust", np.ones(ROWS, bool), targets=targets.astype(float), target_encoding=True)
    assert are_integer_codes(values, context) == expected


def test_a_small_table_needs_no_strong_evidence_of_codes():
    values = np.repeat([0, 1, 2], 100)
    targets = np.concatenate([np.arange(100) < outliers for outliers in (10, 20, 12)])
    context = EncodingContext("robust", np.ones(300, bool), targets=targets.astype(float), target_encoding=True)
    assert are_integer_codes(values, context)


def test_codes_get_the_features_of_the_same_levels_as_text():
    values = np.random.default_rng(0).choice([0, 5411, -7995, 10**15, np.nan], ROWS)
    tonight = np.array([-0.0, 5411, -7995, 10**15, np.nan, 5411.5, 3])
    as_text = pa.array(["0", "5411", "-7995", "1000000000000000", None, "5411.5", "3"])
    encoder, _ = CodeEncoder.fit(values, UNLABELLED)
    category, _ = CategoryEncoder.fit(read_levels(values), UNLABELLED)
    out = empty_tiles(1, encoder.width)
    encoder.write(tonight, out, 0)
    expected = category.table[:, category.codes(read_levels(as_text))].T
    np.testing.assert_array_equal(from_tiles(out, len(tonight))[:, encoder.number.width :], expected)


def test_a_rare_code_amid_the_range_stands_out_unless_the_column_is_named_a_number():
    table = pd.DataFrame({"merchant": CASES["merchant codes"][0][:600]})
    model = odlib.fit(table)
    scores = model.score(pd.DataFrame({"merchant": [5412, 4111, 5411, 7995]})).score
    assert scores[0] > scores[1:].max()
    for options in {"number": "merchant"}, {"method": "iforest"}:
        assert odlib.fit(table, **options).fitted.encoding.firsts[-1] == 1


def test_reviews_are_compared_without_the_features_of_guessed_codes():
    random = np.random.default_rng(0)
    branches = random.choice(10**6, 12)
    table = pd.DataFrame({"branch": random.choice(branches, 600), "amount": random.normal(size=600)})
    fitted = odlib.fit(table).fitted
    is_guessed = fitted.encoding.guessed_features
    points = apply(fitted.reference_sample.space, fitted.reference_sample.normal)
    assert is_guessed.any()
    assert (points.std(axis=0) == 0).tolist() == is_guessed.tolist()
