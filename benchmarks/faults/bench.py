"""The nights and the model that the parts share, and telling what a run has left."""

import contextlib
import os
import sys
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

import odlib
from benchmarks.servers import running
from odlib.cli import main as cli
from odlib.storage.nights import TABLES

DATE = "2026-04-01"
NIGHTS = {"a": 60_000, "b": 80_000}  # rows; reruns alternate between them, so that a mixture would show
Row = tuple[str, str]


@dataclass
class Bench:
    folder: Path

    def prepare(self) -> None:
        for seed, (name, rows) in enumerate((NIGHTS | {"history": 2000, "long": 2_000_000}).items()):
            values = np.random.default_rng(seed).normal(size=(rows, 6))
            values[::500, 0] = np.nan
            pd.DataFrame(values).add_prefix("x").to_parquet(self.folder / f"{name}.parquet", row_group_size=20_000)
        with running("benchmarks.faults", "--in", self.folder, "train", stderr=None) as training:
            assert training.wait() == 0

    @cached_property
    def model(self) -> odlib.Model:
        """Loading it imports all that a run needs, so that a fork of this process starts at once."""
        import great_expectations  # noqa: F401

        import odlib.flows.score

        model = odlib.load(self.folder / "model")
        model.explain(pd.read_parquet(self.folder / "history.parquet", use_threads=False).head(20))
        return model

    def arguments(self, night: str, out: Path) -> list[str]:
        places = self.folder / f"{night}.parquet", "--model", self.folder / "model", "--out", out
        return ["score", *map(str, places), "--date", DATE, "--partition-rows", "20000"]

    def fork(self, work: Callable[[], object]) -> int:
        assert self.model
        if pid := os.fork():
            return pid
        try:
            os.setsid()
            sys.stdout = open(os.devnull, "w")  # noqa: SIM115
            sys.stderr = open(self.folder / "said", "w", buffering=1)  # noqa: SIM115
            status = work()
            os._exit(status if isinstance(status, int) else 0)
        except BaseException:
            sys.excepthook(*sys.exc_info())
        os._exit(1)

    def command(self, night: str, out: Path) -> int:
        return cli.run(self.arguments(night, out))

    def score(self, night: str, out: Path) -> int:
        return self.fork(partial(self.command, night, out))

    def said_disk_is_full(self) -> bool:
        said = (self.folder / "said").read_text()
        return said.count("\n") == 1 and " is full " in said


def status_of(pid: int) -> int:
    return os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])


def published(folder: Path) -> dict[Path, bytes]:
    """The tables and the night's report. The page of all nights is written after them."""
    files = [file for name in TABLES for file in (folder / name).rglob("*")] + list(folder.glob("reports/2*.html"))
    return {path: path.read_bytes() for path in files if path.is_file()}


def found_night(out: Path, old: dict[Path, bytes], night: str) -> str:
    """Old if no byte has changed, and new if every table and the report are of one new run."""
    if (now := published(out)) == old:
        return "old"
    with contextlib.suppress(OSError, ValueError):
        tables = {name: pd.read_parquet(out / name, use_threads=False) for name in TABLES}
        (run,) = tables["runs"].itertuples()
        counts = len(tables["scores"]), len(tables["rejected"]), len(tables["alerts"]), run.rows_read
        fresh = {path.name.split("-")[-1] for path in now} == {f"{run.run_id}.parquet", f"{DATE[-2:]}.html"}
        fresh &= now[out / f"reports/{DATE}.html"] != old.get(out / f"reports/{DATE}.html")
        if fresh and tables["drift"].size and counts == (run.rows_scored, run.rows_rejected, run.alerts, NIGHTS[night]):
            return "new"
    return "MIXED"


def rerun(bench: Bench, out: Path) -> float:
    """Seconds for a run that must succeed and leave nothing behind."""
    old = published(out)
    began = time.monotonic()
    assert status_of(bench.score("a", out)) == 0, (bench.folder / "said").read_text()
    seconds = time.monotonic() - began
    assert found_night(out, old, "a") == "new" and not (out / "_odlib").exists()
    return seconds


def describe_outcomes(outcomes: Counter[str]) -> str:
    assert set(outcomes) <= {"old", "new"}, outcomes
    return f"{outcomes['old']} old, {outcomes['new']} new, 0 mixed"
