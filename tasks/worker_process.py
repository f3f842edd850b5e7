"""The process of a local Dask worker. `odlib.tasks.local_cluster` runs this module.

It reads its settings from its input, where other users cannot see the cluster's key, and ends when that is closed.
"""

import asyncio
import os
import pickle
import sys
import threading
from typing import Any

import dask
from distributed import Worker


class WithoutHTTP:
    """Dask serves its status and logs to anyone over HTTP, even with the dashboard off, and has no setting for it."""

    def start_http_server(self, *args: Any, **kwargs: Any) -> None:
        pass


class PrivateWorker(WithoutHTTP, Worker):
    pass


async def _work(options: dict[str, Any]) -> None:
    worker = await PrivateWorker(**options)
    await worker.finished()


def _end_with_parent() -> None:
    sys.stdin.buffer.read()
    os._exit(0)


if __name__ == "__main__":
    config, worker_options = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_end_with_parent, daemon=True).start()
    dask.config.update(dask.config.config, config)
    asyncio.run(_work(worker_options))
    os._exit(0)
