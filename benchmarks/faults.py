"""Kills, signals and full disks, against real processes on Linux. It fails if any outcome is not the promised one.

python -m benchmarks.faults [kills] [full_disk] [signals] [schedule] [fresh_machine]
"""

import argparse
import contextlib
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

os.environ.update(DO_NOT_TRACK="1", PREFECT_SERVER_ANALYTICS_ENABLED="false", OMP_NUM_THREADS="1")
os.environ.update(PREFECT_LOGGING_HANDLERS_CONSOLE_LEVEL="CRITICAL", DASK_LOGGING__DISTRIBUTED="critical")
if "--in" not in sys.argv:  # none of the user's own servers or history
    os.environ.pop("PREFECT_API_URL", None)
    _HOME = tempfile.TemporaryDirectory()
    os.environ["PREFECT_HOME"] = _HOME.name

import numpy as np
import pandas as pd
from prefect.settings import get_current_settings, temporary_settings

import odlib
from benchmarks.markdown import markdown
from benchmarks.servers import HOST, alive, family, free_port, running, until, webhook
from odlib.cli import main as cli
from odlib.cli.server import prefect_api
from odlib.storage.nights import TABLES

DATE = "2026-04-01"
KILLS = 30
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
    def model(self) -> "odlib.Model":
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


def run_until_killed(work: Callable[[], object], sign: str, delay: float) -> None:
    """Kill this whole process group a while after the work first touches a path that holds `sign`."""
    timer = threading.Timer(delay, os.killpg, (0, signal.SIGKILL))
    unstarted = threading.Lock()

    def watch(event: str, arguments: tuple) -> None:
        if event in ("open", "os.rename") and sign in str(arguments) and unstarted.acquire(blocking=False):
            timer.start()

    sys.addaudithook(watch)
    work()
    timer.join()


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


