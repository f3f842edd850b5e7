"""Trains and scores with history on a cluster whose links are cut. The results must equal a local run's.

python -m benchmarks.network [CUT ...]

The driver, the scheduler, two workers and an S3 server each have a network namespace, and share no folder. It needs
Linux with `unshare` and `ip`. All of it lies within one namespace of its own, so it changes nothing on the machine.
"""

import argparse
import contextlib
import datetime
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import fsspec
import numpy as np
import pandas as pd
from distributed import Client

from benchmarks.markdown import markdown
from benchmarks.servers import is_listening, running, s3_environment, until

ADDRESSES = {name: f"10.0.0.{n}" for n, name in enumerate(("driver", "store", "scheduler", "worker1", "worker2"), 1)}
WORKERS = "worker1", "worker2"
STORE_PORT = 9000
SCHEDULER_PORT = 8786
SCHEDULER = f"tcp://{ADDRESSES['scheduler']}:{SCHEDULER_PORT}"
LAKE = "s3://lake"
FIRST_DAY = datetime.date(2026, 3, 1)
TRAINING_DAYS = 12
DAY_ROWS = 3000
TRAINING = ["--label", "fraud", "--id", "id"]
HISTORY = ["--time", "paid_at", "--entity", "card", "--entity", "terminal", "--label-delay", "1d"]


@dataclass(frozen=True)
class Cut:
    host: str
    seconds: int
    task: str  # the link goes once the first worker has a task whose name starts so


# Dask gives a silent peer up after 30 s.
CUTS = {
    "training": Cut("worker1", 40, "derive_bucket"),
    "shuffle": Cut("worker1", 40, "_deal_part"),
    "history": Cut("worker1", 40, "derive_bucket"),
    "short": Cut("worker1", 10, "score_partition"),
    "worker": Cut("worker1", 40, "score_partition"),
    "store": Cut("store", 15, "score_partition"),
    "scheduler": Cut("scheduler", 40, "score_partition"),
}


def ip(command: str) -> None:
    subprocess.run(["ip", *command.split()], check=True)


