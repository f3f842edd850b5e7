"""A Dask cluster on this machine that its other users cannot join. Workers import this module, so not Prefect.

Whoever reaches a scheduler or a worker can run code as its owner, and loopback is open to every local user. So threads
talk in memory, and processes over TLS with a key that lasts for one run.
"""

import contextlib
import logging
import os
import pickle
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from typing import Any

import dask
from distributed import Scheduler, Security, SpecCluster
from distributed.comm import inproc
from distributed.system import MEMORY_LIMIT
from distributed.utils import silence_logging_cmgr

from odlib.errors import Unavailable
from odlib.tasks import worker_process
from odlib.tasks.tls import LocalSecurity
from odlib.tasks.worker_process import PrivateWorker, WithoutHTTP
from odlib.threads import cores

_HOST = "127.0.0.1"
_INTERRUPT_SECONDS = 3
_BYTES_PER_PROCESS = 2**30
_WORKER_ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    "MKL_NUM_THREADS": "1",
    "OPENBLAS_NUM_THREADS": "1",
    "PYTHONHASHSEED": "1",  # the same in every worker, as Dask expects
    # Without these, every freed array returns to the system, and each chunk pays to fault its pages in again.
    "MALLOC_TRIM_THRESHOLD_": str(2**27),
    "MALLOC_MMAP_THRESHOLD_": str(2**24),
    "DASK_LOGGING__DISTRIBUTED": "critical",
}


class _Scheduler(WithoutHTTP, Scheduler):
    pass


def default_workers() -> int:
    """One for each core, if the memory of the machine or its container holds that many and the driver."""
    return max(min(cores(), MEMORY_LIMIT // _BYTES_PER_PROCESS - 1), 1)


@contextlib.contextmanager
def thread_cluster(threads: int) -> Iterator[SpecCluster]:
    """One worker in this process. Nothing listens on a socket."""
    # The address is only a name. Left to find one, Dask asks for a route to the internet, and warns if there is none.
    inproc.global_manager._ip = inproc.global_manager._ip or _HOST
    network = {"protocol": "inproc://", "security": Security(require_encryption=False)}
    worker = {"cls": PrivateWorker, "options": {**network, "nthreads": threads, "memory_limit": 0}}
    with _private_scratch_folder(), _start(network, {0: worker}) as cluster:
        try:
            yield cluster
        except BaseException as error:
            if not isinstance(error, Exception):
                # After Ctrl-C, the worker would wait 30 s for a long task, which cannot be stopped.
                for running in cluster.workers.values():
                    cluster.sync(running.close, timeout=_INTERRUPT_SECONDS)
            raise


@contextlib.contextmanager
def process_cluster(workers: int) -> Iterator[SpecCluster]:
    """Worker processes of one thread each. Every listener demands the key, which reaches them through a pipe."""
    network = {"protocol": "tls://", "host": _HOST, "security": LocalSecurity.temporary()}
    with _private_scratch_folder(), _start(network, {}) as cluster, contextlib.ExitStack() as stack:
        options = {**network, "scheduler_ip": cluster.scheduler_address, "nthreads": 1, "memory_limit": 0}
        processes = []
        for _ in range(workers):
            processes.append(_WorkerProcess(options))
            stack.callback(processes[-1].stop)
        while len(cluster.scheduler.running) < workers:
            if any(process.has_ended for process in processes):
                raise Unavailable("A Dask worker ended as it started. The machine may lack memory: lower --workers.")
            time.sleep(0.01)
        for process in processes:
            process.keep_alive()
        yield cluster


class _WorkerProcess:
    """Dask's nanny uses multiprocessing, which runs the caller's script again and refuses a daemonic caller."""

    def __init__(self, options: dict[str, Any]) -> None:
        self._settings = pickle.dumps((dask.config.config, options))
        self._lock = threading.Lock()
        self._is_stopped = False
        self._process = self._spawn()

    @property
    def has_ended(self) -> bool:
        return self._process.poll() is not None

    def keep_alive(self) -> None:
        threading.Thread(target=self._restart_when_dead, daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            self._is_stopped = True
            self._end()

    def _restart_when_dead(self) -> None:
        while True:
            self._process.wait()
            with self._lock:
                if self._is_stopped:
                    return
                self._end()
                self._process = self._spawn()

    def _spawn(self) -> subprocess.Popen:
        import_path = os.pathsep.join(map(os.path.abspath, sys.path))
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", worker_process.__name__],
            stdin=subprocess.PIPE,
            env=os.environ | _WORKER_ENVIRONMENT | {"PYTHONPATH": import_path},
            process_group=0,  # out of reach of Ctrl-C, at which each worker would print a traceback
        )
        assert process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # it has ended already, and the callers see that
            process.stdin.write(self._settings)
            process.stdin.flush()
        return process

    def _end(self) -> None:
        self._process.kill()
        self._process.communicate()


@contextlib.contextmanager
def _start(network: dict[str, Any], workers: dict[int, Any]) -> Iterator[SpecCluster]:
    scheduler = {"cls": _Scheduler, "options": {**network, "port": 0, "dashboard": False}}
    # The cluster's own `silence_logs` ends before its event loop does, and a late message then prints a traceback.
    with (
        silence_logging_cmgr(logging.CRITICAL),
        dask.config.set({"distributed.worker.profile.enabled": False}),  # only the dashboard shows it
        SpecCluster(scheduler=scheduler, workers=workers, security=network["security"]) as cluster,
    ):
        yield cluster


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
