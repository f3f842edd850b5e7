"""The same suite fails the same rows in Great Expectations alone and through odlib."""

import datetime
import json
import re
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

import odlib
from odlib.locations import Location
from odlib.options import ReadOptions
from odlib.readers.files import list_files
from odlib.readers.partitions import Plan
from odlib.readers.planning import open_files
from odlib.tables.schema import Column, Schema
from odlib.tables.zones import NO_ZONE, SEVERAL_OFFSETS
from odlib.validation.contract import check_user_suite
from odlib.validation.rules import read_suite, rules_of
from odlib.validation.screening import screen
from odlib.validation.statistics import ValidationStats

WORDS = ["ab", " ab", "ab ", "AB", "Málaga", "MÁLAGA", "it's", 'a "b"', "x`y", "@pd", "a\\b", " "]
TIMES = pd.to_datetime(["2027-01-01 00:00", "2027-01-01 12:30", "2027-01-02 00:00", "2027-03-01 08:00"])
# By family, the values that its columns hold. Each family has a column that training saw, and one that is new.
VALUES = {
    "code": [1, 2, 3, 9, 10],
    "real": [-1.5, 0.0, 0.1, 2.0, 3.0, 10.0],
    "big": [2**62, 2**62 + 1, 2**62 + 2],
    "flag": [True, False],
    "word": WORDS,
    "digits": ["007", "07", "7", "010", "x7"],
    "time": list(TIMES),
    "zoned": list(TIMES.tz_localize("UTC")),
}
COLUMNS = [f"{family}_{age}" for family in VALUES for age in ("old", "new")]
ODD_NAMES = ["`{}`", "{}` > 0 or `x", "@{} #1", '"{}"', "{}.isnull()", "{} 'é' \\"]
ORDERS = ["<", "<=", ">", ">="]


def family_of(name):
    return name.split("_")[0]


def odd(name):
    return ODD_NAMES[COLUMNS.index(name) % len(ODD_NAMES)].format(name)


def with_odd_names(rule):
    """Great Expectations cannot run a condition on such names, so only odlib gets them."""
    return json.loads(re.sub(r'"([a-z]+_(?:old|new))"', lambda match: json.dumps(odd(match[1])), json.dumps(rule)))


def random_frame(rng, rows):
    frame = pd.DataFrame({"x": rng.normal(size=rows)})
    for name in COLUMNS:
        values = pd.Series(VALUES[family_of(name)]).take(rng.integers(len(VALUES[family_of(name)]), size=rows))
        column = values.reset_index(drop=True)
        if family_of(name) != "big" and rng.random() < 0.5:
            column = column.mask(rng.random(rows) < 0.25)
        frame[name] = column
    return frame


