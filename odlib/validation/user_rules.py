"""Running a user's rules on a batch of rows as read."""

import json
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from odlib.tables.batches import Batch
from odlib.tables.schema import Schema
from odlib.validation.clearing import plainly_passing
from odlib.validation.conditions import rows_meeting
from odlib.validation.filtering import Rejections
from odlib.validation.operands import view_for_bounds, view_for_values, views_for_equality, views_for_order
from odlib.validation.rules import TEXT_RULES, Rule
from odlib.validation.statistics import RuleCounts
from odlib.validation.views import View, Views

_BOUNDS = "min_value", "max_value"
_UNLISTED_KEPT = 20  # values outside a rule's set that are kept: one is enough to decide it
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class _BoundRule:
    """A rule with a view of each of its targets, and its values in the form that those views have."""

    rule: Rule
    targets: Sequence[View]
    values: dict[str, Any]  # the arguments that replace the rule's own


@dataclass(frozen=True)
class _Outcome:
    failed: np.ndarray  # a mask over the batch
    considered: int


def apply_rules(batch: Batch, schema: Schema, rules: Sequence[Rule], rejections: Rejections) -> tuple[RuleCounts, ...]:
    """Run the rules on every row, and reject the rows that break a critical row rule."""
    views = Views(batch, schema)
    outcomes = _run_row_rules(rules, views)
    counts_by_rule = []
    for number, rule in enumerate(rules):
        if number in outcomes:
            outcome = outcomes[number]
            failures = int(np.count_nonzero(outcome.failed))
            counts_by_rule.append(RuleCounts(outcome.considered, failures))
            if rule.rejects and failures:
                cells = batch.cells.get(schema_spelling(rule.targets[0], schema))
                rejections.add(outcome.failed, f"broke {rule.name}", cells)
        elif rule.columns:
            counts_by_rule.append(_summarise(_bind(rule, views)))
        else:
            counts_by_rule.append(RuleCounts())
    return tuple(counts_by_rule)


def schema_spelling(name: str, schema: Schema) -> str:
    trained = schema.column(name)
    return trained.name if trained else name


def _run_row_rules(rules: Sequence[Rule], views: Views) -> dict[int, _Outcome]:
    """By the rule's number. Rules with the same condition share their calls of Great Expectations."""
    by_condition: dict[str, list[int]] = defaultdict(list)
    for number, rule in enumerate(rules):
        if rule.scope in ("row", "share"):
            by_condition[json.dumps(rule.condition)].append(number)
    outcomes: dict[int, _Outcome] = {}
    for numbers in by_condition.values():
        condition = rules[numbers[0]].condition
        selected = rows_meeting(condition, views) if condition else np.ones(views.batch.size, bool)
        outcomes |= _run_on_rows({number: _bind(rules[number], views) for number in numbers}, selected)
    return outcomes


def _run_on_rows(bound_rules: dict[int, _BoundRule], selected: np.ndarray) -> dict[int, _Outcome]:
    """Of a simple rule, Great Expectations judges only the rows that do not plainly pass."""
    on_all_rows = {}
    on_doubtful_rows = {}
    doubtful = np.zeros(len(selected), bool)
    for number, bound in bound_rules.items():
        passing = plainly_passing(bound.rule.type, bound.rule.arguments | bound.values, bound.targets[0].values)
        if passing is None:
            on_all_rows[number] = bound
        elif not passing.all():
            on_doubtful_rows[number] = bound
            doubtful |= ~passing

    all_pass = _Outcome(np.zeros(len(selected), bool), int(np.count_nonzero(selected)))
    outcomes = dict.fromkeys(bound_rules, all_pass)
    outcomes |= _judge(on_all_rows, selected, cleared=0)
    outcomes |= _judge(on_doubtful_rows, selected & doubtful, cleared=int(np.count_nonzero(selected & ~doubtful)))
    return outcomes


def _judge(bound_rules: dict[int, _BoundRule], selected: np.ndarray, cleared: int) -> dict[int, _Outcome]:
    """One call of Great Expectations, unless it has nothing to judge. So many `cleared` rows have passed already."""
    if not (bound_rules and selected.any()):
        return {}
    from odlib.validation.engine import failing_rows, validate

    # Great Expectations gets names of ours, since two rules may see one column in different forms.
    columns: dict[str, pd.Series] = {}
    renamed = []
    for bound in bound_rules.values():
        aliases = _add_columns(columns, bound.targets)
        renamed.append(bound.rule.on_columns(aliases, bound.values))
    frame = pd.DataFrame(columns, copy=False)
    if not selected.all():
        frame = frame[selected]
    results = validate(frame, renamed, [bound.rule.name for bound in bound_rules.values()], list_rows=True)

    outcomes = {}
    for (number, bound), result in zip(bound_rules.items(), results, strict=True):
        failed = np.zeros(len(selected), bool)
        failed[failing_rows(result)] = True
        considered = len(frame) - (result.result.get("missing_count") or 0)
        # Great Expectations saw a cell that does not parse as null, which most rules skip. It breaks the rule.
        for view in bound.targets:
            if view.unreadable is not None:
                skipped = view.unreadable & selected & ~failed
                considered += int(skipped.sum())
                failed |= skipped
        outcomes[number] = _Outcome(failed, cleared + min(considered, len(frame)))
    return outcomes


