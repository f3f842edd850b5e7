"""How a stage becomes a Prefect task."""

from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from prefect import task
from prefect.cache_policies import NO_CACHE
from prefect.utilities.annotations import quote

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")


def stage(name: str) -> Callable[[Callable[Parameters, Result]], Callable[Parameters, Result]]:
    """A named task whose arguments Prefect neither hashes, searches nor stores: they may be plans or models."""

    def decorate(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
        named = task(function, name=name, task_run_name=name, cache_policy=NO_CACHE, persist_result=False)

        @wraps(function)
        def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
            return named(*map(quote, args), **{key: quote(value) for key, value in kwargs.items()})  # type: ignore

        return call

    return decorate
