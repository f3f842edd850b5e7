"""Where work runs: in this process, or on a cluster that meets the same protocol."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from odlib.threads import cores, in_threads

type Handle = Any  # a result that stays where it was made, and can be passed as an argument in its place


class Workers(Protocol):
    @property
    def threads(self) -> int:
        """How many calls can run at once."""

    def call(self, function: Callable[..., Any], *arguments: Any) -> Handle:
        """Run `function(*arguments)` to its end."""

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Handle]:
        """Run `function(item, *shared)` for each item. `title` and each item's `rows` are for showing progress."""

    def result(self, handle: Handle) -> Any:
        """Bring a result to this process."""


@dataclass(frozen=True)
class InProcess:
    """Here a handle is the result itself."""

    in_parallel: bool = True

    @property
    def threads(self) -> int:
        return cores() if self.in_parallel else 1

    def call(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return function(*arguments)

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Any]:
        if self.in_parallel:
            return in_threads(lambda item: function(item, *shared), items)
        return [function(item, *shared) for item in items]

    def result(self, handle: Any) -> Any:
        return handle


def map_in_groups(
    workers: Workers, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any
) -> list[Any]:
    """The results of `function(item, *shared)`, for items that are too small to be a task each."""
    if not items:
        return []
    size = math.ceil(len(items) / (2 * workers.threads))
    groups = [items[start : start + size] for start in range(0, len(items), size)]
    handles = workers.map(title, _call_on_each, groups, function, *shared)
    return [result for handle in handles for result in workers.result(handle)]


def _call_on_each(items: Sequence[Any], function: Callable[..., Any], *shared: Any) -> list[Any]:
    return [function(item, *shared) for item in items]
