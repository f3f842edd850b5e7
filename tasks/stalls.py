"""Watching a cluster on which nothing finishes. Dask alone would wait for ever. The scheduler imports this module."""

import time
from collections.abc import Set
from dataclasses import dataclass
from typing import Any

from distributed import Client
from distributed.core import Status

from odlib.errors import Unavailable, listing
from odlib.tasks import admission

_SECONDS_BETWEEN_CHECKS = 5


def seconds_between_checks() -> float:
    return min(_SECONDS_BETWEEN_CHECKS, admission.patience())


@dataclass
class StallWatch:
    """It lasts for one wait."""

    client: Client
    stuck_since: float | None = None

    def check(self) -> None:
        """Stop if the cluster has had no worker for too long, or only such as are paused for lack of memory."""
        admission.await_workers(self.client)
        blocking = self.client.run_on_scheduler(_relieve_paused_workers, set(self.client.futures))
        if not blocking:
            self.stuck_since = None
        elif self.stuck_since is None:
            self.stuck_since = time.monotonic()
        elif (waited := time.monotonic() - self.stuck_since) > admission.patience():
            raise Unavailable(
                f"The Dask workers {listing(blocking, 5)} have been paused for lack of memory for {waited:.0f} s. "
                "Restart them, give them more, or lower --partition-rows or --sample-rows."
            )


def _relieve_paused_workers(keys: Set[str], dask_scheduler: Any) -> list[str]:
    """On the scheduler: move these tasks from paused workers, which keep them. Gives those that hold the work up."""
    stealing = dask_scheduler.extensions.get("stealing")  # a cluster may have it switched off
    running = list(dask_scheduler.running)
    paused = [worker for worker in dask_scheduler.workers.values() if worker.status == Status.paused]
    if any(worker.executing for worker in paused) and not running:  # a task that ends may free the memory
        return []
    blocking = []
    for worker in paused:
        waiting = [task for task in worker.processing if task.key in keys and task not in worker.executing]
        if not worker.executing and (waiting or not running):
            blocking.append(worker.address)
        if stealing and running:
            for task in waiting:
                stealing.move_task_request(task, worker, min(running, key=lambda each: each.occupancy))
    return blocking
