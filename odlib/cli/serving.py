"""Starting the runs of deployments as they fall due.

Prefect's own loop gives up after three failed polls, and cancels a run for good when it is stopped. So it is used only
to carry out one run at a time.
"""

import asyncio
import contextvars
import datetime
import logging
import multiprocessing
import threading
import time
from collections.abc import Sequence
from concurrent import futures
from dataclasses import dataclass
from uuid import UUID

import httpx
from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.exceptions import ObjectNotFound
from prefect.runner import Runner

from odlib.cli.catch_up import CatchUp
from odlib.errors import Unavailable, causes

log = logging.getLogger(__name__)

_SECONDS_TO_STOP = 20
_PASSING_STATUSES = (408, 429)


@dataclass(frozen=True)
class ServedDeployment:
    """A deployment's runs go one at a time, oldest first, because a night may depend on those before it."""

    runner: Runner
    catch_up: CatchUp
    waits_for_server: bool  # odlib's own server never comes back

    def serve(self, stopping: threading.Event) -> None:
        reported = None
        while not stopping.is_set():
            try:
                self._run_what_is_due(stopping)
            except ObjectNotFound:
                raise Unavailable("The job's deployment has gone from the Prefect server. Start again.") from None
            except Exception as error:
                problem = self._passing_fault(error)
                if problem is None:
                    raise
                if problem != reported:
                    log.warning("%s Trying again until it is back.", problem)
                reported = problem
                self.catch_up.checked_until = None  # the fault may have cost a run
            else:
                if reported:
                    log.info("It is back.")
                reported = None
            stopping.wait(self.runner.query_seconds)

    def _run_what_is_due(self, stopping: threading.Event) -> None:
        with get_client(sync_client=True) as client:
            while not stopping.is_set():
                self.catch_up.update(client)
                now = datetime.datetime.now(datetime.UTC)
                due = client.get_scheduled_flow_runs_for_deployments([self.catch_up.deployment_id], now, limit=1)
                if not due or stopping.is_set():
                    return
                asyncio.run(self.runner.start(run_once=True))
                if stopping.is_set():
                    return
                if not _has_ended(client, due[0].id):
                    self.catch_up.checked_until = None
                    return

    def _passing_fault(self, error: Exception) -> str | None:
        """What to log, if the fault may pass by itself."""
        failure = next((cause for cause in causes(error) if isinstance(cause, httpx.HTTPError)), None)
        if failure is None:
            return None
        if isinstance(failure, httpx.HTTPStatusError):
            status = failure.response.status_code
            return f"The Prefect server answered {status}." if status >= 500 or status in _PASSING_STATUSES else None
        if isinstance(failure, httpx.ConnectError) and not self.waits_for_server:
            raise Unavailable("odlib's Prefect server has ended. Start again.") from None
        return "The Prefect server cannot be reached."


def _has_ended(client: SyncPrefectClient, run_id: UUID) -> bool:
    """A run stays open in Prefect if the server was down as it ended."""
    try:
        state = client.read_flow_run(run_id).state
    except ObjectNotFound:  # a user has deleted it
        return True
    return state is not None and state.is_final()


def serve(deployments: Sequence[ServedDeployment]) -> None:
    """Serve until a signal's handler raises an exception, or a deployment fails for good.

    Each has a thread, so that training delays no night. The runners then leave the signals alone, too.
    """
    stopping = threading.Event()
    with futures.ThreadPoolExecutor(len(deployments)) as pool:
        loops = [pool.submit(contextvars.copy_context().run, each.serve, stopping) for each in deployments]
        try:
            next(futures.as_completed(loops)).result()
        finally:
            stopping.set()
            _end_runs(loops)


def _end_runs(loops: Sequence[futures.Future]) -> None:
    """A run that gets SIGTERM clears up, notifies, and is recorded as crashed. So the next start repeats it."""
    deadline = time.monotonic() + _SECONDS_TO_STOP
    told = set()
    while futures.wait(loops, timeout=0.1).not_done:
        for run in multiprocessing.active_children():
            if run not in told:
                log.warning("Stopping the run under way. It will be run again at the next start.")
                run.terminate()
                told.add(run)
            elif time.monotonic() > deadline:
                run.kill()