def kills(bench: Bench) -> Iterator[Row]:
    out = bench.folder / "kills"
    chance = random.Random(0)
    seconds = rerun(bench, out)
    slowest = 0.0
    # Few moments of a whole run fall in the last two phases, so each gets its own kills.
    phases = {
        "at any moment": ("", lambda: seconds),
        "while it writes": ("/scores/part-", lambda: seconds / 4),
        "while it publishes": ("journal.json", lambda: 0.02),
    }
    for phase, (sign, longest) in phases.items():
        outcomes: Counter[str] = Counter()
        for _ in range(KILLS // len(phases)):
            old = published(out)
            delay = longest() * chance.random() ** (2 if sign else 1)
            pid = bench.fork(partial(run_until_killed, partial(bench.command, "b", out), sign, delay))
            assert status_of(pid) == -signal.SIGKILL
            died = time.monotonic()
            until(lambda: not any(out.glob("_odlib/*/*/journal.json")), 10, 0.001)
            slowest = max(slowest, time.monotonic() - died)
            outcomes[found_night(out, old, "b")] += 1
            seconds = rerun(bench, out)
        yield f"SIGKILL of a run {phase}", f"{describe_outcomes(outcomes)}; each next run succeeded and cleared up"
    yield "longest time from a kill to a settled night", f"{slowest * 1000:.0f} ms"

    def save_for_ever() -> None:
        while True:
            bench.model.save(folder)

    folder = bench.folder / "saved"
    outcomes = Counter()
    torn = 0
    for _ in range(KILLS):
        before = bench.model.save(folder)
        pid = bench.fork(partial(run_until_killed, save_for_ever, "/_odlib/", chance.uniform(0, 0.05)))
        assert status_of(pid) == -signal.SIGKILL
        torn += (folder / "_odlib").exists()
        outcomes["old" if odlib.load(folder).version == before else "new"] += 1
        bench.model.save(folder)
        assert not (folder / "_odlib").exists() and all(map(odlib.load, folder.glob("2*")))
        shutil.rmtree(folder)
    yield "SIGKILL while saving a model", f"{describe_outcomes(outcomes)}; the next save cleared all {torn} leftovers"


def full_disk(bench: Bench) -> Iterator[Row]:
    """It runs again in a mount namespace of its own, where it can have a small disk."""
    disk = bench.folder / "disk"
    disk.mkdir(exist_ok=True)
    if not disk.is_mount():
        inside = 'mount -t tmpfs -o size=32m tmpfs "$1/disk" && exec "$0" -m benchmarks.faults --in "$1" full_disk'
        rows = subprocess.check_output(["unshare", "-rm", "sh", "-c", inside, sys.executable, bench.folder], text=True)
        yield from (tuple(row.split("\t")) for row in rows.splitlines())
        return

    def with_room(room: int, start: Callable[[], int]) -> int:
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room // 4096 * 4096))
        status = status_of(start())
        (disk / "ballast").unlink()
        return status

    out = disk / "out"
    rerun(bench, out)
    shares = 0, 0.01, 0.3, 0.6, 0.9, 1, 1.1, 1.3, 3
    outcomes = Counter()
    need = sum(map(len, published(out).values())) * NIGHTS["b"] / NIGHTS["a"]
    for share in shares:
        old = published(out)
        status = with_room(int(share * need), lambda: bench.score("b", out))
        found = found_night(out, old, "b")
        outcomes[found] += 1
        assert (status, found) == (0, "new") or (status, found, bench.said_disk_is_full()) == (5, "old", True)
        assert not (out / "_odlib").exists()
        rerun(bench, out)
    yield (
        f"full disk, at {len(shares)} points of a run",
        f"{describe_outcomes(outcomes)}; each failure was one line and status 5",
    )

    folder = disk / "model"
    bench.model.save(folder)
    need = sum(map(len, published(folder).values()))
    outcomes = Counter()
    for share in shares:
        old = published(folder)
        failed = with_room(int(share * need), lambda: bench.fork(lambda: bench.model.save(folder)))
        assert " is full " in (bench.folder / "said").read_text() if failed else odlib.load(folder)
        assert not (folder / "_odlib").exists() and (not failed or published(folder) == old)
        outcomes["old" if failed else "new"] += 1
    yield f"full disk, at {len(shares)} points of saving a model", describe_outcomes(outcomes)


def without_server(**settings: object) -> dict:
    """How to start a command that has no Prefect server configured."""
    environment = {name: value for name, value in os.environ.items() if name != "PREFECT_API_URL"}
    environment |= {name: str(value) for name, value in settings.items()}
    return {"env": environment, "stderr": subprocess.PIPE, "start_new_session": True}


def all_end(started: list) -> str:
    began = time.monotonic()
    until(lambda: not alive(started), 60)
    return f"all {len(started)} processes ended within {time.monotonic() - began:.1f} s"


def signals(bench: Bench) -> Iterator[Row]:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job would pass on its deafness to it
    faults = {
        "Ctrl-C": (os.killpg, signal.SIGINT, 130),
        "SIGTERM to the driver": (os.kill, signal.SIGTERM, 143),
        "SIGKILL of the driver": (os.kill, signal.SIGKILL, -9),
    }
    for name, (send, number, status) in faults.items():
        out = bench.folder / number.name
        with running("odlib", *bench.arguments("long", out), "--workers", 2, **without_server()) as run:
            until(lambda: any(out.glob("_odlib/*/*/scores")), pause=0.02)  # noqa: B023
            started = family(run.pid)
            send(run.pid, number)
            ended = all_end(started)
            said = run.stderr.read()
            assert run.wait() == status and "Traceback" not in said, (run.returncode, said)
            assert not published(out) and (number == signal.SIGKILL or not out.exists())
        yield f"{name}, with two worker processes", ended


def schedule(bench: Bench) -> Iterator[Row]:
    """Each run waits for input that never comes, so it is there to be killed."""
    job = 'data: "{date}.csv"\nmodel: model\nout: out\nwait_for_input: 1h\ncron: "* * * * * */15"\ntimezone: UTC\n'
    path = bench.folder / "job.yaml"
    path.write_text(job)
    port = free_port()
    command = "odlib", "schedule", path, "--port", port
    with webhook() as inbox, running(*command, **without_server(PREFECT_RUNNER_POLL_FREQUENCY=1)) as run:

        def next_run() -> None:
            assert any("Waiting up to" in line for line in run.stderr)

        next_run()
        password = (get_current_settings().home / f"odlib-password-{port}").read_text().strip()
        with temporary_settings({"api.url": f"http://{HOST}:{port}/api", "api.auth_string": password}):
            path.write_text(f"{job}notify: {inbox.save_block()}")
        (child,) = (each for each in family(run.pid) if "spawn_main" in " ".join(each.cmdline()))
        child.kill()
        until(lambda: any("odlib-nightly crashed" in each for each in inbox.messages))
        next_run()
        yield "SIGKILL of a scheduled run", f"{len(inbox.messages)} notification; the next slot ran"
        started = family(run.pid)
        run.kill()
        yield "SIGKILL of `odlib schedule` during a run", all_end(started)

    # A service manager signals every process of the service at once, Prefect's server too.
    stops = {"Ctrl-C": (signal.SIGINT, 130), "SIGTERM to all its processes": (signal.SIGTERM, 0)}
    signal.signal(signal.SIGINT, signal.default_int_handler)
    path.write_text(job)
    for name, (number, status) in stops.items():
        with running(*command, **without_server(PREFECT_RUNNER_POLL_FREQUENCY=1)) as run:
            assert any("Catching up" in line for line in run.stderr)
            next_run()
            started = family(run.pid)
            for each in started:
                if number == signal.SIGTERM or os.getpgid(each.pid) == run.pid:
                    each.send_signal(number)
            ended = all_end(started)
            said = run.stderr.read()
            assert run.wait() == status and "Traceback" not in said, (run.returncode, said)
        yield f"`odlib schedule`, started again, then {name}", f"it repeated the night; {ended}"


def fresh_machine(bench: Bench) -> Iterator[Row]:
    """Neither Prefect's database nor the compiled kernels are there yet."""
    how = without_server(PREFECT_HOME=bench.folder / "home", NUMBA_CACHE_DIR=bench.folder / "kernels")
    with contextlib.ExitStack() as stack:
        outs = {night: bench.folder / f"fresh-{night}" for night in NIGHTS}
        runs = [stack.enter_context(running("odlib", *bench.arguments(*each), **how)) for each in outs.items()]
        for run, (night, out) in zip(runs, outs.items(), strict=True):
            said = run.stderr.read()
            assert run.wait() == 0 and found_night(out, {}, night) == "new" and "Traceback" not in said, said
    yield "two jobs at once, on an empty PREFECT_HOME and kernel cache", "both published"


def train(bench: Bench) -> Iterator[Row]:
    """In a process of its own, because training starts threads, which do not survive a fork."""
    odlib.fit(pd.read_parquet(bench.folder / "history.parquet")).save(bench.folder / "model")
    yield from ()


PARTS = {part.__name__: part for part in (kills, full_disk, signals, schedule, fresh_machine)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=list(PARTS))
    parser.add_argument("--in", dest="folder", type=Path, help=argparse.SUPPRESS)
    given = parser.parse_args()
    if given.folder:
        for row in (PARTS | {"train": train})[given.parts[0]](Bench(given.folder)):
            print(*row, sep="\t")
        return
    with tempfile.TemporaryDirectory() as name, prefect_api() as wait_for_server:
        bench = Bench(Path(name))
        bench.prepare()
        wait_for_server()
        os.environ["PREFECT_API_URL"] = get_current_settings().api.url
        rows = []
        for part in given.parts:
            for row in PARTS[part](bench):
                rows.append(row)
                print(*row, sep=": ", file=sys.stderr)
    print(markdown("Faults", ["fault", "outcome"], rows))


if __name__ == "__main__":
    main()
