"""Running a user's rules on a batch, and gathering what the verdict on the whole night will need."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from odlib.tables.batches import Batch
from odlib.tables.cells import Levels, as_text
from odlib.tables.schema import Column, Kind, Rows, Schema
from odlib.validation.filtering import Rejections
from odlib.validation.rules import TEXT_RULES, Rule

_NANOSECOND_RANGE = 9.2e9  # seconds from 1970
_UNLISTED_KEPT = 20  # values outside a rule's set that are kept: one is enough to decide it


@dataclass(frozen=True)
class RuleCounts:
    """What one rule has seen."""

    considered: int = 0
    failed: int = 0
    total: float = 0.0
    values: frozenset[Any] = frozenset()  # the extremes, or the distinct values

    def __add__(self, other: "RuleCounts") -> "RuleCounts":
        sums = self.considered + other.considered, self.failed + other.failed, self.total + other.total
        return RuleCounts(*sums, self.values | other.values)


@dataclass(frozen=True)
class ValidationStats:
    """Counts and extremes that add up over batches and partitions."""

    read: int = 0
    causes: Counter[str] = field(default_factory=Counter)  # rejected rows
    counts_by_rule: tuple[RuleCounts, ...] = ()  # for each of the user's rules
    # (2, features): the least and greatest value among the kept rows. NaN if a required one was empty.
    extremes: np.ndarray | None = None
    empty: np.ndarray | int = 0  # for each feature, the rows without a usable value, rejected ones included

    @property
    def rejected(self) -> int:
        return self.causes.total()

    def __add__(self, other: "ValidationStats") -> "ValidationStats":
        both = self.counts_by_rule and other.counts_by_rule
        counts_by_rule = (
            tuple(map(RuleCounts.__add__, self.counts_by_rule, other.counts_by_rule))
            if both
            else self.counts_by_rule or other.counts_by_rule
        )
        known = [each for each in (self.extremes, other.extremes) if each is not None]
        extremes = np.stack([np.min(known, axis=0)[0], np.max(known, axis=0)[1]]) if known else None
        return ValidationStats(
            self.read + other.read, self.causes + other.causes, counts_by_rule, extremes, self.empty + other.empty
        )


def extremes_of(kept: Rows, schema: Schema) -> np.ndarray | None:
    if not kept.size:
        return None
    found = np.empty((2, len(schema.features)))
    for n, column in enumerate(schema.features):
        values = kept.values[column.name]
        if isinstance(values, Levels):
            found[:, n] = 0 if column.optional or values.codes.min() >= 0 else np.nan
        elif column.optional:
            found[:, n] = np.fmin.reduce(values, initial=0), np.fmax.reduce(values, initial=0)
        else:
            found[:, n] = values.min(), values.max()
    return found


def apply_rules(batch: Batch, schema: Schema, rules: Sequence[Rule], rejections: Rejections) -> tuple[RuleCounts, ...]:
    """Run the rules on every row as read, and reject the rows that break a critical row rule."""
    views = _Views(batch, schema)
    outcomes: dict[int, tuple[np.ndarray, int]] = {}
    for columns, numbers in _compatible(rules, views):
        from odlib.validation.engine import validate

        frame = pd.DataFrame({name: views.series(column)[0] for name, column in columns.items()}, copy=False)
        results = validate(frame, [comparable(rules[n], columns, views.narrow) for n in numbers], rows=True)
        for n, result in zip(numbers, results, strict=True):
            failed = np.zeros(batch.size, bool)
            failed[result.result.get("unexpected_index_list") or []] = True
            considered = (result.result.get("element_count") or 0) - (result.result.get("missing_count") or 0)
            # GX saw a cell that does not parse as empty, which most rules pass.
            unread = np.logical_or.reduce([views.series(columns[name])[1] for name in rules[n].targets]) & ~failed
            outcomes[n] = failed | unread, considered + int(unread.sum())
    counts_by_rule = []
    for n, rule in enumerate(rules):
        if n not in outcomes:
            counts_by_rule.append(_summary(rule, views) if rule.columns else RuleCounts())
            continue
        failed, considered = outcomes[n]
        if rule.rejects:
            rejections.add(failed, f"broke {rule.name}", batch.cells.get(rule.targets[0]))
        counts_by_rule.append(RuleCounts(considered, int(failed.sum())))
    return tuple(counts_by_rule)


def typed_columns(rule: Rule, schema: Schema) -> dict[str, Column]:
    """How a rule sees each column: as its own arguments imply, or else as training found it."""
    columns = {}
    for name in rule.columns:
        trained = schema.column(name)
        kind = _implied_kind(rule, trained) if name in rule.targets else None
        kind = kind or (trained.kind if trained else "category")
        columns[name] = replace(trained, kind=kind) if trained else Column(name, kind)
    return columns


def _implied_kind(rule: Rule, trained: Column | None) -> Kind | None:
    if rule.type in TEXT_RULES:
        return "category"
    bounds = [
        rule.arguments[key] for key in ("min_value", "max_value", "sum_total") if rule.arguments.get(key) is not None
    ]
    members = set(map(type, rule.arguments.get("value_set") or ()))
    if any(isinstance(bound, str) for bound in bounds):
        return "timestamp"
    if bounds or members:
        return "category" if str in members else "boolean" if members == {bool} else "number"
    return "number" if trained is None and "greater" in rule.type else None


def comparable(rule: Rule, columns: dict[str, Column], narrow: Collection[Column] = ()) -> dict[str, Any]:
    """The rule's JSON, with its values in the form that the cells have: times in UTC with no zone, and numbers rounded
    like a `narrow` column's, so that a stored 0.1 is at most 0.1."""
    arguments, target = dict(rule.arguments), columns.get(rule.arguments.get("column", ""))
    for key in "min_value", "max_value", "value_set":
        value = arguments.get(key)
        if target and target.kind == "timestamp" and isinstance(value, str):
            arguments[key] = pd.to_datetime(value, utc=True).tz_localize(None).to_pydatetime()
        elif target and target.kind == "category" and key == "value_set" and value:
            arguments[key] = list(map(str, value))
        elif target in narrow and value is not None:
            arguments[key] = np.clip(value, -3.4e38, 3.4e38).astype(np.float32).tolist()
    return rule.config | {"kwargs": arguments}


