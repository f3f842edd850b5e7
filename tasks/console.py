"""odlib's own log lines on the terminal."""

import logging

_HANDLER = logging.StreamHandler()


def log_to_console(stamped: bool = False) -> None:
    """`stamped` puts the time before each line, for a command that runs for days."""
    layout = "%(asctime)s %(message)s" if stamped else "%(message)s"
    _HANDLER.setFormatter(logging.Formatter(layout, datefmt="%Y-%m-%d %H:%M:%S"))
    log = logging.getLogger("odlib")
    log.addHandler(_HANDLER)
    log.setLevel(logging.INFO)
    log.propagate = False
