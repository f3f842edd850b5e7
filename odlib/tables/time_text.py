"""Times as they are written: ISO 8601, a strptime format, Unix time, Excel's days, or hours and minutes alone."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

DAY = 86_400
_THIS_CENTURY = 9.4e8, 4.1e9  # 2000 and 2100, in Unix time
_EXCEL_1970 = 25_569

# Beside strptime's formats, a column's `date_format` may be one of these.
UNIX_TIME = "%s"
EXCEL_DAYS = "excel"  # days since 30 December 1899, with the time of day as a fraction
CLOCK = "%H:%M:%S"  # hours, minutes and perhaps seconds, with no date: a time of day or a duration

_CLOCK = (
    r"(?i)^(?:(?P<days>-?\d+) days?,? \+?)?(?P<hours>\d+):(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:\.\d+)?))?"
    r" ?(?:(?P<half>[ap])\.?m\.?)?(?:z|[+-]\d\d(?::?\d\d)?)?$"
)


def to_seconds(times: np.ndarray) -> np.ndarray:
    """Seconds since 1970, from NumPy's times."""
    return (times.astype("datetime64[ms]") - np.datetime64(0, "ms")) / np.timedelta64(1, "s")


def to_timestamps(seconds: np.ndarray) -> pa.Array:
    milliseconds = pa.array((seconds * 1000).round(), from_pandas=True)
    return milliseconds.cast(pa.int64(), safe=False).cast(pa.timestamp("ms"))


def unix_seconds(counts: np.ndarray) -> np.ndarray:
    """Unix times, told by their size to be in seconds, or in thousandths, millionths or billionths of one."""
    return counts / 1000.0 ** np.searchsorted([1e11, 1e14, 1e17], np.abs(counts))


def excel_seconds(days: np.ndarray) -> np.ndarray:
    """To the whole second: an export that keeps few decimals would put 10:00 in the hour before."""
    return np.round((days.astype(np.float64) - _EXCEL_1970) * DAY)


def in_this_century(seconds: np.ndarray) -> np.ndarray:
    first, last = _THIS_CENTURY
    return (seconds > first) & (seconds < last)


def cast_iso(text: pa.Array, with_offsets: bool) -> np.ndarray | None:
    """Seconds since 1970, if all the text is plain ISO 8601 with an offset, or all without. Far quicker than pandas."""
    kind = pa.timestamp("us", "UTC" if with_offsets else None)
    try:
        text[:16].cast(kind)  # a cast that fails still goes through every cell
        return to_seconds(text.cast(kind).to_numpy(zero_copy_only=False))
    except pa.ArrowInvalid:
        return None


def parse_timestamps(text: pa.Array, date_format: str | None) -> np.ndarray:
    """Seconds since 1970 from text in ISO 8601 or in the format, in UTC where it gives an offset."""
    text = pc.replace_substring_regex(pc.utf8_upper(text), r"^(\d{8}|\d{14})\.0+$", r"\1")  # 20270102 as a float
    # pandas would also take "2024", "1.5" and "now" for timestamps.
    iso = pc.if_else(pc.match_substring_regex(text, r"^\d{4}[-/.]\d\d?[-/.]\d"), text, None)
    seconds = _parse(pc.replace_substring(iso, " UTC", "Z"), "ISO8601")
    unread = np.isnan(seconds)
    if date_format and unread.any():
        with_digits = pc.if_else(pc.match_substring_regex(text, r"\d"), text, None)
        seconds[unread] = _parse(with_digits.filter(unread), date_format)
    return seconds


def _parse(text: pa.Array, date_format: str) -> np.ndarray:
    import pandas as pd

    times = pd.to_datetime(text.to_pandas(), format=date_format, errors="coerce", utc=True)
    return to_seconds(times.dt.tz_localize(None).to_numpy())


def parse_clock(text: pa.Array) -> np.ndarray:
    """Seconds from text such as `14:05`, `2:05:30 pm` and `3 days 01:00:00`, with NaN for any other."""
    parts = pc.extract_regex(text, _CLOCK)

    def number(name: str) -> np.ndarray:
        digits = pc.struct_field(parts, name)
        return pc.if_else(pc.equal(digits, ""), "0", digits).cast(pa.float64()).to_numpy(zero_copy_only=False)

    half = pc.ascii_lower(pc.struct_field(parts, "half")).fill_null("")
    is_morning = pc.equal(half, "a").to_numpy(zero_copy_only=False)
    is_afternoon = pc.equal(half, "p").to_numpy(zero_copy_only=False)
    hours = number("hours")
    hours = np.where(is_morning | is_afternoon, hours % 12 + 12 * is_afternoon, hours)
    return number("days") * DAY + hours * 3600 + number("minutes") * 60 + number("seconds")


def clock_text(seconds: np.ndarray) -> pa.Array:
    """Times of day, written as `14:05:00`."""
    whole = pa.array(np.floor(seconds), from_pandas=True).cast(pa.int32())
    return whole.cast(pa.time32("s")).cast(pa.string())
