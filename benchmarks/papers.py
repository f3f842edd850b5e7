"""Rerun both papers' experiments through the evaluate flow, and print our figures beside the published ones.

    python -m benchmarks.papers [--data DIR] [--out DIR] [--resume] [PART]...

Each experiment leaves its Parquet files and HTML report in a folder of its own. The output is Markdown.
"""

import logging
import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from benchmarks import published
from benchmarks.arguments import parse, parser_for
from benchmarks.markdown import markdown
from odlib.cli.server import prefect_api
from odlib.flows.evaluate import evaluate
from odlib.options import EvaluateJob
from odlib.stats.significance import paired_tests
from odlib.stats.splitters import RandomHoldOut

SAMPLES = 10
# The hybrid paper's samples: the normal and the outlier label, and the rows of each.
HYBRID_SAMPLES = {"breast_cancer": {0: 300, 1: 26}, "cardiotocography": {1: 1655, 3: 166}}
SCALINGS, ACTIVATIONS = ("standard", "minmax", "none"), ("tanh", "relu", "sigmoid", "linear")
READ_AGAIN = {"optdigits": "sae-iforest"} | dict.fromkeys(("satimage2", "credit_card", *published.TABLE_7), "sae-pnn")


@dataclass(frozen=True)
class Bench:
    data: Path
    out: Path
    resume: bool

    def run(self, name: str, data: Path, **options: Any) -> pd.DataFrame:
        """The summary of one evaluation."""
        folder = self.out / name
        if not (self.resume and (folder / "summary.parquet").exists()):
            start = time.perf_counter()
            evaluate(EvaluateJob.checked({"data": data, "label": "label", "out": folder} | options))
            print(f"{name}: {time.perf_counter() - start:.0f} s", file=sys.stderr, flush=True)
        return pd.read_parquet(folder / "summary.parquet")

    def first_paper(self, table: str, name: str | None = None, **options: Any) -> pd.DataFrame:
        """An evaluation on one of the first paper's tables, with its split and its stack."""
        path = self.data / f"{table}.parquet"
        setup: dict[str, Any] = {"sample_rows": 10**6}  # every row
        if table in published.TABLE_4:
            depth, width = published.TABLE_4[table]
            setup |= {"folds": 10, "depth": depth, "dimension": width, "method": published.SINGLE_KIND_METHODS}
        else:
            setup |= {"method": published.SEVERAL_KINDS_METHODS}
            setup |= {"hold_out": 0.3} if table == "wine_quality_white" else {"split": "split"}
        if table == "page_blocks":
            frame = pd.read_parquet(path)
            is_test = np.arange(len(frame)) >= len(frame) - published.PAGE_BLOCKS_TEST_ROWS
            path = self.written(frame.assign(split=np.where(is_test, "test", "train")), table)
        return self.run(name or table, path, **setup | options)

    def second_paper(self, table: str, name: str | None = None, samples: int = SAMPLES, **options: Any) -> pd.DataFrame:
        """Evaluations at the second paper's three dimensions, on samples of a table. Each has a seed of its own."""
        frame, sizes = pd.read_parquet(self.data / f"{table}.parquet"), HYBRID_SAMPLES[table]
        sweep = f"dimension={','.join(map(str, published.HYBRID_TABLES[table]))}"
        setup = {"method": published.HYBRID_METHODS, "sweep": sweep, "unsupervised": True, "folds": 1} | options
        summaries = []
        for seed in range(samples):
            drawn = [frame[frame["label"] == label].sample(rows, random_state=seed) for label, rows in sizes.items()]
            path = self.written(pd.concat(drawn), f"{table}_{seed}")
            summaries.append(self.run(f"{name or table}/{seed}", path, seed=seed, rank_by="precision_at_n", **setup))
        summary = pd.concat(summaries)
        # The paper flags as many rows as there are outliers, so each miss comes with one false alarm.
        errors = 2 * summary["test_outliers"] * (1 - summary["precision_at_n"])
        return summary.assign(accuracy_at_n=1 - errors / summary["test_rows"])

    def written(self, frame: pd.DataFrame, name: str) -> Path:
        (folder := self.out / "inputs").mkdir(parents=True, exist_ok=True)
        frame.to_parquet(folder / f"{name}.parquet", index=False)
        return folder / f"{name}.parquet"


