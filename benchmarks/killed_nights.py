"""Thirty nights with history, with kills and reruns. It fails unless they end with the scores of one clean pass.

python -m benchmarks.killed_nights
"""

import os
import random
import tempfile
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import odlib
from benchmarks.faults.bench import Bench, status_of  # it also sets Prefect up, so it comes first
from benchmarks.faults.kills import run_until_killed
from benchmarks.markdown import markdown
from benchmarks.servers import running
from benchmarks.speed.history import START, payments
from odlib.cli import main as cli
from odlib.cli.server import prefect_api

CARDS, NIGHTS = 5000, 30
# A run is killed a moment after it first touches such a path: as it groups, records, scores or publishes.
SIGNS = ("spool", "/history/part", "/scores/part", "journal")


class Nights(Bench):
    @property
    def model(self) -> odlib.Model:
        """Imports what a run needs, so that a fork of this process starts at once."""
        import great_expectations  # noqa: F401

        import odlib.flows.score

        return odlib.load(self.folder / "model")

    def night(self, day: int) -> int:
        places = self.folder / f"{day}.parquet", "--model", self.folder / "model", "--out", self.folder / "out"
        return cli.run(["score", *map(str, places), "--date", f"{START + pd.Timedelta(days=day):%F}"])


def run_nights(bench: Nights) -> Counter[str]:
    chance = random.Random(0)
    done: Counter[str] = Counter()
    for tonight in range(NIGHTS):
        earlier = [chance.randrange(tonight)] if tonight and chance.random() < 0.4 else []
        for day in *earlier, tonight:
            if chance.random() < 0.7:
                work = partial(run_until_killed, partial(bench.night, day), chance.choice(SIGNS), chance.random() / 50)
                done["runs killed"] += status_of(bench.fork(work)) < 0
            if day == tonight or chance.random() < 0.5:  # a killed rerun may be left as it is
                assert status_of(bench.fork(partial(bench.night, day))) == 0, (bench.folder / "said").read_text()
        done["earlier nights run again"] += len(earlier)
    return done


def main() -> None:
    from prefect.settings import get_current_settings

    with tempfile.TemporaryDirectory() as name, prefect_api() as wait_for_server:
        bench = Nights(Path(name))
        pd.concat(payments(day, CARDS) for day in range(-40, 0)).to_parquet(bench.folder / "past.parquet")
        nights = [payments(day, CARDS) for day in range(NIGHTS)]
        for day, night in enumerate(nights):
            night.to_parquet(bench.folder / f"{day}.parquet")
        wait_for_server()
        os.environ["PREFECT_API_URL"] = get_current_settings().api.url
        roles = "--label label --id id --time paid_at --entity card --label-delay 7d".split()  # noqa: SIM905
        with running("odlib", "train", bench.folder / "past.parquet", "--model", bench.folder / "model", *roles) as run:
            assert run.wait() == 0
        done = run_nights(bench)

        rows = pd.concat(nights, ignore_index=True)
        published = pd.read_parquet(bench.folder / "out/scores").sort_values("id")
        np.testing.assert_array_equal(published.id, rows.id)
        np.testing.assert_array_equal(published.score, bench.model.score(rows).score)
    lines = [*done.items(), ("scores, each equal to that of one pass", f"{len(rows):,}")]
    print(markdown("Thirty nights", ["", "count"], lines))


if __name__ == "__main__":
    main()
