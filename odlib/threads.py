"""Work on all cores of this process. The kernels release the GIL."""

import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain, islice

_MOST_AHEAD = 4  # threads that one reader of a stream keeps busy


def cores() -> int:
    """The cores that this process may use, by its affinity and its container's quota. NUMBA_NUM_THREADS lowers it."""
    from dask.system import cpu_count  # late: scoring a few rows needs neither

    available = cpu_count()
    return min(int(os.environ.get("NUMBA_NUM_THREADS") or available), available)


def in_threads[Item, Result](function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    if len(items) < 2:
        return [function(item) for item in items]
    pool = ThreadPoolExecutor(cores())
    try:
        return list(pool.map(function, items))
    finally:
        pool.shutdown(cancel_futures=True)


def streamed_in_threads[Item, Result](function: Callable[[Item], Result], items: Iterator[Item]) -> Iterator[Result]:
    """The results in order. Only a few items are taken before their results are."""
    first_two = list(islice(items, 2))
    if len(first_two) < 2:
        yield from map(function, first_two)
        return
    threads = min(cores(), _MOST_AHEAD)
    with ThreadPoolExecutor(threads) as pool:
        started = (pool.submit(function, item) for item in chain(first_two, items))
        pending = deque(islice(started, threads))
        while pending:
            pending.extend(islice(started, 1))
            yield pending.popleft().result()
