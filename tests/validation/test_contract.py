import json

import numpy as np
import pandas as pd
import pytest

import odlib
from odlib.readers.frames import Frame, column_names
from odlib.validation.contract import check_user_suite
from odlib.validation.rules import read_suite, rules_of
from odlib.validation.screening import screen
from odlib.validation.statistics import ValidationStats


def rule(ending, severity="critical", **arguments):
    return {"type": f"expect_{ending}", "kwargs": arguments, "severity": severity}


@pytest.fixture
def suite(tmp_path):
    def write(*rules):
        (path := tmp_path / "suite.json").write_text(json.dumps({"name": "mine", "expectations": rules}))
        return path

    return write


@pytest.fixture
def night(payments):
    times = pd.date_range("2027-01-01", periods=100, freq="h").strftime("%Y-%m-%d %H:%M")
    return payments(100, seed=1).assign(amount=np.arange(100.0), at=times, code=[f"{n:03}" for n in range(100)])


def findings(model, night, path):
    """Judge a night in partitions of 10 rows."""
    rules, table = rules_of(read_suite(path)), Frame.from_pandas(night, column_names(night))
    parts = (table.stretch(start, 10) for start in range(0, len(night), 10))
    screened = [each for part in parts for each in screen(part, model.fitted.schema, rules)]
    validation_stats = sum((each.validation_stats(model.fitted.schema) for each in screened), ValidationStats())
    results = check_user_suite(validation_stats, model.fitted.schema, rules, table.names())
    return validation_stats, [result for result in results if not result.met]


def test_the_saved_suite_is_one_that_great_expectations_runs(model, model_folder, payments):
    import great_expectations as gx

    stored = json.loads(next(model_folder.glob("*/suite.json")).read_text())
    context = gx.get_context(mode="ephemeral")
    suite = gx.ExpectationSuite(**stored)
    assert len(suite.expectations) == len(stored["expectations"]) == 12
    rows = context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")
    frame = payments(20)
    assert rows.get_batch({"dataframe": frame}).validate(suite).success
    frame = frame.assign(age=1e9, shop="new")
    frame.loc[3, "amount"], frame.loc[5, "distance"], frame.loc[8, "shop"] = np.nan, np.inf, None
    results = rows.get_batch({"dataframe": frame}).validate(suite, result_format="COMPLETE").results
    critical = [result for result in results if result.expectation_config.severity == "critical"]
    failing = sorted(row for result in critical for row in result.result.get("unexpected_index_list", ()))
    assert failing == model.score(frame).rejected.dropna().index.tolist() == [3, 5, 8]
    assert model.score(frame, expectations=next(model_folder.glob("*/suite.json"))).score.count() == 17


ABOVE_95 = {"type": "comparison", "column": {"name": "amount"}, "operator": ">", "parameter": 95}


@pytest.mark.parametrize(
    ("broken", "rows"),
    [
        (rule("column_values_to_be_between", column="Amount", min_value=2), [0, 1]),
        (rule("column_values_to_not_be_in_set", column="amount", value_set=[7]), [7]),
        (rule("column_values_to_not_be_in_set", column="code", value_set=["007"]), [7]),
        (rule("column_values_to_not_be_in_set", column="amount", value_set=[3, "x"]), [3]),
        (rule("column_values_to_not_match_regex", column="code", regex="^0?98$"), [98]),
        (rule("column_values_to_not_match_regex", column="id", regex=f"^{2**62 + 1}$"), [1]),
        (rule("column_values_to_be_between", column="code", max_value=98), [99]),
        (rule("column_values_to_be_between", column="at", min_value="2027-01-01T03:00:00+01:00"), [0, 1]),
        (rule("column_values_to_be_between", column="at", max_value="2027-01-05"), [97, 98, 99]),
        (rule("column_values_to_be_null", column="shop", row_condition=ABOVE_95), [96, 97, 98, 99]),
        (rule("column_pair_values_a_to_be_greater_than_b", column_A="amount", column_B="code"), list(range(100))),
        (rule("multicolumn_sum_to_equal", column_list=["amount", "code"], sum_total=0), list(range(1, 100))),
    ],
)
def test_a_row_rule_rejects_the_rows_that_break_it(model, night, suite, broken, rows):
    rejected = model.score(night, expectations=suite(broken)).rejected.dropna()
    assert rejected.index.tolist() == rows
    assert rejected.str.contains(broken["type"]).all()


def test_every_failing_row_is_rejected_not_just_the_first_200(model, payments, suite):
    frame = payments(1000).assign(age=[-1, 30] * 500)
    named = rule("column_values_to_be_between", column="age", min_value=0) | {"description": "no negative age"}
    rejected = model.score(frame, expectations=suite(named)).rejected
    assert rejected.value_counts().to_dict() == {
        "broke expect_column_values_to_be_between(age) 'no negative age': -1": 500
    }


