"""Recognising the times in a column, and how much of the calendar they cover."""

import re
import warnings

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables import cells

_DAY = 86_400
_DATED = r"^(\d\d?[-/ ]\w+[-/ ](\d\d){1,2}|\d\d?\.\d\d?\.\d{4}|\d\d\.\d\d\.\d\d|\pL{3,9}\.? \d\d?,? \d{4})($|[ T,])"
_SHORT_YEAR = re.compile(r"^(\d\d?[-/. ]\w+[-/. ])(\d\d)(?!\d)")


def cycles(seconds: np.ndarray) -> tuple[bool, bool]:
    """Whether training saw enough of the day to learn from the hour, and of the week to learn from the weekday.

    With less, a later hour or day would be new, and so an outlier.
    """
    seconds = seconds[np.isfinite(seconds)]
    if not len(seconds):
        return False, False
    low, high = np.quantile(seconds, [0.001, 0.999])
    return bool(high - low >= 0.95 * _DAY and np.ptp(seconds % _DAY) > 0), bool(high // _DAY - low // _DAY >= 6)


def counted_format(written: pa.Array) -> str | None:
    """The format of times that are written as whole numbers, if nearly all of these fall between 2000 and 2100."""
    if pa.types.is_duration(written.type):
        return None
    numbers = cells.read_numbers(written[:2000])[0]
    for form in cells.UNIX_TIME, "%Y%m%d":
        seconds = cells.read_timestamps(numbers, form)[0]
        if np.mean((seconds > 9.4e8) & (seconds < 4.1e9)) > 0.9:
            return form
    return None


def written_format(name: str, text: pa.Array) -> str | None:
    """The format of dates that are not ISO 8601, by pandas' guess."""
    dated = pc.match_substring_regex(text, _DATED)
    if dated.true_count <= len(text) / 2:
        return None
    distinct = pc.unique(text.filter(dated))
    guesses = {_guess(cell, day_first) for cell in distinct[:20].to_pylist() for day_first in (True, False)}
    read = {form: cells.read_timestamps(distinct, form)[0] for form in guesses if form}
    if not read:
        return None
    best, *others = sorted(read, key=lambda form: (np.isnan(read[form]).sum(), not form.startswith("%d."), form))
    for other in others:
        as_good = np.isnan(read[other]).sum() == np.isnan(read[best]).sum()
        if as_good and not best.startswith("%d.") and not np.array_equal(read[other], read[best], equal_nan=True):
            raise OdlibError(
                f"In the column {name!r}, dates such as {distinct[0].as_py()!r} can be read in two ways. "
                f"Give --date-format {best!r} or --date-format {other!r}."
            )
    return best


def _guess(cell: str, day_first: bool) -> str | None:
    """pandas guesses only with years of four digits."""
    from pandas.tseries.api import guess_datetime_format

    whole, short = _SHORT_YEAR.subn(r"\g<1>20\2", cell)
    with warnings.catch_warnings(action="ignore"):
        form = guess_datetime_format(whole, day_first)
    return form.replace("%Y", "%y") if form and short else form
