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
from pkgutil import resolve_name
from typing import Any, NoReturn

from odlib import options
from odlib.cli.flags import add_flags, flag, usage
from odlib.errors import OdlibError, explain, suggestion
from odlib.tasks.console import log_to_console
from odlib.tasks.imports import import_libraries, unused_libraries_late
from odlib.version import __version__


@dataclass(frozen=True)
class Command:
    options: type[options.Options]
    function: str  # called with the checked options
    positional: tuple[str, ...] = ("data",)
    runs_flows: bool = True
    section: str | None = None  # of a job file, for a command that takes one

    @property
    def usage(self) -> str:
        if self.section and "job_file" in self.positional:
            return "JOB.yaml --from DATE --to DATE [options]"  # the file holds the rest
        return usage(self.options, self.positional)


COMMANDS = {
    "demo": Command(options.DemoJob, "odlib.cli.demo:command", ("folder",)),
    "train": Command(options.TrainJob, "odlib.cli.train:command", section="train"),
    "score": Command(options.ScoreJob, "odlib.cli.score:command", section="score"),
    "evaluate": Command(options.EvaluateJob, "odlib.cli.evaluate:command", section="evaluate"),
    "schedule": Command(options.ScheduleJob, "odlib.cli.schedule:command", ("job_file",), runs_flows=False),
    "backfill": Command(options.BackfillJob, "odlib.cli.backfill:command", ("job_file",), section="score"),
    "label": Command(options.LabelJob, "odlib.cli.label:command", ("labels",), section="score"),
    "learn": Command(options.LearnJob, "odlib.cli.learn:command", ("reviewed",), section="learn"),
    "models": Command(options.ModelsJob, "odlib.cli.models:command", ("model",), runs_flows=False, section="score"),
    "fetch": Command(options.FetchJob, "odlib.cli.fetch:command", ("name", "file"), runs_flows=False),
}


_JOB_FILE_HELP = "a job file, which may hold any option; flags override it"


class _Terminated(KeyboardInterrupt):
    """SIGTERM, which unwinds a run as Ctrl-C does."""


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise OdlibError(f"{message}. See `{self.prog} --help`.")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="odlib", description="Find the rare, wrong or fraudulent rows in large tables.")
    parser.add_argument("--version", action="version", version=f"odlib {__version__}")
    commands = parser.add_subparsers(dest="command", metavar="COMMAND", required=True)
    for name, command in COMMANDS.items():
        about = command.options.__doc__
        flags = commands.add_parser(
            name, help=about, description=about, usage=f"%(prog)s {command.usage}", allow_abbrev=False
        )
        add_flags(flags, command.options, command.positional)
        if command.section and "job_file" in command.positional:
            flags.add_argument(
                "job_file", nargs="?", metavar="JOB.yaml", default=argparse.SUPPRESS, help=_JOB_FILE_HELP
            )
        if command.section:
            flags.add_argument("--config", metavar="JOB.yaml", help=_JOB_FILE_HELP)
    return parser


def parse(arguments: Sequence[str]) -> tuple[Command, options.Options]:
    """The command, and its checked options from the flags and the job file."""
    known, unknown = _parser().parse_known_args(arguments or ["--help"])
    given = vars(known)
    name = given.pop("command")
    command = COMMANDS[name]
    if unknown:
        flags = [flag(option) for option in command.options.model_fields if option not in command.positional]
        hint = suggestion(unknown[0], flags)
        raise OdlibError(f"`odlib {name}` does not take {unknown[0]!r}.{hint} See `odlib {name} --help`.")

    job_file = given.pop("job_file", given.pop("config")) if command.section else None
    if command.section and job_file is not None:
        from odlib.options.job_files import JobFile

        return command, JobFile.read(job_file).job(command.options, command.section, given)
    try:
        return command, command.options.checked(given)
    except OdlibError as error:
        raise OdlibError(f"{error} Usage: odlib {name} {command.usage}") from None


def run(arguments: Sequence[str]) -> int:
    """Run a command, and give its exit status."""
    try:
        command, job = parse(arguments)
        if command.runs_flows:
            _run_flows(command, job)
        else:
            _import_function(command)(job)
    except KeyboardInterrupt as error:
        print("odlib: interrupted.", file=sys.stderr)
        received = signal.SIGTERM if isinstance(error, _Terminated) else signal.SIGINT
        return 128 + received
    except Exception as error:
        known = explain(error)
        if known is None:
            raise
        print(f"odlib: {known}", file=sys.stderr)
        return known.exit_status
    return 0


def _run_flows(command: Command, job: options.Options) -> None:
    from odlib.cli.server import prefect_api  # `--help` and a mistake need not wait for it

    with prefect_api() as wait_for_server:
        # The slow imports run while the server starts.
        with unused_libraries_late():
            import_libraries()
        function = _import_function(command)
        wait_for_server()
        function(job)


def _import_function(command: Command) -> Any:
    """The command's function. This is the last slow import, so the collector that `main` stopped starts again."""
    function = resolve_name(command.function)
    if not gc.isenabled():
        gc.freeze()
        gc.enable()
    return function


def _exit_at_once(status: list[int]) -> None:
    """Once all other exit handlers have run, skip taking the modules apart."""
    with contextlib.suppress(OSError):
        sys.stdout.flush()
    if status:
        os._exit(status[0])


def _on_sigterm(*_: Any) -> NoReturn:
    raise _Terminated


def main() -> NoReturn:
    # Prefect would print a traceback for every mistake. Its server still gets the full log.
    os.environ.setdefault("PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL", "CRITICAL")
    os.environ.setdefault("PREFECT_INTERNAL_LOGGING_LEVEL", "CRITICAL")
    os.environ.setdefault("DASK_LOGGING__DISTRIBUTED", "critical")
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # as on Dask's workers: the run has a thread for each core
    log_to_console()
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    signal.signal(signal.SIGTERM, _on_sigterm)
    # Imports are most of a short run, and the collector would search the new modules again and again.
    gc.disable()
    # Exit handlers run last in, first out, so ours is registered before the status is known.
    status: list[int] = []
    atexit.register(_exit_at_once, status)
    status.append(run(sys.argv[1:]))
    sys.exit(status[0])
