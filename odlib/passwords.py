"""Passwords inside URLs, and keeping them out of all that is shown or stored."""

import re
from urllib.parse import quote, unquote

# Each pattern has two groups: what comes before the password, and the password.
_AFTER_USER = re.compile(
    r"""
    (
        postgres(?:ql)?://[^/:\s]*: (?!\d+/\w*\?)  # unless a port, a database and a query follow
      | ://[^/:\s]*: (?!\d+/|:\w+://)              # unless a port, or the next URL of an fsspec chain, follows
    )
    (
        \S+                  # as typed, it may hold "/" and "@"
      | (?!\d+\W)[^/@\n]+    # or else spaces
    )
    (?=@)
    """,
    re.VERBOSE,
)
_IN_QUERY = re.compile(r"([?&]\w*(?:password|secret|token|signature|sig)=)([^&\s]+)", re.IGNORECASE)


def without_password(text: str) -> str:
    """The text, with `***` for the password of each URL in it."""
    for pattern in _AFTER_USER, _IN_QUERY:
        text = pattern.sub(r"\1***", text)
    return text


def with_password_quoted(url: str) -> str:
    """A driver that cuts a URL in the wrong place takes part of the password for a host, and says so in its error."""
    for pattern in _AFTER_USER, _IN_QUERY:
        url = pattern.sub(_quoted, url)
    return url


def _quoted(found: re.Match[str]) -> str:
    before, password = found.groups()
    return before + quote(unquote(password), safe="")  # it may be quoted already
