"""The `odlib` command. Nothing slow is imported until the arguments are known to be right."""

import argparse
import atexit
import contextlib
import gc
import os
import signal
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import import_module
from pkgutil import resolve_name
from typing import Any, NoReturn

from odlib import options
from odlib.cli.flags import add_flags
from odlib.cli.server import prefect_api
from odlib.errors import OdlibError, explain
from odlib.tasks.console import log_to_console
from odlib.version import __version__


@dataclass(frozen=True)
class Command:
    options: type[options.Options]
    function: str  # called with the checked options
    positional: tuple[str, ...] = ("data",)
    runs_flows: bool = True
    section: str | None = None  # of a job file, for a command that takes one


COMMANDS = {
    "demo": Command(options.DemoJob, "odlib.cli.demo:command", ("folder",)),
    "train": Command(options.TrainJob, "odlib.cli.train:command", section="train"),
    "score": Command(options.ScoreJob, "odlib.cli.score:command", section="score"),
    "evaluate": Command(options.EvaluateJob, "odlib.cli.evaluate:command", section="evaluate"),
    "schedule": Command(options.ScheduleJob, "odlib.cli.schedule:command", ("job_file",), runs_flows=False),
    "backfill": Command(options.BackfillJob, "odlib.cli.backfill:command", ("job_file",), section="score"),
    "learn": Command(options.LearnJob, "odlib.cli.learn:command", ("reviewed",), section="learn"),
    "models": Command(options.ModelsJob, "odlib.cli.models:command", ("model",), runs_flows=False, section="score"),
    "fetch": Command(options.FetchJob, "odlib.cli.fetch:command", ("name", "file"), runs_flows=False),
}


_CONFIG = "a job file, which may hold any option; flags override it"


class _Stopped(KeyboardInterrupt):
    """SIGTERM, which unwinds a run as Ctrl-C does."""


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
        if command.section and "job_file" in command.positional:
            flags.add_argument("job_file", nargs="?", metavar="JOB.yaml", default=argparse.SUPPRESS, help=_CONFIG)
        if command.section:
            flags.add_argument("--config", metavar="JOB.yaml", help=_CONFIG)
    given = vars(parser.parse_args(arguments or ["--help"]))
    command = COMMANDS[given.pop("command")]
    config = given.pop("config", None)
    if command.section is None or (config := given.pop("job_file", config)) is None:
        return command, command.options.checked(given)
    from odlib.options.job_files import JobFile

    return command, JobFile.read(config).job(command.options, command.section, given)


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    try:
        command, job = parse(arguments)
        with prefect_api() if command.runs_flows else contextlib.nullcontext(lambda: None) as wait_for_server:
            function = _imported(command)
            wait_for_server()
            function(job)
    except KeyboardInterrupt as error:
        print("odlib: interrupted.", file=sys.stderr)
        return 128 + (signal.SIGTERM if isinstance(error, _Stopped) else signal.SIGINT)
    except Exception as error:
        if (known := explain(error)) is None:
            raise
        print(f"odlib: {known}", file=sys.stderr)
        return known.exit_status
    return 0


def _imported(command: Command) -> Any:
    """The command's function. Prefect's server starts meanwhile."""
    if command.runs_flows:
        import_module("odlib.validation.engine")
    function = resolve_name(command.function)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return function


def _leave(status: list[int]) -> None:
    """Once all other exit handlers have run, skip taking the modules apart."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    if status:
        os._exit(*status)


def _interrupt(*_: Any) -> NoReturn:
    raise _Stopped


def main() -> NoReturn:
    # Prefect would print a traceback for every mistake. Its server still gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as on Dask's workers: the run has a thread for each core
    log_to_console()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _interrupt)
    # Imports are most of a short run, and the collector would search the new modules again and again.
    gc.disable()
    status: list[int] = []
    atexit.register(_leave, status)
    status.append(run(sys.argv[1:]))
    sys.exit(*status)