@dataclass
class Network:
    """Hosts on one bridge, which is in the driver's namespace."""

    folder: Path
    stack: contextlib.ExitStack
    workers: dict[str, subprocess.Popen] = field(default_factory=dict)

    def start(self) -> None:
        ip("link set lo up")
        ip("link add lan type bridge")
        ip(f"address add {ADDRESSES['driver']}/24 dev lan")
        ip("link set lan up")
        for host in "store", "scheduler", *WORKERS:
            ip(f"netns add {host}")
            ip(f"link add {host} type veth peer name eth0 netns {host}")
            ip(f"link set {host} master lan up")
            ip(f"-netns {host} address add {ADDRESSES[host]}/24 dev eth0")
            ip(f"-netns {host} link set eth0 up")
            ip(f"-netns {host} link set lo up")
        self._run_on("store", "moto.server", "-H", ADDRESSES["store"], "-p", STORE_PORT)
        self._run_on("scheduler", "dask", "scheduler", "--port", SCHEDULER_PORT, *self._dask_flags("scheduler"))
        until(lambda: is_listening(STORE_PORT, ADDRESSES["store"]))
        until(lambda: is_listening(SCHEDULER_PORT, ADDRESSES["scheduler"]))

    def await_workers(self) -> None:
        """A worker that has lost its scheduler ends. It is started again, as a service manager would."""

        def are_both_there() -> bool:
            for host in WORKERS:
                if host not in self.workers or self.workers[host].poll() is not None:
                    flags = "--nthreads", 1, "--no-nanny", *self._dask_flags(host)
                    self.workers[host] = self._run_on(host, "dask", "worker", SCHEDULER, *flags)
            return list(client.run(int, on_error="return").values()) == [0, 0]

        with Client(SCHEDULER, set_as_default=False) as client:
            until(are_both_there, pause=0.5)

    def cut_during(self, command: subprocess.Popen, cut: Cut) -> None:
        """The link drops packets in silence, as a failed switch does."""

        def has_the_task() -> bool:
            assert command.poll() is None, f"it ended before any {cut.task}: {command.stderr.read()}"
            tasks = (key for at, keys in client.processing().items() if ADDRESSES["worker1"] in at for key in keys)
            return any(key.startswith(cut.task) for key in tasks)

        with Client(SCHEDULER, set_as_default=False) as client:
            until(has_the_task, pause=0.01)
            ip(f"link set {cut.host} nomaster")
            restore_at = time.monotonic() + cut.seconds
            client.close(timeout=1)
        time.sleep(max(restore_at - time.monotonic(), 0))
        ip(f"link set {cut.host} master lan")

    def _run_on(self, host: str, module: str, *arguments: Any) -> subprocess.Popen:
        """An empty disk of its own hides the driver's folder from it."""
        own_disk = f'mount -t tmpfs none "{self.folder}" && cd "{self.folder}" && exec "$@"'
        launcher = "ip", "netns", "exec", host, "sh", "-c", own_disk, "sh"
        return self.stack.enter_context(running(module, *arguments, launcher=launcher))

    @staticmethod
    def _dask_flags(host: str) -> tuple[str, ...]:
        return "--host", ADDRESSES[host], "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def payments_on(day: int) -> pd.DataFrame:
    """Each card has its usual amount, and each fortnight a few terminals are compromised."""
    random = np.random.default_rng(day)
    card = random.integers(0, 800, DAY_ROWS)
    terminal = random.integers(0, 300, DAY_ROWS)
    is_stolen = random.random(DAY_ROWS) < 0.01
    amount = (5 + card % 90) * random.lognormal(0, 0.2, DAY_ROWS) * np.where(is_stolen, 5, 1)
    seconds = day * 86400 + random.integers(0, 86400, DAY_ROWS)
    return pd.DataFrame(
        {
            "id": day * DAY_ROWS + np.arange(DAY_ROWS),
            "paid_at": pd.Timestamp(FIRST_DAY) + pd.to_timedelta(seconds, unit="s"),
            "card": [f"c{n}" for n in card],
            "terminal": [f"t{n}" for n in terminal],
            "amount": amount.round(2),
            "fraud": is_stolen | (terminal % 100 == day // 14),
        }
    )


def date_of(day: int) -> datetime.date:
    return FIRST_DAY + datetime.timedelta(day)


def training(root: str) -> list[Any]:
    return ["train", f"{root}/past.parquet", *TRAINING, *HISTORY, "--model", f"{root}/model"]


def scoring(root: str, day: int) -> list[Any]:
    return [
        "score",
        f"{root}/{{date}}.parquet",
        "--date",
        date_of(day),
        "--model",
        f"{root}/model",
        "--out",
        f"{root}/out",
    ]


def odlib(arguments: list[Any]) -> contextlib.AbstractContextManager[subprocess.Popen]:
    return running("odlib", *arguments, stderr=subprocess.PIPE)


def run_locally(arguments: list[Any]) -> None:
    with odlib(arguments) as command:
        said = command.stderr.read()
        assert command.wait() == 0, said


def run_on_cluster(network: Network, arguments: list[Any], cut: Cut | None) -> tuple[str, str]:
    """The cut and its outcome. A run may ride it out, or stop with status 5 and succeed when it is repeated."""
    network.await_workers()
    began = time.monotonic()
    with odlib([*arguments, "--scheduler", SCHEDULER]) as command:
        if cut:
            network.cut_during(command, cut)
        said = command.stderr.read()
        assert command.wait() in ((0, 5) if cut else (0,)) and "Traceback" not in said, said
    seconds = time.monotonic() - began
    what = f"{cut.host} for {cut.seconds} s, during `{cut.task}`" if cut else "none"
    if command.returncode == 0:
        return what, f"finished in {seconds:.0f} s"
    print(said, file=sys.stderr)
    run_on_cluster(network, arguments, None)
    return what, f"status 5 after {seconds:.0f} s; the rerun finished"


def compare(local: str, day: int) -> str:
    """Every cell of the night's tables, but for the name of the input file."""
    rows = {}
    for table in "scores", "rejected", "alerts", "drift":
        frames = []
        for root in local, LAKE:
            fsspec.filesystem("s3").invalidate_cache()
            frame = pd.read_parquet(f"{root}/out/{table}/run_date={date_of(day)}")
            frames.append(frame.drop(columns="source_file", errors="ignore"))
        pd.testing.assert_frame_equal(*frames, check_exact=True, obj=table)
        rows[table] = len(frames[0])
    assert rows["scores"] + rows["rejected"] == DAY_ROWS
    return f"{rows['scores']:,} scores and {rows['alerts']} alerts equal"


def trials(network: Network, names: list[str]) -> Iterator[tuple[str, ...]]:
    local = str(network.folder)
    # The last night has no cut. It shows that the one before it left the right history.
    night_cuts = [*(CUTS[name] for name in names if name != "training"), None]
    days = range(TRAINING_DAYS, TRAINING_DAYS + len(night_cuts))
    fsspec.filesystem("s3").mkdir(LAKE)
    for root in local, LAKE:
        pd.concat(map(payments_on, range(TRAINING_DAYS))).to_parquet(f"{root}/past.parquet", index=False)
        for day in days:
            payments_on(day).to_parquet(f"{root}/{date_of(day)}.parquet", index=False)

    run_locally(training(local))
    in_parts = [*training(LAKE), "--partition-rows", DAY_ROWS * 2]
    yield "train", *run_on_cluster(network, in_parts, CUTS["training"] if "training" in names else None), ""
    for day, cut in zip(days, night_cuts, strict=True):
        run_locally(scoring(local, day))
        in_parts = [*scoring(LAKE, day), "--partition-rows", DAY_ROWS // 12]
        yield f"score {date_of(day)}", *run_on_cluster(network, in_parts, cut), compare(local, day)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cuts", nargs="*", default=list(CUTS), help=f"of {', '.join(CUTS)}")
    parser.add_argument("--inside", action="store_true", help=argparse.SUPPRESS)
    given = parser.parse_args()
    if not given.inside:
        again = 'mount -t tmpfs none /run && exec "$0" -m benchmarks.network --inside "$@"'
        os.execvp("unshare", ["unshare", "-rnm", "sh", "-c", again, sys.executable, *given.cuts])

    with tempfile.TemporaryDirectory() as folder, contextlib.ExitStack() as stack:
        os.environ.pop("PREFECT_API_URL", None)
        os.environ.update(s3_environment(f"http://{ADDRESSES['store']}:{STORE_PORT}"), no_proxy="*")
        os.environ.update(PREFECT_HOME=f"{folder}/prefect", TMPDIR=folder, OMP_NUM_THREADS="1")
        os.environ["PYTHONPATH"] = str(Path(__file__).parents[1])
        network = Network(Path(folder), stack)
        network.start()
        rows = []
        for row in trials(network, given.cuts):
            print(*row, sep=": ", file=sys.stderr)
            rows.append(row)
    print(markdown("Cut links", ["command", "link cut", "outcome", "beside a local run"], rows))


if __name__ == "__main__":
    main()
