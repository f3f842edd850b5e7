"""Which column says when each row happened, and where the later rows begin."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.options import TableOptions
from odlib.stats.splitters import LaterRows
from odlib.tables.cells import Levels
from odlib.tables.roles import COUNTER
from odlib.tables.schema import Column, Schema
from odlib.tables.time_text import DAY
from odlib.training.sampling import Sample

_COMPLETE = 0.5  # the share of rows that a detected time must have
_LONGEST_SPAN = 3653 * DAY
_LEAST_TIMES = 3  # distinct ones: with fewer, a column says when the table was loaded
LATER_SHARE = 0.3
_WANTED_OUTLIERS = 30  # among the later rows, or else half of all
_LEAST_OUTLIERS = 3  # on each side
_LEAST_EARLIER = 0.3  # of the rows, for the start of the later ones; of the rows before it, for the gap


@dataclass(frozen=True)
class TimeColumn:
    column: Column
    times: np.ndarray  # of the sample's rows
    is_doubtful: bool = False  # whether it may well be a load stamp or a date of birth

    def shown(self, moment: float) -> str:
        if self.column.kind != "timestamp":
            return f"{moment:.12g}"
        return str(np.datetime64(int(moment), "s")).replace("T", " ").removesuffix(" 00:00:00")


def named_time(schema: Schema, options: TableOptions) -> Column | None:
    """The column that --time names. Stops unless it can order the rows."""
    column = None if options.time is None else schema.column(options.time)
    if column is None:
        return None
    if column.name == schema.label:
        raise OdlibError(f"The column {column.name!r} cannot be both the label and the time.")
    if column.is_time_of_day or column.kind not in ("timestamp", "number"):
        raise OdlibError(
            f"The column {column.name!r} holds neither dates nor numbers, so it cannot be the time. "
            "Name another with --time, or give --date-format."
        )
    if options.label_delay and column.kind == "number":
        raise OdlibError(
            f"The column {column.name!r} holds plain numbers, on which --label-delay cannot be measured. "
            f"If they are Unix times, add --timestamp {column.name}."
        )
    return column


def without_time_feature(schema: Schema, options: TableOptions) -> Schema:
    """A time that is a plain number is no feature: every later row would lie beyond its range."""
    column = named_time(schema, options)
    if column is None or column.kind != "number" or column not in schema.features:
        return schema
    features = tuple(other for other in schema.features if other != column)
    if not features:
        raise OdlibError(f"No column is left to learn from beside the time, {column.name!r}.")
    left_out = schema.left_out | {column.name: "the time"}
    return replace(schema, features=features, others=(*schema.others, column), left_out=left_out)


def time_candidates(schema: Schema, options: TableOptions) -> list[Column]:
    """The named column, or else those that hold dates or count the days."""
    if named := named_time(schema, options):
        return [named]
    columns = (*schema.features, *schema.others)
    dates = [column for column in columns if column.kind == "timestamp" and not column.is_time_of_day]
    counts = [column for column in schema.others if schema.left_out[column.name] == COUNTER]
    return [column for column in dates + ([] if options.label_delay else counts) if column.name != schema.label]


def find_time(sample: Sample, schema: Schema, options: TableOptions) -> TimeColumn | None:
    """The named column, or else the likeliest.

    Of several dates that is the one that spans least, since sign-ups span more than events do. Then comes the running
    count with the most values, and last a date that spans under a day or over ten years.
    """
    if column := named_time(schema, options):
        times = _times(sample, column)
        if np.isnan(times).all():
            raise OdlibError(f"The column {column.name!r} holds no time in any row that is kept. Name another.")
        return TimeColumn(column, times)
    by_preference = {}
    for column in time_candidates(schema, options):
        times = _times(sample, column)
        known = times[~np.isnan(times)]
        distinct = len(np.unique(known))
        if len(known) < _COMPLETE * len(times) or distinct < _LEAST_TIMES:
            continue
        span = np.quantile(known, 0.9) - np.quantile(known, 0.1)
        is_date = column.kind == "timestamp"
        is_doubtful = is_date and not DAY <= span <= _LONGEST_SPAN
        has_holes = len(known) < 0.9 * len(times)
        rank = is_doubtful, has_holes, not is_date, span if is_date else -distinct, column.name
        if span > 0:
            by_preference[rank] = TimeColumn(column, times, is_doubtful)
    if not by_preference and options.label_delay:
        raise OdlibError("--label-delay needs a time, and no column holds one for most rows. Give --time.")
    return by_preference[min(by_preference)] if by_preference else None


def _times(sample: Sample, column: Column) -> np.ndarray:
    values = sample.columns[column.name]
    if isinstance(values, Levels):
        # A period that starts with its year, such as 2027-01, is in order as the number 202701.
        text = pc.if_else(pc.match_substring_regex(values.names, r"^\d{4}\D{1,2}\d\d?$"), values.names, None)
        year = pc.utf8_slice_codeunits(text, 0, 4).cast(pa.float64())
        part = pc.replace_substring_regex(text, r"^\d{4}\D+", "").cast(pa.float64())
        periods = 100 * year.to_numpy(zero_copy_only=False) + part.to_numpy(zero_copy_only=False)
        return np.append(periods, np.nan)[values.codes]
    return np.where(np.isfinite(values), values, np.nan).astype(np.float64)


def time_quantile(times: np.ndarray, weights: np.ndarray, share: float) -> float:
    """The time before which about this share of the rows lie. Some always do, unless all have one time."""
    known = ~np.isnan(times)
    moments, place = np.unique(times[known], return_inverse=True)
    rows_before = np.bincount(place, weights[known]).cumsum()[:-1] / weights[known].sum()
    return float(moments[np.abs(rows_before - share).argmin() + 1] if len(moments) > 1 else moments[0])


def later_rows(time: TimeColumn, weights: np.ndarray, targets: np.ndarray, delay: float) -> LaterRows | None:
    """The latest rows, or more of them where outliers are few. None if a side would lack outliers or normal rows.

    The gap is the delay, or as much of it as leaves enough rows to learn from.
    """
    times = time.times
    outlier_times = np.sort(times[(targets == 1) & ~np.isnan(times)])
    if len(outlier_times) < 2 * _LEAST_OUTLIERS:
        return None
    wanted = min(_WANTED_OUTLIERS, len(outlier_times) // 2)
    start = min(time_quantile(times, weights, 1 - LATER_SHARE), outlier_times[-wanted])
    start = max(start, time_quantile(times, weights, _LEAST_EARLIER))

    def can_learn_from(rows: np.ndarray) -> bool:
        return min(np.sum(targets[rows] == 1), np.sum(targets[rows] == 0)) >= _LEAST_OUTLIERS

    earlier = times < start
    if not (can_learn_from(earlier) and can_learn_from(times >= start)):
        return None
    needed = [np.quantile(times[earlier & (targets == side)], _LEAST_EARLIER, method="higher") for side in (0, 1)]
    last_needed = max(*needed, outlier_times[_LEAST_OUTLIERS - 1])
    first_spared = times[times > last_needed].min()
    return LaterRows(times, (float(start),), float(np.clip(start - first_spared, 0, delay)))
