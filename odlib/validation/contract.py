"""The data contract: the suite generated at training, the user's own, and the verdict on a whole table."""

import json
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from odlib.tables.names import positions
from odlib.tables.schema import Schema
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts, ValidationStats, comparable, typed_columns


@dataclass(frozen=True)
class Finding:
    """A rule that the table as a whole did not meet."""

    rule: str
    critical: bool
    detail: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.detail}"


def generated_rules(schema: Schema) -> list[dict[str, Any]]:
    """What any table must meet. No range or list of levels is learned: unusual rows are the ones being looked for."""
    rules = [("expect_table_columns_to_match_set", {"column_set": list(schema.names), "exact_match": False})]
    finite = {"min_value": -sys.float_info.max, "max_value": sys.float_info.max}
    for column in schema.features:
        if not column.optional:
            rules.append(("expect_column_values_to_not_be_null", {"column": column.name}))
        if column.kind == "number":
            rules.append(("expect_column_values_to_be_between", {"column": column.name, **finite}))
    return [{"type": name, "kwargs": arguments} for name, arguments in rules]


def generated_suite(schema: Schema, learned_rules: Sequence[dict[str, Any]] = ()) -> str:
    from odlib.validation.engine import suite_json

    return json.dumps(suite_json("odlib", [*generated_rules(schema), *learned_rules]), indent=1)


def check_table_rules(
    validation_stats: ValidationStats, schema: Schema, rules: Sequence[Rule], columns: Sequence[str]
) -> list[Finding]:
    """The rules that the table fails. GX judges each on a small frame that stands for all the rows."""
    from odlib.validation.engine import validate

    findings = [] if validation_stats.extremes is None else list(_judge_generated(validation_stats.extremes, schema))
    for rule, rule_counts in zip(rules, validation_stats.counts_by_rule or [RuleCounts()] * len(rules), strict=True):
        if rule.scope in ("row", "share"):
            if (
                not rule.rejects
                and rule_counts.failed
                and (rule_counts.considered - rule_counts.failed) / rule_counts.considered < rule.mostly
            ):
                findings.append(
                    Finding(rule.name, rule.critical, f"{rule_counts.failed:,} of {rule_counts.considered:,} rows fail")
                )
            continue
        frame = _stand_in(rule, rule_counts, validation_stats.read, columns)
        (result,) = validate(frame, [comparable(rule, typed_columns(rule, schema))])
        if not result.success:
            observed = (result.result or {}).get("observed_value")
            detail = "not met" if observed is None else f"observed {str(observed)[:200]}"
            findings.append(Finding(rule.name, rule.critical, detail))
    return findings


def _judge_generated(extremes: np.ndarray, schema: Schema) -> Iterator[Finding]:
    """The generated rules hold for every kept row exactly if they hold for each column's least and greatest value, so
    GX checks the filter's work without reading the rows again. It takes milliseconds for a rule, whatever its size, so
    the columns that share one are stacked and checked together."""
    from odlib.validation.engine import validate

    places = {name: n for n, name in enumerate(schema.names)}
    alike: dict[str, list[Rule]] = {}
    for rule in (rule for rule in map(Rule, generated_rules(schema)) if rule.targets):
        alike.setdefault(rule.type, []).append(rule)
    for rules in alike.values():
        stacked = pd.DataFrame({"stacked": extremes.T[[places[rule.targets[0]] for rule in rules]].ravel()})
        (result,) = validate(stacked, [rules[0].config | {"kwargs": rules[0].arguments | {"column": "stacked"}}], True)
        for n in sorted({row // 2 for row in result.result["unexpected_index_list"]}):
            yield Finding(rules[n].name, True, "a row that was kept breaks it")


def _stand_in(rule: Rule, rule_counts: RuleCounts, rows: int, columns: Sequence[str]) -> pd.DataFrame:
    if rule.scope == "count":
        return pd.DataFrame(index=pd.RangeIndex(rows))
    if rule.scope == "columns":
        named = tuple(dict.fromkeys([*rule.targets, *(rule.arguments.get("column_set") or ())]))
        spelling = {n: name for name, n in positions(named, tuple(columns)).items()}
        return pd.DataFrame(columns=[spelling.get(n, name) for n, name in enumerate(columns)])
    values = sorted(rule_counts.values)
    if rule_counts.considered and "_sum_" in rule.type:
        values = [rule_counts.total]
    elif rule_counts.considered and "_mean_" in rule.type:
        values = [rule_counts.total / rule_counts.considered]
    return pd.DataFrame({rule.targets[0]: values or np.empty(0)})


def columns_to_read(schema: Schema, rules: Sequence[Rule], *more: str | None) -> tuple[str, ...]:
    """The features, the columns that the rules need, and any more, each once and spelled as in training."""
    needed = (column.name for rule in rules for column in typed_columns(rule, schema).values())
    return tuple(dict.fromkeys([*schema.names, *needed, *(name for name in more if name is not None)]))
