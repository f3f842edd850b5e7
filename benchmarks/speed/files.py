"""From files to files: `odlib score` against its peers on Dask, and against an earlier checkout."""

import compileall
from dataclasses import replace
from functools import partial

import numpy as np
from catboost import CatBoostClassifier
from xgboost import XGBClassifier

import odlib
from benchmarks.speed.bench import FILE_ROWS, HEADINGS, WRITERS, at_least, at_most, medians
from benchmarks.speed.in_memory import TABLES
from benchmarks.speed.shapes import fifty_rules, huge_csv, synthetic

SMALL, LARGE = 4_000_000, 44_000_000  # rows
DISTINCT_FILES = 3  # of a night. The others are links to these, so that the page cache holds it all


def cached(night):
    """Read the files once, so that no run waits for the disk while another does not."""
    for file in sorted(night.iterdir())[:DISTINCT_FILES]:
        file.read_bytes()
    return night


def rates(runs, night):
    """Of each run, millions of rows a second between a small night and a large one, which leaves the start out."""
    nights = [cached(night(rows)) for rows in (SMALL, LARGE)]
    times = medians(*(partial(run, each) for run in runs for each in nights), warm=0)
    return [(LARGE - SMALL) / 1e6 / (large - small) for small, large in zip(times[::2], times[1::2], strict=True)]


def on_dask(bench, peer, table, label="label"):
    """Fit a peer of 100 trees, and give a function that runs it on a night."""
    features = table.drop(columns=label)
    if peer == "CatBoost":
        path = bench.work / "peer.cbm"
        CatBoostClassifier(100, verbose=0, allow_writing_files=False).fit(features, table[label]).save_model(path)
    else:
        path = bench.work / "peer.json"
        XGBClassifier(n_estimators=100, max_delta_step=1).fit(features, table[label]).save_model(path)
    return lambda night: bench.run("-m", "benchmarks.speed.peer_on_dask", night, path, bench.work / "out")


def files(bench):
    yield HEADINGS
    with bench.server() as url:
        for name in TABLES:
            ours = partial(bench.score, model=bench.model(name), server=url)
            peer = on_dask(bench, "CatBoost", bench.table(name))
            for writer in WRITERS:
                night = partial(bench.night, name, writer=writer, distinct_files=DISTINCT_FILES)
                yield at_least(f"like {name}, as {writer} writes it; CatBoost", *rates((ours, peer), night), 1)


def workers(bench):
    yield HEADINGS
    model = bench.model("forest_cover")
    with bench.server() as url:
        runs = [
            lambda night, count=count: bench.score(night, model, "--workers", count, server=url) for count in (2, 1)
        ]
        night = partial(bench.night, "forest_cover", distinct_files=DISTINCT_FILES)
        yield at_least("two worker processes; one", *rates(runs, night), 1.8)


def rules(bench):
    yield HEADINGS
    history = synthetic(100_000, 20)
    suite = fifty_rules(bench.work / "suite.json")
    odlib.fit(history.assign(id=history.index), label="label", ids=["id"], expectations=suite).save(
        bench.work / "rules"
    )

    def write(number, start, rows, file):
        frame = synthetic(rows, 20, seed=number + 1).drop(columns="label").astype(np.float64)
        frame.assign(id=np.arange(start, start + rows)).to_parquet(file)

    with bench.server() as url:
        runs = partial(bench.score, model=bench.work / "rules", server=url), on_dask(bench, "XGBoost", history)
        night = partial(bench.linked_files, "numbers", write=write, distinct_files=DISTINCT_FILES)
        yield at_least("20 columns under 50 rules; XGBoost, under none", *rates(runs, night), 1)


def large_csv(bench):
    yield ["rows of one 5 GB CSV", "`odlib score`, s", "cores busy, on average", "peak memory, GB"]
    odlib.fit(synthetic(100_000, 20), label="label").save(bench.work / "numbers")
    (folder := bench.work / "csv").mkdir()
    rows = huge_csv(synthetic(FILE_ROWS // 2, 20, seed=1), folder)
    cost = bench.score(folder, bench.work / "numbers")
    yield [f"{rows:,}", f"{cost.seconds:.1f}", f"{cost.processor_seconds / cost.seconds:.2f}", f"{cost.peak:.2f}"]
    (folder / "0.csv").unlink()


def whole(bench):
    """The whole command, with no server running. Each checkout has a model and a Prefect home of its own."""
    yield HEADINGS
    if bench.earlier is None:
        return
    table = bench.table("forest_cover").rename(columns={"label": "known"})
    table.assign(id=table.index).to_parquet(history := bench.work / "history.parquet")
    night = cached(bench.night("forest_cover", 30_000_000, distinct_files=DISTINCT_FILES))
    runs = []
    for name, checkout in ("present", bench.checkout), ("earlier", bench.earlier.resolve()):
        side = replace(bench, checkout=checkout, work=bench.work / name)
        side.work.mkdir()
        for package in "odlib", "flows", "tasks":
            compileall.compile_dir(checkout / package, quiet=1)
        side.run("-m", "odlib", "train", history, "--label", "known", "--id", "id", "--model", side.work / "model")
        runs.append(partial(side.score, night, side.work / "model"))
    yield at_most("`odlib score`, 30M rows like forest_cover; the earlier checkout", *medians(*runs), 0.6)
