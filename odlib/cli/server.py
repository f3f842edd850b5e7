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

from odlib.errors import OdlibError, Unavailable, causes

_HOST, _UI_PORT = "127.0.0.1", 4200


@contextlib.contextmanager
def prefect_api(lasting: bool = False, port: int | None = None) -> Iterator[Callable[[], None]]:
    """Start a server if one is needed. Call the function that this gives before the first flow: it waits for it.

    A `lasting` server has Prefect's scheduler and UI too.
    """
    from prefect.settings import PREFECT_API_URL, PREFECT_UI_URL, get_current_settings, temporary_settings

    if configured := get_current_settings().api.url:
        with _explained(configured):
            yield lambda: None
        return
    with contextlib.ExitStack() as stack:
        with _listener(lasting, port) as listener:
            origin = f"http://{_HOST}:{listener.getsockname()[1]}"
            # -P keeps the user's folder off the import path. The pipe to its input closes when this process ends.
            server = subprocess.Popen(
                [sys.executable, "-P", "-m", __name__, str(listener.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                env=_environment(origin, lasting, str(get_current_settings().home)),
                pass_fds=[listener.fileno()],
                start_new_session=True,
            )
        stack.enter_context(server)

        def wait() -> None:
            if (answer := server.stdout.readline().decode().strip()) != "ready":  # type: ignore[union-attr]
                raise Unavailable(
                    f"Prefect's server did not start: {answer or 'see above'}. Check that "
                    f"{get_current_settings().home} is writable and has room, or set PREFECT_HOME to another folder."
                )
            stack.enter_context(temporary_settings({PREFECT_API_URL: f"{origin}/api", PREFECT_UI_URL: origin}))
            stack.enter_context(_explained(f"{origin}/api"))
            stack.callback(lambda: _flush() if server.poll() is None else None)

        yield wait


def _listener(lasting: bool, port: int | None) -> socket.socket:
    try:
        return socket.create_server((_HOST, port or (_UI_PORT if lasting else 0)))
    except OSError as error:
        if port:
            raise OdlibError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Try another.") from None
    return socket.create_server((_HOST, 0))


def _environment(origin: str, lasting: bool, home: str) -> dict[str, str]:
    """By default the UI would be unpacked among the installed packages, and any web page could call the API."""
    defaults = {"PREFECT_UI_STATIC_DIRECTORY": f"{home}/ui", "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin}
    return defaults | os.environ | {"PREFECT_UI_ENABLED": str(int(lasting)), "PREFECT_UI_API_URL": "/api"}


@contextlib.contextmanager
def _explained(url: str) -> Iterator[None]:
    """Prefect wraps the failure of a request in various errors of its own."""
    try:
        yield
    except Exception as error:
        import httpx

        failed = next((each for each in causes(error) if isinstance(each, httpx.HTTPError)), None)
        if failed is None or isinstance(error, OdlibError):
            raise
        answered = isinstance(failed, httpx.HTTPStatusError)
        cause = f"it answered {failed.response.status_code}" if answered else str(failed) or type(failed).__name__  # type: ignore[attr-defined]
        raise Unavailable(
            f"Cannot use the Prefect server {url}: {cause}. Check that it runs and that you may use "
            "it, or unset PREFECT_API_URL (`prefect config view` shows where it is set) to run without it."
        ) from None


def _flush() -> None:
    """Send the task runs and log lines that are still queued."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()


def _serve(listener: socket.socket) -> None:
    begun = threading.Event()  # from then on the database is open, and may be in the middle of a migration

    def end_with_parent() -> None:
        sys.stdin.read()
        if begun.is_set():
            server.should_exit = True
            threading.Event().wait(5 if server.started else 30)
        os._exit(0)

    threading.Thread(target=end_with_parent, daemon=True).start()

    import asyncio

    import uvicorn
    from filelock import FileLock
    from prefect.server.api.server import create_app
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    settings.home.mkdir(parents=True, exist_ok=True)
    app = create_app(ephemeral=not settings.server.ui.enabled, final=True)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical", lifespan="on"))

    async def run() -> None:
        with FileLock(settings.home / "odlib-start.lock"):
            begun.set()
            serving = asyncio.create_task(server.serve([listener]))
            while not server.started and not serving.done():
                await asyncio.sleep(0.01)
        _answer("ready" if server.started else "it could not open its database")
        await serving

    asyncio.run(run())


def _answer(line: str) -> None:
    with contextlib.suppress(BrokenPipeError):
        print(line, flush=True)


if __name__ == "__main__":
    try:
        _serve(socket.socket(fileno=int(sys.argv[1])))
    except OSError as error:
        _answer(str(error))
    except SystemExit:
        _answer("it could not open its database")
    os._exit(0)
