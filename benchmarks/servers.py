"""Real servers on loopback, and watching processes, for the fault benchmark and the tests."""

import contextlib
import glob
import http.server
import json
import os
import select
import shutil
import signal
import socket
import socketserver
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil

HOST = "127.0.0.1"


def free_port() -> int:
    with socket.create_server((HOST, 0)) as listener:
        return listener.getsockname()[1]


def until[Found](look: Callable[[], Found | None], seconds: float = 240, pause: float = 0.1) -> Found:
    """The first true value that `look` gives."""
    deadline = time.monotonic() + seconds
    while not (found := look()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"nothing came of {look} in {seconds} s")
        time.sleep(pause)
    return found


def is_listening(port: int, host: str = HOST) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((host, port)) == 0


def family(pid: int) -> list[psutil.Process]:
    root = psutil.Process(pid)
    return [root, *root.children(recursive=True)]


def alive(processes: Sequence[psutil.Process]) -> list[psutil.Process]:
    found = []
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                found.append(process)
    return found


def listeners(processes: Sequence[psutil.Process]) -> set[tuple[str, int]]:
    found = set()
    for process in processes:
        with contextlib.suppress(psutil.NoSuchProcess):
            found |= {tuple(each.laddr) for each in process.net_connections() if each.status == psutil.CONN_LISTEN}
    return found


@contextlib.contextmanager
def running(module: str, *arguments: Any, launcher: Sequence[str] = (), **how: Any) -> Iterator[subprocess.Popen]:
    """`python -m module`. On exit it is killed, with all that it started."""
    how = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "text": True} | how
    with subprocess.Popen([*launcher, sys.executable, "-m", module, *map(str, arguments)], **how) as process:
        try:
            yield process
        finally:
            for each in family(process.pid) if process.poll() is None else ():
                with contextlib.suppress(psutil.NoSuchProcess):
                    each.kill()


@contextlib.contextmanager
def object_store() -> Iterator[dict[str, str]]:
    """moto's S3, and the environment of its clients."""
    port = free_port()
    with running("moto.server", "-H", HOST, "-p", port):
        until(lambda: is_listening(port))
        yield s3_environment(f"http://{HOST}:{port}")


