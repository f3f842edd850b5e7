"""The failures that a user can mend. The command line prints their message alone."""

from collections.abc import Iterable
from difflib import get_close_matches


class OdlibError(ValueError):
    """A mistake in the input or the options. The message gives the cause and the remedy."""

    exit_status = 2


class NoInput(OdlibError):
    """No file matches the input. It may still arrive."""

    exit_status = 3


class NightRefused(OdlibError):
    """The night broke its contract, so nothing was published."""

    exit_status = 4


def listing(names: Iterable[object], most: int = 12) -> str:
    """Quote the first few names for a message."""
    quoted = [repr(str(name)) for name in names]
    return ", ".join(quoted[:most]) + (f" and {len(quoted) - most:,} more" if len(quoted) > most else "")


def suggestion(name: str, known: Iterable[str]) -> str:
    """A sentence naming the likeliest intended spelling, or nothing."""
    close = get_close_matches(name, list(known), n=1)
    return f" Did you mean {close[0]!r}?" if close else ""
