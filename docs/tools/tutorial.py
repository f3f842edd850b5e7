"""Runs the tutorial as a reader would type it.

`python -m docs.tools.tutorial` brings the output that the tutorial and the README show up to date.

A code block with `title="NAME"` is a file to save. In a `console` block, a line that starts with `$` is a command, and
the lines below it are some of its output, in order. `^C` stops the command once the line before it has appeared.
"""

import difflib
import math
import os
import re
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).parents[2]
TUTORIAL = ROOT / "docs/tutorial.md"
README = ROOT / "README.md"  # its commands are some of the tutorial's

_HOME = "/home/you"
_CTRL_C = "^C"
_PATIENCE = 600  # seconds, for one command
_FILE = re.compile(r'^```\w+ title="(.+)"\n((?s:.*?))^```', re.MULTILINE)
_CONSOLE = re.compile(r"^```console\n(.*?)^```", re.MULTILINE | re.DOTALL)
_COMMAND = re.compile(r"^\$ ((?:.*\\\n)*.*)\n((?:[^$].*\n)*)", re.MULTILINE)
_OWN_TO_A_RUN = re.compile(
    r"\d{8}T\d{9}Z-\w{4}"  # a version
    r"|^\d{4}-\d\d-\d\d \d\d:\d\d:\d\d"  # the time of a log line
    r"|(?<=cards-)\w{6}"  # the hash of the job file's path
    r"|(?<=127\.0\.0\.1:)\d+|(?<=password-)\d+"  # a port
)
# What a model decides may differ a little between processors.
_MEASURE = re.compile(r"\d+\.\d+")
_FLAGGED = re.compile(r"\d+(?= flagged)")


@dataclass(frozen=True)
class Step:
    command: str
    shown: list[str]
    is_interrupted: bool


def steps(page: Path) -> Iterator[Step]:
    for block in _CONSOLE.findall(page.read_text()):
        for command, output in _COMMAND.findall(block):
            lines = output.splitlines()
            yield Step(command, [line for line in lines if line != _CTRL_C], _CTRL_C in lines)


def run_tutorial(home: Path) -> dict[str, list[str]]:
    """Each command's lines of output."""
    folder = home / "cards"
    folder.mkdir()
    for name, content in _FILE.findall(TUTORIAL.read_text()):
        (folder / name).write_text(content)
    return {step.command: _run(step, folder) for step in steps(TUTORIAL)}


def not_printed(step: Step, printed: list[str]) -> list[str]:
    """The shown lines, from the first that is absent or out of order on."""
    remaining = iter(printed)
    return [shown for shown in step.shown if not any(agree(shown, line) for line in remaining)]


def agree(shown: str, printed: str) -> bool:
    if _wording(shown) != _wording(printed):
        return False
    return _are_close(_MEASURE, shown, printed, within=0.15) and _are_close(_FLAGGED, shown, printed, within=4)


def _wording(line: str) -> list[str]:
    for pattern in _OWN_TO_A_RUN, _MEASURE, _FLAGGED:
        line = pattern.sub("#", line)
    return line.split()


def _are_close(numbers: re.Pattern[str], shown: str, printed: str, within: float) -> bool:
    pairs = zip(numbers.findall(shown), numbers.findall(printed), strict=True)
    return all(math.isclose(float(one), float(other), abs_tol=within) for one, other in pairs)


def _run(step: Step, folder: Path) -> list[str]:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
    environment["PREFECT_HOME"] = str(folder.parent / ".prefect")
    environment["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    printed = []
    with subprocess.Popen(
        f"exec {step.command}",
        shell=True,
        cwd=folder,
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    ) as process:
        deadline = threading.Timer(_PATIENCE, process.terminate)
        deadline.daemon = True
        deadline.start()
        for line in process.stdout or ():
            printed.append(line.rstrip().replace(str(folder.parent), _HOME))
            if step.is_interrupted and agree(step.shown[-1], printed[-1]):
                process.send_signal(signal.SIGINT)
    deadline.cancel()
    if process.returncode != (128 + signal.SIGINT if step.is_interrupted else 0):
        raise RuntimeError("\n".join([f"`{step.command}` ended with status {process.returncode}:", *printed]))
    return printed


def _refresh(page: Path, outputs: dict[str, list[str]]) -> None:
    """Replace each shown line with the printed line that is most like it."""
    text = page.read_text()
    for step in steps(page):
        printed = outputs[step.command]
        fresh: list[str] = []
        for shown in step.shown:
            unused = [line for line in printed if line not in fresh]
            fresh += difflib.get_close_matches(shown, unused, n=1, cutoff=0)
        fresh.sort(key=printed.index)
        text = text.replace("\n".join([step.command, *step.shown]), "\n".join([step.command, *fresh]))
    page.write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as home:
        outputs = run_tutorial(Path(home).resolve())
    for page in TUTORIAL, README:
        _refresh(page, outputs)
