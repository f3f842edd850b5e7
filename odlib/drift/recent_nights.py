"""The nights before this one, and whether this one's volume and alert rate are within their range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow.parquet as pq

from odlib.storage.journal import parts_of
from odlib.storage.nights import Results

RECENT = 28
_FEWEST = 3  # nights that make a range
_MARGIN = 1.5
_NOISE = 2.0  # four standard errors of a count's square root


@dataclass(frozen=True)
class NightCounts:
    date: str
    rows_read: int
    rows_scored: int
    rows_flagged: int

    @property
    def alert_rate(self) -> float:
        return self.rows_flagged / self.rows_scored if self.rows_scored else math.nan


@dataclass(frozen=True)
class RangeCheck:
    """Where a figure stands against the least and the greatest of recent nights."""

    level: str  # low, usual or high
    recent: tuple[float, float]


def read_recent(results: Results) -> list[NightCounts]:
    """The last published nights before this one, oldest first."""
    tonight = results.table("runs")
    earlier = [n for n in tonight.parent.children() if n.name.startswith("run_date=") and n.name < tonight.name]
    nights = []
    for night in earlier[-RECENT:]:
        try:
            for file in parts_of(night)[:1]:
                with file.open() as stream:
                    (row,) = pq.ParquetFile(stream).read(["rows_read", "rows_scored", "rows_flagged"]).to_pylist()
                nights.append(NightCounts(night.name.removeprefix("run_date="), **row))
        except (OSError, ValueError, TypeError):
            continue  # being replaced by another run, or damaged: no reason to lose tonight
    return nights


def volume(tonight: NightCounts, recent: Sequence[NightCounts]) -> RangeCheck | None:
    return _range_check(tonight.rows_read, [night.rows_read for night in recent], 1, 0)


def alert_rate(tonight: NightCounts, recent: Sequence[NightCounts]) -> RangeCheck | None:
    rates = [night.alert_rate for night in recent if night.rows_scored]
    # Small nights without an alert do not show that the rate is below three in all their rows.
    unseen = 3 / max(sum(night.rows_scored for night in recent), 1)
    return _range_check(tonight.rows_flagged, rates, tonight.rows_scored, unseen) if tonight.rows_scored else None


def _range_check(count: int, recent: Sequence[float], scale: int, least_high: float) -> RangeCheck | None:
    """A count is out of range if it is past the recent ones by a margin, and by more than its own noise."""
    if len(recent) < _FEWEST:
        return None
    low, high = min(recent), max(recent)
    below = math.sqrt(count) < math.sqrt(low * scale / _MARGIN) - _NOISE
    above = math.sqrt(count) > math.sqrt(max(high * _MARGIN, least_high) * scale) + _NOISE
    return RangeCheck("low" if below else "high" if above else "usual", (low, high))
