"""Dates and delays, for telling whether a row's label is due."""

import datetime
import math

from odlib.tables.time_text import DAY


def whole_days(length: datetime.timedelta) -> datetime.timedelta:
    return datetime.timedelta(math.ceil(length.total_seconds() / DAY))


def end_of_day(day: datetime.date) -> float:
    """In seconds since 1970."""
    return ((day - datetime.date(1970, 1, 1)).days + 1) * DAY
