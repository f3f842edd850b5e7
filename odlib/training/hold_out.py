"""Choosing how rows are held out, so that they are to the model what later rows will be."""

from dataclasses import dataclass, replace

import numpy as np

from odlib.history.wording import short_duration
from odlib.options import FitOptions, TableOptions
from odlib.stats.splitters import LaterRows, Splitter, StratifiedFolds
from odlib.tables.schema import Column, Schema
from odlib.training.copies import copy_groups
from odlib.training.entity_key import EntityKey, find_key
from odlib.training.sampling import Sample
from odlib.training.time_column import TimeColumn, find_time, later_rows, time_candidates

_MOST_CONTEXT_KEYS = 16  # columns that are no features, and are read in case one is an entity's key


@dataclass(frozen=True)
class HoldOut:
    splitter: Splitter
    description: str | None = None  # None without labels
    times: np.ndarray | None = None
    # With entities' keys: their columns, and the rows that are held out as if their keys were new.
    keys: tuple[str, ...] = ()
    has_new_key: np.ndarray | None = None
    warnings: tuple[str, ...] = ()


def context_columns(schema: Schema, options: TableOptions) -> tuple[Column, ...]:
    """The columns that are no features, but may be the time or an entity's key."""
    times = [column for column in time_candidates(schema, options) if column in schema.others]
    keys = [column for column in schema.others if column.kind in ("category", "number")]
    keys = [column for column in keys if column.name != schema.label and column not in times]
    likeliest_first = sorted(keys, key=lambda key: (key.name not in schema.entities, key.name not in schema.ids))
    return *times, *likeliest_first[:_MOST_CONTEXT_KEYS]


def time_and_key(
    sample: Sample, schema: Schema, targets: np.ndarray, options: TableOptions
) -> tuple[TimeColumn | None, EntityKey | None]:
    """A doubtful time gives way to a key, since holding out by it would not keep an entity's rows together."""
    time = find_time(sample, schema, options)
    key = find_key(sample, schema, targets)
    if time and time.is_doubtful and key and not options.label_delay:
        return None, key
    return time, key


def choose_hold_out(sample: Sample, schema: Schema, targets: np.ndarray | None, options: FitOptions) -> HoldOut:
    """Later rows where there is a time, or else random folds. `targets` is 1 for an outlier, 0, or NaN if unknown."""
    if targets is None:
        time = find_time(sample, schema, options)
        return HoldOut(StratifiedFolds(), times=time.times if time and not time.is_doubtful else None)
    time, key = time_and_key(sample, schema, targets, options)
    if time and (hold_out := _by_time(sample, time, targets, options)):
        return hold_out
    hold_out = _by_key(sample, key, targets, options.seed) if key else _at_random(sample)
    if time is None:
        return hold_out
    warning = (
        f"By {time.column.name!r}, the earlier or the later rows have too few outliers to hold the later ones out."
    )
    return replace(hold_out, times=time.times, warnings=(warning,))


def _by_time(sample: Sample, time: TimeColumn, targets: np.ndarray, options: FitOptions) -> HoldOut | None:
    delay = options.label_delay.total_seconds() if options.label_delay else 0.0
    splitter = later_rows(time, sample.weights, targets, delay)
    if splitter is None:
        return None
    warnings = []
    if splitter.gap < delay:
        warnings.append(
            f"The table is too short for a gap of {short_duration(delay)} before the held-out rows, so later rows "
            "may get less than is printed. Train on a longer period."
        )
    return HoldOut(splitter, describe_later_rows(splitter, time, sample), time.times, warnings=tuple(warnings))


def _by_key(sample: Sample, key: EntityKey, targets: np.ndarray, seed: int) -> HoldOut:
    has_new_key = key.half_of_the_keys(targets == 1, seed)
    copies = copy_groups(sample.rows, sample.y, however_few=sample.is_oversampled)
    single_rows = np.arange(len(targets)) if copies is None else copies
    groups = np.where(has_new_key, len(targets) + key.keys, single_rows)
    description = f"random folds; half of the {key.name!r} values with all their rows, as if they were new"
    return HoldOut(StratifiedFolds(groups), description, keys=(key.name, *key.other_names), has_new_key=has_new_key)


def _at_random(sample: Sample) -> HoldOut:
    copies = copy_groups(sample.rows, sample.y, however_few=sample.is_oversampled)
    description = "random folds" if copies is None else "random folds, with copies of a row kept together"
    return HoldOut(StratifiedFolds(copies), description)


def describe_later_rows(splitter: LaterRows, time: TimeColumn, sample: Sample) -> str:
    start = splitter.starts[0]
    share = np.average(time.times >= start, weights=sample.weights)
    periods = f", in {len(splitter.starts)} periods" if len(splitter.starts) > 1 else ""
    gap = f", after a gap of {short_duration(splitter.gap)}" if splitter.gap else ""
    return f"the latest {share:.0%} of the rows by {time.column.name!r}, from {time.shown(start)} on{periods}{gap}"
