"""The zone of a column's times, and reading later times so that their hours mean what training's did."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.errors import OdlibError
from odlib.tables.cells import Cells, Parsed, as_arrow, as_text, fill_unread, is_string, read_clock, read_timestamps
from odlib.tables.date_forms import read_any_form
from odlib.tables.number_text import STRAY_SHARE
from odlib.tables.time_text import DAY, UNIX_TIME, cast_iso, to_seconds, to_timestamps

# Beside a zone's name or an offset, a column's `zone` may be one of these.
NO_ZONE = "none"
SEVERAL_OFFSETS = "several"

_TIME_WITH_OFFSET = (
    r"(?i)(?:\d:\d\d|t\d{4,6})(?:[.,]\d+)? ?(?:[ap]m )?"
    r"(?P<offset>z\b|(?:utc|gmt)?[+-](?:[01]\d|2[0-3])(?::?[0-5]\d)?\b|utc|gmt)"
)


def find_zone(array: pa.Array, date_format: str | None) -> str | None:
    """The zone of training's times, none of which is empty. None if some give one and some do not."""
    if date_format == UNIX_TIME:
        return "UTC"
    if pa.types.is_timestamp(array.type):
        return _stored_zone(array.type) or NO_ZONE
    seconds, _ = read_timestamps(array, date_format)
    offsets = _written_offsets(as_text(array).filter(~np.isnan(seconds)))
    distinct = pc.unique(offsets.drop_null()).to_pylist()
    if not distinct:
        return NO_ZONE
    if offsets.null_count:
        return None
    return distinct[0] if len(distinct) == 1 else SEVERAL_OFFSETS


def read_in_zone(cells: Cells, date_format: str | None, zone: str | None) -> Parsed:
    """Seconds since 1970, for a model whose training times were in this zone."""
    array = as_arrow(cells)
    if zone in (None, "UTC") or date_format == UNIX_TIME:
        times = read_any_form(array, date_format)
        return times.seconds, times.bad
    local_seconds = cast_iso(array, with_offsets=False) if is_string(array.type) else None
    if local_seconds is not None:  # the usual case, which needs no search for offsets
        seconds = local_seconds
        bad = None
        is_local = np.ones(len(array), bool)
        is_utc = np.zeros(len(array), bool)
    else:
        seconds, bad, is_unix = read_any_form(array, date_format)
        is_local, is_utc = _zones_given(array)
        if is_unix is not None:
            is_local = is_local & ~is_unix
            is_utc = is_utc | is_unix

    if zone == NO_ZONE:
        ambiguous = ~is_local & ~is_utc
        cause = (
            "the times have a zone, and training's had none, so their hours cannot be compared. "
            "Write them without it, as in training, or train on times that have one"
        )
    elif zone == SEVERAL_OFFSETS:
        ambiguous = is_local
        cause = "the times have no zone, and training's had several offsets from UTC. Write each with its offset"
    else:
        if is_local.any():
            seconds = np.where(is_local, _local_to_utc(seconds, zone), seconds)
        return seconds, bad

    ambiguous = ambiguous & ~np.isnan(seconds)
    if not ambiguous.any():
        return seconds, bad
    if ambiguous.sum() > STRAY_SHARE * len(seconds):
        raise OdlibError(cause)
    return np.where(ambiguous, np.nan, seconds), ambiguous if bad is None else ambiguous | bad


def read_times_of_day(cells: Cells) -> Parsed:
    """Seconds since midnight on the local clock. A date beside the time, as spreadsheets add, is dropped."""
    array = as_arrow(cells)
    if pa.types.is_timestamp(array.type):
        seconds, bad = read_timestamps(pc.local_timestamp(array))
    else:
        seconds, bad = read_clock(array)
        if bad is not None:
            seconds, bad = fill_unread((seconds, bad), read_timestamps(array)[0])
    return seconds % DAY, bad


def _zones_given(array: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The masks of the times that give no zone, and of those that give UTC."""
    if is_string(array.type):
        offsets = _written_offsets(array)
        is_utc = pc.equal(offsets, "UTC").fill_null(False)
        return offsets.is_null().to_numpy(zero_copy_only=False), is_utc.to_numpy(zero_copy_only=False)
    zone = _stored_zone(array.type) if pa.types.is_timestamp(array.type) else None
    return np.full(len(array), zone is None), np.full(len(array), zone == "UTC")


def _stored_zone(kind: pa.TimestampType) -> str | None:
    return "UTC" if kind.tz in ("Etc/UTC", "GMT", "+00:00") else kind.tz


def _written_offsets(text: pa.Array) -> pa.Array:
    """Each time's offset as `+01:00` or `UTC`, or null where it gives none."""
    offsets = pc.struct_field(pc.extract_regex(text, _TIME_WITH_OFFSET), "offset").dictionary_encode()
    spelled = [_standard_offset(offset) for offset in offsets.dictionary.to_pylist()]
    return pa.array(spelled, pa.string()).take(offsets.indices)


def _standard_offset(offset: str) -> str:
    digits = "".join(filter(str.isdigit, offset)).ljust(4, "0")
    sign = "-" if "-" in offset else "+"
    return "UTC" if digits == "0000" else f"{sign}{digits[:2]}:{digits[2:]}"


def _local_to_utc(seconds: np.ndarray, zone: str) -> np.ndarray:
    # A change of the clocks repeats an hour or skips one. Such a time is not broken, so it must not fail.
    zoned = pc.assume_timezone(to_timestamps(seconds), zone, ambiguous="earliest", nonexistent="latest")
    return to_seconds(zoned.to_numpy(zero_copy_only=False))
