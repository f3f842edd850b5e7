"""For some events, the stretches of earlier events that each may see, and totals over those stretches.

A window of length w before the time t holds the events from t - w up to, but without, t. A window of labels ends
where they become known, and holds that moment. Totals are differences of running sums of whole numbers. So they are
exact, and do not depend on what else the timeline holds.
"""

from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from odlib.history.events import LABEL, TIME, level_name
from odlib.history.quantities import Quantity
from odlib.history.timeline import Timeline
from odlib.kernels import groups

_STEPS = 256  # to a spread
_MOST_STEPS = 2**17  # sums of their squares must fit in int64


@dataclass(frozen=True)
class Moments:
    """Of a quantity in each window, in spreads. The mean is NaN where the count is 0."""

    count: np.ndarray
    mean: np.ndarray


@dataclass(frozen=True)
class _Totals:
    """Of a quantity's steps before each event."""

    counts: np.ndarray
    sums: np.ndarray
    squares: np.ndarray

    def moments(self, start: np.ndarray, stop: np.ndarray) -> Moments:
        count = groups.differences(self.counts, start, stop)
        with np.errstate(invalid="ignore"):
            return Moments(count, groups.differences(self.sums, start, stop) / (count * float(_STEPS)))


@dataclass(frozen=True)
class Windows:
    timeline: Timeline
    rows: np.ndarray  # the events to look back from, in rising order
    label_delay: float
    of_timeline: dict[Hashable, Any]  # what was worked out for any rows of this timeline
    _of_rows: dict[Hashable, Any] = field(default_factory=dict)

    def own(self, name: str) -> np.ndarray:
        return _once(self._of_rows, name, lambda: self.timeline.events[name].take(self.rows))

    def stretch(self, window: float) -> tuple[np.ndarray, np.ndarray]:
        """Each window's first event, and the one after its last."""
        return self._first_since(window), self._first_since(0.0)

    def age(self, events: np.ndarray, exists: np.ndarray) -> np.ndarray:
        """The time since an event, for each row that has one."""
        return groups.ages_of(self.timeline.events[TIME], events, exists, self.own(TIME))

    def scaled(self, quantity: Quantity) -> np.ndarray:
        """The rows' own values, in spreads."""
        return _once(self._of_rows, quantity, lambda: self._steps(quantity).take(self.rows) / _STEPS)

    def moments(self, quantity: Quantity, window: float) -> Moments:
        return _once(self._of_rows, (quantity, window), lambda: self._totals(quantity).moments(*self.stretch(window)))

    def squares(self, quantity: Quantity, window: float) -> np.ndarray:
        """The sum of the squared distances from the window's mean."""
        total = groups.differences(self._totals(quantity).squares, *self.stretch(window))
        moments = self.moments(quantity, window)
        return total / _STEPS**2 - moments.count * np.square(moments.mean)

    def highest(self, quantity: Quantity, window: float) -> np.ndarray:
        """In spreads."""
        return groups.highest_values(self._steps(quantity), *self.stretch(window)) / _STEPS

    def labelled_mean(self, quantity: Quantity, label: int, window: float) -> np.ndarray:
        """Of the events that have this label, in spreads."""
        events, start, stop = self.labelled(label, window)

        def work_out() -> _Totals:
            return _Totals(*groups.running_totals(self._steps(quantity).take(events[:-1])))

        return _once(self.of_timeline, ("totals", quantity, label), work_out).moments(start, stop).mean

    def distinct_levels(self, column: str, window: float) -> np.ndarray:
        return groups.count_levels(*self._same_level(column), *self.stretch(window))

    def last_with_level(self, column: str) -> np.ndarray:
        """The latest earlier event that has each row's level, or -1."""
        previous, _ = self._same_level(column)
        times = self.timeline.events[TIME]
        return _once(self.of_timeline, ("before", column), lambda: groups.before_ties(previous, times)).take(self.rows)

    def labelled(self, label: int, window: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """All events that have this label; and each window's first place among them, and the one after its last."""
        labels = self.timeline.events[LABEL]
        events, before = _once(self.of_timeline, ("label", label), lambda: groups.rows_with(labels, label))
        start = self._first_since(self.label_delay + window)
        stop = self._first_since(self.label_delay, or_at=not self.label_delay)
        first = _once(self._of_rows, ("first", label, window), lambda: before.take(start).astype(np.intp))
        return events, first, _once(self._of_rows, ("end", label), lambda: before.take(stop).astype(np.intp))

    def _first_since(self, age: float, or_at: bool = True) -> np.ndarray:
        """For each row, the first event of its entity that is less than `age` older, `or_at` just that much."""

        def work_out() -> np.ndarray:
            moments = self.own(TIME) - age
            if not or_at:
                moments = np.nextafter(moments, self.own(TIME))
            return groups.first_rows_since(self.timeline.firsts, self.timeline.events[TIME], self.rows, moments)

        return _once(self._of_rows, (age, or_at), work_out)

    def _steps(self, quantity: Quantity) -> np.ndarray:
        def work_out() -> np.ndarray:
            steps = quantity.scaled(quantity.values(self.timeline.events)) * _STEPS
            return np.rint(steps, out=steps).clip(-_MOST_STEPS, _MOST_STEPS, out=steps).astype(np.float32)

        return _once(self.of_timeline, quantity, work_out)

    def _totals(self, quantity: Quantity) -> _Totals:
        steps = self._steps(quantity)
        return _once(self.of_timeline, ("totals", quantity), lambda: _Totals(*groups.running_totals(steps)))

    def _same_level(self, column: str) -> tuple[np.ndarray, np.ndarray]:
        levels = self.timeline.events[level_name(column)]
        return _once(self.of_timeline, ("same", column), lambda: groups.same_level_rows(self.timeline.bounds, levels))


def _once(known: dict[Hashable, Any], name: Hashable, work_out: Callable[[], Any]) -> Any:
    if name not in known:
        known[name] = work_out()
    return known[name]
