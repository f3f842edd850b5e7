"""Dates in another form than training saw. Each is read if it can be read in only one way."""

import re
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables.cells import as_text, read_timestamps
from odlib.tables.number_text import STRAY_SHARE
from odlib.tables.time_text import DAY, excel_seconds, in_this_century, parse_clock, to_seconds, unix_seconds

_MONTH_NAMES = "january february march april may june july august september october november december".split()  # noqa: SIM905
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, None)} | {"sept": 9}
_MONTHS |= {f"{number:0{width}}": number for number in range(1, 13) for width in (1, 2)}

_WEEKDAY = r"^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_NAMED_MONTH = r"(?P<month>[a-z]{3,9})\.?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_CLOCK = r"(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[ap]\.?m\.?)?)"
_ZONE = r" ?(?:z|utc|gmt)?(?:(?P<sign>[+-])(?P<hours>[01]\d)(?::?(?P<minutes>[0-5]\d))?)?"
_TIME = rf"(?:(?:,? at |[ ,:t]+){_CLOCK}{_ZONE})?$"
_ONE_WAY = (
    rf"{_WEEKDAY}{_DAY}[-/. ]*{_NAMED_MONTH}[-/, ]*{_YEAR}{_TIME}",  # 2 Jan 2027, 02-JAN-27, 02/Jan/2027:14:05:00
    rf"{_WEEKDAY}{_NAMED_MONTH}[-/ ]+{_DAY}[-/, ]+{_YEAR}{_TIME}",  # January 2nd, 2027
    rf"{_WEEKDAY}{_NAMED_MONTH} +{_DAY} {_CLOCK}{_ZONE} (?P<year>\d{{4}})$",  # Sat Jan  2 14:05:00 2027
    rf"^(?P<year>\d{{4}})[-/. ](?P<month>\d\d?|[a-z]{{3,9}})[-/. ]{_DAY}{_TIME}",  # 2027-01-02 2:05 pm
    rf"^(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d){_TIME}",  # 20270102
)
_COMPACT_TIME = r"^(\d{8})[t _]?(\d\d)(\d\d)(\d\d)(\D.*)?$"
_NUMBER = r"^\d+([.,]\d+)?(e\+?\d+)?$"
_EXCEL_DAYS = 18_264, 73_051  # 1950 and 2100


class Times(NamedTuple):
    seconds: np.ndarray
    bad: np.ndarray | None  # the cells that are neither empty nor a time
    is_unix: np.ndarray | None = None  # the cells that were Unix times, and so in UTC


def read_any_form(array: pa.Array, date_format: str | None) -> Times:
    """Seconds since 1970: by ISO 8601 or training's format where those fit, and else by any other usual form."""
    seconds, bad = read_timestamps(array, date_format)
    if bad is None:
        return Times(seconds, None)
    text = pc.ascii_lower(pc.utf8_trim_whitespace(as_text(array)))
    unread = text.filter(bad)
    numbers = _as_numbers(unread)
    compact = pc.replace_substring_regex(_without_exponent(unread, numbers), _COMPACT_TIME, r"\1 \2:\3:\4\5")
    found = np.full(len(unread), np.nan)
    for pattern in _ONE_WAY:
        found = np.fmax(found, _seconds_by(pattern, compact))

    first, last = _EXCEL_DAYS
    found = np.where((numbers >= first) & (numbers < last), excel_seconds(numbers), found)
    as_unix = unix_seconds(numbers)
    is_unix = np.zeros(len(text), bool)
    is_unix[bad] = np.isnan(found) & in_this_century(as_unix)
    seconds = seconds.copy()
    seconds[bad] = np.where(is_unix[bad], as_unix, found)

    for separator in "/-.":
        if pc.match_substring_regex(unread, rf"^\D*\d\d?[{separator}]\d\d?[{separator}]").true_count:
            seconds = np.where(np.isnan(seconds), _by_order(text, separator, date_format), seconds)
    still_bad = bad & np.isnan(seconds)
    return Times(seconds, still_bad if still_bad.any() else None, is_unix)


def _as_numbers(text: pa.Array) -> np.ndarray:
    numbers = pc.if_else(pc.match_substring_regex(text, _NUMBER), pc.replace_substring(text, ",", "."), None)
    return numbers.cast(pa.float64()).to_numpy(zero_copy_only=False)


