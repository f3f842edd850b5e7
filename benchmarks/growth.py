"""Inputs within the stated limits whose cost could outgrow their size. Each runs at one size and at ten times that.

python -m benchmarks.growth [CASE ...]

Each case has a process of its own. Times are processor time, after a smaller run that does the imports and compiling.
Memory is the peak of the largest process.
"""

import argparse
import contextlib
import io
import json
import os
import resource
import shutil
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq

import odlib
from benchmarks import servers
from benchmarks.markdown import markdown
from odlib.cli import main as cli

MOST_GIGABYTES = 1.5
MOST_GROWTH = 11
Work = Callable[[], Any]


def reviews(folder: Path, rows: int) -> Work:
    """Of 30 columns. The model is wrong on half of them, and each of those needs a pattern."""
    random = np.random.default_rng(0)
    table = pd.DataFrame(random.normal(size=(3000 + rows, 30))).add_prefix("x")
    if not (folder / "model").exists():
        odlib.fit(table[:3000].assign(label=table["x0"] > 2), label="label").save(folder / "model")
    model = odlib.load(folder / "model")
    reviewed = table[3000:].assign(label=random.random(rows) < 0.5)
    return lambda: model.learn(reviewed)


def long_texts(folder: Path, rows: int, *flags: str) -> Work:
    random = np.random.default_rng(0)
    words = ["".join(letters) for letters in random.choice(list("abcdefghij"), (3000, 6))]
    paragraphs = [" ".join(random.choice(words, 286)) for _ in range(500)]
    schema = pa.schema({"x": pa.float64(), "note": pa.string(), "label": pa.bool_()})
    with pq.ParquetWriter(folder / "t.parquet", schema) as writer:
        for start in range(0, rows, 2500):
            size = min(2500, rows - start)
            label = random.random(size) < 0.05
            notes = [" ".join(paragraphs[n] for n in chosen) for chosen in random.integers(500, size=(size, 10))]
            writer.write_table(pa.table([random.normal(size=size) + 2 * label, notes, label], schema=schema))
    return training(folder, "t.parquet", *flags)


def json_lines(folder: Path, lines: int, keys: int, status: int = 0) -> Work:
    """A line has about 50 bytes."""
    random = np.random.default_rng(0)
    with (folder / "t.jsonl").open("w") as file:
        for n, x in enumerate(random.normal(size=lines).round(4).tolist()):
            print(json.dumps({"x": x, "label": int(x > 2), f"attribute{n % keys}": n % 7}), file=file)
    return training(folder, "t.jsonl", status=status)


def nested_aliases(folder: Path, levels: int) -> Work:
    """Each level holds the one below it nine times."""
    lists = [f"&a{level + 1} [{', '.join([f'*a{level}'] * 9)}]" for level in range(levels)]
    (folder / "job.yaml").write_text(f"data: t.csv\nmodel: model\nexclude: [&a0 [x], {', '.join(lists)}]\n")
    return lambda: command("train", "--config", folder / "job.yaml", status=2)


def training(folder: Path, file: str, *flags: str, status: int = 0) -> Work:
    def train() -> None:
        shutil.rmtree(folder / "model", ignore_errors=True)
        command("train", folder / file, "--label", "label", "--model", folder / "model", *flags, status=status)

    return train


def command(*arguments: Any, status: int) -> None:
    with contextlib.redirect_stdout(said := io.StringIO()), contextlib.redirect_stderr(said):
        assert cli.run(list(map(str, arguments))) == status, said.getvalue()


@dataclass(frozen=True)
class Case:
    title: str
    prepare: Callable[[Path, int], Work]
    size: int  # the smaller one
    repeats: int = 1  # of which the quickest counts


CASES = {
    "reviews": Case("`Model.learn`, by reviews", reviews, 2000, repeats=7),
    "texts": Case("training on 20 KB texts, by rows", long_texts, 5000),
    "excluded": Case("the same, excluded", lambda *given: long_texts(*given, "--exclude", "note"), 5000),
    "keys": Case("training on JSON Lines with 4,000 keys, by lines", lambda *given: json_lines(*given, 4000), 16_000),
    "refused": Case("refusing JSON Lines, by keys", lambda folder, keys: json_lines(folder, keys, keys, 2), 50_000),
    "aliases": Case("refusing a job file's nested aliases, by levels", nested_aliases, 9, repeats=7),
}


def processor_seconds(work: Work) -> float:
    def used() -> float:
        return time.process_time() + os.times().children_user + os.times().children_system

    start = used()
    work()
    return used() - start


def least_seconds(work: Work, repeats: int) -> float:
    return min(processor_seconds(work) for _ in range(repeats))


def peak_bytes() -> int:
    return 1024 * max(resource.getrusage(who).ru_maxrss for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(name: str) -> list[str]:
    case = CASES[name]
    with tempfile.TemporaryDirectory() as folder:
        case.prepare(Path(folder), case.size // 5)()
        large = least_seconds(case.prepare(Path(folder), 10 * case.size), case.repeats)
        peak = peak_bytes()  # now, since a process keeps some memory from each run
        small = least_seconds(case.prepare(Path(folder), case.size), case.repeats)
    met = "yes" if peak < MOST_GIGABYTES * 1e9 and large <= MOST_GROWTH * small else "**no**"
    sizes = f"{case.size:,} and {10 * case.size:,}"
    return [case.title, sizes, f"{small:.3g} and {large:.3g} s", f"{large / small:.1f}", f"{peak / 1e9:.2f} GB", met]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", default=list(CASES), help=f"of {', '.join(CASES)}")
    names = parser.parse_args().cases
    rows = []
    with servers.prefect():
        for name in names:
            with ProcessPoolExecutor(1, get_context("spawn")) as process:
                rows.append(process.submit(measure, name).result())
            print(*rows[-1], sep=": ", file=sys.stderr)
    limits = f"under {MOST_GIGABYTES} GB, and a ratio of at most {MOST_GROWTH}"
    print(markdown("Growth", ["case", "sizes", "times", "ratio", "memory", limits], rows))


if __name__ == "__main__":
    main()
