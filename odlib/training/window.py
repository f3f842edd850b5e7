"""A rolling window of dated input: the latest nights whose labels are in."""

import datetime
import logging
from collections.abc import Sequence

from odlib.errors import NoInput
from odlib.labels.ages import whole_days
from odlib.options import TrainJob
from odlib.readers.inputs import Input, find_input

log = logging.getLogger(__name__)

_NAMED = 5


def find_nights(
    job: TrainJob, today: datetime.date, delay: datetime.timedelta | None
) -> dict[datetime.date, Sequence[Input]]:
    """The input of each night to train on, oldest first. Without a window, that of `today` alone."""
    if job.window is None:
        return {today: find_input(job, today)}
    last = today - whole_days(delay or datetime.timedelta())
    dates = [last - datetime.timedelta(back) for back in reversed(range(whole_days(job.window).days))]
    without_waiting = job.model_copy(update={"wait_for_input": datetime.timedelta()})
    nights = {}
    for date in dates:
        try:
            nights[date] = find_input(job if date == last else without_waiting, date)
        except NoInput as error:
            last_error = error
    if not nights:
        raise NoInput(f"No night from {dates[0]} to {last} has input. {last_error}")
    if absent := [str(date) for date in dates if date not in nights]:
        log.warning(
            "%s of the window's %s nights have no input, last %s.", len(absent), len(dates), ", ".join(absent[-_NAMED:])
        )
    return nights
