"""odlib's own Prefect server, for a user who has configured none.

Unlike Prefect's temporary server it demands a password, it starts while the caller is still importing, it waits for
others that are migrating a new database, and it ends when the caller does, however that ends.
"""

import atexit
import contextlib
import json
import os
import secrets
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field

from odlib.errors import OdlibError, Unavailable
from odlib.tasks import server_process
from odlib.tasks.imports import import_libraries

_HOST = "127.0.0.1"
_UI_PORT = 4200


@dataclass
class LocalServer:
    process: subprocess.Popen
    origin: str
    lasting: bool  # whether it has Prefect's scheduler and UI too
    password: str = field(default="", repr=False)  # Prefect's "auth string", of the form user:secret
    temporary_home: tempfile.TemporaryDirectory | None = None

    @classmethod
    def spawn(cls, lasting: bool = False, port: int | None = None) -> LocalServer:
        """A process that only imports Prefect, until `start` is called. This needs no import of Prefect here."""
        with _listener(lasting, port) as listener:
            origin = f"http://{_HOST}:{listener.getsockname()[1]}"
            process = subprocess.Popen(
                [sys.executable, "-P", server_process.__file__, str(listener.fileno())],  # -P: import from no folder
                stdin=subprocess.PIPE,  # it closes when this process ends
                stdout=subprocess.PIPE,
                pass_fds=[listener.fileno()],
                start_new_session=True,
                umask=0o077,
            )
        return cls(process, origin, lasting)

    def start(self) -> None:
        """Send the process its settings, and do not wait for it. Other users can read arguments, but not a pipe."""
        self.password = (self.lasting and _chosen_password()) or f"odlib:{secrets.token_urlsafe(24)}"
        _bypass_proxy()
        environment = _environment(self.origin, self.password, self.lasting)
        if not (self.lasting or _has_home()):
            self.temporary_home = tempfile.TemporaryDirectory(prefix="odlib-")
            environment["PREFECT_HOME"] = self.temporary_home.name
        assert self.process.stdin is not None
        with contextlib.suppress(BrokenPipeError):  # it has ended already, and `wait_until_ready` says so
            self.process.stdin.write(f"{json.dumps(environment)}\n".encode())
            self.process.stdin.flush()

    @property
    def api_url(self) -> str:
        return f"{self.origin}/api"

    @property
    def is_running(self) -> bool:
        return self.process.poll() is None

    def wait_until_ready(self) -> None:
        from prefect.settings import get_current_settings

        assert self.process.stdout is not None
        answer = self.process.stdout.readline().decode().strip()
        if answer != server_process.READY:
            raise Unavailable(
                f"Prefect's server did not start: {answer or 'see above'}. Check that "
                f"{get_current_settings().home} is writable and has room, or set PREFECT_HOME to another folder."
            )

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Within this block, Prefect talks to this server."""
        from prefect.settings import temporary_settings

        with temporary_settings({"api.url": self.api_url, "api.auth_string": self.password, "ui_url": self.origin}):
            try:
                yield
            finally:
                if self.is_running:
                    _send_queued_records()

    def stop(self) -> None:
        if not self.password:  # it was never started, so it has opened nothing
            self.process.kill()
            self.process.communicate()
        elif self.is_running:
            self.process.communicate(b"\n")  # only to close its input would not do: a forked child holds that open
        if self.temporary_home:
            self.temporary_home.cleanup()


_shared_server: LocalServer | None = None
_shared_server_lock = threading.Lock()


def shared_server() -> LocalServer:
    """The server of the flows that this process calls from Python. The first call starts it, and exit stops it."""
    global _shared_server
    with _shared_server_lock:
        if _shared_server is None or not _shared_server.is_running:
            server = LocalServer.spawn()
            atexit.register(server.stop)
            server.start()
            import_libraries()
            server.wait_until_ready()
            _shared_server = server
        return _shared_server


def _has_home() -> bool:
    """A container's user often has no folder to write to. One that was named is kept, so that its fault is told."""
    from prefect.settings import get_current_settings

    home = get_current_settings().home
    return "PREFECT_HOME" in os.environ or os.access(home if home.exists() else home.parent, os.W_OK)


def _chosen_password() -> str | None:
    from prefect.settings import get_current_settings

    chosen = get_current_settings().server.api.auth_string
    password = chosen.get_secret_value() if chosen else None
    if password and not password.isascii():
        raise OdlibError(
            "Prefect's server fails on a PREFECT_SERVER_API_AUTH_STRING that is not ASCII. Choose another."
        )
    return password


def _bypass_proxy() -> None:
    """A proxy cannot reach this machine's loopback, and would be sent the password."""
    exempt = os.environ.get("no_proxy") or os.environ.get("NO_PROXY") or ""
    if exempt != "*" and _HOST not in exempt.split(","):
        os.environ["no_proxy"] = f"{exempt},{_HOST}".lstrip(",")


def _listener(lasting: bool, port: int | None) -> socket.socket:
    if port is None and lasting:
        with contextlib.suppress(OSError):  # if the usual port is taken, any free one will do
            return socket.create_server((_HOST, _UI_PORT))
    if port is None:
        return socket.create_server((_HOST, 0))
    try:
        return socket.create_server((_HOST, port))
    except OSError as error:
        raise OdlibError(f"Cannot listen on port {port}: {os.strerror(error.errno or 0)}. Try another.") from None


def _environment(origin: str, password: str, lasting: bool) -> dict[str, str]:
    from prefect.settings import get_current_settings

    settings = get_current_settings()
    defaults = {
        "PREFECT_UI_STATIC_DIRECTORY": str(settings.home / "ui"),  # and not among the installed packages
        "PREFECT_SERVER_CORS_ALLOWED_ORIGINS": origin,  # and not any web page
    }
    users_settings = settings.to_environment_variables(exclude_unset=True)
    required = {
        "PREFECT_SERVER_API_AUTH_STRING": password,
        "PREFECT_SERVER_UI_ENABLED": str(lasting),
        # The user's own values of these are meant for another server, behind a proxy.
        "PREFECT_SERVER_API_BASE_PATH": "/api",
        "PREFECT_SERVER_UI_API_URL": "/api",
        "PREFECT_SERVER_UI_SERVE_BASE": "/",
    }
    return defaults | os.environ | users_settings | required


def _send_queued_records() -> None:
    """Task runs and log lines go to the server in the background."""
    from prefect.events.worker import EventsWorker
    from prefect.logging.handlers import APILogWorker

    APILogWorker.drain_all()
    EventsWorker.drain_all()
