import json
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import odlib
from odlib.readers.frames import Frame, column_names
from odlib.tables.schema import Column, Schema
from odlib.validation import engine
from odlib.validation.contract import check_generated_suite, generated_suite
from odlib.validation.learned_rules import learn_rules
from odlib.validation.screening import screen
from odlib.validation.statistics import ValidationStats

NUMBERS = "amount", "change", "count", "rare", "day", "serial", "lifetime", "days_left"
SCHEMA = Schema(
    features=(
        *(Column(name, "number") for name in NUMBERS),
        Column("holes", "number", optional=True),
        *(Column(name, "category") for name in ("shop", "store", "card", "week")),
        Column("at", "timestamp"),
    ),
    others=(),
    left_out={},
    ids=(),
    label=None,
    missing="auto",
)


def table(rows, seed, first_day=0, days=28):
    rng = np.random.default_rng(seed)
    when = np.sort(first_day + days * rng.random(rows))
    return pd.DataFrame(
        {
            "amount": rng.lognormal(3, 1, rows),
            "change": rng.standard_t(3, rows),
            "count": rng.poisson(0.7, rows),
            "rare": rng.exponential(1, rows) * (rng.random(rows) < 0.01),
            "day": when.astype(int),
            "serial": (when * 1e4).astype(int),
            "lifetime": (when + 5) * rng.lognormal(0, 0.5, rows),
            "days_left": 40 - when,
            "holes": np.where(rng.random(rows) < 0.3, np.nan, rng.normal(size=rows)),
            "shop": rng.choice(["food", "fuel ", "NA"], rows),
            "store": rng.integers(8, size=rows),
            "card": [f"c{number}" for number in (when * 50).astype(int) + rng.integers(200, size=rows)],
            "week": [f"w{number}" for number in when.astype(int) // 7],
            "at": pd.Timestamp("2026-01-01") + pd.to_timedelta(when, "D"),
        }
    )


def stats_of(frame, schema=SCHEMA, cuts=()):
    """Added up from the last partition to the first."""
    whole = Frame.from_pandas(frame, column_names(frame))
    edges = [0, *sorted(cuts), len(frame)]
    parts = [whole.stretch(start, stop - start) for start, stop in pairwise(edges)]
    batches = [batch for part in reversed(parts) for batch in screen(part, schema, ())]
    return sum((batch.validation_stats(schema) for batch in batches), ValidationStats())


def warnings_on(frame, learned, schema=SCHEMA):
    results = check_generated_suite(stats_of(frame, schema), schema, learned)
    return [str(result) for result in results if result.effect == "warning"]


@pytest.fixture(scope="module")
def learned():
    return learn_rules(stats_of(table(3000, 0)).sample, SCHEMA)


@pytest.mark.parametrize("shuffled", [False, True])
def test_ordinary_nights_are_quiet_while_times_counters_and_keys_move_on(shuffled):
    history = table(3000, 0)
    learned = learn_rules(stats_of(history.sample(frac=1, random_state=0) if shuffled else history).sample, SCHEMA)
    for seed, rows in enumerate([1, 5, 30, 200, 5000] * 2, 1):
        assert warnings_on(table(rows, seed, first_day=40 * seed, days=1), learned) == []


def test_a_shuffled_counter_with_no_time_beside_it_has_room_to_grow():
    schema = Schema((Column("day", "number"),), (), {}, (), None, "auto")
    learned = learn_rules(stats_of(table(3000, 0).sample(frac=1, random_state=0), schema).sample, schema)
    assert warnings_on(table(500, 1, first_day=1000, days=1), learned, schema) == []
    assert len(warnings_on(table(500, 1).assign(day=-1), learned, schema)) == 1


@pytest.mark.parametrize(
    ("name", "broken", "words"),
    [
        ("amount", lambda values: values * 100, "is between 0 and"),
        ("amount", lambda values: values.mask(values.index % 10 == 0, -1), "50 of 500 rows fail"),
        ("change", lambda values: values.mask(values.index % 10 == 0, -9999), "50 of 500 rows fail"),
        ("serial", lambda values: -values, "is not negative"),
        ("holes", lambda values: values * np.nan, "has a value in"),
        ("shop", lambda values: values.str.upper(), "is one of 'NA', 'food', 'fuel '"),
        ("store", lambda values: values + 4, "is one of '0', '1'"),
    ],
)
def test_a_broken_feed_gets_one_warning(learned, name, broken, words):
    night = table(500, 1, first_day=30, days=1)
    (warning,) = warnings_on(night.assign(**{name: broken(night[name])}), learned)
    assert repr(name) in warning and words in warning


def test_codes_are_the_same_whether_stored_as_integers_floats_or_text(learned):
    night = table(500, 1)
    for stored in float, str, "category":
        assert warnings_on(night.assign(store=night.store.astype(stored)), learned) == []


def test_the_results_are_those_of_great_expectations_on_the_rows_as_read(learned):
    import great_expectations as gx

    night = table(400, 1)
    night.loc[:29, "amount"] = np.nan
    night.loc[20:59, "change"] = np.inf
    night.loc[25:99, "store"] = 77
    night.loc[50:54, "shop"] = "fuel"
    night.loc[:249, "holes"] = np.nan
    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    rows = context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")
    batch = rows.get_batch({"dataframe": night})
    _, *on_columns = gx.ExpectationSuite(**json.loads(generated_suite(SCHEMA, learned))).expectations

    results = check_generated_suite(stats_of(night), SCHEMA, learned)
    for result, expectation in zip(results, on_columns, strict=True):
        theirs = batch.validate(expectation)
        assert (result.met, int(result.detail.split()[0])) == (theirs.success, theirs.result["unexpected_count"])
    assert [result.effect for result in results if not result.met] == ["rejects rows"] * 2 + ["warning"] * 2 + [
        "none",
        "warning",
    ]


@settings(max_examples=5)
@given(cuts=st.lists(st.integers(1, 59_999), min_size=1, max_size=6))
def test_the_sample_is_bounded_even_and_the_same_in_any_partitions(cuts):
    schema = Schema((Column("row", "number"), Column("name", "category")), (), {}, (), None, "auto")
    frame = pd.DataFrame({"row": np.arange(60_000), "name": np.arange(60_000) % 6})
    whole, parted = stats_of(frame, schema).sample, stats_of(frame, schema, cuts).sample
    assert np.array_equal(whole.numbers, parted.numbers) and np.array_equal(whole.texts, parted.texts)
    assert whole.rows == pytest.approx(10_000, abs=10)
    rows = whole.numbers[:, 0].astype(int)
    assert np.bincount(rows // 10_000) == pytest.approx(10_000 / 6, rel=0.02)
    assert np.bincount(rows % 6) == pytest.approx(10_000 / 6, rel=0.02)


def test_a_thousand_columns_take_two_expectations_and_raise_no_warning(monkeypatch):
    def wide(seed):
        values = np.random.default_rng(seed).normal(size=(1500, 1000))
        values[:, ::2] = np.exp(2 * values[:, ::2])
        return pd.DataFrame(values).add_prefix("c")

    schema = Schema(tuple(Column(name, "number") for name in wide(0)), (), {}, (), None, "auto")
    learned = learn_rules(stats_of(wide(0), schema).sample, schema)
    run, validate = [], engine.validate
    monkeypatch.setattr(engine, "validate", lambda *args, **kwargs: run.extend(args[1]) or validate(*args, **kwargs))
    assert warnings_on(wide(1), learned, schema) == []
    assert (len(learned), len(run)) == (1000, 2)


def test_learned_expectations_are_stored_and_reject_no_row(model, model_folder, payments):
    assert odlib.load(model_folder).fitted.training_summary.learned_rules
    night = payments(100, 1).assign(amount=1e9, shop="new")
    assert model.score(night).rejected.isna().all()
    assert model.score(night, expectations=next(model_folder.glob("*/suite.json"))).rejected.isna().all()