def _add_columns(columns: dict[str, pd.Series], targets: Sequence[View]) -> list[str]:
    """The name in `columns` of each of one rule's targets, added if it is new.

    Rules share a column, so that Great Expectations finds its nulls once. Two targets of one rule may not.
    """
    aliases: list[str] = []
    for view in targets:
        shared = [alias for alias, values in columns.items() if values is view.values and alias not in aliases]
        alias = shared[0] if shared else f"column {len(columns)}"
        columns[alias] = view.values
        aliases.append(alias)
    return aliases


def _bind(rule: Rule, views: Views) -> _BoundRule:
    names = rule.targets
    arguments = rule.arguments
    if rule.type in TEXT_RULES:
        return _BoundRule(rule, [views.text(names[0])], {})
    if rule.type.endswith("_null"):
        return _BoundRule(rule, [View(views.stored(names[0]).values)], {})
    if rule.type.endswith("_between"):
        bounds = {key: arguments[key] for key in _BOUNDS if arguments.get(key) is not None}
        view = view_for_bounds(views, names[0], list(bounds.values()))
        literals = {key: _literal(view, bound) for key, bound in bounds.items()}
        # Great Expectations takes bounds as floats, and compares narrower types one cell at a time.
        return _BoundRule(rule, [view if view.read_time else _as_float64(view)], literals)
    if rule.type == "expect_column_pair_values_to_be_in_set":
        return _bind_pairs(rule, views)
    if rule.type.endswith("_set"):
        members = arguments.get("value_set") or []
        view = view_for_values(views, names[0], members, ordered=False)
        literals = {"value_set": [_literal(view, member) for member in members]} if members else {}
        return _BoundRule(rule, [view], literals)
    if rule.type == "expect_multicolumn_sum_to_equal":
        return _BoundRule(rule, [views.numbers(name) for name in names], {})
    if rule.type == "expect_column_pair_values_a_to_be_greater_than_b":
        return _BoundRule(rule, views_for_order(views, *names), {})
    return _BoundRule(rule, views_for_equality(views, names), {})


def _bind_pairs(rule: Rule, views: Views) -> _BoundRule:
    pairs = rule.arguments["value_pairs_set"]
    name_a, name_b = rule.targets
    view_a = view_for_values(views, name_a, [a for a, _ in pairs], ordered=False)
    view_b = view_for_values(views, name_b, [b for _, b in pairs], ordered=False)
    literals = [(_literal(view_a, a), _literal(view_b, b)) for a, b in pairs]
    return _BoundRule(rule, [view_a, view_b], {"value_pairs_set": literals})


def _literal(view: View, value: Any) -> Any:
    """Numbers are rounded like a float32 column's own, so that a stored 0.1 is at most 0.1."""
    if view.values.dtype == np.float32 and isinstance(value, int | float) and abs(value) <= _LARGEST_FLOAT32:
        return float(np.float32(value))
    return view.literal(value)


def _as_float64(view: View) -> View:
    if view.values.dtype in (np.float64, np.int64):
        return view
    return View(view.values.astype(np.float64), view.unreadable)


def _summarise(bound: _BoundRule) -> RuleCounts:
    """What a rule on the whole night needs of one batch."""
    present = bound.targets[0].values.dropna()
    if not len(present):
        return RuleCounts()
    if bound.rule.scope == "distinct":
        seen = set(present.unique().tolist())
        listed = set(bound.values.get("value_set", ()))
        unlisted = sorted(seen - listed, key=str)[:_UNLISTED_KEPT]
        return RuleCounts(len(present), values=frozenset([*(seen & listed), *unlisted]), arguments=bound.values)
    total = float(present.to_numpy().sum(dtype=np.float64)) if present.dtype.kind in "if" else np.nan
    extremes = frozenset([present.min(), present.max()])
    return RuleCounts(len(present), total=total, values=extremes, arguments=bound.values)
