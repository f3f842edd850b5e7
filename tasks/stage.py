"""How a stage becomes a Prefect task."""

import time
from collections.abc import Callable
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

_SECONDS: ContextVar[dict[str, float]] = ContextVar("seconds")


def stopwatch() -> dict[str, float]:
    """A dictionary that gains the seconds of each stage that this flow runs from now on."""
    seconds: dict[str, float] = {}
    _SECONDS.set(seconds)
    return seconds


def stage(name: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A named task whose arguments Prefect neither hashes, searches nor stores: they may be plans or models."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        named = task(name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)(function)

        @wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            start = time.perf_counter()
            result = named(*map(quote, args), **{key: quote(value) for key, value in kwargs.items()})  # type: ignore
            _SECONDS.get({})[name] = time.perf_counter() - start
            return result

        return call

    return decorate