class RandomRules:
    def __init__(self, rng):
        self.rng = rng

    def pick(self, options):
        return options[self.rng.integers(len(options))]

    def column(self, *families):
        return self.pick([name for name in COLUMNS if family_of(name) in families])

    def value(self, name):
        value = self.pick(VALUES[family_of(name)])
        return value.isoformat() if isinstance(value, pd.Timestamp) else value

    def values(self, name):
        return [self.value(name) for _ in range(3)]

    def comparable_columns(self):
        if self.rng.random() < 0.4:
            return [str(name) for name in self.rng.permutation(COLUMNS[:4])[:2]]
        family = self.pick(list(VALUES))
        return [f"{family}_old", f"{family}_new"]

    def comparison(self):
        name = self.pick(COLUMNS)
        column = {"column": {"name": name}}
        form = self.pick(["nullity", "value", "value", "list", "columns"])
        if form == "nullity":
            return {"type": "nullity", **column, "is_null": self.pick([True, False])}
        if form == "columns":
            first, second = self.comparable_columns()
            signs = ["==", "!="] if family_of(first) == "digits" else ["==", "!=", *ORDERS]
            columns = {"column": {"name": first}, "other_column": {"name": second}}
            return {"type": "column_comparison", "operator": self.pick(signs), **columns}
        is_time = family_of(name) in ("time", "zoned")
        if form == "list" and not is_time and family_of(name) != "flag":
            sign, parameter = self.pick(["IN", "NOT_IN"]), self.values(name)
        else:
            sign, parameter = self.pick(ORDERS if is_time else ["==", "==", "!=", *ORDERS]), self.value(name)
        return {"type": "comparison", **column, "operator": sign, "parameter": parameter}

    def condition(self):
        if self.rng.random() < 0.7:
            return self.comparison()
        return {"type": self.pick(["and", "or"]), "conditions": [self.comparison(), self.comparison()]}

    def rule(self):
        ending, arguments = self.pick([self.on_values, self.on_values, self.on_text, self.on_pairs, self.on_several])()
        # On its own, Great Expectations drops the condition of this one rule, or raises.
        if self.rng.random() < 0.6 and ending != "column_pair_values_to_be_in_set":
            arguments["row_condition"] = self.condition()
        return {"type": f"expect_{ending}", "kwargs": arguments}

    def on_values(self):
        ending = self.pick(["be_between", "be_in_set", "not_be_in_set", "be_null", "not_be_null"])
        arguments = {"column": self.pick(COLUMNS)}
        if ending == "be_between":
            name = self.column("code", "real", "big", "time")
            side = self.pick(["min", "max"])
            bound = self.value(name)
            arguments = {"column": name, f"{side}_value": bound, f"strict_{side}": self.pick([True, False])}
        elif ending.endswith("set"):
            name = self.column("code", "real", "big", "flag", "word", "digits")
            arguments = {"column": name, "value_set": self.values(name)}
        return f"column_values_to_{ending}", arguments

    def on_text(self):
        column = {"column": self.column("word", "word", "digits", "real", "flag", "big")}
        regex = self.pick([r"^\s", r"\s$", r"^\S+$", r"^0", r"\.0$", "True", "[A-Z]", "5$"])
        return self.pick(
            [
                ("column_values_to_match_regex", column | {"regex": regex}),
                ("column_values_to_not_match_regex", column | {"regex": regex}),
                ("column_value_lengths_to_equal", column | {"value": self.pick([2, 3, 4])}),
                ("column_value_lengths_to_be_between", column | {"min_value": 2, "max_value": self.pick([2, 4])}),
            ]
        )

    def on_pairs(self):
        first, second = self.comparable_columns()
        ignored = self.pick(["both_values_are_missing", "either_value_is_missing", "neither"])
        pair = {"column_A": first, "column_B": second, "ignore_row_if": ignored}
        options = [("column_pair_values_to_be_equal", pair)]
        if family_of(first) != "digits":
            options.append(("column_pair_values_a_to_be_greater_than_b", pair | {"or_equal": self.pick([True, False])}))
        if family_of(first) not in ("time", "zoned"):
            listed = [[self.value(first), self.value(second)] for _ in range(8)]
            options.append(("column_pair_values_to_be_in_set", pair | {"value_pairs_set": listed}))
        return self.pick(options)

    def on_several(self):
        ignored = {"ignore_row_if": self.pick(["all_values_are_missing", "any_value_is_missing", "never"])}
        numbers = [str(name) for name in self.rng.permutation(COLUMNS[:4])[:3]]
        alike = {"column_list": self.pick([numbers, self.comparable_columns()])} | ignored
        return self.pick(
            [
                ("multicolumn_sum_to_equal", {"column_list": numbers, "sum_total": self.pick([5, 6, 13])} | ignored),
                ("multicolumn_sum_to_equal", {"column_list": ["flag_old", "flag_new"], "sum_total": 1} | ignored),
                ("multicolumn_values_to_be_equal", alike),
                ("select_column_values_to_be_unique_within_record", alike),
            ]
        )


@pytest.fixture(scope="module")
def alone():
    """Run one rule in Great Expectations, with nothing of odlib's."""
    import great_expectations as gx

    context = gx.get_context(mode="ephemeral")
    context.variables.progress_bars = {"globally": False}
    rows = context.data_sources.add_pandas("p").add_dataframe_asset("a").add_batch_definition_whole_dataframe("b")

    def run(frame, rule):
        suite = gx.ExpectationSuite("suite", expectations=[json.loads(json.dumps(rule))])
        (result,) = rows.get_batch({"dataframe": frame}).validate(suite, result_format="COMPLETE").results
        assert result.result, (rule, result.exception_info)
        return result

    return run


@pytest.fixture(scope="module")
def trained():
    history = random_frame(np.random.default_rng(0), 300)
    history = history.drop(columns=[name for name in COLUMNS if name.endswith("new")])
    categories = [odd("code_old"), odd("digits_old")]
    history = history.rename(columns={name: odd(name) for name in COLUMNS})
    return odlib.fit(history, category=categories, method="iforest", missing="keep")


def write_suite(folder, *rules):
    (path := folder / "suite.json").write_text(json.dumps({"name": "suite", "expectations": rules}))
    return path


def partitions_of(path, rows):
    files = list(enumerate(list_files(str(path), datetime.date(2027, 1, 2))))
    segments = open_files(files, Location.from_url(path.parent / "spool"), ReadOptions(), ())
    return Plan.from_segments(segments, 1, rows).parts


