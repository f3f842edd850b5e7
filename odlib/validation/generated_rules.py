"""The rules that follow from a model's schema, and running generated rules on a sample of rows.

Great Expectations takes milliseconds for a rule, however few the rows. So the columns of all rules of one type are
stacked and checked together, and a thousand columns cost about as much as ten.
"""

import sys
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from odlib.tables.schema import Schema
from odlib.validation.row_sample import RowSample
from odlib.validation.rules import Rule
from odlib.validation.statistics import RuleCounts

NOT_NULL = "expect_column_values_to_not_be_null"
BETWEEN = "expect_column_values_to_be_between"
IN_SET = "expect_column_values_to_be_in_set"


def schema_rules(schema: Schema) -> list[dict[str, Any]]:
    """What every row must meet to be scored. Planning and the filter enforce these."""
    columns_exist = {"column_set": list(schema.names), "exact_match": False}
    rules = [{"type": "expect_table_columns_to_match_set", "kwargs": columns_exist}]
    finite = {"min_value": -sys.float_info.max, "max_value": sys.float_info.max}
    for column in schema.features:
        if not column.optional:
            rules.append({"type": NOT_NULL, "kwargs": {"column": column.name}})
        if column.kind == "number":
            rules.append({"type": BETWEEN, "kwargs": {"column": column.name, **finite}})
    return rules


def count_failures(rules: Sequence[Rule], sample: RowSample, schema: Schema) -> list[RuleCounts]:
    """For each generated rule on a column, the sampled rows that it considers and those that fail it."""
    numbers = sample.numbers_by_name(schema)
    texts = sample.texts_by_name(schema)
    by_type: dict[str, list[int]] = defaultdict(list)
    for place, rule in enumerate(rules):
        by_type[rule.type].append(place)

    counts = [RuleCounts()] * len(rules)
    for rule_type, places in by_type.items():
        alike = [rules[place] for place in places]
        cells = np.stack([numbers[rule.targets[0]] for rule in alike])  # (rules, rows)
        if rule_type == NOT_NULL:
            considered = np.full(len(alike), sample.rows)
            failed = _count_nulls(cells)
        else:
            considered = np.count_nonzero(~np.isnan(cells), axis=1)
            failed = _count_out_of_bounds(alike, cells) if rule_type == BETWEEN else _count_unlisted(alike, texts)
        for place, rows, failures in zip(places, considered.tolist(), failed.tolist(), strict=True):
            counts[place] = RuleCounts(rows, failures)
    return counts


def _count_nulls(cells: np.ndarray) -> np.ndarray:
    failing = _positions_that_break({"cell": cells.ravel()}, NOT_NULL, column="cell")
    return np.bincount(failing // cells.shape[1], minlength=len(cells))


def _count_out_of_bounds(rules: Sequence[Rule], cells: np.ndarray) -> np.ndarray:
    """Each rule has its own bounds, so a cell is compared with the nearest value within them."""
    lows = np.array([rule.arguments.get("min_value", -np.inf) for rule in rules])
    highs = np.array([rule.arguments.get("max_value", np.inf) for rule in rules])
    nearest = cells.clip(lows[:, None], highs[:, None])
    columns = {"cell": cells.ravel(), "nearest": nearest.ravel()}
    failing = _positions_that_break(
        columns, "expect_column_pair_values_to_be_equal", column_A="cell", column_B="nearest"
    )
    return np.bincount(failing // cells.shape[1], minlength=len(cells))


def _count_unlisted(rules: Sequence[Rule], texts: dict[str, np.ndarray]) -> np.ndarray:
    """Each distinct cell is checked once, marked with its rule's place so that the sets stay apart."""
    allowed: list[str] = []
    distinct: list[str] = []
    owners: list[int] = []
    rows: list[int] = []
    for place, rule in enumerate(rules):
        members = rule.arguments["value_set"]
        as_numbers = not isinstance(members[0], str)
        allowed += [f"{place} {float(member) if as_numbers else member}" for member in members]
        codes, levels = pd.factorize(texts[rule.targets[0]])
        if as_numbers:
            levels = pd.to_numeric(levels, errors="coerce").astype(np.float64)
        distinct += [f"{place} {level}" for level in levels.tolist()]
        owners += [place] * len(levels)
        rows += np.bincount(codes[codes >= 0], minlength=len(levels)).tolist()
    failing = _positions_that_break({"cell": pd.array(distinct, "str")}, IN_SET, column="cell", value_set=allowed)
    return np.bincount(np.array(owners, int)[failing], np.array(rows)[failing], len(rules)).astype(int)


def _positions_that_break(columns: dict[str, Any], rule_type: str, **arguments: Any) -> np.ndarray:
    from odlib.validation.engine import failing_rows, validate

    frame = pd.DataFrame(columns, copy=False)
    (result,) = validate(frame, [{"type": rule_type, "kwargs": arguments}], [rule_type], list_rows=True)
    return np.array(failing_rows(result), int)
