"""Kills, signals and full disks, against real processes on Linux. It fails if any outcome is not the promised one.

python -m benchmarks.faults [kills] [full_disk] [signals] [schedule] [fresh_machine]
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from prefect.settings import get_current_settings

import odlib
from benchmarks.faults.bench import Bench, Row
from benchmarks.faults.disk import full_disk
from benchmarks.faults.kills import kills
from benchmarks.faults.processes import fresh_machine, schedule, signals
from benchmarks.markdown import markdown
from odlib.cli.server import prefect_api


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
