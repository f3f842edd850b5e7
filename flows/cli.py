"""The `odlib` command. Nothing slow is imported until the arguments are known to be right."""

import argparse
import contextlib
import logging
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pkgutil import resolve_name
from typing import Any, NoReturn

from odlib import __version__, options
from odlib.errors import OdlibError
from odlib.flows.flags import add_flags
from odlib.flows.server import prefect_api


@dataclass(frozen=True)
class Command:
    options: type[options.Options]
    function: str  # called with the checked options
    positional: tuple[str, ...] = ("data",)
    runs_flows: bool = True


COMMANDS = {
    "demo": Command(options.DemoJob, "odlib.flows.demo:command", ("folder",)),
    "train": Command(options.TrainJob, "odlib.flows.train:command"),
    "score": Command(options.ScoreJob, "odlib.flows.score:command"),
    "evaluate": Command(options.EvaluateJob, "odlib.flows.evaluate:command"),
    "learn": Command(options.LearnJob, "odlib.flows.learn:command", ("reviewed",)),
    "fetch": Command(options.FetchJob, "odlib.flows.fetch:command", ("name", "file"), runs_flows=False),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OdlibError(f"{message}. See `{self.prog} --help`.")


def parse(arguments: Sequence[str]) -> tuple[Command, options.Options]:
    parser = _Parser(prog="odlib", description="Find the rare, wrong or fraudulent rows in large tables.")
    parser.add_argument("--version", action="version", version=f"odlib {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        about = command.options.__doc__
        flags = commands.add_parser(name, help=about, description=about, allow_abbrev=False)
        add_flags(flags, command.options, command.positional)
    given = vars(parser.parse_args(arguments or ["--help"]))
    command = COMMANDS[given.pop("command")]
    return command, command.options.checked(given)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    try:
        command, job = parse(arguments)
        with prefect_api() if command.runs_flows else contextlib.nullcontext(lambda: None) as wait_for_server:
            function = resolve_name(command.function)
            wait_for_server()
            function(job)
    except OdlibError as error:
        print(f"odlib: {error}", file=sys.stderr)
        return error.exit_status
    except OSError as error:
        print(f"odlib: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("odlib: interrupted.", file=sys.stderr)
        return 130
    return 0


def _interrupt(*_: Any) -> NoReturn:
    raise KeyboardInterrupt


def main() -> NoReturn:
    # Prefect would print a traceback for every mistake. Its server still gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    log = logging.getLogger("odlib")
    log.addHandler(logging.StreamHandler())
    log.setLevel(logging.INFO)
    log.propagate = False
    signal.signal(signal.SIGTERM, _interrupt)
    sys.exit(run(sys.argv[1:]))
