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

import numpy as np
import pandas as pd
import psutil

import odlib
from odlib.cli.server import prefect_api

HEADINGS = ["work", "odlib", "peer", "ratio", "target", "met"]
FILE_ROWS = 2_000_000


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


@dataclass(frozen=True)
class Cost:
    seconds: float
    peak: float  # GB resident in the largest process
    driver_seconds: float  # processor time of the command's own process


@dataclass(frozen=True)
class Bench:
    data: Path
    scratch: Path  # generated tables
    work: Path  # models and results, which depend on the code

    @cache  # noqa: B019
    def table(self, name):
        return pd.read_parquet(self.data / "paper" / f"{name}.parquet")

    def like(self, name, rows, seed=0, label=False):
        """Distinct float32 rows: drawn from the table, and moved by a hundredth of a deviation."""
        table, random = self.table(name), np.random.default_rng(seed)
        drawn = random.integers(len(table), size=rows)
        columns = {
            column: values.to_numpy(np.float32)[drawn]
            + (random.random(rows, np.float32) - 0.5) * np.float32(values.std() / 30)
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

    def night(self, name, rows):
        """A folder of Parquet files with ids and labels. Smaller nights link to the files of larger ones."""
        folder = self.scratch / f"{name}-{rows}"
        folder.mkdir(parents=True, exist_ok=True)
        for number, start in enumerate(range(0, rows, FILE_ROWS)):
            size = min(FILE_ROWS, rows - start)
            if not (file := self.scratch / f"{name}-{number}-{size}.parquet").exists():
                frame = self.like(name, size, number, label=True).assign(id=np.arange(start, start + size))
                frame.to_parquet(file, index=False, use_dictionary=False)
            with contextlib.suppress(FileExistsError):
                os.link(file, folder / f"{number:03}.parquet")
        return folder

    def run(self, *arguments, server=None):
        """What a Python command costs. Without a server's URL, Prefect has to start one."""
        shutil.rmtree(self.work / "out", ignore_errors=True)
        os.sync()
        environment = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_")}
        environment |= {"PREFECT_HOME": str(self.work / "prefect"), "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
        environment["DO_NOT_TRACK"] = "1"
        if server:
            environment |= {"PREFECT_API_URL": server, "PREFECT_API_AUTH_STRING": os.environ["PREFECT_API_AUTH_STRING"]}
        peak, driver, start = 0, 0.0, time.perf_counter()
        with (log := self.work / "log").open("w") as output:
            process = psutil.Popen(
                [sys.executable, *map(str, arguments)], env=environment, stdout=output, stderr=output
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
        return Cost(time.perf_counter() - start, peak / 1e9, driver)

    def score(self, data, model, *flags, server=None):
        places = "--model", model, "--out", self.work / "out"
        return self.run("-m", "odlib", "score", data, *places, "--rescore", *flags, server=server)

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