@pytest.mark.parametrize(
    ("ending", "met", "unmet"),
    [
        ("column_values_to_be_between", {"min_value": 5, "mostly": 0.95}, {"min_value": 6, "mostly": 0.95}),
        ("column_mean_to_be_between", {"min_value": 49, "max_value": 50}, {"min_value": 50}),
        ("column_sum_to_be_between", {"min_value": 4950, "max_value": 4950}, {"max_value": 4949}),
        ("column_min_to_be_between", {"max_value": 0}, {"min_value": 1}),
        ("column_max_to_be_between", {"min_value": 99}, {"max_value": 98}),
        ("column_distinct_values_to_contain_set", {"value_set": [0, 99]}, {"value_set": [0, 100]}),
        ("column_distinct_values_to_be_in_set", {"value_set": list(range(100))}, {"value_set": list(range(99))}),
        ("table_row_count_to_be_between", {"min_value": 100}, {"max_value": 99}),
        ("table_columns_to_match_set", {"column_set": ["AT"], "exact_match": False}, {"column_set": ["at"]}),
    ],
)
def test_table_rules_are_judged_over_the_whole_night(model, night, suite, ending, met, unmet):
    column = {} if ending.startswith("table") else {"column": "amount"}
    validation_stats, found = findings(
        model, night, suite(rule(ending, **column, **met), rule(ending, "warning", **column, **unmet))
    )
    assert [finding.effect for finding in found] == ["warning"]
    assert validation_stats.rejected == 0


@pytest.mark.parametrize(
    ("ending", "arguments", "met"),
    [
        ("column_max_to_be_between", {"column": "at", "max_value": "2027-01-05T03:00"}, True),
        ("column_max_to_be_between", {"column": "at", "max_value": "2027-01-05T03:00+01:00"}, False),
        ("column_min_to_be_between", {"column": "stamp", "min_value": "2027-01-01T00:00Z"}, True),
        ("column_min_to_be_between", {"column": "stamp", "min_value": "2027-01-02"}, False),
        ("column_distinct_values_to_equal_set", {"column": "store", "value_set": [0, 1]}, True),
        ("column_distinct_values_to_contain_set", {"column": "code", "value_set": ["007"]}, True),
        ("column_mean_to_be_between", {"column": "nothing", "min_value": 0}, False),
        ("column_distinct_values_to_be_in_set", {"column": "nothing", "value_set": ["a"]}, True),
        ("column_sum_to_be_between", {"column": "nothing", "max_value": 0}, True),
        ("column_to_exist", {"column": "STORE"}, True),
    ],
)
def test_table_rules_on_times_codes_and_empty_columns(model, night, suite, ending, arguments, met):
    night = night.assign(stamp=pd.to_datetime(night["at"], utc=True), store=night.index % 2, nothing=None)
    _, unmet = findings(model, night, suite(rule(ending, **arguments)))
    assert (not unmet) == met


def test_a_warning_on_rows_is_recorded_and_rejects_none(model, night, suite):
    path = suite(rule("column_values_to_be_between", "warning", column="amount", min_value=3))
    validation_stats, (finding,) = findings(model, night, path)
    assert (validation_stats.rejected, finding.effect, finding.detail) == (0, "warning", "3 of 100 rows fail")


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (rule("column_values_to_be_betwen", column="a"), "Did you mean 'expect_column_values_to_be_between'"),
        (rule("column_values_to_be_unique", column="a"), "whole night"),
        (rule("column_median_to_be_between", column="a", min_value=1), "whole night"),
        (rule("column_value_z_scores_to_be_less_than", column="a", threshold=3), "whole night"),
        (rule("column_values_to_be_between", column="a", minimum=1), "does not accept"),
        (rule("column_values_to_be_null", column="a", row_condition="b > 1"), "run as code"),
        (rule("column_values_to_be_null", column="a", row_condition=ABOVE_95 | {"operator": "or"}), "not well formed"),
        (rule("column_values_to_be_null", column="a", row_condition={"type": "comparison"}), "not well formed"),
        (rule("column_values_to_be_null", column="a", row_condition={"type": "or", "conditions": ["b"]}), "as code"),
        (rule("column_values_to_be_between", column="a", min_value="0"), "without quotes"),
        ({"kwargs": {}}, "not a Great Expectations suite"),
    ],
)
def test_rules_that_cannot_be_judged_are_refused_up_front(suite, faulty, message):
    with pytest.raises(odlib.OdlibError, match=message):
        read_suite(suite(faulty))


def test_a_suite_given_to_training_holds_there_and_stays_with_the_model(payments, suite, tmp_path):
    frame = payments()
    rules = (
        rule("column_values_to_be_between", column="age", min_value=20),
        rule("column_values_to_not_be_null", column="label"),
    )
    model = odlib.fit(frame, label="label", method="iforest", expectations=suite(*rules))
    assert sum(model.fitted.training_summary.rejected.values()) == (frame.age < 20).sum() > 0
    model.save(tmp_path / "model")
    scored = odlib.load(tmp_path / "model").score(frame.drop(columns="label"))
    assert scored.rejected.notna().equals(frame.age < 20)
    with pytest.raises(odlib.OdlibError, match="breaks its suite"):
        odlib.fit(frame, expectations=suite(rule("table_row_count_to_equal", value=1)))


def test_bounds_hold_for_narrow_floats_and_distant_dates(model, night, suite):
    rules = (
        rule("column_values_to_be_between", column="amount", max_value=0.1),
        rule("column_values_to_be_in_set", column="amount", value_set=[0.1, 0.2]),
        rule("column_values_to_be_between", column="at", min_value="2000-01-01"),
    )
    night = night[:3].assign(amount=np.float32([0.1, 0.1, 0.2]), at=["9999-12-31", "1000-01-01", "2027-01-01"])
    assert model.score(night, expectations=suite(*rules)).rejected.notna().tolist() == [False, True, True]
