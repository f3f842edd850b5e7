"""TLS for a local cluster, in which one broken connection does not break the others.

When a socket fails, Python leaves OpenSSL's error queued for the thread, and the next socket that has to wait reports
it as its own (CPython issue 148594). A worker that died could then cut the scheduler off from its client.
"""

import contextlib
import ssl
from collections.abc import Callable
from typing import Any

from distributed import Security

_SPARE_CONTEXT = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)


def _clearing_errors(method: Callable[..., Any]) -> Any:
    def call(*args: Any) -> Any:
        try:
            return method(*args)
        except ConnectionError:
            with contextlib.suppress(ssl.SSLError):
                _SPARE_CONTEXT.set_ciphers("none")  # no call only empties the queue, but this one does as it fails
            raise

    return call


class _Socket(ssl.SSLSocket):
    do_handshake = _clearing_errors(ssl.SSLSocket.do_handshake)
    read = _clearing_errors(ssl.SSLSocket.read)
    send = _clearing_errors(ssl.SSLSocket.send)


class LocalSecurity(Security):
    def get_connection_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_connection_args(role))

    def get_listen_args(self, role: str) -> dict[str, Any]:
        return _with_own_sockets(super().get_listen_args(role))


def _with_own_sockets(arguments: dict[str, Any]) -> dict[str, Any]:
    arguments["ssl_context"].sslsocket_class = _Socket
    return arguments