def beside(summary: pd.DataFrame, table: str, theirs: Sequence[Sequence[float]]) -> Iterator[list[str]]:
    """Rows of "ours (published)". The paper's ROC-AUC stands beside both measures that it may be."""
    auc, f_score, g_mean = theirs
    lines = {"roc_auc": auc, "balanced_accuracy": auc, "f_score": f_score, "g_mean": g_mean}
    for n, (measure, figures) in enumerate(lines.items()):
        cells = [f"{ours:.4f} ({paper:.4f})" for ours, paper in zip(summary[measure], figures, strict=True)]
        yield ["" if n else table, measure, *cells]


def single_kind(bench: Bench) -> Iterator[str]:
    """Tables 5 and 8 to 10."""
    methods = published.SINGLE_KIND_METHODS
    tables = [name for name in published.TABLE_5 if name != "speech" or (bench.data / "speech.parquet").exists()]
    found = {table: bench.first_paper(table) for table in tables}
    rows = [row for table in tables for row in beside(found[table], table, published.TABLE_5[table])]
    yield markdown("Table 5: one outlier kind", ["table", "measure", *methods], rows)

    def tests(by_table: Sequence[Sequence[float]]) -> list[str]:
        results = paired_tests(dict(zip(methods, np.transpose(by_table), strict=True)))
        return [
            f"{each.t:.2f}, {each.p:.4f}{' S' * each.significant}{' H' * each.significant_holm}" for each in results
        ]

    columns = {
        "published, 8 tables": tests([figures[0] for figures in published.TABLE_5.values()]),
        f"published, these {len(tables)}": tests([published.TABLE_5[table][0] for table in tables]),
        **{f"ours, {m}": tests([found[table][m] for table in tables]) for m in ("balanced_accuracy", "roc_auc")},
    }
    pairs = (f"{first} against {second}" for first, second in combinations(methods, 2))
    title = "Tables 8 to 10: t, p, and significance by Eq. 16 (S) and by Holm (H)"
    yield markdown(title, ["pair", *columns], zip(pairs, *columns.values(), strict=True))


def several_kinds(bench: Bench) -> Iterator[str]:
    """Tables 6 and 7."""
    methods = published.SEVERAL_KINDS_METHODS
    rows = [row for name, theirs in published.TABLE_7.items() for row in beside(bench.first_paper(name), name, theirs)]
    yield markdown("Table 7: several outlier kinds", ["table", "measure", *methods], rows)
    cells = pd.read_parquet(bench.out / "page_blocks/confusion.parquet")
    rows = []
    for method, theirs in published.TABLE_6.items():
        ours = cells[cells["method"] == method].pivot(index="actual", columns="predicted", values="rows").to_numpy()
        for n, pair in enumerate(zip(ours, theirs, strict=True)):
            rows.append(["" if n else method, str(n + 1), *(f"{a} ({b})" for a, b in zip(*pair, strict=True))])
    yield markdown("Table 6: Page Blocks", ["method", "actual", *(f"as {k}" for k in range(1, 6))], rows)


def hybrid(bench: Bench) -> Iterator[str]:
    """The second paper's Tables 2 and 3."""
    rows = []
    for table, dimensions in published.HYBRID_TABLES.items():
        found = bench.second_paper(table).groupby(["setting", "method"])
        for dimension, figures in dimensions.items():
            for name, measure, theirs in zip(
                ("F1", "accuracy"), ("precision_at_n", "accuracy_at_n"), figures, strict=True
            ):
                ours = (found.get_group((f"dimension={dimension}", m))[measure] for m in published.HYBRID_METHODS)
                cells = [f"{a.mean():.3f} ± {a.std():.3f} ({b:.3f})" for a, b in zip(ours, theirs, strict=True)]
                rows.append([table, dimension, name, *cells])
    yield markdown(
        "Tables 2 and 3: hybrid reduction", ["table", "dimension", "measure", *published.HYBRID_METHODS], rows
    )


def readings(bench: Bench) -> Iterator[str]:
    """What the papers leave open, on the tables where the defaults fall well below them."""
    yield _stack_readings(bench)
    yield _forest_readings(bench)
    yield _hybrid_readings(bench)