class _Views:
    """A batch's columns as pandas Series, each converted once."""

    def __init__(self, batch: Batch, schema: Schema) -> None:
        self.batch, self.schema = batch, schema
        self.narrow: set[Column] = set()  # those stored as float32
        self._made: dict[Column, tuple[pd.Series, np.ndarray]] = {}

    def series(self, column: Column) -> tuple[pd.Series, np.ndarray]:
        """The values, and the mask of cells that do not parse."""
        if column not in self._made:
            if column.kind == "category":
                text, bad = pc.utf8_trim_whitespace(as_text(self.batch.column(column.name))), None
                series = pc.if_else(pc.equal(text, ""), None, text).to_pandas()
            else:
                values, bad = column.read(self.batch)
                # GX compares any types but int64, float64 and nanoseconds one cell at a time, in Python.
                series = pd.Series(values, copy=False)
                if series.dtype == np.float32:
                    self.narrow.add(column)
                series = series if series.dtype == np.int64 else series.astype(np.float64)
                if column.kind == "timestamp":
                    milliseconds = (series.clip(-_NANOSECOND_RANGE, _NANOSECOND_RANGE) * 1000).round()
                    series = pd.to_datetime(milliseconds, unit="ms").astype("datetime64[ns]")
                elif column.kind == "boolean":
                    series = (series != 0).astype(object).where(series.notna(), None)
            self._made[column] = series, np.zeros(self.batch.size, bool) if bad is None else bad
        return self._made[column]


def _compatible(rules: Sequence[Rule], views: _Views) -> list[tuple[dict[str, Column], list[int]]]:
    """The row rules, in groups that type their columns alike and so can share one frame."""
    groups: list[tuple[dict[str, Column], list[int]]] = []
    for n, rule in enumerate(rules):
        if rule.scope in ("row", "share"):
            own = typed_columns(rule, views.schema)
            group = next((g for g in groups if all(g[0].get(name, c) == c for name, c in own.items())), None)
            if group is None:
                groups.append(group := ({}, []))
            group[0].update(own)
            group[1].append(n)
    return groups


def _summary(rule: Rule, views: _Views) -> RuleCounts:
    column = typed_columns(rule, views.schema)[rule.targets[0]]
    series = views.series(column)[0].dropna()
    if rule.scope == "distinct":
        seen, listed = (
            set(series.unique().tolist()),
            set(comparable(rule, {rule.targets[0]: column})["kwargs"].get("value_set") or ()),
        )
        return RuleCounts(len(series), values=frozenset([*(seen & listed), *sorted(seen - listed)[:_UNLISTED_KEPT]]))
    if not len(series):
        return RuleCounts()
    total = float(series.to_numpy().sum(dtype=np.float64)) if column.kind == "number" else np.nan
    return RuleCounts(len(series), total=total, values=frozenset((series.min(), series.max())))
