"""A disk that fills at several points of scoring and of saving a model."""

import shutil
import subprocess
import sys
from collections import Counter
from collections.abc import Callable, Iterator

import odlib
from benchmarks.faults.bench import NIGHTS, Bench, Row, describe_outcomes, found_night, published, rerun, status_of


def full_disk(bench: Bench) -> Iterator[Row]:
    """It runs again in a mount namespace of its own, where it can have a small disk."""
    disk = bench.folder / "disk"
    disk.mkdir(exist_ok=True)
    if not disk.is_mount():
        inside = 'mount -t tmpfs -o size=32m tmpfs "$1/disk" && exec "$0" -m benchmarks.faults --in "$1" full_disk'
        rows = subprocess.check_output(["unshare", "-rm", "sh", "-c", inside, sys.executable, bench.folder], text=True)
        yield from (tuple(row.split("\t")) for row in rows.splitlines())
        return

    def with_room(room: int, start: Callable[[], int]) -> int:
        (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room // 4096 * 4096))
        status = status_of(start())
        (disk / "ballast").unlink()
        return status

    out = disk / "out"
    rerun(bench, out)
    shares = 0, 0.01, 0.3, 0.6, 0.9, 1, 1.1, 1.3, 3
    outcomes = Counter()
    need = sum(map(len, published(out).values())) * NIGHTS["b"] / NIGHTS["a"]
    for share in shares:
        old = published(out)
        status = with_room(int(share * need), lambda: bench.score("b", out))
        found = found_night(out, old, "b")
        outcomes[found] += 1
        assert (status, found) == (0, "new") or (status, found, bench.said_disk_is_full()) == (5, "old", True)
        assert not (out / "_odlib").exists()
        rerun(bench, out)
    yield (
        f"full disk, at {len(shares)} points of a run",
        f"{describe_outcomes(outcomes)}; each failure was one line and status 5",
    )

    folder = disk / "model"
    bench.model.save(folder)
    need = sum(map(len, published(folder).values()))
    outcomes = Counter()
    for share in shares:
        old = published(folder)
        failed = with_room(int(share * need), lambda: bench.fork(lambda: bench.model.save(folder)))
        assert " is full " in (bench.folder / "said").read_text() if failed else odlib.load(folder)
        assert not (folder / "_odlib").exists() and (not failed or published(folder) == old)
        outcomes["old" if failed else "new"] += 1
    yield f"full disk, at {len(shares)} points of saving a model", describe_outcomes(outcomes)
