"""Choosing the features that a model takes from each entity's past."""

from collections.abc import Iterator
from typing import cast

import numpy as np

from odlib.history import wording
from odlib.history.measures import MEASURES, PastFeature
from odlib.history.past import EntityPast
from odlib.history.quantities import Quantity
from odlib.model.outputs import derived_names
from odlib.options import TableOptions
from odlib.tables.cells import Levels
from odlib.training.entity_columns import Pairs, levels_to_follow, numbers_to_follow
from odlib.training.entity_windows import choose_windows, period, rows_by_weekday
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup
from odlib.training.time_column import LATER_SHARE, TimeColumn, find_time, time_quantile

_NUMBERS, _LEVELS, _PARTNERS = 3, 2, 2  # that are followed, for each entity
_LEAST_WITH_LABELS = 0.3  # the share of the training rows that must be able to see a label


def choose_past(
    sample: Sample, setup: TrainingSetup, options: TableOptions, history_start: float
) -> tuple[EntityPast, list[str]]:
    """Also gives warnings. `history_start` is the earliest time of any rows that were given beside the table."""
    schema = setup.schema
    time = cast(TimeColumn, find_time(sample, schema, options))
    has_dates = time.column.kind == "timestamp"
    start, end = period(time.times)
    start = min(start, history_start)
    is_labelled = options.label is not None
    # The later rows will measure the model, so their labels choose nothing.
    is_later = time.times >= time_quantile(time.times, sample.weights, 1 - LATER_SHARE)
    targets = np.where(is_later | (not is_labelled), np.nan, sample.targets(setup.classes))

    delay = options.label_delay.total_seconds() if is_labelled and options.label_delay is not None else None
    warnings = []
    if delay is not None and np.average(time.times >= start + delay, weights=sample.weights) < _LEAST_WITH_LABELS:
        warnings.append(
            f"Few training rows have {wording.duration(delay)} of rows before them, so earlier labels are not used. "
            "Train on a longer period, or give earlier rows with --history."
        )
        delay = None

    features: list[PastFeature] = []
    for entity in schema.entities:
        keys = cast(Levels, sample.columns[entity])
        pairs = Pairs.find(keys, time.times, targets)
        windows = choose_windows(keys, time.times, sample.weights, end - start, has_dates)
        numbers = numbers_to_follow(sample, schema, pairs, _NUMBERS)
        levels = [other for other in schema.entities if other != entity][:_PARTNERS]
        levels += levels_to_follow(sample, schema, pairs, _LEVELS)
        features += _of_rows(entity, windows, numbers, levels, is_labelled)
        if delay is not None:
            features += _of_labels(entity, windows, numbers)

    names = derived_names([_name(feature, has_dates) for feature in features], schema)
    usual_days = rows_by_weekday(time.times, sample.weights) if has_dates else ()
    return EntityPast(time.column.name, has_dates, delay, dict(zip(names, features, strict=True)), usual_days), warnings


def _of_rows(
    entity: str, windows: list[float], numbers: list[Quantity], levels: list[str], is_labelled: bool
) -> Iterator[PastFeature]:
    """Many where labels will tell which matter. Otherwise few, since each one that tells nothing hides the others."""
    longest = windows[-1]
    yield PastFeature(entity, "since_last_row", longest)
    yield from (PastFeature(entity, "rows", window) for window in windows)
    for number in numbers:
        yield PastFeature(entity, "z_score", longest, number)
        if is_labelled:
            yield from _course_of(entity, windows, number)
        else:
            yield PastFeature(entity, "mean", longest, number, is_encoded=False)
    for level in levels:
        yield PastFeature(entity, "new_level", longest, level=level)
        if is_labelled:
            for window in dict.fromkeys([windows[-3:][0], longest]):
                yield PastFeature(entity, "distinct_levels", window, level=level)


def _course_of(entity: str, windows: list[float], number: Quantity) -> Iterator[PastFeature]:
    for window in windows[-3:]:
        yield PastFeature(entity, "mean", window, number)
        yield PastFeature(entity, "above_mean", window, number)
    for window in windows[-3:-1]:
        yield PastFeature(entity, "trend", window, number, baseline=windows[-1])
        yield PastFeature(entity, "peak", window, number, baseline=windows[-1])


def _of_labels(entity: str, windows: list[float], numbers: list[Quantity]) -> Iterator[PastFeature]:
    for number in numbers:
        for window in windows[-2:]:
            yield PastFeature(entity, "outlier_mean", window, number)
    for window in windows[-3:]:
        yield PastFeature(entity, "outliers", window)
        yield PastFeature(entity, "outlier_share", window)
    for measure in "latest_label", "since_first_outlier", "since_last_outlier", "since_last_normal":
        yield PastFeature(entity, measure, windows[-1])


def _name(feature: PastFeature, has_dates: bool) -> str:
    span = wording.short_duration(feature.window) if has_dates else f"{feature.window:g}"
    return f"{feature.entity}_{MEASURES[feature.measure].column.format(subject=feature.subject, span=span)}"
