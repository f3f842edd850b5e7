"""A private folder in which a run prepares its files, beside the place where they will be published."""

import contextlib
import logging
import secrets
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from filelock import FileLock, Timeout

from odlib.tables.locations import Location

log = logging.getLogger(__name__)

FOLDER = "_odlib"  # readers of datasets skip names that start with an underscore


@dataclass(frozen=True)
class Staging:
    run_id: str
    folder: Location

    @property
    def spool(self) -> Location:
        return self.folder / "spool"

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """A file that appears whole or not at all, so that Dask may run a lost task again."""
        target = self.folder / name
        # An object store shows an upload only once it is complete.
        draft = self.folder / "drafts" / secrets.token_hex(8) if target.is_local else target
        with draft.open("wb") as stream:
            yield stream
        if draft is not target:
            target.parent.create()
            target.fs.mv(draft.path, target.path)


@contextlib.contextmanager
def staging(root: Location, subject: str) -> Iterator[Staging]:
    """A new folder under `root`, removed on exit. Runs on one subject take turns, and clear what dead ones left."""
    home = root / FOLDER / subject
    with _turn(home):
        if home.is_local:
            home.remove()
        run_id = secrets.token_hex(6)
        try:
            yield Staging(run_id, home / run_id)
        finally:
            (home if home.is_local else home / run_id).remove()


@contextlib.contextmanager
def _turn(home: Location) -> Iterator[None]:
    if not home.is_local:
        yield
        return
    home.parent.create()
    lock = FileLock(f"{home.path}.lock", thread_local=False)
    try:
        lock.acquire(blocking=False)
    except Timeout:
        log.info("Waiting for another run on %s to end.", home.name)
        lock.acquire()
    try:
        yield
    finally:
        lock.release()
