"""The Dask cluster of a run, and handing work to it."""

import contextlib
import logging
import queue
import signal
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, LocalCluster, Security, Worker
from distributed.client import ClosedClientError, FutureCancelledError, FuturesCancelledError
from distributed.comm import CommClosedError

from odlib.errors import Unavailable
from odlib.locations import Location
from odlib.options import RunOptions
from odlib.tasks import admission
from odlib.tasks.progress import progress
from odlib.threads import cores

_WORTH_PROCESSES = 2**28  # bytes of input; below this, starting worker processes takes longer than they would save
_DRAIN_SECONDS = 60
_INTERRUPT_SECONDS = 3


@dataclass(frozen=True)
class Cluster:
    """Runs functions on workers. An argument may be a future, or a list of them: those stay on the workers."""

    client: Client

    @property
    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], *args: Any) -> Future:
        return self.client.submit(function, *args, key=f"{function.__name__}-{uuid.uuid4().hex}")

    def call(self, function: Callable[..., Any], *args: Any) -> Future:
        """The finished future of one call."""
        (future,) = self._finished([self.submit(function, *args)])
        return future

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Future]:
        """The finished futures of `function(item, *shared)`, in order. The first failure cancels the rest."""
        futures = [self.submit(function, item, *shared) for item in items]
        for _ in self._watched(title, futures, rows):
            pass
        return futures

    def stream(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> Iterator[Any]:
        """The results of `function(item, *shared)` as they finish. The workers forget each once it is taken."""
        for future in self._watched(title, [self.submit(function, item, *shared) for item in items], rows):
            yield future.result()
            future.release()

    def result(self, handle: Future) -> Any:
        return handle.result()

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return self.client.gather(list(futures))

    def _watched(self, title: str, futures: Sequence[Future], rows: Sequence[int]) -> Iterator[Future]:
        steps = dict(zip((future.key for future in futures), rows or [1] * len(futures), strict=True))
        with progress(title, sum(steps.values()), "rows" if rows else "steps") as advance:
            for future in self._finished(futures):
                advance(steps[future.key])
                yield future

    def _finished(self, futures: Sequence[Future]) -> Iterator[Future]:
        """Dask alone would wait for ever on a cluster that has lost all its workers."""
        ended: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(ended.put)
        try:
            for _ in futures:
                while (future := _next(ended)) is None:
                    admission.await_workers(self.client)
                if future.status != "finished":
                    future.result()
                yield future
        except BaseException as error:
            if self.client.status == "running":
                self._cancel(futures, drain=isinstance(error, Exception))
            raise

    def _cancel(self, futures: Sequence[Future], drain: bool) -> None:
        """A task that has started cannot be stopped, and would write into a folder that is about to be cleared."""
        keys, deadline = {future.key for future in futures}, time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(OSError):
            self.client.cancel(futures)
            while drain and time.monotonic() < deadline:
                if not any(self.client.run(admission.is_running, keys, on_error="ignore").values()):
                    break
                time.sleep(0.05)


def _next(ended: "queue.SimpleQueue[Future]") -> Future | None:
    try:
        return ended.get(timeout=admission.patience())
    except queue.Empty:
        return None


@dataclass
class _Lifetime:
    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    cluster: Cluster | None = None


_shared: ContextVar[_Lifetime | None] = ContextVar("shared", default=None)


@contextlib.contextmanager
def one_cluster() -> Iterator[_Lifetime]:
    """Within this block, the first cluster that a run starts serves the later runs too."""
    if outer := _shared.get():
        yield outer
        return
    token = _shared.set(lifetime := _Lifetime())
    try:
        with lifetime.stack:
            yield lifetime
    finally:
        _shared.reset(token)


@contextlib.contextmanager
def cluster_for(options: RunOptions, input_bytes: int, needs: Sequence[Location] = ()) -> Iterator[Cluster]:
    """The user's cluster, once its workers have shown that they see `needs`, or a local one on loopback."""
    with one_cluster() as lifetime:
        cluster = lifetime.cluster = lifetime.cluster or _connect(options, input_bytes, lifetime.stack)
        try:
            if options.scheduler:
                admission.admit(cluster.client, needs)
            yield cluster
        except KilledWorker as error:
            raise Unavailable(
                f"Each worker that ran {str(error.task).rpartition('-')[0]} died, last {error.last_worker.address}. "
                "They may lack memory: give them more, or lower --partition-rows or --sample-rows."
            ) from None
        except (FutureCancelledError, FuturesCancelledError, ClosedClientError, CommClosedError):
            raise Unavailable("The connection to the Dask scheduler was lost. Run again once it is back.") from None


def _connect(options: RunOptions, input_bytes: int, stack: contextlib.ExitStack) -> Cluster:
    # A user's mistake is reported once, by the driver.
    stack.enter_context(dask.config.set({"logging.distributed": "critical"}))
    # Dask's default returns every freed array to the system, and each chunk would pay to fault its pages in again.
    allocator = {"MALLOC_TRIM_THRESHOLD_": 2**27, "MALLOC_MMAP_THRESHOLD_": 2**24}
    stack.enter_context(dask.config.set({f"distributed.nanny.pre-spawn-environ.{k}": v for k, v in allocator.items()}))
    if not options.scheduler:
        local = stack.enter_context(_local(options.workers, input_bytes))
        stack.enter_context(_closed_soon_if_interrupted(local))
        return Cluster(stack.enter_context(Client(local, set_as_default=False)))
    try:
        return Cluster(stack.enter_context(Client(options.scheduler, set_as_default=False)))
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise Unavailable(
            f"Cannot reach the Dask scheduler {options.scheduler}: {cause}. Check the address, that it is running, "
            "and for tls:// the certificates in Dask's configuration."
        ) from None


@contextlib.contextmanager
def _closed_soon_if_interrupted(local: LocalCluster) -> Iterator[None]:
    """A worker in this process would wait 30 s for a long task, which cannot be stopped."""
    try:
        yield
    except BaseException as error:
        if not isinstance(error, Exception):
            for worker in local.workers.values():
                if isinstance(worker, Worker):
                    local.sync(worker.close, timeout=_INTERRUPT_SECONDS)
        raise


def _local(workers: int | None, input_bytes: int) -> LocalCluster:
    if workers is None and input_bytes < _WORTH_PROCESSES:
        return _on_loopback(n_workers=1, threads_per_worker=cores(), processes=False)
    # Ctrl-C reaches every process of the terminal, and each worker would print a traceback. They inherit this mask,
    # and the driver closes them. Starting the tracker would undo the mask, so it goes first.
    resource_tracker.ensure_running()
    usual = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        return _on_loopback(n_workers=workers or cores(), threads_per_worker=1, processes=True)
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual)


def _on_loopback(**shape: Any) -> LocalCluster:
    return LocalCluster(
        **shape,
        protocol="tls://" if Security().require_encryption else "tcp://",
        host="127.0.0.1",
        dashboard_address="127.0.0.1:0",
        scheduler_kwargs={"dashboard": False},
        memory_limit=0,
        silence_logs=logging.CRITICAL,
    )
