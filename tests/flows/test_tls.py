import select
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.servers import HOST
from odlib.tasks.tls import LocalSecurity


def connected_pair(security):
    """The scheduler's end and the worker's."""
    listening = security.get_listen_args("scheduler")["ssl_context"]
    connecting = security.get_connection_args("worker")["ssl_context"]
    with socket.create_server((HOST, 0)) as listener, ThreadPoolExecutor(1) as pool:
        worker = pool.submit(connecting.wrap_socket, socket.create_connection(listener.getsockname()))
        return listening.wrap_socket(listener.accept()[0], server_side=True), worker.result()


def test_a_write_to_a_dead_worker_leaves_the_other_connections_alone():
    security = LocalSecurity.temporary()
    to_dead, dead = connected_pair(security)
    to_living, living = connected_pair(security)
    with to_dead, to_living, living:
        dead.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))  # it closes with a reset
        dead.close()
        select.select([to_dead], [], [], 10)
        with pytest.raises(OSError):
            to_dead.send(b"task")
        to_living.setblocking(False)
        with pytest.raises(ssl.SSLWantReadError):
            to_living.recv(1)