def s3_environment(endpoint: str) -> dict[str, str]:
    return {
        "AWS_ENDPOINT_URL": endpoint,
        "AWS_ACCESS_KEY_ID": "dummy",
        "AWS_SECRET_ACCESS_KEY": "dummy",
        "AWS_DEFAULT_REGION": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_CONFIG_FILE": os.devnull,
        "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    }


@contextlib.contextmanager
def prefect() -> Iterator[None]:
    """A quiet Prefect server of its own, for this process and its children. Enter it before Prefect is imported."""
    with tempfile.TemporaryDirectory() as home:
        os.environ.pop("PREFECT_API_URL", None)
        os.environ.update(PREFECT_HOME=home, DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false")
        os.environ.update(PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL", DASK_LOGGING__DISTRIBUTED="critical")
        from prefect.settings import get_current_settings

        from odlib.cli.server import prefect_api

        with prefect_api() as wait_for_server:
            wait_for_server()
            os.environ["PREFECT_API_URL"] = get_current_settings().api.url
            yield


def dask_scheduler(port: int, *arguments: str, **how: Any) -> contextlib.AbstractContextManager[subprocess.Popen]:
    return running("dask", "scheduler", "--port", port, *_ON_LOOPBACK, *arguments, **how)


def dask_worker(address: str, **how: Any) -> contextlib.AbstractContextManager[subprocess.Popen]:
    return running("dask", "worker", address, "--nthreads", 1, "--no-nanny", *_ON_LOOPBACK, **how)


_ON_LOOPBACK = "--host", HOST, "--no-dashboard", "--dashboard-address", f"{HOST}:0"


def postgres_programs() -> Path | None:
    found = sorted(glob.glob("/usr/lib/postgresql/*/bin/initdb")) or [shutil.which("initdb") or ""]
    return Path(found[-1]).parent if found[-1] else None


@contextlib.contextmanager
def _unprivileged_folder() -> Iterator[dict[str, Any]]:
    """Popen's arguments for a quiet program in a new folder. PostgreSQL and PgBouncer refuse to run as root."""
    with tempfile.TemporaryDirectory() as folder:
        how: dict[str, Any] = {"cwd": folder, "stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        if os.getuid() == 0:
            how["user"] = "nobody"
            shutil.chown(folder, "nobody")
        yield how


@contextlib.contextmanager
def postgres(programs: Path, password: str) -> Iterator[str]:
    """The address of a new server whose one user is `odlib`."""
    with _unprivileged_folder() as how:
        Path(how["cwd"], "password").write_text(password)
        start = "--no-sync", "--username=odlib", "--pwfile=password", "--auth=scram-sha-256", "-E", "UTF8", "--locale=C"
        subprocess.run([programs / "initdb", "-D", "data", *start], check=True, **how)
        port = free_port()
        where = "-h", HOST, "-p", str(port)
        with subprocess.Popen([programs / "postgres", "-D", "data", "-F", "-k", "", *where], **how) as server:
            try:
                until(lambda: subprocess.run([programs / "pg_isready", *where], **how).returncode == 0, 60)
                yield f"{HOST}:{port}"
            finally:
                server.send_signal(signal.SIGQUIT)


def pgbouncer_program() -> str | None:
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


@contextlib.contextmanager
def pgbouncer(program: str, server_port: int, password: str) -> Iterator[str]:
    """The address of a pooler in transaction mode. All its clients share one session of the server."""
    port = free_port()
    settings = f"""
[databases]
* = host={HOST} port={server_port}
[pgbouncer]
listen_addr = {HOST}
listen_port = {port}
unix_socket_dir =
auth_type = scram-sha-256
auth_file = users.txt
pool_mode = transaction
default_pool_size = 1
"""
    with _unprivileged_folder() as how:
        Path(how["cwd"], "pgbouncer.ini").write_text(settings)
        Path(how["cwd"], "users.txt").write_text(f'"odlib" "{password}"\n')
        with subprocess.Popen([program, "pgbouncer.ini"], **how) as pooler:
            try:
                until(lambda: is_listening(port), 60)
                yield f"{HOST}:{port}"
            finally:
                pooler.kill()


class Relay(socketserver.ThreadingTCPServer):
    """A port that leads to another one, except while it is cut."""

    daemon_threads = True

    def __init__(self, target_port: int) -> None:
        super().__init__((HOST, 0), socketserver.BaseRequestHandler)
        self.target = HOST, target_port
        self.port = self.server_address[1]
        self.is_cut = False
        self.refused = 0
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def cut(self) -> None:
        self.is_cut = True

    def restore(self) -> None:
        self.is_cut = False

    def finish_request(self, request: Any, client_address: Any) -> None:
        if self.is_cut:
            self.refused += 1
            return
        with contextlib.suppress(OSError), socket.create_connection(self.target) as target:
            other_end = {request: target, target: request}
            while not self.is_cut:
                readable, _, _ = select.select(list(other_end), [], [], 0.05)
                for end in readable:
                    if not (data := end.recv(2**16)):
                        return
                    other_end[end].sendall(data)

    def server_close(self) -> None:
        self.cut()
        self.shutdown()
        super().server_close()


class Inbox(http.server.HTTPServer):
    """A webhook that keeps what it is sent, and answers with its `status`."""

    def __init__(self):
        self.status = 200
        self.messages = messages = []

        class Handler(http.server.BaseHTTPRequestHandler):
            def do_POST(self):
                messages.append(json.loads(self.rfile.read(int(self.headers["Content-Length"])))["text"])
                self.send_response(self.server.status)
                self.end_headers()

            def log_message(self, *_):
                pass

        super().__init__((HOST, 0), Handler)

    def save_block(self):
        """Save a notification block on the current Prefect server, and give its slug."""
        from prefect.blocks.notifications import CustomWebhookNotificationBlock

        url = f"http://{HOST}:{self.server_port}/"
        name = f"inbox-{self.server_port}"
        CustomWebhookNotificationBlock(name=name, url=url, json_data={"text": "{{body}}"}).save(name, overwrite=True)
        return f"custom-webhook/{name}"


@contextlib.contextmanager
def webhook() -> Iterator[Inbox]:
    with Inbox() as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
