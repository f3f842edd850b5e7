"""Whole commands, from start to exit."""

import compileall

import odlib.flows
import odlib.tasks
from benchmarks.speed.bench import HEADINGS, at_most, medians

EMPTY_FLOW = "from prefect import flow; flow(lambda: None, name='empty')()"
USAGE_ERROR = "from odlib.cli.main import run; assert run(['score', 'x', '--max-rejected', '2']) == 2"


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
