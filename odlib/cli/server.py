"""The Prefect server of a command: the configured one, or else odlib's own for as long as the command runs."""

import contextlib
import os
import warnings
from collections.abc import Callable, Iterator

from odlib.errors import OdlibError, Unavailable, causes
from odlib.tasks.prefect_server import LocalServer


@contextlib.contextmanager
def prefect_api(lasting: bool = False, port: int | None = None) -> Iterator[Callable[[], None]]:
    """Start a server if one is needed. Call the function that this gives before the first flow: it waits for it.

    A `lasting` server has Prefect's scheduler and UI too.
    """
    warnings.filterwarnings("ignore", "Failed to create the Prefect home")  # a command can do without it
    with contextlib.ExitStack() as stack:
        server = None
        if not (lasting or os.environ.get("PREFECT_API_URL")):
            # A profile may still name a server, but to learn that takes as long as this one's first import.
            server = LocalServer.spawn(port=port)
            stack.callback(server.stop)
        from prefect.settings import get_current_settings

        if configured_url := get_current_settings().api.url:
            stack.close()
            with _explaining_failed_requests(configured_url):
                yield lambda: None
            return

        if server is None:
            server = LocalServer.spawn(lasting, port)
            stack.callback(server.stop)
        server.start()

        def wait_for_server() -> None:
            server.wait_until_ready()
            stack.enter_context(_explaining_failed_requests(server.api_url))
            stack.enter_context(server.in_use())
            stack.enter_context(_inherited_by_children("PREFECT_API_AUTH_STRING", server.password))

        yield wait_for_server


@contextlib.contextmanager
def _inherited_by_children(name: str, value: str) -> Iterator[None]:
    earlier = os.environ.get(name)
    os.environ[name] = value
    try:
        yield
    finally:
        if earlier is None:
            del os.environ[name]
        else:
            os.environ[name] = earlier


@contextlib.contextmanager
def _explaining_failed_requests(url: str) -> Iterator[None]:
    """Prefect wraps the failure of a request in various errors of its own."""
    try:
        yield
    except OdlibError:
        raise
    except Exception as error:
        import httpx

        failures = [cause for cause in causes(error) if isinstance(cause, httpx.HTTPError)]
        if not failures:
            raise
        failure = failures[0]
        if isinstance(failure, httpx.HTTPStatusError):
            problem = f"it answered {failure.response.status_code}"
        else:
            problem = str(failure) or type(failure).__name__
        raise Unavailable(
            f"Cannot use the Prefect server {url}: {problem}. Check that it runs and, if it has a password, that "
            "PREFECT_API_AUTH_STRING holds it. Or unset PREFECT_API_URL (`prefect config view` shows where it is set) "
            "to run without it."
        ) from None
