"""The nights before this one, and whether this one's volume and alert rate are within their range."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import Unavailable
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

    @property
    def rejected_share(self) -> float:
        return 1 - self.rows_scored / self.rows_read if self.rows_read else 0.0


@dataclass(frozen=True)
class RangeCheck:
    """Where a figure stands against the least and the greatest of recent nights."""

    level: str  # low, usual or high
    recent: tuple[float, float]


def read_recent(results: Results) -> list[NightCounts]:
    """The last published nights before this one, oldest first."""
    tonight = results.table("runs")
    published = [night for night in tonight.parent.children() if night.name.startswith("run_date=")]
    earlier = [night for night in published if night.name < tonight.name]
    nights = []
    for night in earlier[-RECENT:]:
        try:
            for file in parts_of(night)[:1]:
                with pa.BufferReader(file.read()) as stream:
                    (row,) = pq.ParquetFile(stream).read(["rows_read", "rows_scored", "rows_flagged"]).to_pylist()
                nights.append(NightCounts(night.name.removeprefix("run_date="), **row))
        except Unavailable:
            raise
        except OSError, ValueError, TypeError:
            continue  # being replaced by another run, or damaged: no reason to lose tonight
    return nights


def volume(tonight: NightCounts, recent: Sequence[NightCounts]) -> RangeCheck | None:
    return _range_check(tonight.rows_read, [night.rows_read for night in recent])


def alert_rate(tonight: NightCounts, recent: Sequence[NightCounts]) -> RangeCheck | None:
    if not tonight.rows_scored:
        return None
    rates = [night.alert_rate for night in recent if night.rows_scored]
    # Small nights without an alert do not show that the rate is below three in all their rows.
    least_high = 3 / max(sum(night.rows_scored for night in recent), 1)
    return _range_check(tonight.rows_flagged, rates, scale=tonight.rows_scored, least_high=least_high)


def _range_check(count: int, recent: Sequence[float], scale: int = 1, least_high: float = 0) -> RangeCheck | None:
    """A count is out of range if it is past the recent ones by a margin, and by more than its own noise.

    `scale` turns the `recent` figures into counts.
    """
    if len(recent) < _FEWEST:
        return None
    low = min(recent)
    high = max(recent)
    fewest = low / _MARGIN * scale
    most = max(high * _MARGIN, least_high) * scale
    level = "usual"
    if math.sqrt(count) < math.sqrt(fewest) - _NOISE:
        level = "low"
    elif math.sqrt(count) > math.sqrt(most) + _NOISE:
        level = "high"
    return RangeCheck(level, (low, high))
