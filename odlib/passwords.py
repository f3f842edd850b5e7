"""Passwords inside URLs, and keeping them out of all that is shown or stored."""

import re
from urllib.parse import quote, unquote

# A password may hold "/" and "@" as typed. In a file's URL, digits and then a slash are a port.
_AFTER_USER = re.compile(
    r"(postgres(?:ql)?://[^/:\s]*:(?!\d+/\w*\?)|://[^/:\s]*:(?!\d+/|:\w+://))(\S+|(?!\d+\W)[^/@\n]+)(?=@)"
)
_IN_QUERY = re.compile(r"([?&]\w*(?:password|secret|token|signature|sig)=)([^&\s]+)", re.IGNORECASE)


def without_password(text: str) -> str:
    """The text, with `***` for the password of each URL in it."""
    return _IN_QUERY.sub(r"\1***", _AFTER_USER.sub(r"\1***", text))


def with_password_quoted(url: str) -> str:
    """A driver that cuts a URL in the wrong place takes part of the password for a host, and says so in its error."""
    for pattern in _AFTER_USER, _IN_QUERY:
        url = pattern.sub(lambda found: found[1] + quote(unquote(found[2]), safe=""), url)
    return url
