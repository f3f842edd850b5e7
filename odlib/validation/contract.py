"""The data contract: the suite generated at training, the user's own, and their results on a whole table."""

import json
import math
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
import pandas as pd

from odlib.errors import listing
from odlib.tables.names import positions
from odlib.tables.schema import Schema
from odlib.validation.generated_rules import IN_SET, NOT_NULL, count_failures, schema_rules
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts, ValidationStats
from odlib.validation.user_rules import schema_spelling

Source = Literal["schema", "learned", "user"]
Effect = Literal["none", "rejects rows", "warning", "refusal"]


@dataclass(frozen=True)
class RuleResult:
    """How a table as a whole fared under one rule."""

    rule: str
    source: Source
    met: bool
    effect: Effect
    detail: str

    def __str__(self) -> str:
        return f"{self.rule}: {self.detail}"


def generated_suite(schema: Schema, learned_rules: Sequence[dict[str, Any]] = ()) -> str:
    from odlib.validation.engine import suite_json

    return json.dumps(suite_json("odlib", [*schema_rules(schema), *learned_rules]), indent=1)


def check_generated_suite(
    stats: ValidationStats, schema: Schema, learned_rules: Sequence[dict[str, Any]]
) -> list[RuleResult]:
    """The results on the sampled rows. None of them refuses a night."""
    if stats.sample is None or not stats.sample.rows:
        return []
    # Planning has already stopped any table that lacks a column.
    on_columns = [config for config in schema_rules(schema) if "column" in config["kwargs"]]
    rules = [Rule(config) for config in (*on_columns, *learned_rules)]
    results = []
    for rule, counts in zip(rules, count_failures(rules, stats.sample, schema), strict=True):
        met = _meets_share(rule, counts)
        effect: Effect = "none"
        if rule.critical and not met and schema.missing != "keep":
            effect = "rejects rows"
        elif not rule.critical and _is_beyond_chance(rule, counts):
            effect = "warning"
        rows = "rows" if stats.sample.end <= stats.sample.size else "sampled rows"
        detail = f"{counts.failed:,} of {counts.considered:,} {rows} fail"
        results.append(RuleResult(_in_words(rule), "schema" if rule.critical else "learned", met, effect, detail))
    return results


def _in_words(rule: Rule) -> str:
    """A generated rule, for readers who did not write it."""
    arguments = rule.arguments
    if rule.type == NOT_NULL:
        demand = "has a value"
    elif rule.type == IN_SET:
        demand = f"is one of {listing([str(level)[:40] for level in arguments['value_set']], 5)}"
    elif "max_value" not in arguments:
        demand = "is not negative"
    elif arguments["max_value"] == sys.float_info.max:
        demand = "is finite"
    else:
        demand = f"is between {arguments['min_value']:,.12g} and {arguments['max_value']:,.12g}"
    share = f" in {rule.mostly:.0%} of rows" if rule.mostly < 1 else ""
    return f"Expected that {rule.targets[0]!r} {demand}{share}"


def _meets_share(rule: Rule, counts: RuleCounts) -> bool:
    return not counts.failed or (counts.considered - counts.failed) / counts.considered >= rule.mostly


def _is_beyond_chance(rule: Rule, counts: RuleCounts) -> bool:
    """On a small night, an outlier or two are enough to miss a share. That is no news about the feed."""
    allowed = (1 - rule.mostly) * counts.considered
    return counts.failed > allowed + 3 * math.sqrt(allowed * rule.mostly) + 2


def check_user_suite(
    stats: ValidationStats, schema: Schema, rules: Sequence[Rule], columns: Sequence[str]
) -> list[RuleResult]:
    """The results on all the rows of a table that has these `columns`."""
    results = []
    for rule, counts in zip(rules, stats.counts_by_rule or [RuleCounts()] * len(rules), strict=True):
        if rule.scope in ("row", "share"):
            met = _meets_share(rule, counts)
            detail = f"{counts.failed:,} of {counts.considered:,} rows fail"
        else:
            met, detail = _check_table_rule(rule, counts, stats.read, columns)
        results.append(RuleResult(rule.name, "user", met, "none" if met else _effect_of_failing(rule), detail))
    return results


def _effect_of_failing(rule: Rule) -> Effect:
    if rule.rejects:
        return "rejects rows"
    return "refusal" if rule.critical else "warning"


def _check_table_rule(rule: Rule, counts: RuleCounts, rows: int, columns: Sequence[str]) -> tuple[bool, str]:
    """Whether it is met, and what was observed. Great Expectations judges a small frame that stands for the table."""
    from odlib.validation.engine import validate

    config = rule.on_columns(rule.targets, counts.arguments)
    is_sum = "_sum_" in rule.type  # a sum of no values is 0
    if rule.scope == "statistic" and not (counts.considered or is_sum):
        return False, "the column has no values"
    (result,) = validate(_stand_in(rule, counts, rows, columns), [config], [rule.name])
    observed = (result.result or {}).get("observed_value")
    if observed is None:
        return bool(result.success), "met" if result.success else "not met"
    return bool(result.success), f"observed {str(observed)[:200]}"


def _stand_in(rule: Rule, counts: RuleCounts, rows: int, columns: Sequence[str]) -> pd.DataFrame:
    if rule.scope == "count":
        return pd.DataFrame(index=pd.RangeIndex(rows))
    if rule.scope == "columns":
        named = tuple(dict.fromkeys([*rule.targets, *(rule.arguments.get("column_set") or ())]))
        spelling = {place: name for name, place in positions(named, tuple(columns)).items()}
        return pd.DataFrame(columns=[spelling.get(place, name) for place, name in enumerate(columns)])
    values = sorted(counts.values, key=str)
    if "_sum_" in rule.type:
        values = [counts.total]
    elif "_mean_" in rule.type:
        values = [counts.total / counts.considered]
    return pd.DataFrame({rule.targets[0]: values or np.empty(0)})


def columns_to_read(schema: Schema, rules: Sequence[Rule], *more: str | None) -> tuple[str, ...]:
    """The features, the columns that the rules need, and any more, each once and spelled as in training."""
    for_rules = [schema_spelling(name, schema) for rule in rules for name in rule.columns]
    others = [name for name in more if name is not None]
    return tuple(dict.fromkeys([*schema.names, *for_rules, *others]))