def _without_exponent(text: pa.Array, numbers: np.ndarray) -> pa.Array:
    """A float may be written as `20270102.0`, or as `2.0270102140500e13`."""
    is_whole = (numbers == np.floor(numbers)) & (numbers < 1e15)
    return pc.if_else(is_whole, pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string()), text)


def _by_order(text: pa.Array, separator: str, date_format: str | None) -> np.ndarray:
    """Dates such as 01/02/2027, in training's order, or else in the one order that fits the most of them.

    Where the cells leave that open, or speak against training's, it stops. So other rows never change a row's date.
    """
    readings = _readings(text, separator)
    counts = {order: int(np.isfinite(seconds).sum()) for order, seconds in readings.items()}
    best = [order for order in readings if counts[order] == max(counts.values())]
    strays = STRAY_SHARE * len(text)
    usual = _usual_order(separator, date_format)
    if usual and counts[best[0]] - counts[usual] <= strays:
        return readings[usual]
    seconds = readings[best[0]]
    for rival in [usual] if usual else best[1:]:
        differs = np.abs(readings[rival] - seconds) > 0
        if differs.sum() > (0 if usual else strays):
            example = text.filter(differs)[0].as_py()
            first, second = (_as_format(order, separator, example) for order in (best[0], rival))
            raise OdlibError(
                f"dates such as {example!r} can be read in two ways, and training's were written otherwise. "
                f"Give --date-format {first!r} or --date-format {second!r}"
            )
        seconds = np.where(differs, np.nan, seconds)
    return seconds


def _readings(text: pa.Array, separator: str) -> Mapping[str, np.ndarray]:
    parts = {"d": r"(?P<day>\d\d?)", "m": r"(?P<month>\d\d?)", "y": _YEAR}
    patterns = {order: f"[{separator}]".join(parts[letter] for letter in order) for order in ("dmy", "mdy")}
    patterns["ymd"] = rf"(?P<year>\d\d)[{separator}](?P<month>\d\d)[{separator}](?P<day>\d\d)"
    return {order: _seconds_by(_WEEKDAY + pattern + _TIME, text) for order, pattern in patterns.items()}


def _usual_order(separator: str, date_format: str | None) -> str | None:
    """That of training's dates if they had this separator. Those who write dots put the day first."""
    for order, start in ("dmy", "%d/%m/"), ("mdy", "%m/%d/"), ("ymd", "%y/%m/"):
        if date_format and date_format.startswith(start.replace("/", separator)):
            return order
    return "dmy" if separator == "." else None


def _as_format(order: str, separator: str, example: str) -> str:
    has_century = re.match(r"\d{4}", example.split(separator)[2])
    return separator.join(f"%{letter}" for letter in order).replace("%y", "%Y" if has_century else "%y")


def _seconds_by(pattern: str, text: pa.Array) -> np.ndarray:
    """NaN where the text does not match, or names a day or an hour that there is not."""
    parts = pc.extract_regex(text, pattern)
    seconds = np.full(len(text), np.nan)
    matched = parts.is_valid().to_numpy(zero_copy_only=False)
    if not matched.any():
        return seconds
    parts = parts.drop_null()

    def number(name: str) -> np.ndarray:
        return pc.utf8_lpad(parts.field(name), 1, "0").cast(pa.int64()).to_numpy()

    year = number("year")
    year = np.where(year >= 100, year, np.where(year < 69, 2000, 1900) + year)  # as strptime has it
    month_places = pc.index_in(parts.field("month"), pa.array(list(_MONTHS)))
    month = pa.array(list(_MONTHS.values())).take(month_places).fill_null(0).to_numpy()
    months = ((year - 1970) * 12 + month - 1).astype("datetime64[M]")
    days = months.astype("datetime64[D]") + (number("day") - 1)
    clock = np.nan_to_num(parse_clock(pc.replace_substring_regex(parts.field("clock"), "^$", "0:00")), nan=DAY)
    is_west = pc.equal(parts.field("sign"), "-").to_numpy(zero_copy_only=False)
    offset = np.where(is_west, -1, 1) * (number("hours") * 3600 + number("minutes") * 60)
    exists = (month > 0) & (days.astype("datetime64[M]") == months) & (clock < DAY)
    seconds[matched] = np.where(exists, to_seconds(days) + clock - offset, np.nan)
    return seconds