def _stack_readings(bench: Bench) -> str:
    rows = []
    for table, method in READ_AGAIN.items():
        setup: dict[str, Any] = {"method": method, "sweep": f"activation={','.join(ACTIVATIONS)}"}
        setup |= {"folds": None, "hold_out": 0.3, "sample_rows": 30_000} if table in published.TABLE_5 else {}
        for scaling in SCALINGS:
            found = bench.first_paper(table, f"{table}-{scaling}", scaling=scaling, **setup)
            cells = [
                f"{row.roc_auc:.2f} / {row.balanced_accuracy:.2f} / {row.f_score:.2f}" for row in found.itertuples()
            ]
            rows.append([table, method, scaling, *cells])
    title = "Scaling and activation: ROC-AUC / balanced accuracy / F-score"
    return markdown(title, ["table", "method", "scaling", *ACTIVATIONS], rows)


def _forest_readings(bench: Bench) -> str:
    """Isolation forests that flag 10% of rows like their training rows, which include the outliers or do not."""
    rows = []
    for table in "pendigits", "optdigits", "mnist", "htru2", "satimage2":
        frame, (depth, width) = pd.read_parquet(bench.data / f"{table}.parquet"), published.TABLE_4[table]
        (split,) = RandomHoldOut(0.3).splits(frame["label"].to_numpy(), 1, seed=0)
        is_test = np.isin(np.arange(len(frame)), split.test)
        frame["split"] = np.where(is_test, "test", "train")
        setup = {"method": ("sae-iforest", "iforest"), "depth": depth, "dimension": width, "contamination": 0.1}
        cells = []
        for name, kept in ("all-rows", frame), ("inliers", frame[is_test | (frame["label"] == 0)]):
            path = bench.written(kept, f"{table}-{name}")
            found = bench.run(path.stem, path, split="split", unsupervised=True, **setup)
            cells += [f"{row.roc_auc:.3f} / {row.balanced_accuracy:.3f}" for row in found.itertuples()]
        rows.append([table, *cells])
    headings = [f"{method}, {name}" for name in ("all rows", "inliers only") for method in ("sae-iforest", "iforest")]
    return markdown("Isolation forests: ROC-AUC / balanced accuracy", ["table", *headings], rows)


def _hybrid_readings(bench: Bench) -> str:
    rows = []
    for table, scaling, activation in product(published.HYBRID_TABLES, SCALINGS, ("tanh", "relu")):
        found = bench.second_paper(table, f"{table}-{scaling}-{activation}", scaling=scaling, activation=activation)
        means = found.groupby("method", sort=False)["precision_at_n"].mean()
        rows.append([table, scaling, activation, *(f"{mean:.3f}" for mean in means)])
    headings = ["table", "scaling", "activation", *published.HYBRID_METHODS]
    return markdown("Hybrid reduction: mean F1 over the samples and dimensions", headings, rows)


def figures(bench: Bench) -> Iterator[str]:
    """The first paper's Figs. 7 to 9 and the second's Fig. 4. The plots are in the reports."""
    sweeps = {
        "7": ("sigma=0.01,0.02,0.05,0.1,0.2,0.5,1,2", {"shards": 1}, ("recall", "false_alarm_rate", "detection_rate")),
        "8": ("shards=1,2,3,5,10,20", {}, ("detection_rate",)),
        "9": ("depth=1,2,3,4,6,8,12", {}, ("roc_auc", "balanced_accuracy")),
    }
    for number, (sweep, options, measures) in sweeps.items():
        found = bench.first_paper("optdigits", f"figure-{number}", method="sae-pnn", sweep=sweep, **options)
        name, _, values = sweep.partition("=")
        rows = [[measure, *(f"{value:.3f}" for value in found[measure])] for measure in measures]
        yield markdown(f"Fig. {number}: sae-pnn on optdigits", [name, *values.split(",")], rows)
    bench.second_paper("breast_cancer", "figure-4", samples=1, sweep=None, dimension=2, contamination=26 / 326)


PARTS = {part.__name__: part for part in (single_kind, several_kinds, hybrid, readings, figures)}


def main(arguments: Sequence[str] | None = None) -> None:
    given = parse(parser_for(__doc__, "papers"), PARTS, arguments)
    logging.disable(logging.INFO)
    bench = Bench(given.data / "paper", given.out, given.resume)
    with prefect_api() as wait_for_server:
        wait_for_server()
        for part in given.parts:
            for table in PARTS[part](bench):
                print(table, flush=True)


if __name__ == "__main__":
    main()
