"""The events of some entities, from all sources, once each and in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.history.events import KEY, LABEL, ROW, TIME, UNKNOWN, Events, joined_column
from odlib.history.keys import combined, distinct_keys
from odlib.kernels.groups import find_copies, find_keys, order_by_group, order_by_time


@dataclass(frozen=True)
class Timeline:
    events: Events
    bounds: np.ndarray  # each entity's first event, and then the number of events
    firsts: np.ndarray  # for each event, its entity's first
    wanted: np.ndarray  # the events that will get features

    @classmethod
    def from_ordered(cls, events: Events, names: Sequence[str]) -> Timeline:
        """Of one source whose events are `in_order`, with the columns of these `names`."""
        keys = events[KEY]
        bounds = np.concatenate([[0], np.flatnonzero(keys[1:] != keys[:-1]) + 1, [len(keys)]]).astype(np.int32)
        columns = {name: events[name] if name in events else joined_column([events], name) for name in (TIME, *names)}
        return cls(columns, bounds, _firsts(bounds), np.flatnonzero(events[ROW] >= 0))

    def without(self, rows: np.ndarray) -> Timeline:
        """Of these rising rows, none is wanted."""
        bounds = (self.bounds - rows.searchsorted(self.bounds)).astype(np.int32)
        events = {name: np.delete(values, rows) for name, values in self.events.items()}
        return Timeline(events, bounds, _firsts(bounds), self.wanted - rows.searchsorted(self.wanted))


def _firsts(bounds: np.ndarray) -> np.ndarray:
    return np.repeat(bounds[:-1], np.diff(bounds))


@dataclass(frozen=True)
class Copies:
    """The events of earlier sources that were left out of a timeline, since the last part has them too."""

    sources: np.ndarray
    rows: np.ndarray  # the ROW of the event that each repeats


def in_order(parts: Sequence[Events]) -> Events:
    """All these events, by key and time."""
    keys = joined_column(parts, KEY)
    distinct = distinct_keys(keys)
    order, bounds = order_by_group(find_keys(keys, distinct), len(distinct))
    del keys
    times, _ = order_by_time(order, bounds, joined_column(parts, TIME))
    events = {KEY: np.repeat(distinct, np.diff(bounds)), TIME: times}
    for name in dict.fromkeys(name for part in parts for name in part if name not in (KEY, TIME)):
        events[name] = joined_column(parts, name).take(order)
    return events


def merge(
    parts: Sequence[Events],
    sources: Sequence[int],
    keys: np.ndarray,
    names: Sequence[str],
    identifying: Sequence[str] | None,
) -> tuple[Timeline, Copies | None]:
    """The events that have these rising `keys`, with the columns of these `names`. `sources` numbers each part's.

    Events are the same if key, time and the `identifying` columns agree. None says that no two sources share an event.
    Of those that do, the last stands, and it takes the label of the last that has one. Only the last part has
    wanted rows.
    """
    order, bounds = order_by_group(find_keys(joined_column(parts, KEY), keys), len(keys))
    times, firsts = order_by_time(order, bounds, joined_column(parts, TIME))
    events = {TIME: times} | {name: joined_column(parts, name).take(order) for name in names}
    own_places = parts[-1][ROW]
    own_start = sum(len(part[KEY]) for part in parts[:-1])
    own = np.flatnonzero(order >= own_start)
    timeline = Timeline(events, bounds, firsts, own[own_places[order[own] - own_start] >= 0])
    if identifying is None:
        return timeline, None

    source_of = np.repeat(np.array(sources, np.int32), [len(part[KEY]) for part in parts]).take(order)
    may_be_copy = (times[1:] == times[:-1]) & (source_of[1:] != source_of[:-1]) & (firsts[1:] == firsts[:-1])
    if not may_be_copy.any():
        return timeline, None
    columns = [_as_integers(joined_column(parts, name).take(order)) for name in identifying]
    originals = find_copies(firsts, times, combined(columns or [np.zeros(len(times), int)]), source_of)
    copies = np.flatnonzero(originals >= 0)
    if LABEL in events:
        _pass_on_labels(events[LABEL], copies, originals[copies])
    repeated = order[originals[copies]] - own_start
    is_of_own = repeated >= 0
    return timeline.without(copies), Copies(source_of[copies[is_of_own]], own_places[repeated[is_of_own]])


def _as_integers(values: np.ndarray) -> np.ndarray:
    return (values + np.float32(0)).view(np.int32) if values.dtype == np.float32 else values  # -0.0 becomes 0.0


def _pass_on_labels(labels: np.ndarray, copies: np.ndarray, originals: np.ndarray) -> None:
    is_needed = (labels[copies] != UNKNOWN) & (labels[originals] == UNKNOWN)
    latest_first = np.flatnonzero(is_needed)[::-1]
    unlabelled, firsts = np.unique(originals[latest_first], return_index=True)
    labels[unlabelled] = labels[copies[latest_first[firsts]]]
