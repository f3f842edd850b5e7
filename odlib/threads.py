"""Work on all cores of this process. The kernels release the GIL."""

import os
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")


def cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota. NUMBA_NUM_THREADS lowers it."""
    from dask.system import cpu_count  # late: scoring a few rows needs neither

    available = cpu_count()
    return min(int(os.environ.get("NUMBA_NUM_THREADS") or available), available)


def in_threads(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)
