"""A timestamp column as features."""

from dataclasses import dataclass

import numpy as np

from odlib.kernels.checks import check_array
from odlib.kernels.lookup import look_up
from odlib.kernels.tiles import Tiles
from odlib.tables.times import cycles
from odlib.tables.week import HOURS, hours_of_week


@dataclass(frozen=True)
class TimestampEncoder:
    """The hour and the weekday, each as a point on a circle. The date itself is no feature."""

    table: np.ndarray  # (features, hours of the week + 1); the last column is for an empty cell

    @classmethod
    def fit(cls, seconds: np.ndarray) -> TimestampEncoder:
        daily, weekly = cycles(seconds)
        hours = np.arange(HOURS)
        phases = []  # shares of a whole circle
        if daily:
            phases.append(hours % 24 / 24)
        if weekly:
            phases.append(hours // 24 / 7)
        features = [np.append(wave(2 * np.pi * phase), 0) for phase in phases for wave in (np.sin, np.cos)]
        if np.isnan(seconds).any() or not features:
            features.append(np.arange(HOURS + 1) == HOURS)
        return cls(np.array(features, np.float32))

    def check(self) -> None:
        check_array(self.table, np.float32, None, HOURS + 1)

    @property
    def width(self) -> int:
        return len(self.table)

    def write(self, seconds: np.ndarray, out: Tiles, first: int) -> None:
        look_up(hours_of_week(seconds), self.table, out, first)
