"""Replacing several files and folders as one step.

The steps are written to a journal first. Once it is there the replacement will happen: if this run does not live to
finish it, the next one does. Only odlib's own files are ever removed.
"""

import contextlib
import json
import os
import re
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass

from odlib.errors import Unavailable
from odlib.locations import Location
from odlib.retries import retrying
from odlib.storage import renames
from odlib.storage.locks import DiskLock, Lease, Lock

JOURNAL = "journal.json"
_PART = re.compile(r"part-\d{5,}-[0-9a-f]{12}\.parquet")

Rename = tuple[Location, Location]  # from, to


class DeleteDenied(Unavailable):
    """An object store kept a file that a new one must replace."""


@dataclass(frozen=True)
class Swap:
    """A table or file in the staging folder, and the place that it takes. If it is absent, the place is cleared."""

    new: Location
    place: Location
    is_table: bool = True

    def files(self, side: Location) -> list[Location]:
        """odlib's files in `new` or in `place`."""
        if self.is_table:
            return parts_of(side)
        return [side] if side.exists() else []


def parts_of(table: Location) -> list[Location]:
    """The files in a table's folder that odlib wrote."""
    return [each for each in table.children() if is_part(each)]


def is_part(file: Location) -> bool:
    return bool(_PART.fullmatch(file.name))


@retrying
def is_our_page(page: Location) -> bool:
    is_file = page.exists() and page.fs.info(page.path)["type"] == "file"  # `isfile` hides a store's faults
    return is_file and "· odlib</title>".encode() in page.fs.head(page.path, 4096)


def replace(swaps: Sequence[Swap], root: Location, folder: Location, lock: Lock) -> None:
    """The last swap's place is cleared first and filled last, so whenever it is there the others are whole."""
    if isinstance(lock, DiskLock):
        for swap in swaps:
            sync_tree(swap.new)
        _rename_in_own_process(root, folder, lock, _renames(swaps, folder / "replaced"))
    else:
        _replace_in_store(swaps, root, folder, lock)


def finish(root: Location, folder: Location, lock: Lock) -> None:
    """Carry out the journal in a staging folder."""
    if isinstance(lock, DiskLock):
        _rename_in_own_process(root, folder, lock)
    else:
        _finish_in_store(root, folder, lock)


def sync_tree(location: Location) -> None:
    if location.exists():
        for each in [*location.fs.find(location.path), location.path]:
            renames.sync(each)


def _renames(swaps: Sequence[Swap], aside: Location) -> list[Rename]:
    """Move the old places aside, move the new ones in, and move back the files that odlib did not write."""
    aside.create()
    moving_out = []
    moving_in = []
    moving_back = []
    for number, swap in enumerate(swaps):
        if swap.place.exists():
            old = aside / str(number)
            moving_out.append((swap.place, old))
            for file in swap.place.children() if swap.is_table else ():
                if not _PART.fullmatch(file.name):
                    swap.new.create()  # the file needs a folder to come back to
                    moving_back.append((old / file.name, file))
        if swap.new.exists():
            swap.place.parent.create()
            moving_in.append((swap.new, swap.place))
    return [*reversed(moving_out), *moving_in, *moving_back]


def _rename_in_own_process(
    root: Location, folder: Location, lock: DiskLock, steps: Sequence[Rename] | None = None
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
                draft = folder / f"{JOURNAL}.draft"
                draft.write(_as_json(steps, root))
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


def _replace_in_store(swaps: Sequence[Swap], root: Location, folder: Location, lease: Lease) -> None:
    """The old files are first copied aside, so that they can be put back if the store will not delete them all."""
    old_by_swap = [swap.files(swap.place) for swap in swaps]
    old_files = [file for files in old_by_swap for file in files]
    backups = {file: folder / "replaced" / str(number) for number, file in enumerate(old_files)}
    _copy_files(list(backups.values()), sources=old_files)
    steps = [(swap.place, swap.is_table, swap.files(swap.new)) for swap in swaps]
    lease.confirm()
    (folder / JOURNAL).write(_as_json(steps, root))
    try:
        _finish_in_store(root, folder, lease)
    except DeleteDenied:
        for swap, files in zip(swaps, old_by_swap, strict=True):
            remaining = set(swap.files(swap.place))
            deleted = [file for file in files if file not in remaining]
            lease.confirm()
            _copy_files(deleted, sources=[backups[file] for file in deleted])
        _close_journal(folder)
        raise


def _finish_in_store(root: Location, folder: Location, lease: Lease) -> None:
    """All the old files go before a new one comes, so a reader never sees two runs mixed."""
    steps = []
    for place, is_table, new_names in json.loads((folder / JOURNAL).read()):
        new_files = [root / name for name in new_names]
        steps.append((Swap(folder, root / place, is_table), new_files))
    for swap, _ in reversed(steps):
        _clear_place(swap, lease)
    for swap, new_files in steps:
        lease.confirm()
        places = [swap.place / file.name if swap.is_table else swap.place for file in new_files]
        _copy_files(places, sources=new_files)
    _close_journal(folder)


def _clear_place(swap: Swap, lease: Lease) -> None:
    old = swap.files(swap.place)
    if not old:
        return
    lease.confirm()
    # A store refuses the whole request, or leaves some of the files without a word. The listing tells either way.
    with contextlib.suppress(PermissionError):
        swap.place.fs.rm([file.path for file in old])
    if remaining := swap.files(swap.place):
        raise DeleteDenied(
            f"The store did not delete {remaining[0]}, so the results cannot be replaced. "
            "Allow these credentials to delete there (s3:DeleteObject), and run again."
        )


def _copy_files(targets: Sequence[Location], sources: Sequence[Location]) -> None:
    if targets:
        targets[0].fs.copy([file.path for file in sources], [file.path for file in targets], on_error="raise")


def _close_journal(folder: Location) -> None:
    """A journal that the store will not delete is emptied, or a later run would carry it out again."""
    journal = folder / JOURNAL
    with contextlib.suppress(PermissionError):
        journal.remove()
    if journal.exists():
        journal.write(b"[]")


def _as_json(steps: Sequence[object], root: Location) -> bytes:
    """Paths are relative, because the next run may see the folder under another name."""
    return json.dumps(steps, default=lambda each: each.path.removeprefix(root.path).lstrip("/")).encode()
