"""Whole commands, from start to exit."""

import compileall
import statistics

import odlib.flows
import odlib.tasks
from benchmarks.speed.bench import HEADINGS, at_least, at_most
from benchmarks.speed.in_memory import TABLES

EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"
USAGE_ERROR = "from odlib.cli.main import run; assert run(['score', 'x', '--max-rejected', '2']) == 2"


def medians(*runs, repeats=3, warm=1):
    costs = [[run().seconds for run in runs] for _ in range(warm + repeats)][warm:]
    return [statistics.median(each) for each in zip(*costs, strict=True)]


def start(bench):
    yield HEADINGS
    # As pip does for an installed package, and so for the peers.
    for package in odlib, odlib.flows, odlib.tasks:
        compileall.compile_dir(package.__path__[0], quiet=1)
    quick = {"`odlib --help`": ("-m", "odlib", "--help"), "a usage error": ("-c", USAGE_ERROR)}
    quick["`import odlib`"] = "-c", "import odlib"
    *ours, pandas = medians(*(lambda a=a: bench.run(*a) for a in (*quick.values(), ("-c", "import pandas"))), repeats=5)
    for work, time in zip(quick, ours, strict=True):
        yield at_most(f"{work}; `import pandas`", time, pandas, 1)
    night, model = bench.night("forest_cover", 1000), bench.model("forest_cover")
    ours, empty = medians(lambda: bench.score(night, model), lambda: bench.run("-c", EMPTY_FLOW))
    yield at_most("`odlib score`, 1,000 rows, no server; an empty flow", ours, empty, 1.2)
    with bench.server() as url:
        ours, empty = medians(
            lambda: bench.score(night, model, server=url), lambda: bench.run("-c", EMPTY_FLOW, server=url), repeats=7
        )
    yield at_most("the same, with a server running", ours, empty, 3)


def cached(night):
    """Read the files once, so that no run waits for the disk while another does not."""
    for file in night.iterdir():
        file.read_bytes()
    return night


def rate(run, nights):
    """Millions of rows a second between a small night and a large one, which leaves the start out. Both nights get
    worker processes."""
    small, large = medians(*(lambda n=n: run(cached(n)) for n in nights.values()), warm=0)
    return (max(nights) - min(nights)) / 1e6 / (large - small)


def files(bench):
    yield HEADINGS
    with bench.server() as url:
        for name in TABLES:
            model, nights = bench.model(name), {rows: bench.night(name, rows) for rows in (2_000_000, 42_000_000)}
            bench.xgboost(name).save_model(trees := bench.work / "xgboost.json")

            def ours(workers, night, model=model):
                return bench.score(night, model, "--workers", workers, server=url)

            def peer(night, trees=trees):
                return bench.run("-m", "benchmarks.speed.xgboost_on_dask", night, trees, bench.work / "out")

            ours(2, nights[2_000_000])
            two = rate(lambda night: ours(2, night), nights)
            yield at_least(f"`odlib score`, Parquet like {name}; XGBoost on Dask", two, rate(peer, nights), 2)
            yield at_least("two workers; one", two, rate(lambda night: ours(1, night), nights), 1.8)


def scale(bench):
    yield HEADINGS
    model = bench.model("forest_cover")
    with bench.server() as url:
        flags = "--workers", 2
        works = {
            "scoring 100M rows": (100_000_000, lambda night: bench.score(night, model, *flags, server=url)),
            "training on 30M rows": (
                30_000_000,
                lambda night: bench.train(night, bench.work / "out", *flags, server=url),
            ),
        }
        for work, (rows, run) in works.items():
            small, large = (run(bench.night("forest_cover", size)) for size in (rows // 10, rows))
            yield at_most(f"{work}; a tenth of them", large.seconds, small.seconds, 11)
            yield at_most("peak memory of the largest process", large.peak, small.peak, 1.2, "GB")
            yield at_most("the same; the limit", large.peak, 1.5, 1, "GB")


def overhead(bench):
    """The driver's process also holds the scheduler, so its processor time is the cost of both."""
    yield ["measure", "value"]
    model, night = bench.model("forest_cover"), bench.night("forest_cover", 2_000_000)
    folder = bench.scratch / "small-groups"
    if not folder.exists():
        folder.mkdir()
        table = bench.like("forest_cover", 2_000_000).assign(id=range(2_000_000))
        table.to_parquet(folder / "0.parquet", index=False, row_group_size=1000, use_dictionary=False)
    with bench.server() as url:
        few, many = (
            bench.score(folder, model, "--workers", 2, "--partition-rows", n, server=url) for n in (100_000, 1000)
        )
        large = bench.night("forest_cover", 42_000_000)
        busy = bench.score(large, model, "--workers", 1, server=url).seconds
        partition = (busy - bench.score(night, model, "--workers", 1, server=url).seconds) / 20
    each = (many.driver_seconds - few.driver_seconds) / (2000 - 20)
    yield ["driver and scheduler, per partition", f"{each * 1000:.1f} ms"]
    yield ["a worker, per partition of 2M rows", f"{partition * 1000:.0f} ms"]
    yield ["workers that one run can keep busy (their ratio: an estimate)", f"{partition / each:.0f}"]
