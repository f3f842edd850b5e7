"""The slow imports that flows need. They are made while odlib's Prefect server starts."""

import contextlib
import sys
from collections.abc import Iterator
from importlib import import_module
from types import ModuleType
from typing import Any

# Great Expectations imports these for rules on distributions, which odlib refuses. They take two fifths of its time.
_UNUSED = "scipy.stats", "altair"


class _LateModule(ModuleType):
    """Stands for a module, and imports it once it is used. `importlib.util.LazyLoader` would at the first `import`."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):  # whatever searches all modules asks for these
            raise AttributeError(name)
        self.withdraw()
        return getattr(import_module(self.__name__), name)

    def withdraw(self) -> None:
        if sys.modules.get(self.__name__) is self:
            del sys.modules[self.__name__]


def import_libraries() -> None:
    import_module("odlib.validation.engine")
    from numba.core.registry import cpu_target

    cpu_target.target_context.refresh()  # the rest of Numba, which would wait for the first kernel


@contextlib.contextmanager
def unused_libraries_late() -> Iterator[None]:
    """Only for a process that has no other thread yet. Imports after the block get the real libraries."""
    stand_ins = [_LateModule(name) for name in _UNUSED]
    for module in stand_ins:
        sys.modules.setdefault(module.__name__, module)
    try:
        yield
    finally:
        for module in stand_ins:
            module.withdraw()
