"""A user's suite as rules, each judged on single rows or on the whole night."""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pyarrow as pa

from odlib.errors import OdlibError, Unavailable, suggestion
from odlib.locations import Location
from odlib.tables.cells import read_timestamps
from odlib.tables.names import plain
from odlib.validation.conditions import condition_columns

# What a rule is judged on: each row, the share of rows that pass (`mostly`), a column's statistic, its distinct values,
# the number of rows, or the table's columns.
Scope = Literal["row", "share", "statistic", "distinct", "count", "columns"]


def _each(prefix: str, endings: str) -> list[str]:
    return [f"expect_{prefix}{ending}" for ending in endings.split()]


TEXT_RULES = [
    *_each("column_value_lengths_to_", "be_between equal"),
    *_each("column_values_to_", "match_regex match_regex_list not_match_regex not_match_regex_list"),
    *_each("column_values_to_", "match_strftime_format be_dateutil_parseable be_json_parseable match_json_schema"),
]
_ROW_RULES = [
    *TEXT_RULES,
    *_each("column_values_to_", "be_between be_in_set not_be_in_set be_null not_be_null"),
    *_each("column_pair_values_", "a_to_be_greater_than_b to_be_equal to_be_in_set"),
    *_each("multicolumn_", "sum_to_equal values_to_be_equal"),
    "expect_select_column_values_to_be_unique_within_record",
]
_NIGHT_RULES: dict[Scope, list[str]] = {
    "statistic": [f"expect_column_{statistic}_to_be_between" for statistic in ("min", "max", "sum", "mean")],
    "distinct": _each("column_distinct_values_to_", "be_in_set contain_set equal_set"),
    "count": _each("table_row_count_to_", "be_between equal"),
    "columns": [
        "expect_column_to_exist",
        *_each("table_column", "_count_to_be_between _count_to_equal s_to_match_set s_to_match_ordered_list"),
    ],
}
_TARGET_KEYS = "column", "column_A", "column_B"
# odlib selects the rows, names the batch and chooses the form of the result.
_NOT_PASSED_ON = "row_condition", "condition_parser", "batch_id", "result_format"
_SCOPES: dict[str, Scope] = {name: scope for scope, names in _NIGHT_RULES.items() for name in names}
_SCOPES |= dict.fromkeys(_ROW_RULES, "row")


@dataclass(frozen=True)
class Rule:
    config: dict[str, Any]  # as in the suite's JSON

    @property
    def type(self) -> str:
        return self.config["type"]

    @property
    def arguments(self) -> dict[str, Any]:
        return self.config["kwargs"]

    @property
    def scope(self) -> Scope:
        scope = _SCOPES[self.type]
        return "share" if scope == "row" and self.mostly < 1 else scope

    @property
    def mostly(self) -> float:
        mostly = self.arguments.get("mostly")
        return 1.0 if mostly is None else float(mostly)

    @property
    def condition(self) -> dict[str, Any] | None:
        return self.arguments.get("row_condition") or None

    @property
    def critical(self) -> bool:
        return str(self.config.get("severity") or "critical").lower() == "critical"

    @property
    def rejects(self) -> bool:
        """Whether a row that breaks it is rejected."""
        return self.scope == "row" and self.critical

    @property
    def targets(self) -> list[str]:
        """The columns that the rule is about."""
        named = [self.arguments[key] for key in _TARGET_KEYS if self.arguments.get(key)]
        return [*named, *(self.arguments.get("column_list") or ())]

    @property
    def columns(self) -> list[str]:
        """The columns that must be read to judge it."""
        in_condition = list(condition_columns(self.condition)) if self.condition else []
        if self.scope in ("count", "columns"):
            return []
        return list(dict.fromkeys([*self.targets, *in_condition]))

    @property
    def name(self) -> str:
        title = self.config.get("description") or (self.config.get("meta") or {}).get("name")
        call = f"{self.type}({', '.join(self.targets)})" if self.targets else self.type
        return f"{call} {title!r}" if title else call

    def on_columns(self, names: Sequence[str], values: dict[str, Any]) -> dict[str, Any]:
        """The rule for Great Expectations to run: with no condition, and these targets and values for its own."""
        arguments = {key: value for key, value in self.arguments.items() if key not in _NOT_PASSED_ON}
        if "column_list" in arguments:
            arguments["column_list"] = list(names)
        else:
            arguments.update(zip((key for key in _TARGET_KEYS if key in arguments), names, strict=True))
        return self.config | {"kwargs": arguments | values}


def rules_of(suite: str | None, label: str | None = None, present: Sequence[str] | None = None) -> tuple[Rule, ...]:
    """The rules in a suite's JSON. Those about the label are dropped if it is not among the `present` columns."""
    rules = tuple(Rule(config) for config in json.loads(suite)["expectations"]) if suite else ()
    if not rules or label is None or present is None or _is_among(label, present):
        return rules
    return tuple(rule for rule in rules if not _is_among(label, [*rule.targets, *rule.columns]))


def _is_among(name: str, names: Sequence[str]) -> bool:
    return plain(name) in map(plain, names)


def read_suite(url: str) -> str:
    """The text of a user's suite, once every rule in it is known to be one that can be judged."""
    location = Location.from_url(url)
    try:
        text = location.read().decode("utf-8-sig")
        rules = rules_of(text)
        shaped = all(isinstance(rule.type, str) and isinstance(rule.arguments, dict) for rule in rules)
    except Unavailable:
        raise
    except OSError as error:
        raise OdlibError(f"Cannot read the suite {location}: {error.strerror or 'there is no such file'}.") from None
    except ValueError as error:
        raise OdlibError(f"The suite {location} is not valid JSON: {error}.") from None
    except KeyError, TypeError:
        shaped = False
    if not shaped or not text:
        raise OdlibError(
            f"{location} is not a Great Expectations suite. It needs a list of 'expectations', each with a 'type' and "
            "'kwargs', as in a model's suite.json."
        )
    for rule in rules:
        _check(rule)
    return text


def _check(rule: Rule) -> None:
    from odlib.validation.engine import expectation, expectation_types

    known = expectation_types()
    if rule.type not in known:
        raise OdlibError(f"Great Expectations has no {rule.type!r}.{suggestion(rule.type, known)}")
    if rule.type not in _SCOPES:
        why = (
            "the model's schema already rules the types"
            if "type" in rule.type
            else "it cannot be judged over a whole night from its partitions"
        )
        raise OdlibError(f"The suite cannot hold {rule.name}: {why}. Remove it, or check it before odlib runs.")
    if rule.condition and rule.scope not in ("row", "share"):
        raise OdlibError(f"{rule.name} is judged over the whole night, so it cannot have a row_condition.")
    if any(isinstance(value, dict) and "$PARAMETER" in value for value in rule.arguments.values()):
        raise OdlibError(f"{rule.name} has a suite parameter, and odlib has no value for it. Write the value in.")
    if rule.scope not in ("count", "columns") and not rule.columns:
        raise OdlibError(f"{rule.name} names no column.")
    for key in "min_value", "max_value":
        bound = rule.arguments.get(key)
        if isinstance(bound, str) and not _is_time(bound):
            raise OdlibError(
                f"{rule.name} has the bound {bound!r}. Write a number without quotes, or an ISO 8601 time."
            )
    expectation(rule.config)


def _is_time(text: str) -> bool:
    seconds, _ = read_timestamps(pa.array([text]))
    return not np.isnan(seconds[0])
