"""The tables, models and clocks that the parts share."""

import contextlib
import os
import shutil
import statistics
import subprocess
import sys
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import psutil

import odlib
from odlib.cli.server import prefect_api

HEADINGS = ["work", "odlib", "peer", "ratio", "target", "met"]
FILE_ROWS = 2_000_000
WRITERS = {"pandas": pd.DataFrame.to_parquet, "DuckDB": lambda frame, path: duckdb.from_df(frame).to_parquet(path)}


def at_least(work, ours, peer, target, unit="M rows/s"):
    met = "yes" if ours / peer >= target else "**no**"
    return [work, f"{ours:.3g} {unit}", f"{peer:.3g} {unit}", f"{ours / peer:.2f}x", f"at least {target}x", met]


def at_most(work, ours, peer, target, unit="s"):
    met = "yes" if ours / peer <= target else "**no**"
    return [work, f"{ours:.3g} {unit}", f"{peer:.3g} {unit}", f"{ours / peer:.2f}x", f"at most {target}x", met]


def seconds(call):
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def in_turn(*calls, repeats=5):
    """Each call's median time, after one call that is not counted."""
    times = [[seconds(call) for call in calls] for _ in range(repeats + 1)]
    return [statistics.median(each) for each in zip(*times[1:], strict=True)]


def medians(*runs, repeats=3, warm=1):
    """The median seconds of each command, run in turn."""
    costs = [[run().seconds for run in runs] for _ in range(warm + repeats)][warm:]
    return [statistics.median(each) for each in zip(*costs, strict=True)]


def children_seconds():
    times = os.times()
    return times.children_user + times.children_system


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: float  # GB resident in the largest process
    driver_seconds: float  # processor time of the command's own process
    processor_seconds: float  # of all its processes


@dataclass(frozen=True)
class Bench:
    data: Path
    scratch: Path  # generated tables
    work: Path  # models and results, which depend on the code
    earlier: Path | None = None  # a checkout to compare with
    checkout: Path = Path(__file__).parents[2]  # that commands are run in, and so import

    @cache  # noqa: B019
    def table(self, name):
        return pd.read_parquet(self.data / "paper" / f"{name}.parquet")

    def like(self, name, rows, seed=0, label=False, dtype=np.float32):
        """Distinct rows: drawn from the table, and moved by a hundredth of a deviation."""
        table, random = self.table(name), np.random.default_rng(seed)
        drawn = random.integers(len(table), size=rows)
        columns = {
            column: values.to_numpy(dtype)[drawn] + (random.random(rows, dtype) - 0.5) * dtype(values.std() / 30)
            for column, values in table.drop(columns="label").items()
        }
        return pd.DataFrame(columns | ({"label": table.label.to_numpy()[drawn]} if label else {}))

    @cache  # noqa: B019
    def model(self, name):
        """The folder of the default model. Its label has another name than the nights', which only training reads."""
        table = self.table(name).rename(columns={"label": "known"})
        odlib.fit(table.assign(id=table.index), label="known", ids=["id"]).save(self.work / name)
        return self.work / name

    @cache  # noqa: B019
    def xgboost(self, name):
        from xgboost import XGBClassifier

        table = self.table(name)
        return XGBClassifier(n_estimators=100, max_delta_step=1).fit(table.drop(columns="label"), table.label)

    def night(self, name, rows, writer="pandas", distinct_files=None):
        """A folder of float64 Parquet files with ids and labels, as the writer makes them by default."""

        def write(number, start, size, file):
            frame = self.like(name, size, number, label=True, dtype=np.float64)
            WRITERS[writer](frame.assign(id=np.arange(start, start + size)), str(file))

        return self.linked_files(f"{name}-{writer}", rows, write, distinct_files)

    def linked_files(self, name, rows, write, distinct_files=None):
        """A folder of so many rows. Smaller folders link to the files of larger ones."""
        folder = self.scratch / f"{name}-{rows}-{distinct_files}"
        folder.mkdir(parents=True, exist_ok=True)
        for place, start in enumerate(range(0, rows, FILE_ROWS)):
            number = place % distinct_files if distinct_files else place
            size = min(FILE_ROWS, rows - start)
            if not (file := self.scratch / f"{name}-{number}-{size}.parquet").exists():
                write(number, start, size, file)
            with contextlib.suppress(FileExistsError):
                os.link(file, folder / f"{place:03}.parquet")
        return folder

    def run(self, *arguments, server=None):
        """What a Python command costs. Without a server's URL, Prefect has to start one."""
        shutil.rmtree(self.work / "out", ignore_errors=True)
        os.sync()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= {"PREFECT_HOME": str(self.work / "prefect"), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
        environment["DO_NOT_TRACK"] = "1"
        environment["PYTHONPATH"] = str(self.checkout)  # for the processes that it starts in other folders
        if server:
            environment |= {"PREFECT_API_URL": server, "PREFECT_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"]}
        earlier_commands = children_seconds()
        peak, driver, start = 0, 0.0, time.perf_counter()
        with (log := self.work / "log").open("w") as output:
            process = psutil.Popen(
                [sys.executable, *map(str, arguments)], cwd=self.checkout, env=environment, stdout=output, stderr=output
            )
            for tick in range(sys.maxsize):
                if process.poll() is not None:
                    break
                if tick % 40 == 20:
                    with contextlib.suppress(psutil.Error):
                        peak = max(peak, *(p.memory_info().rss for p in (process, *process.children(recursive=True))))
                        driver = sum(process.cpu_times()[:2])
                time.sleep(0.005)
        if process.returncode:
            raise subprocess.SubprocessError(log.read_text())
        return Cost(time.perf_counter() - start, peak / 1e9, driver, children_seconds() - earlier_commands)

    def score(self, data, model, *flags, server=None):
        places = "--model", model, "--out", self.work / "out"
        return self.run("-m", "odlib", "score", data, *places, *flags, server=server)

    def train(self, data, model, *flags, server=None):
        return self.run("-m", "odlib", "train", data, "--model", model, "--label", "label", *flags, server=server)

    @contextlib.contextmanager
    def server(self):
        """The URL of a running Prefect server."""
        os.environ["PREFECT_HOME"] = str(self.work / "prefect")
        from prefect.settings import get_current_settings

        with prefect_api() as wait:
            wait()
            yield get_current_settings().api.url
