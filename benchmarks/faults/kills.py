"""SIGKILL at random moments of scoring and of saving a model."""

import os
import random
import shutil
import signal
import sys
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator
from functools import partial

import odlib
from benchmarks.faults.bench import Bench, Row, describe_outcomes, found_night, published, rerun, status_of
from benchmarks.servers import until

KILLS = 30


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
