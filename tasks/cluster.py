"""The Dask cluster of a run, and handing work to it."""

import contextlib
import logging
import queue
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from distributed import Client, Future, KilledWorker, SpecCluster, get_worker
from distributed.client import ClosedClientError, FutureCancelledError, FuturesCancelledError
from distributed.comm import CommClosedError
from distributed.utils import silence_logging_cmgr

from odlib.errors import OdlibError, Unavailable
from odlib.locations import Location
from odlib.options import RunOptions
from odlib.options.running import LiveScheduler
from odlib.storage.staging import Staging
from odlib.tasks import admission
from odlib.tasks.local_cluster import default_workers, process_cluster, thread_cluster
from odlib.tasks.progress import progress
from odlib.tasks.stalls import StallWatch, seconds_between_checks
from odlib.threads import cores

log = logging.getLogger(__name__)

_WORTH_PROCESSES = 2**28  # bytes of input; below this, starting worker processes takes longer than they would save
_MOST_THREADS = 4  # for larger input; more would queue for the little Python that runs between kernels
_DRAIN_SECONDS = 60
_SCHEDULER_LOST = "The connection to the Dask scheduler was lost. Run again once it is back."


@dataclass(frozen=True)
class Cluster:
    """Runs functions on workers. An argument may be a future, or a list of them: those stay on the workers."""

    client: Client
    # On several machines: by the rows of a table's partitions, the worker that read each last, and may have a copy.
    readers: dict[tuple[int, ...], list[list[str]]] | None = None

    @property
    def threads(self) -> int:
        return max(sum(self.client.nthreads().values()), 1)

    def submit(self, function: Callable[..., Any], *args: Any, preferred: list[str] | None = None) -> Future:
        """Dask runs a lost task again, so each is safe to repeat. It is repeated after a store's passing fault too."""
        task = partial(admission.with_retries, function)
        key = f"{function.__name__}-{uuid.uuid4().hex}"
        return self.client.submit(task, *args, key=key, workers=preferred or None, allow_other_workers=bool(preferred))

    def call(self, function: Callable[..., Any], *args: Any) -> Future:
        """The finished future of one call."""
        (future,) = self._as_completed([self.submit(function, *args)])
        return future

    def map(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> list[Future]:
        """The finished futures of `function(item, *shared)`, in order. The first failure cancels the rest."""
        futures = self._submit_each(function, items, shared, rows)
        for _ in self._with_progress(title, futures, rows):
            pass
        if rows and self.readers is not None:
            holders = self.client.who_has(futures)
            self.readers[tuple(rows)] = [list(holders[future.key]) for future in futures]
        return futures

    def stream(
        self, title: str, function: Callable[..., Any], items: Sequence[Any], *shared: Any, rows: Sequence[int] = ()
    ) -> Iterator[Any]:
        """The results of `function(item, *shared)` as they finish. The workers forget each once it is taken."""
        futures = self._submit_each(function, items, shared, rows)
        for future in self._with_progress(title, futures, rows):
            yield self.result(future)
            future.release()

    def result(self, handle: Future) -> Any:
        """A finished result dies with its worker. Dask alone would then wait for ever for another to make it again."""
        timeout = admission.patience()
        watch = StallWatch(self.client)
        while True:
            try:
                return handle.result(timeout)
            except TimeoutError:
                if handle.status == "error":  # it is the task's own
                    raise
                watch.check()
                timeout *= 2  # a large result may simply be slow to arrive

    def gather(self, futures: Sequence[Future]) -> list[Any]:
        return [self.result(future) for future in futures]

    def _submit_each(
        self, function: Callable[..., Any], items: Sequence[Any], shared: Sequence[Any], rows: Sequence[int]
    ) -> list[Future]:
        readers = (self.readers or {}).get(tuple(rows), [[]] * len(items))
        return [self.submit(function, item, *shared, preferred=last) for item, last in zip(items, readers, strict=True)]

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

    def _next_done(self, done: queue.SimpleQueue[Future]) -> Future:
        watch = StallWatch(self.client)
        while True:
            try:
                return done.get(timeout=seconds_between_checks())
            except queue.Empty:
                watch.check()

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
    is_users: bool = False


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
def cluster_for(
    options: RunOptions,
    input_bytes: int,
    needs: Sequence[Location] = (),
    staging: Staging | None = None,
    suits_threads: bool = False,
) -> Iterator[Cluster]:
    """The user's cluster, once its workers have shown that they see `needs` and `staging`, or a private local one.

    Work `suits_threads` if nearly all of it releases the GIL.
    """
    with one_cluster() as shared:
        if shared.cluster is None:
            client = _users_client(options, shared.stack)
            shared.is_users = client is not None
            if client is None:
                local = shared.stack.enter_context(_local(options.workers, input_bytes, suits_threads))
                client = shared.stack.enter_context(Client(local, set_as_default=False))
            shared.cluster = Cluster(client, readers={} if shared.is_users else None)
        address = getattr(shared.cluster.client.scheduler, "address", None)  # a lost client has no scheduler
        try:
            if shared.is_users:
                admission.admit(shared.cluster.client, [*needs, staging.mark] if staging else needs)
            with _removing_copies(shared.cluster.client, staging if shared.is_users else None):
                yield shared.cluster
        except KilledWorker as error:
            function_name = str(error.task).rpartition("-")[0]
            raise Unavailable(
                f"Each worker that ran {function_name} died, last {error.last_worker.address}. "
                "They may lack memory: give them more, or lower --partition-rows or --sample-rows."
            ) from None
        except FutureCancelledError, FuturesCancelledError, ClosedClientError, CommClosedError:
            raise Unavailable(_SCHEDULER_LOST) from None
        except OSError as error:
            if f"connect to {address}" in str(error):  # Dask has no class for a connection that timed out
                raise Unavailable(_SCHEDULER_LOST) from None
            raise


@contextlib.contextmanager
def _removing_copies(client: Client, staging: Staging | None) -> Iterator[None]:
    """On the workers' machines. The staging folder removes those on this one."""
    try:
        yield
    finally:
        if staging and client.status == "running":
            with contextlib.suppress(OSError):
                client.run(staging.copies.remove, on_error="ignore")


def _users_client(options: RunOptions, stack: contextlib.ExitStack) -> Client | None:
    """What the user has opened stays open."""
    scheduler = options.scheduler
    if not scheduler:
        return None if options.workers else _default_client()
    target = scheduler.client_or_cluster if isinstance(scheduler, LiveScheduler) else scheduler
    if getattr(target, "asynchronous", False):
        raise OdlibError("odlib's flows cannot use an asynchronous Dask client or cluster. Give its address.")
    if not isinstance(target, Client):
        stack.enter_context(silence_logging_cmgr(logging.CRITICAL))  # a fault is reported once, with no traceback
        return stack.enter_context(_connect(target, scheduler))
    if target.status != "running":
        raise Unavailable(f"The Dask client of {scheduler} is {target.status}. Connect again.")
    return target


def _default_client() -> Client | None:
    with contextlib.suppress(ValueError):
        get_worker()
        return None  # a flow that runs as a task may hold the only thread that its own tasks could get
    try:
        client = Client.current()
    except ValueError:
        return None
    if client.asynchronous or client.status != "running":
        return None
    log.info("Using the default Dask client, of %s. Set `workers` to run on this machine.", client.scheduler.address)
    return client


def _local(workers: int | None, input_bytes: int, suits_threads: bool) -> AbstractContextManager[SpecCluster]:
    if workers:
        return process_cluster(workers)
    if input_bytes < _WORTH_PROCESSES:
        return thread_cluster(cores())
    workers = default_workers()
    if suits_threads and workers <= _MOST_THREADS:
        return thread_cluster(workers)
    return process_cluster(workers)


def _connect(target: Any, address: str) -> Client:
    try:
        return Client(target, set_as_default=False)
    except (OSError, ValueError, TypeError, RuntimeError) as error:
        cause = str(error).partition("\n")[0].rstrip(".")
        raise Unavailable(
            f"Cannot reach the Dask scheduler {address}: {cause}. Check the address, that it is running, "
            "and for tls:// the certificates in Dask's configuration."
        ) from None
