"""A Dask cluster on this machine that its other users cannot join. Workers import this module, so not Prefect.

Whoever reaches a scheduler or a worker can run code as its owner, and loopback is open to every local user. So threads
talk in memory, and processes over TLS with a key that lasts for one run.
"""

import contextlib
import logging
import os
import signal
import sys
import tempfile
from collections.abc import Iterator
from multiprocessing import resource_tracker
from typing import Any

import dask
from distributed import Nanny, Scheduler, Security, SpecCluster, Worker
from distributed.comm import inproc

_HOST = "127.0.0.1"
_INTERRUPT_SECONDS = 3


class _WithoutHTTP:
    """Dask serves its status and logs to anyone over HTTP, even with the dashboard off, and has no setting for it."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


class _Scheduler(_WithoutHTTP, Scheduler):
    pass


class _Worker(_WithoutHTTP, Worker):
    pass


@contextlib.contextmanager
def thread_cluster(threads: int) -> Iterator[SpecCluster]:
    """One worker in this process. Nothing listens on a socket."""
    # The address is only a name. Left to find one, Dask asks for a route to the internet, and warns if there is none.
    inproc.global_manager._ip = inproc.global_manager._ip or _HOST
    network = {"protocol": "inproc://", "security": Security(require_encryption=False)}
    with _private_scratch_folder(), _start(network, _Worker, 1, nthreads=threads) as cluster:
        try:
            yield cluster
        except BaseException as error:
            if not isinstance(error, Exception):
                # After Ctrl-C, the worker would wait 30 s for a long task, which cannot be stopped.
                for worker in cluster.workers.values():
                    cluster.sync(worker.close, timeout=_INTERRUPT_SECONDS)
            raise


@contextlib.contextmanager
def process_cluster(workers: int) -> Iterator[SpecCluster]:
    """Worker processes of one thread each. Every listener demands the key, which reaches them through a pipe."""
    network = {"protocol": "tls://", "host": _HOST, "security": Security.temporary()}
    with _private_scratch_folder():
        with _ctrl_c_blocked():
            cluster = _start(network, Nanny, workers, nthreads=1, worker_class=_Worker, silence_logs=logging.CRITICAL)
        with cluster:
            yield cluster


def _start(network: dict[str, Any], worker: type, count: int, **worker_options: Any) -> SpecCluster:
    scheduler_spec = {"cls": _Scheduler, "options": {**network, "port": 0, "dashboard": False}}
    worker_spec = {"cls": worker, "options": {**network, **worker_options, "memory_limit": 0}}
    return SpecCluster(
        scheduler=scheduler_spec,
        workers=dict.fromkeys(range(count), worker_spec),
        security=network["security"],
        silence_logs=logging.CRITICAL,
    )


@contextlib.contextmanager
def _private_scratch_folder() -> Iterator[None]:
    """Dask imports from its scratch folder, and by default that is one in /tmp which any user may have made first."""
    parent = dask.config.get("temporary-directory")
    if parent:
        os.makedirs(parent, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(prefix="odlib-", dir=parent, ignore_cleanup_errors=True) as folder,
        dask.config.set({"temporary-directory": folder}),
    ):
        try:
            yield
        finally:
            # Once the folder is gone, its name is free for anyone to take.
            sys.path[:] = [entry for entry in sys.path if not str(entry).startswith(folder)]


@contextlib.contextmanager
def _ctrl_c_blocked() -> Iterator[None]:
    """Ctrl-C reaches every process of the terminal, and each worker would print a traceback.

    Processes that start in this block inherit the mask, and the driver closes them.
    """
    resource_tracker.ensure_running()  # starting it later would undo the mask
    usual_mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, usual_mask)
