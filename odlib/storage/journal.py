"""Replacing several files and folders as one step.

The steps are written to a journal first. Once it is there the replacement will happen: if this run does not live to
finish it, the next one does. Only odlib's own files are ever removed.
"""

import json
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from odlib.locations import Location
from odlib.storage import renames
from odlib.storage.locks import DiskLock, Lease, Lock

JOURNAL = "journal.json"
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{12}\.parquet")


@dataclass(frozen=True)
class Swap:
    """A staged table or file, and the place that it takes. If nothing was staged, the place is only cleared."""

    staged: Location
    place: Location
    is_table: bool = True

    def files(self, side: Location) -> list[Location]:
        return parts_of(side) if self.is_table else [side] if side.exists() else []


def parts_of(table: Location) -> list[Location]:
    """The files in a table's folder that odlib wrote."""
    return [each for each in table.children() if _PART.fullmatch(each.name)]


def is_our_page(page: Location) -> bool:
    return page.exists() and page.fs.isfile(page.path) and "· odlib</title>".encode() in page.fs.head(page.path, 4096)


def replace(swaps: Sequence[Swap], root: Location, folder: Location, lock: Lock) -> None:
    """The last swap's place is cleared first and filled last, so whenever it is there the others are whole."""
    if isinstance(lock, DiskLock):
        for swap in swaps:
            sync_tree(swap.staged)
        _rename_apart(root, folder, lock, list(_renames(swaps, folder / "replaced")))
        return
    steps = [(swap.place, swap.is_table, swap.files(swap.staged)) for swap in swaps]
    lock.confirm()
    (folder / JOURNAL).write(_as_json(steps, root))
    finish(root, folder, lock)


def finish(root: Location, folder: Location, lock: Lock) -> None:
    """Carry out the journal in a staging folder."""
    if isinstance(lock, DiskLock):
        _rename_apart(root, folder, lock)
    else:
        _copy(root, folder, lock)


def sync_tree(location: Location) -> None:
    if location.exists():
        for each in [*location.fs.find(location.path), location.path]:
            renames.sync(each)


def _renames(swaps: Sequence[Swap], aside: Location) -> Iterator[tuple[Location, Location]]:
    aside.create()
    standing = [(swap, aside / str(n)) for n, swap in enumerate(swaps) if swap.place.exists()]
    yield from ((swap.place, old) for swap, old in reversed(standing))
    foreign = [
        (old / each.name, each)
        for swap, old in standing
        if swap.is_table
        for each in swap.place.children()
        if not _PART.fullmatch(each.name)
    ]
    for swap in swaps:
        if any(each.parent == swap.place for _, each in foreign):
            swap.staged.create()
        if swap.staged.exists():
            swap.place.parent.create()
            yield swap.staged, swap.place
    yield from foreign


def _rename_apart(
    root: Location, folder: Location, lock: DiskLock, steps: Sequence[tuple[Location, Location]] | None = None
) -> None:
    """The renaming process shares the lock, so the next run waits for it even if this one is dead."""
    journal = folder / JOURNAL
    with subprocess.Popen(
        [sys.executable, "-I", "-S", renames.__file__, journal.path, root.path],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
        pass_fds=[lock.descriptor],
    ) as renamer:
        try:
            renamer.stdout.readline()  # type: ignore[union-attr]
            if steps is not None:
                (draft := folder / f"{JOURNAL}.draft").write(_as_json(steps, root))
                for each in draft, folder, folder.parent, folder.parent.parent, root:
                    renames.sync(each.path)
                os.rename(draft.path, journal.path)
                renames.sync(folder.path)
        finally:
            failure, _ = renamer.communicate()
    if failure:
        raise OSError(*json.loads(failure))
    if journal.exists():  # that process alone was killed
        renames.perform(journal.path, root.path)


def _copy(root: Location, folder: Location, lease: Lease) -> None:
    """All the old files go before a new one comes, so a reader never sees two runs mixed."""
    steps = [
        (Swap(folder, root / place, is_table), [root / name for name in staged])
        for place, is_table, staged in json.loads((folder / JOURNAL).read())
    ]
    for swap, _ in reversed(steps):
        if old := swap.files(swap.place):
            lease.confirm()
            root.fs.rm([each.path for each in old])
    for swap, staged in steps:
        if staged:
            lease.confirm()
            places = [swap.place / each.name if swap.is_table else swap.place for each in staged]
            root.fs.copy([each.path for each in staged], [each.path for each in places], on_error="raise")
    (folder / JOURNAL).remove()


def _as_json(steps: Sequence[object], root: Location) -> bytes:
    """Paths are relative, because the next run may see the folder under another name."""
    return json.dumps(steps, default=lambda each: each.path.removeprefix(root.path).lstrip("/")).encode()
