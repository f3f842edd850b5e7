"""How a stage becomes a Prefect task."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

_SECONDS: ContextVar[dict[str, float]] = ContextVar("seconds")


def stopwatch() -> dict[str, float]:
    """A dictionary that gains the seconds of each stage that this flow runs from now on."""
    seconds: dict[str, float] = {}
    _SECONDS.set(seconds)
    return seconds


def stage[**Parameters, Result](name: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A named task whose arguments Prefect neither hashes, searches nor stores: they may be plans or models.

    It is never retried, whatever Prefect's default is. A stage uses up files that earlier ones wrote, so a second try
    would work on what the first left. Retrying the whole flow is safe.
    """

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        as_task = task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False, retries=0)
        prefect_task = as_task(function)

        @wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            start = time.perf_counter()
            quoted_args = [quote(value) for value in args]
            quoted_kwargs = {key: quote(value) for key, value in kwargs.items()}
            result = prefect_task(*quoted_args, **quoted_kwargs)  # type: ignore
            _SECONDS.get({})[name] = time.perf_counter() - start
            return result

        return call

    return decorate
