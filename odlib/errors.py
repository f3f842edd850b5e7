"""The failures that a user can mend. The command line prints their message alone."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches

from odlib.passwords import without_password

_STORE_CLIENTS = {"botocore", "aiobotocore", "aiohttp", "s3fs", "gcsfs", "azure"}
_TRY_LATER = (408, 429, 500, 502, 503, 504)  # HTTP statuses
# By name, since those clients may not be installed.
_LOST_CONNECTION = {"ConnectionError", "TimeoutError", "ClientConnectionError", "ClientPayloadError", "HTTPClientError"}


class OdlibError(ValueError):
    """A mistake in the input or the options. The message gives the cause and the remedy."""

    exit_status = 2

    def __init__(self, message: str) -> None:
        super().__init__(without_password(message))  # it may quote a library's error, which may quote a URL


class NoInput(OdlibError):
    """No file matches the input. It may still arrive."""

    exit_status = 3


class NightRefused(OdlibError):
    """The night broke its contract, so nothing was published."""

    exit_status = 4


class Unavailable(OdlibError):
    """A server, a cluster, a store or the disk failed the run. The same command may succeed later."""

    exit_status = 5


class NightsFailed(OdlibError):
    """A backfill went through its range, but some nights were not published."""

    exit_status = 6


class NotPromoted(OdlibError):
    """Training saved a version, but did not make it the current one. `model` is that version, as an `odlib.Model`."""

    exit_status = 7

    def __init__(self, message: str, model: object = None) -> None:
        super().__init__(message)
        self.model = model


def causes(error: BaseException) -> Iterator[BaseException]:
    """An error, and those that led to it."""
    yield error
    if isinstance(error, BaseExceptionGroup):
        for member in error.exceptions:
            yield from causes(member)
    elif (earlier := error.__cause__ or error.__context__) is not None:
        yield from causes(earlier)


def is_store_fault(error: BaseException) -> bool:
    """Whether the client of an object store raised it. s3fs turns a 503 into an OSError, as Arrow does a bad file."""
    packages = {type(cause).__module__.partition(".")[0] for cause in causes(error)}
    return bool(packages & _STORE_CLIENTS)


def is_passing(error: BaseException) -> bool:
    """Whether an object store was busy, at fault or out of reach, rather than refusing the request."""
    if not is_store_fault(error):
        return False
    is_cut_off = any(kind.__name__ in _LOST_CONNECTION for cause in causes(error) for kind in type(cause).__mro__)
    return is_cut_off or _http_status(error) in _TRY_LATER


def _http_status(error: BaseException) -> int | None:
    """Where botocore, aiohttp, gcsfs and Azure each keep it."""
    for cause in causes(error):
        if isinstance(response := getattr(cause, "response", None), dict):
            return response.get("ResponseMetadata", {}).get("HTTPStatusCode")
        for name in "status", "status_code", "code":
            if isinstance(status := getattr(cause, name, None), int):
                return status
    return None


def store_failure(error: BaseException) -> Unavailable:
    problem = str(error).rstrip(".") or type(error).__name__
    if (status := _http_status(error)) in _TRY_LATER:
        return Unavailable(f"The object store failed with status {status}: {problem}. Run again later.")
    return Unavailable(f"The object store failed: {problem}. Check its address, the bucket and the credentials.")


def explain(error: BaseException) -> OdlibError | None:
    """The message for a failure that is not a bug in odlib."""
    if isinstance(error, OdlibError):
        return error
    if is_store_fault(error):
        return store_failure(error)
    if isinstance(error, OSError):
        return Unavailable(str(error))
    return None


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    shown = ", ".join(quoted[:most])
    if len(quoted) > most:
        return f"{shown} and {len(quoted) - most:,} more"
    return shown


def percent(share: float) -> str:
    """To three significant digits, so that a small share never reads as none."""
    return f"{100 * share:.3g}%"


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence naming the likeliest intended spelling, or nothing."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
