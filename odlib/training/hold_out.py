"""Choosing how rows are held out, so that they are to the model what later rows will be."""

from dataclasses import dataclass

import numpy as np

from odlib.options import FitOptions, TableOptions
from odlib.stats.splitters import LaterRows, Splitter, StratifiedFolds
from odlib.tables.schema import Column, Schema
from odlib.training.copies import copy_groups
from odlib.training.entity_key import find_key
from odlib.training.sampling import Sample
from odlib.training.time_column import TimeColumn, find_time, later_rows, time_candidates

_MOST_CONTEXT_KEYS = 16  # columns that are no features, and are read in case one is an entity's key
_UNITS = {"d": 86_400, "h": 3600, "m": 60, "s": 1}


@dataclass(frozen=True)
class HoldOut:
    splitter: Splitter
    description: str | None = None  # None without labels
    times: np.ndarray | None = None
    # With an entity's key: its column, and the rows whose key is held out whole, as a new one would be.
    key: str | None = None
    has_new_key: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def context_columns(schema: Schema, options: TableOptions) -> tuple[Column, ...]:
    """The columns that are no features, but may be the time or an entity's key."""
    times = [column for column in time_candidates(schema, options) if column in schema.others]
    if schema.label is None:
        return tuple(times)
    keys = [column for column in schema.others if column.kind in ("category", "number")]
    keys = [column for column in keys if column.name != schema.label and column not in times]
    ids_first = sorted(keys, key=lambda column: column.name not in schema.ids)
    return *times, *ids_first[:_MOST_CONTEXT_KEYS]


def choose_hold_out(sample: Sample, schema: Schema, targets: np.ndarray | None, options: FitOptions) -> HoldOut:
    """Later rows where there is a time, or else random folds. `targets` is 1 for an outlier, 0, or NaN if unknown."""
    time = find_time(sample, schema, options)
    times = time.times if time else None
    if targets is None:
        return HoldOut(StratifiedFolds(), times=times)
    warnings = []
    if time:
        delay = options.label_delay.total_seconds() if options.label_delay else 0.0
        if splitter := later_rows(time, sample.weights, targets, delay):
            if splitter.gap < delay:
                warnings.append(
                    f"The table is too short for a gap of {_duration(delay)} before the held-out rows, so later rows "
                    "may get less than is printed. Train on a longer period."
                )
            return HoldOut(splitter, describe_later_rows(splitter, time, sample), times, warnings=tuple(warnings))
        warnings.append(
            f"By {time.column.name!r}, the earlier or the later rows have too few outliers to hold the later ones out."
        )

    copies = copy_groups(sample.rows, sample.y)
    key = find_key(sample, schema, targets)
    if key is None:
        description = "random folds" if copies is None else "random folds, with copies of a row kept together"
        return HoldOut(StratifiedFolds(copies), description, times, warnings=tuple(warnings))
    has_new_key = key.half_of_the_keys(targets == 1, options.seed)
    single_rows = np.arange(len(targets)) if copies is None else copies
    groups = np.where(has_new_key, len(targets) + key.keys, single_rows)
    description = f"random folds; half of the {key.name!r} values with all their rows, as if they were new"
    return HoldOut(StratifiedFolds(groups), description, times, key.name, has_new_key, tuple(warnings))


def describe_later_rows(splitter: LaterRows, time: TimeColumn, sample: Sample) -> str:
    start = splitter.starts[0]
    share = np.average(time.times >= start, weights=sample.weights)
    periods = f", in {len(splitter.starts)} periods" if len(splitter.starts) > 1 else ""
    gap = f", after a gap of {_duration(splitter.gap)}" if splitter.gap else ""
    return f"the latest {share:.0%} of the rows by {time.column.name!r}, from {time.shown(start)} on{periods}{gap}"


def _duration(seconds: float) -> str:
    unit = next((unit for unit, size in _UNITS.items() if seconds >= size), "s")
    return f"{round(seconds / _UNITS[unit], 1):g}{unit}"
