"""Counts the bytes that training and scoring download from S3. The input, the model and the results are all there.

python -m benchmarks.downloads

A run needs what it reads of the objects that were there before it, up to each one's size. All else that it downloads
counts against it, its own scratch files too. It runs on one machine, and on a cluster whose two workers share no disk.
"""

import contextlib
import io
import os
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from typing import Any

import fsspec
import numpy as np
import pandas as pd
from distributed import Client

from benchmarks import servers
from benchmarks.markdown import markdown
from benchmarks.store_proxy import Proxy
from odlib.cli import main as cli

LIMIT = 1.2
ROWS = 200_000  # in a night
TRAINING = "--label", "fraud", "--id", "id", "--sample-rows", 1000
HISTORY = "--time", "paid_at", "--entity", "card"


def payments(day: int) -> pd.DataFrame:
    random = np.random.default_rng(day)
    frame = pd.DataFrame(random.normal(size=(ROWS, 12))).add_prefix("x")
    return frame.assign(
        id=day * ROWS + np.arange(ROWS),
        paid_at=pd.Timestamp("2026-03-01") + pd.to_timedelta(day * 86_400 + random.integers(86_400, size=ROWS), "s"),
        card=random.integers(20_000, size=ROWS),
        fraud=(frame["x0"] + frame["x1"] > 3.3).astype(int),
    )


def upload() -> None:
    store = fsspec.filesystem("s3")
    store.mkdir("lake")
    for day in range(3):
        store.pipe(f"lake/{day}.parquet", payments(day).to_parquet(index=False, row_group_size=ROWS // 8))
    store.pipe("lake/1.csv", payments(1).round({f"x{n}": 4 for n in range(12)}).to_csv(index=False).encode())


def commands(root: str) -> dict[str, list[Any]]:
    def train(data: str, model: str, *flags: str) -> list[Any]:
        return ["train", f"s3://lake/{data}", "--model", f"{root}/{model}", *TRAINING, *flags]

    def score(data: str, model: str, day: int) -> list[Any]:
        places = "--model", f"{root}/{model}", "--out", f"{root}/out-{model}"
        return ["score", f"s3://lake/{data}", *places, "--date", f"2026-03-0{day + 1}"]

    return {
        "train, Parquet": train("0.parquet", "parquet"),
        "score, Parquet": score("1.parquet", "parquet", 1),
        "train, one CSV file": train("1.csv", "csv"),
        "score, one CSV file": score("1.csv", "csv", 1),
        "train with history": train("0.parquet", "history", *HISTORY),
        "score with history": score("1.parquet", "history", 1),
        "the next night": score("2.parquet", "history", 2),
    }


def measure(proxy: Proxy, arguments: list[Any]) -> tuple[int, int]:
    """The bytes that a command needs, and those that it downloads."""
    store = fsspec.filesystem("s3")
    store.invalidate_cache()
    sizes = {f"/{path}": entry["size"] for path, entry in store.find("lake", detail=True).items()}
    proxy.downloaded.clear()
    with contextlib.redirect_stdout(io.StringIO()):
        assert cli.run(list(map(str, arguments))) == 0
    return (Counter(sizes) & proxy.downloaded).total(), proxy.downloaded.total()


@contextlib.contextmanager
def two_machines() -> Iterator[str]:
    """The address of a scheduler whose workers each have a folder of their own for temporary files."""
    port = servers.free_port()
    address = f"tcp://{servers.HOST}:{port}"
    with contextlib.ExitStack() as stack:
        disks = [stack.enter_context(tempfile.TemporaryDirectory()) for _ in range(2)]
        stack.enter_context(servers.dask_scheduler(port))
        for disk in disks:
            stack.enter_context(servers.dask_worker(address, env=os.environ | {"TMPDIR": disk}))
        with Client(address, set_as_default=False, timeout=120) as client:
            client.wait_for_workers(2)
        yield address
        assert not [name for disk in disks for name in os.listdir(disk) if name.startswith("odlib")]


def main() -> None:
    with contextlib.ExitStack() as stack:
        stack.enter_context(servers.prefect())
        from odlib.tasks.cluster import one_cluster  # Prefect reads its settings on import

        store = stack.enter_context(servers.object_store())
        proxy = stack.enter_context(Proxy(store["AWS_ENDPOINT_URL"]))
        os.environ.update(servers.s3_environment(proxy.url))
        upload()
        places = {"one machine": ("--workers", 2), "two machines": ("--scheduler", stack.enter_context(two_machines()))}
        rows = []
        for number, (place, flags) in enumerate(places.items()):
            with one_cluster():
                for name, arguments in commands(f"s3://lake/run{number}").items():
                    needed, downloaded = measure(proxy, [*arguments, *flags])
                    met = "yes" if downloaded <= LIMIT * needed else "**no**"
                    rows.append([name, place, f"{needed / 1e6:.1f} MB", f"{downloaded / needed:.2f}", met])
                    print(*rows[-1], sep=": ", file=sys.stderr)
    print(markdown("Downloads", ["run", "on", "needed", "downloaded for each byte", f"at most {LIMIT}"], rows))


if __name__ == "__main__":
    main()
