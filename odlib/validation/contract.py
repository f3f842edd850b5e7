"""The data contract: the suite generated at training, the user's own, and the verdict on a whole table."""

import json
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from odlib.tables.names import positions
from odlib.tables.schema import Schema
from odlib.validation.evidence import Evidence, Tally, in_utc, typed_columns
from odlib.validation.rules import Rule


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


def generated_suite(schema: Schema) -> str:
    from odlib.validation.engine import suite_json

    return json.dumps(suite_json("odlib", generated_rules(schema)), indent=1)


def judge(evidence: Evidence, schema: Schema, rules: Sequence[Rule], columns: Sequence[str]) -> list[Finding]:
    """The rules that the table fails. GX judges each on a small frame that stands for all the rows.

    The generated rules hold for every kept row exactly if they hold for each column's least and greatest value, so
    GX checks the filter's work on every row without reading the rows again.
    """
    from odlib.validation.engine import validate

    findings = []
    if evidence.extremes is not None:
        generated = generated_rules(schema)
        results = validate(pd.DataFrame(evidence.extremes, columns=list(schema.names)), generated)
        failed = (Rule(config) for config, result in zip(generated, results, strict=True) if not result.success)
        findings += [Finding(rule.name, True, "a row that was kept breaks it") for rule in failed]
    for rule, tally in zip(rules, evidence.tallies or [Tally()] * len(rules), strict=True):
        if rule.scope in ("row", "share"):
            rejects = rule.scope == "row" and rule.critical
            if not rejects and tally.failed and (tally.considered - tally.failed) / tally.considered < rule.mostly:
                findings.append(
                    Finding(rule.name, rule.critical, f"{tally.failed:,} of {tally.considered:,} rows fail")
                )
            continue
        frame = _stand_in(rule, tally, evidence.read, columns)
        (result,) = validate(frame, [in_utc(rule, typed_columns(rule, schema))])
        if not result.success:
            observed = (result.result or {}).get("observed_value")
            detail = "not met" if observed is None else f"observed {str(observed)[:200]}"
            findings.append(Finding(rule.name, rule.critical, detail))
    return findings


def _stand_in(rule: Rule, tally: Tally, rows: int, columns: Sequence[str]) -> pd.DataFrame:
    if rule.scope == "count":
        return pd.DataFrame(index=pd.RangeIndex(rows))
    if rule.scope == "columns":
        named = tuple(dict.fromkeys([*rule.targets, *(rule.arguments.get("column_set") or ())]))
        spelling = {n: name for name, n in positions(named, tuple(columns)).items()}
        return pd.DataFrame(columns=[spelling.get(n, name) for n, name in enumerate(columns)])
    values = sorted(tally.values)
    if tally.considered and "_sum_" in rule.type:
        values = [tally.total]
    elif tally.considered and "_mean_" in rule.type:
        values = [tally.total / tally.considered]
    return pd.DataFrame({rule.targets[0]: values or np.empty(0)})


def columns_to_read(schema: Schema, rules: Sequence[Rule], *more: str | None) -> tuple[str, ...]:
    """The features, the columns that the rules need, and any more, each once and spelled as in training."""
    needed = (column.name for rule in rules for column in typed_columns(rule, schema).values())
    return tuple(dict.fromkeys([*schema.names, *needed, *(name for name in more if name is not None)]))
