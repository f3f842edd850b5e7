"""The Dask cluster of a run, and handing work to it."""

import contextlib
import logging
import uuid
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import dask
from distributed import Client, Future, LocalCluster, as_completed

from odlib.errors import OdlibError
from odlib.options import RunOptions
from odlib.tasks.progress import progress
from odlib.threads import cores

_WORTH_PROCESSES = 2**28  # bytes of input; below this, starting worker processes takes longer than they would save


@dataclass(frozen=True)
class Cluster:
    """Runs functions on workers. An argument may be a future, or a list of them: those stay on the workers."""

    client: Client

    @property
    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        return self.client.submit(function, *args, key=f"{function.__name__}-{uuid.uuid4().hex}")

    def done(self, function: Callable[..., Any], *args: Any) -> Future:
        """The finished future of one call."""
        return _checked(self.submit(function, *args))

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Future]:
        """The finished futures of `function(item, *shared)`, in order. The first failure cancels the rest."""
        futures = [self.submit(function, item, *shared) for item in items]
        steps = dict(zip((future.key for future in futures), rows or [1] * len(futures), strict=True))
        try:
            with progress(title, sum(steps.values()), "rows" if rows else "steps") as advance:
                for future in as_completed(futures, loop=self.client.loop):
                    advance(steps[_checked(future).key])
        except BaseException:
            self.client.cancel(futures)
            raise
        return futures

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return self.client.gather(list(futures))


def _checked(future: Future) -> Future:
    if future.exception() is not None:
        future.result()
    return future


@contextlib.contextmanager
def cluster_for(options: RunOptions, input_bytes: int) -> Iterator[Cluster]:
    """The user's cluster, or a local one on loopback that ends with the run."""
    with contextlib.ExitStack() as stack:
        # A user's mistake is reported once, by the driver.
        stack.enter_context(dask.config.set({"logging.distributed": "critical"}))
        address = options.scheduler or stack.enter_context(_local(options.workers, input_bytes))
        try:
            client = stack.enter_context(Client(address, set_as_default=False))
        except (OSError, ValueError) as error:
            raise OdlibError(f"Cannot reach the Dask scheduler {options.scheduler}: {error}") from None
        yield Cluster(client)


def _local(workers: int | None, input_bytes: int) -> LocalCluster:
    processes = workers is not None or input_bytes >= _WORTH_PROCESSES
    return LocalCluster(
        n_workers=workers or (cores() if processes else 1),
        threads_per_worker=1 if processes else cores(),
        processes=processes,
        protocol="tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
