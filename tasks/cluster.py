"""The Dask cluster of a run, and handing work to it."""

import contextlib
import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass, field
from typing import Any

import dask
from distributed import Client, Future, KilledWorker, SpecCluster
from distributed.client import ClosedClientError, FutureCancelledError, FuturesCancelledError
from distributed.comm import CommClosedError

from odlib.errors import Unavailable
from odlib.locations import Location
from odlib.options import RunOptions
from odlib.tasks import admission
from odlib.tasks.local_cluster import process_cluster, thread_cluster
from odlib.tasks.progress import progress
from odlib.threads import cores

_WORTH_PROCESSES = 2**28  # bytes of input; below this, starting worker processes takes longer than they would save
_DRAIN_SECONDS = 60
_DASK_SETTINGS = {
    # A user's mistake is reported once, by the driver.
    "logging.distributed": "critical",
    # Dask's default returns every freed array to the system, and each chunk would pay to fault its pages in again.
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**24,
}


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
        (future,) = self._as_completed([self.submit(function, *args)])
        return future

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Future]:
        """The finished futures of `function(item, *shared)`, in order. The first failure cancels the rest."""
        futures = [self.submit(function, item, *shared) for item in items]
        for _ in self._with_progress(title, futures, rows):
            pass
        return futures

    def stream(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> Iterator[Any]:
        """The results of `function(item, *shared)` as they finish. The workers forget each once it is taken."""
        futures = [self.submit(function, item, *shared) for item in items]
        for future in self._with_progress(title, futures, rows):
            yield self.result(future)
            future.release()

    def result(self, handle: Future) -> Any:
        """A finished result dies with its worker. Dask alone would then wait for ever for another to make it again."""
        timeout = admission.patience()
        while True:
            try:
                return handle.result(timeout)
            except TimeoutError:
                if handle.status == "error":  # it is the task's own
                    raise
                admission.await_workers(self.client)
                timeout *= 2  # a large result may simply be slow to arrive

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return [self.result(future) for future in futures]

    def _with_progress(self, title: str, futures: Sequence[Future], rows: Sequence[int]) -> Iterator[Future]:
        unit = "rows" if rows else "steps"
        amounts = rows or [1] * len(futures)
        amount_of = {future.key: amount for future, amount in zip(futures, amounts, strict=True)}
        with progress(title, sum(amounts), unit) as advance:
            for future in self._as_completed(futures):
                advance(amount_of[future.key])
                yield future

    def _as_completed(self, futures: Sequence[Future]) -> Iterator[Future]:
        done: queue.SimpleQueue[Future] = queue.SimpleQueue()
        for future in futures:
            future.add_done_callback(done.put)
        try:
            for _ in futures:
                future = self._next_done(done)
                if future.status != "finished":
                    self.result(future)  # raises its error
                yield future
        except BaseException as error:
            if self.client.status == "running":
                self._cancel(futures, drain=isinstance(error, Exception))
            raise

    def _next_done(self, done: "queue.SimpleQueue[Future]") -> Future:
        """Dask alone would wait for ever on a cluster that has lost all its workers."""
        while True:
            try:
                return done.get(timeout=admission.patience())
            except queue.Empty:
                admission.await_workers(self.client)

    def _cancel(self, futures: Sequence[Future], drain: bool) -> None:
        """A task that has started cannot be stopped, and would write into a folder that is about to be cleared."""
        keys = {future.key for future in futures}
        deadline = time.monotonic() + _DRAIN_SECONDS
        with contextlib.suppress(OSError):
            self.client.cancel(futures)
            while drain and time.monotonic() < deadline:
                is_busy = self.client.run(admission.is_running, keys, on_error="ignore")
                if not any(is_busy.values()):
                    break
                time.sleep(0.05)


@dataclass
class _SharedCluster:
    """The cluster of a `one_cluster` block, once it has started, and what closes it."""

    stack: contextlib.ExitStack = field(default_factory=contextlib.ExitStack)
    cluster: Cluster | None = None


_shared: ContextVar[_SharedCluster | None] = ContextVar("shared", default=None)


@contextlib.contextmanager
def one_cluster() -> Iterator[_SharedCluster]:
    """Within this block, the first cluster that a run starts serves the later runs too."""
    if outer := _shared.get():
        yield outer
        return
    shared = _SharedCluster()
    token = _shared.set(shared)
    try:
        with shared.stack:
            yield shared
    finally:
        _shared.reset(token)


@contextlib.contextmanager
def cluster_for(options: RunOptions, input_bytes: int, needs: Sequence[Location] = ()) -> Iterator[Cluster]:
    """The user's cluster, once its workers have shown that they see `needs`, or a private local one."""
    with one_cluster() as shared:
        if shared.cluster is None:
            shared.cluster = Cluster(shared.stack.enter_context(_client(options, input_bytes)))
        try:
            if options.scheduler:
                admission.admit(shared.cluster.client, needs)
            yield shared.cluster
        except KilledWorker as error:
            function_name = str(error.task).rpartition("-")[0]
            raise Unavailable(
                f"Each worker that ran {function_name} died, last {error.last_worker.address}. "
                "They may lack memory: give them more, or lower --partition-rows or --sample-rows."
            ) from None
        except (FutureCancelledError, FuturesCancelledError, ClosedClientError, CommClosedError):
            raise Unavailable("The connection to the Dask scheduler was lost. Run again once it is back.") from None


@contextlib.contextmanager
def _client(options: RunOptions, input_bytes: int) -> Iterator[Client]:
    with dask.config.set(_DASK_SETTINGS):
        if options.scheduler:
            with _connect(options.scheduler) as client:
                yield client
        else:
            with _local(options.workers, input_bytes) as cluster, Client(cluster, set_as_default=False) as client:
                yield client


def _local(workers: int | None, input_bytes: int) -> contextlib.AbstractContextManager[SpecCluster]:
    if workers is None and input_bytes < _WORTH_PROCESSES:
        return thread_cluster(cores())
    return process_cluster(workers or cores())


def _connect(address: str) -> Client:
    try:
        return Client(address, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise Unavailable(
            f"Cannot reach the Dask scheduler {address}: {cause}. Check the address, that it is running, "
            "and for tls:// the certificates in Dask's configuration."
        ) from None
