"""The events of some entities, from all sources, once each and in the order of time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.history.events import ID_PREFIX, KEY, LABEL, ROW, TIME, UNKNOWN, Events, joined_column, take
from odlib.history.keys import combined
from odlib.kernels.groups import find_copies, find_keys, order_by_group

_SOURCE = "source"


@dataclass(frozen=True)
class Timeline:
    events: Events
    bounds: np.ndarray  # each entity's first event, and then the number of events
    firsts: np.ndarray  # for each event, its entity's first
    # For each copy that was left out: its source, and the ROW of the event that it repeats.
    copy_sources: np.ndarray
    copied_rows: np.ndarray

    @classmethod
    def merge(cls, sources: Sequence[Events], keys: np.ndarray, names: Sequence[str]) -> "Timeline":
        """The events that have these rising `keys`, with the columns of these `names`.

        Where sources hold the same event, the last of them stands, and it takes the label of the last that has one.
        """
        identifying = _identifying_columns(sources)
        joined = {}
        for name in dict.fromkeys([TIME, ROW, *names]):
            joined[name] = joined_column(sources, name)
        sizes = [len(source[KEY]) for source in sources]
        joined[_SOURCE] = np.repeat(np.arange(len(sources), dtype=np.int16), sizes)
        groups = np.concatenate([find_keys(source[KEY], keys) for source in sources])
        order, bounds = order_by_group(groups, len(keys), joined[TIME])
        events = take(joined, order)
        del joined
        source_of = events.pop(_SOURCE)
        firsts = np.repeat(bounds[:-1], np.diff(bounds))

        times = events[TIME]
        may_be_copy = (times[1:] == times[:-1]) & (source_of[1:] != source_of[:-1]) & (firsts[1:] == firsts[:-1])
        if not may_be_copy.any():
            return cls(events, bounds, firsts, source_of[:0], events[ROW][:0])
        parts = [_as_integers(joined_column(sources, name).take(order)) for name in identifying]
        originals = find_copies(firsts, times, combined(parts or [np.zeros(len(times), int)]), source_of)
        copies = np.flatnonzero(originals >= 0)
        if LABEL in events:
            _pass_on_labels(events[LABEL], copies, originals[copies])
        bounds = (bounds - np.searchsorted(copies, bounds)).astype(np.int32)
        return cls(
            events=take(events, np.flatnonzero(originals < 0)),
            bounds=bounds,
            firsts=np.repeat(bounds[:-1], np.diff(bounds)),
            copy_sources=source_of[copies],
            copied_rows=events[ROW][originals[copies]],
        )


def _identifying_columns(sources: Sequence[Events]) -> list[str]:
    """Beside the key and the time: the ids if all sources have them, and else the values that they all have."""
    shared = set.intersection(*(set(source) for source in sources)) - {KEY, TIME, LABEL, ROW}
    ids = [name for name in shared if name.startswith(ID_PREFIX)]
    return sorted(ids or shared)


def _as_integers(values: np.ndarray) -> np.ndarray:
    return (values + np.float32(0)).view(np.int32) if values.dtype == np.float32 else values  # -0.0 becomes 0.0


def _pass_on_labels(labels: np.ndarray, copies: np.ndarray, originals: np.ndarray) -> None:
    is_needed = (labels[copies] != UNKNOWN) & (labels[originals] == UNKNOWN)
    latest_first = np.flatnonzero(is_needed)[::-1]
    unlabelled, firsts = np.unique(originals[latest_first], return_index=True)
    labels[unlabelled] = labels[copies[latest_first[firsts]]]
