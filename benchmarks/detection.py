"""Measure how well the default method detects, beside its peers on the same folds.

    python -m benchmarks.detection [--data DIR] [--out DIR] [--resume] [PART]...

The output is Markdown, with a line for each target. The peers come with `pip install .[benchmarks]`.
"""

import argparse
import os
from collections.abc import Sequence
from pathlib import Path

from benchmarks import analyst, drift, labelled, unlabelled
from benchmarks.trials import Trials

PARTS = {
    part.__name__: part
    for part in (
        labelled.labels,
        labelled.few_labels,
        labelled.paper,
        labelled.other_tables,
        unlabelled.no_labels,
        unlabelled.unseen_kinds,
        unlabelled.novelty_cost,
        analyst.reasons,
        analyst.reviews,
        drift.drift,
    )
}


def main(arguments: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)} (default: all)")
    parser.add_argument("--data", type=Path, default=os.environ.get("ODLIB_DATA", "../shared/data"))
    parser.add_argument("--out", type=Path, default="benchmarks/results/detection")
    parser.add_argument("--resume", action="store_true", help="keep the trials that have finished")
    given = parser.parse_args(arguments)
    if set(given.parts) - set(PARTS):
        parser.error(f"the parts are {', '.join(PARTS)}")
    if not (given.data / "paper").is_dir():
        parser.error(f"{given.data} has no folder paper/. Give --data.")
    trials = Trials(given.data, given.out, given.resume)
    for part in given.parts or PARTS:
        for table in PARTS[part](trials):
            print(table, flush=True)


if __name__ == "__main__":
    main()