@settings(max_examples=6, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6))
def test_the_same_rows_fail_in_a_frame_in_parquet_and_in_csv(alone, trained, tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    folder = tmp_path_factory.mktemp("agreement")
    frame = random_frame(rng, 40)
    night = frame.rename(columns={name: odd(name) for name in COLUMNS})
    night.to_parquet(folder / "night.parquet")
    night.to_csv(folder / "night.csv", index=False)
    files = {name: partitions_of(folder / name, 25) for name in ("night.parquet", "night.csv")}

    for rule in (RandomRules(rng).rule() for _ in range(12)):
        expected = sorted(alone(frame, rule).result.get("unexpected_index_list", []))
        suite = write_suite(folder, with_odd_names(rule))
        assert np.flatnonzero(trained.score(night, expectations=suite).rejected.notna()).tolist() == expected, rule
        for name, parts in files.items():
            batches = [
                each for part in parts for each in screen(part, trained.fitted.schema, rules_of(read_suite(suite)))
            ]
            rejected = np.concatenate([batch.rejections.mask for batch in batches])
            assert np.flatnonzero(rejected).tolist() == expected, (name, rule)


@settings(max_examples=3, phases=[Phase.generate])
@given(seed=st.integers(0, 10**6))
def test_a_suite_with_shares_has_the_same_verdicts(alone, trained, tmp_path_factory, seed):
    rng = np.random.default_rng(seed)
    folder = tmp_path_factory.mktemp("shares")
    frame = random_frame(rng, 40)
    frame.rename(columns={name: odd(name) for name in COLUMNS}).to_parquet(folder / "night.parquet")
    rules = [RandomRules(rng).rule() for _ in range(20)]
    for rule in rules:
        rule["kwargs"]["mostly"] = round(rng.uniform(0.1, 0.9), 2)
    ours = rules_of(read_suite(write_suite(folder, *map(with_odd_names, rules))))
    schema = trained.fitted.schema
    batches = [each for part in partitions_of(folder / "night.parquet", 15) for each in screen(part, schema, ours)]
    stats = sum((batch.validation_stats(schema) for batch in batches), ValidationStats())
    for rule, result in zip(rules, check_user_suite(stats, schema, ours, ()), strict=True):
        assert result.met == alone(frame, rule).success, (rule, result)


def test_no_name_or_value_is_evaluated(trained, tmp_path, monkeypatch):
    night = random_frame(np.random.default_rng(1), 40).rename(columns={name: odd(name) for name in COLUMNS})
    night[name := "a` == 1 or `b"] = ["') or True or ('", "other"] * 20
    condition = {"type": "comparison", "column": {"name": name}, "operator": "==", "parameter": night[name][0]}
    rule = {"type": "expect_column_values_to_be_null", "kwargs": {"column": "x", "row_condition": condition}}
    for owner, function in (pd.DataFrame, "query"), (pd.DataFrame, "eval"), (pd, "eval"):
        monkeypatch.delattr(owner, function)
    assert (
        trained.score(night, expectations=write_suite(tmp_path, rule)).rejected.notna().tolist() == [True, False] * 20
    )


def expect(ending, **arguments):
    return {"type": f"expect_{ending}", "kwargs": arguments}


def where(name, sign, parameter):
    """A rule that every row under this condition fails."""
    condition = {"type": "comparison", "column": {"name": name}, "operator": sign, "parameter": parameter}
    return expect("column_values_to_be_null", column="x", row_condition=condition)


def rejected_rows(frame, schema, rule, folder, partition_rows=None):
    """By the format that the frame is saved in."""
    frame.to_parquet(folder / "t.parquet")
    frame.to_csv(folder / "t.csv", index=False)
    rules = rules_of(read_suite(write_suite(folder, rule)))
    found = {}
    for ending in "parquet", "csv":
        parts = partitions_of(folder / f"t.{ending}", partition_rows)
        masks = [batch.rejections.mask for part in parts for batch in screen(part, schema, rules)]
        found[ending] = np.flatnonzero(np.concatenate(masks)).tolist()
    return found


GREATER = expect("column_pair_values_a_to_be_greater_than_b", column_A="a", column_B="b")


@pytest.mark.parametrize(
    ("cells", "rule", "in_parquet", "in_csv"),
    [
        # Text that a file stores as text is no number. A cell of a CSV may be either.
        ({"a": ["3", "4", "x"]}, where("a", "==", 3), [], [0]),
        ({"a": [3, 4, 5]}, where("a", "==", "3"), [], [0]),
        ({"a": ["10", "9", "b"], "b": ["9", "10", "a"]}, GREATER, [0], [1]),
        ({"a": ["", "NA", "b"]}, expect("column_values_to_not_be_null", column="a"), [], [0, 1]),
        ({"a": ["US", "NA", "b"]}, where("a", "==", "NA"), [1], [1]),
        # Great Expectations would raise on these.
        ({"a": ["3", "40", "4x"]}, expect("column_values_to_be_between", column="a", max_value=5), [1, 2], [1, 2]),
        ({"a": ["3", "40", "4x"]}, where("a", ">", 5), [1], [1]),
        ({"a": [10, 9, 1], "b": ["9", "10", "x"]}, GREATER, [1, 2], [1, 2]),
        ({"a": [datetime.date(2027, 1, day) for day in (1, 2, 3)]}, where("a", ">=", "2027-01-02"), [1, 2], [1, 2]),
        ({"a": np.array(["0001", "2027", "9999"], "datetime64[ms]")}, where("a", ">", "3000-01-01"), [2], [2]),
        # Neither a null beside it nor the way it is stored changes a value.
        ({"a": pd.array([2**62, 2**62 + 1, None])}, where("a", "==", 2**62), [0], [0]),
        ({"a": [Decimal("0.30"), Decimal("1.10"), Decimal("2.00")]}, where("a", "IN", [0.3, 1.1]), [0, 1], [0, 1]),
        ({"a": pd.Categorical([3, 4, None])}, where("a", "!=", 3), [1, 2], [1, 2]),
        ({"a": [None] * 3}, where("a", ">", "2027-01-01"), [], []),
        ({"a": TIMES[:3]}, where("a", "IN", ["2027-01-02 00:00:00"]), [2], [2]),
        ({"a": TIMES[:3].tz_localize("Asia/Tokyo")}, where("a", "<", "2027-01-01T04:00Z"), [0, 1], [0, 1]),
        ({"a": TIMES[:3]}, expect("column_values_to_match_regex", column="a", regex=" 00:00:00$"), [1], [1]),
        ({"a": TIMES[:3].time}, expect("column_values_to_match_regex", column="a", regex="^00:00:00$"), [1], [1]),
        ({"a": TIMES[:3].time}, where("a", "==", "12:30:00"), [1], [1]),
        ({"a": [1, 2, 3]}, expect("column_values_to_be_in_set", column="a", value_set=[]), [0, 1, 2], [0, 1, 2]),
        ({"a": [1, 2, 3]}, where("a", "==", [1, 3]), [0, 2], [0, 2]),
    ],
)
def test_cells_whose_type_is_in_doubt(tmp_path, cells, rule, in_parquet, in_csv):
    frame = pd.DataFrame({"x": 1.0, **cells})
    schema = Schema((Column("x", "number"),), (), {}, (), None, "auto")
    rule["kwargs"]["result_format"] = "BOOLEAN_ONLY"
    for partition_rows in 1, 3:
        assert rejected_rows(frame, schema, rule, tmp_path, partition_rows) == {"parquet": in_parquet, "csv": in_csv}


@pytest.mark.parametrize(
    ("zone", "written_in", "bound"),
    [
        (NO_ZONE, None, "2027-01-01T13:00+01:00"),
        ("Asia/Tokyo", None, "2027-01-01T03:00Z"),
        ("Asia/Tokyo", "Asia/Tokyo", "2027-01-01T12:00"),
        (SEVERAL_OFFSETS, "UTC", "2027-01-01T12:00"),
    ],
)
def test_a_rules_time_and_the_cells_are_read_on_one_clock(tmp_path, zone, written_in, bound):
    frame = pd.DataFrame({"x": 1.0, "at": pd.date_range("2027-01-01 11:00", periods=3, freq="h", tz=written_in)})
    schema = Schema((Column("x", "number"), Column("at", "timestamp", zone=zone)), (), {}, (), None, "auto")
    rule = expect("column_values_to_be_between", column="at", min_value=bound, max_value=bound)
    assert rejected_rows(frame, schema, rule, tmp_path) == {"parquet": [0, 2], "csv": [0, 2]}


@pytest.mark.parametrize("role", [None, "number", "boolean", "timestamp", "category"])
def test_a_columns_role_does_not_decide_which_cells_of_a_csv_are_null(alone, tmp_path, role):
    cells = ["1", "NA", "na", "NULL", "None", "#NA", "-1.#IND", "nan", "unknown", "?", "-", "\\N", " ", ""]
    frame = pd.DataFrame({"x": 1.0, "a": cells})
    schema = Schema((Column("x", "number"),), (Column("a", role),) if role else (), {}, (), None, "auto")
    for rule in (
        expect("column_values_to_not_be_null", column="a"),
        expect("column_value_lengths_to_equal", column="a", value=1),
        expect("column_values_to_be_in_set", column="a", value_set=["1"]),
    ):
        found = rejected_rows(frame, schema, rule, tmp_path)["csv"]
        assert found == alone(pd.read_csv(tmp_path / "t.csv"), rule).result["unexpected_index_list"], rule
