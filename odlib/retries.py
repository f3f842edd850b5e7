"""Trying again when an object store fails in a way that passes."""

import logging
import time
from collections.abc import Callable
from functools import wraps

from odlib.errors import OdlibError, is_passing, store_failure

log = logging.getLogger(__name__)


PATIENCE = 30.0  # seconds from the first failure, which the store's client reports only after tries of its own
_LEAST_TRIES = 3  # however long each takes


def retrying[**Parameters, Result](function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """For a function that is safe to repeat. A fault that lasts is raised as `Unavailable`, which nothing retries."""

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        deadline = None
        pause = PATIENCE / 64
        tries = 0
        while True:
            tries += 1
            try:
                return function(*args, **kwargs)
            except Exception as error:
                if isinstance(error, OdlibError) or not is_passing(error):
                    raise
                deadline = deadline or time.monotonic() + PATIENCE
                if tries >= _LEAST_TRIES and time.monotonic() + pause > deadline:
                    raise store_failure(error) from None
                log.info("The object store failed: %s. Trying again.", str(error).rstrip("."))
            time.sleep(pause)
            pause *= 2

    return call
