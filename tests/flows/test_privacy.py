"""What odlib starts is closed to a client without its credentials, as another user of the machine would be."""

import os
import sqlite3
import ssl
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import dask
import httpx
import pytest
from distributed.core import rpc
from websockets.exceptions import ConnectionClosed
from websockets.sync.client import connect

from benchmarks.servers import HOST, alive, family, free_port, listeners, until
from odlib.options import RunOptions
from odlib.tasks.cluster import cluster_for
from odlib.tasks.tls import LocalSecurity


def own_listeners():
    return listeners(family(os.getpid()))


@pytest.mark.parametrize("users_config", [{}, {"distributed.comm.require_encryption": True}])
def test_threads_listen_on_no_socket(users_config):
    before = own_listeners()
    with dask.config.set(users_config), cluster_for(RunOptions(), 0) as cluster:
        assert cluster.call(os.getpid).result() == os.getpid()
        assert own_listeners() <= before
        # This fails if Dask stops reading the private attribute that holds the address.
        assert cluster.client.scheduler.address.startswith(f"inproc://{HOST}/")


def test_processes_answer_only_to_the_key_of_their_run(tmp_path):
    async def identify(address, security):
        async with rpc(address, connection_args=security.get_connection_args("client"), timeout=1) as server:
            return (await server.identity())["type"]

    before = own_listeners()
    with dask.config.set({"temporary-directory": str(tmp_path)}), cluster_for(RunOptions(workers=1), 0) as cluster:
        client = cluster.client
        assert cluster.call(os.getpid).result() != os.getpid()
        opened = own_listeners() - before
        assert {host for host, _ in opened} == {HOST}
        addresses = [f"tls://{host}:{port}" for host, port in opened]
        found = {client.sync(identify, address, client.security) for address in addresses}
        assert len(addresses) == 2 and found == {"_Scheduler", "PrivateWorker"}

        # This client trusts the servers, so it is they who refuse.
        other_run = LocalSecurity.temporary()
        other_run.tls_ca_file = client.security.tls_ca_file
        for address in addresses:
            with pytest.raises((OSError, ssl.SSLError)):
                client.sync(identify, address, other_run)
            with pytest.raises(httpx.TransportError):
                httpx.get(address.replace("tls", "http"), trust_env=False)

        (scratch,) = tmp_path.iterdir()
        assert scratch.stat().st_mode & 0o777 == 0o700
        worker_folders = client.run(lambda dask_worker: dask_worker.local_directory).values()
        assert all(Path(folder).is_relative_to(scratch) for folder in worker_folders)
    assert not scratch.exists() and not any(entry.startswith(str(scratch)) for entry in sys.path)


def test_a_commands_server_demands_its_password(prefect_server, prefect_reads):
    assert isinstance(prefect_reads("flow_runs"), list)
    for auth in None, ("odlib", "guess"):
        assert httpx.post(f"{prefect_server}/flow_runs/filter", auth=auth, trust_env=False).status_code == 401
    events = f"{prefect_server}/events/out".replace("http", "ws")
    with connect(events, subprotocols=["prefect"], proxy=None) as stream, pytest.raises(ConnectionClosed, match="1008"):
        stream.send('{"type": "auth", "token": null}')
        stream.recv(60)


PROGRAM = """
import sys
from odlib.flows.learn import learn
from odlib.options import LearnJob

job = LearnJob(reviewed="reviewed.parquet", model="model")
print(learn(job).changed, learn.with_options(name="again")(job).changed, flush=True)
sys.stdin.read()
"""


def test_a_flow_called_from_python_gets_a_private_server(model, payments, tmp_path):
    model.save(tmp_path / "model")
    payments(20, 1).to_parquet(tmp_path / "reviewed.parquet")
    home = tmp_path / "home"
    home.mkdir(mode=0o755)
    (home / "prefect.db").touch(mode=0o644)
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
    environment["PREFECT_HOME"] = str(home)
    # These are meant for other servers, and must not reach odlib's own. No proxy listens there.
    environment |= {"PREFECT_SERVER_API_BASE_PATH": "/prefect/api", "PREFECT_SERVER_API_AUTH_STRING": "ops:clé"}
    environment |= {"http_proxy": f"http://{HOST}:{free_port()}", "no_proxy": "", "NO_PROXY": ""}

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen([sys.executable, "-c", PROGRAM], cwd=tmp_path, env=environment, **pipes) as program:
        assert program.stdout.readline() == "True False\n"
        started = family(program.pid)
        ((host, port),) = listeners(started)
        assert host == HOST
        assert httpx.post(f"http://{host}:{port}/api/flow_runs/filter", trust_env=False).status_code == 401
        assert [path.name for path in home.iterdir() if path.stat().st_mode & 0o077] == []
    assert program.returncode == 0
    until(lambda: not alive(started), 60)

    with closing(sqlite3.connect(home / "prefect.db")) as database:
        assert database.execute("SELECT state_type FROM flow_run").fetchall() == [("COMPLETED",)] * 2
        assert database.execute("SELECT count(*) FROM task_run").fetchone()[0] >= 3
