"""The process of odlib's own Prefect server. `odlib.tasks.prefect_server` runs this file.

Its argument is the descriptor of the socket to serve. It imports Prefect while its parent does, and then reads its
environment, as one line of JSON. It prints one line, "ready" or why it is not, and it ends when it reads another line
or its input is closed.
"""

import contextlib
import gc
import json
import os
import socket
import sys
import threading
import time
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import Any

READY = "ready"
_NO_DATABASE = "it could not open its database"
_SECONDS_TO_STOP = 5
_SECONDS_TO_MIGRATE = 30


class _Service:
    server: Any = None  # uvicorn's, from the moment when it may open the database

    def serve(self, listener: socket.socket) -> None:
        gc.disable()  # the collector would search the new modules again and again
        _take_settings()
        # The imports take seconds, and the parent may end meanwhile.
        threading.Thread(target=self._end_with_parent, daemon=True).start()
        import asyncio

        asyncio.run(self._serve(listener))

    async def _serve(self, listener: socket.socket) -> None:
        import asyncio

        import uvicorn
        from filelock import FileLock
        from prefect.server.api.server import create_app
        from prefect.settings import get_current_settings

        settings = get_current_settings()
        settings.home.mkdir(parents=True, exist_ok=True)
        _make_private(settings.home.glob("prefect.db*"))
        gc.freeze()  # or `create_app` would search them
        app = create_app(ephemeral=not settings.server.ui.enabled, final=True)

        # Two servers that migrate a new database at once would collide.
        with FileLock(settings.home / "odlib-start.lock", mode=0o600):
            self.server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="on"))
            serving = asyncio.create_task(self.server.serve([listener]))
            while not self.server.started and not serving.done():
                await asyncio.sleep(0.01)
        if self.server.started:
            await _build_routes(app)
        gc.freeze()
        gc.enable()
        _answer(READY if self.server.started else _NO_DATABASE)
        await serving

    def _end_with_parent(self) -> None:
        sys.stdin.readline()
        if self.server is not None:
            self.server.should_exit = True
            time.sleep(_SECONDS_TO_STOP if self.server.started else _SECONDS_TO_MIGRATE)
        os._exit(0)


def _take_settings() -> None:
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")  # the parent will name another
    from prefect.context import refresh_global_settings_context

    environment = sys.stdin.readline().strip()
    if not environment:  # the parent has ended
        os._exit(0)
    os.environ.update(json.loads(environment))
    refresh_global_settings_context()


async def _build_routes(app: Any) -> None:
    """FastAPI builds its routes at the first request, which would hold the flow up for half a second."""
    import httpx

    user, _, secret = os.environ["PREFECT_SERVER_API_AUTH_STRING"].partition(":")
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), auth=(user, secret)) as client:
        await client.get("http://127.0.0.1/api/admin/version")


def _make_private(files: Iterable[Path]) -> None:
    """The database holds every run's log and the blocks' secrets. This process's umask covers only a new one."""
    for file in files:
        with contextlib.suppress(OSError):  # it may be another user's, or a journal that has just gone
            file.chmod(0o600)


def _answer(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(line, flush=True)


if __name__ == "__main__":
    try:
        _Service().serve(socket.socket(fileno=int(sys.argv[1])))
    except OSError as error:
        _answer(str(error))
    except SystemExit:
        _answer(_NO_DATABASE)
    os._exit(0)
