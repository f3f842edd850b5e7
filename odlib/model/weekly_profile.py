"""What training saw at each hour of the week, in the columns and scores that differ by the weekday.

A night is all weekday or all weekend, so it is compared with the training rows of its own hours.
"""

from dataclasses import dataclass

import numpy as np

from odlib.features.categories import CategoryEncoder
from odlib.features.encoding import Encoding
from odlib.kernels.checks import check_array, check_that
from odlib.model.profile import CategoricalProfile, NumericProfile, Profile
from odlib.tables.cells import Levels
from odlib.tables.schema import Rows, Schema, Values
from odlib.tables.week import HOURS, hours_of_week

_WEEKDAY_CHANCE = 1e-4


@dataclass(frozen=True)
class LikeRows:
    """A column in the training rows that are like a night's."""

    counts: np.ndarray  # as its profile has them
    rows: int  # those with an empty cell too


@dataclass(frozen=True)
class WeeklyProfile:
    time: str
    rows: np.ndarray  # at each hour, and last at any hour
    counts: dict[str, np.ndarray]  # by column: for each of those, its profile's counts
    score_counts: np.ndarray | None  # the same for the score

    @classmethod
    def fit(
        cls,
        rows: Rows,
        scores: np.ndarray,
        time: str,
        seconds: np.ndarray,
        schema: Schema,
        encoding: Encoding,
        profile: Profile,
    ) -> WeeklyProfile | None:
        """`rows` are a sample true to the table. None if nothing differs by the weekday."""
        hours = hours_of_week(seconds)
        rows_at = [np.flatnonzero(hours == hour) for hour in range(HOURS)]
        rows_on = [np.flatnonzero(hours // 24 == day) for day in range(7)]

        def by_hour(trained: NumericProfile | CategoricalProfile, encoder: object, values: Values) -> np.ndarray | None:
            bins = np.array([trained.bins(_count(trained, encoder, values[chosen])) for chosen in rows_on])
            empty = np.array(list(map(len, rows_on))) - bins.sum(axis=1)
            if not _differ(np.column_stack([bins, empty])):
                return None
            hourly = [_count(trained, encoder, values[chosen]) for chosen in rows_at]
            return np.array([*hourly, np.sum(hourly, axis=0)], np.int64)

        counts = {}
        for name, trained in zip(schema.names, profile.columns, strict=True):
            if trained and (found := by_hour(trained, encoding.by_name.get(name), rows.values[name])) is not None:
                counts[name] = found
        score_counts = by_hour(profile.score, None, scores)
        if not counts and score_counts is None:
            return None
        sizes = list(map(len, rows_at))
        return cls(time, np.array([*sizes, sum(sizes)], np.int64), counts, score_counts)

    def check(self) -> None:
        check_array(self.rows, np.int64, HOURS + 1)
        check_that(self.rows.min() >= 0 and self.rows[HOURS] > 0, "a profile's count is out of range")
        for counts in (*self.counts.values(), self.score_counts):
            if counts is not None:
                check_array(counts, np.int64, HOURS + 1, None)

    def like(self, name: str, night: np.ndarray) -> LikeRows | None:
        """`night` counts a night's rows by `hours_of_week`. An hour that training lacks is compared with all rows."""
        return self._like(self.counts.get(name), night)

    def like_scores(self, night: np.ndarray) -> LikeRows | None:
        return self._like(self.score_counts, night)

    def _like(self, by_hour: np.ndarray | None, night: np.ndarray) -> LikeRows | None:
        if by_hour is None or not night.any():
            return None
        is_known = self.rows > 0
        shares = night * is_known / night.sum()
        shares[HOURS] += 1 - shares.sum()
        weights = shares[is_known] / self.rows[is_known]
        effective_rows = 1 / np.sum(shares[is_known] * weights)  # Kish's effective sample size
        counts = effective_rows * weights @ by_hour[is_known]
        return LikeRows(counts.round().astype(np.int64), round(effective_rows))


def _count(trained: NumericProfile | CategoricalProfile, encoder: object, values: Values) -> np.ndarray:
    if isinstance(trained, NumericProfile):
        return trained.count(np.asarray(values))
    assert isinstance(encoder, CategoryEncoder) and isinstance(values, Levels)
    counts, _ = trained.count(encoder, values)
    # No training row has an unseen level, so their expected share is taken from the whole table's estimate.
    unseen_share = trained.counts[-1] / max(trained.counts.sum(), 1)
    return np.append(counts[:-1] * (1 - unseen_share), counts.sum() * unseen_share).round().astype(np.int64)


def _differ(counts: np.ndarray) -> bool:
    """Whether the rows of a table of counts differ by more than chance."""
    from scipy import stats

    counts = counts.clip(min=0)
    counts = counts[counts.any(axis=1)][:, counts.any(axis=0)]
    return min(counts.shape) > 1 and bool(stats.chi2_contingency(counts, correction=False).pvalue < _WEEKDAY_CHANCE)
