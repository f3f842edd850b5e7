"""A Prefect server for the length of one command, where the user has configured none.

Unlike Prefect's own temporary server, it starts while the command is still importing, it takes turns with others in
migrating a new database, and it ends when the command does, however that ends.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator

from odlib.errors import OdlibError


@contextlib.contextmanager
def prefect_api() -> Iterator[Callable[[], None]]:
    """Start a server if one is needed. Call the function that this gives before the first flow: it waits for it."""
    from prefect.settings import PREFECT_API_URL, get_current_settings, temporary_settings

    if get_current_settings().api.url:
        yield lambda: None
        return
    # -P keeps the user's folder off the import path. The pipe to its input closes when this process ends.
    command = [sys.executable, "-P", "-m", __name__]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with (
        subprocess.Popen(command, **pipes, text=True, start_new_session=True) as server,
        contextlib.ExitStack() as stack,
    ):  # type: ignore[call-overload]

        def wait() -> None:
            if not (url := server.stdout.readline().strip()):
                raise OdlibError("Prefect's server did not start. Check that PREFECT_HOME is a writable folder.")
            stack.enter_context(temporary_settings({PREFECT_API_URL: url}))
            stack.callback(_flush)

        yield wait


def _flush() -> None:
    """Send the task runs and log lines that are still queued."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()


def _serve() -> None:
    ready = threading.Event()

    def end_with_parent() -> None:
        sys.stdin.read()
        if ready.is_set():
            server.should_exit = True
            threading.Event().wait(5)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    import asyncio

    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    listener = socket.create_server(("127.0.0.1", 0))
    server = uvicorn.Server(uvicorn.Config(create_app(ephemeral=True, final=True), log_level="critical", lifespan="on"))
    home = get_current_settings().home
    home.mkdir(parents=True, exist_ok=True)

    async def run() -> None:
        with FileLock(home / "odlib-start.lock"):
            serving = asyncio.create_task(server.serve([listener]))
            while not server.started and not serving.done():
                await asyncio.sleep(0.01)
        if server.started:
            ready.set()
            print(f"http://127.0.0.1:{listener.getsockname()[1]}/api", flush=True)
        await serving

    asyncio.run(run())
    os._exit(0)


if __name__ == "__main__":
    os.environ["PREFECT_UI_ENABLED"] = "0"
    _serve()
