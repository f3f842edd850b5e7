"""Progress: a bar on a terminal, and plain log lines elsewhere."""

import contextlib
import logging
import sys
import time
from collections.abc import Callable, Iterator

from tqdm import tqdm

log = logging.getLogger("odlib.progress")

_LINE_EVERY = 5.0  # seconds


@contextlib.contextmanager
def progress(title: str, total: int, unit: str) -> Iterator[Callable[[int], object]]:
    """A function to call with each amount of work done."""
    if sys.stderr.isatty():
        with tqdm(desc=title, total=total, unit=f" {unit}", unit_scale=total > 1000, leave=False) as bar:
            yield bar.update
        return
    done = 0
    last_shown = time.monotonic()

    def advance(amount: int) -> None:
        nonlocal done, last_shown
        done += amount
        all_rows_done = unit == "rows" and done == total
        if all_rows_done or time.monotonic() - last_shown > _LINE_EVERY:
            last_shown = time.monotonic()
            log.info("%s: %s of %s %s", title, f"{done:,}", f"{total:,}", unit)

    yield advance
