"""A lock on a disk, and a lease in an object store. Neither outlives its holder, or leaves a file."""

import contextlib
import fcntl
import logging
import os
import random
import secrets
import threading
import time
from collections.abc import Iterator
from pathlib import Path

from odlib.errors import Unavailable
from odlib.locations import Location

log = logging.getLogger(__name__)

LEASE_SECONDS = 60.0  # without a renewal, after which the holder is taken for dead


class DiskLock:
    """The kernel releases it when the last process that has its descriptor ends."""

    pause = 0.1

    def __init__(self, folder: Location, subject: str) -> None:
        self.path = Path(folder.path, f"{subject}.lock")

    def acquire(self) -> bool:
        try:
            self.descriptor = self._open_file()
        except FileNotFoundError:  # another run has just removed the empty folder
            self.descriptor = self._open_file()
        with contextlib.suppress(BlockingIOError, FileNotFoundError):
            fcntl.flock(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # The last holder removes the file, and a lock on a removed file keeps nobody out.
            if os.path.samestat(os.fstat(self.descriptor), self.path.stat()):
                return True
        os.close(self.descriptor)
        return False

    def _open_file(self) -> int:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        return os.open(self.path, os.O_RDWR | os.O_CREAT, 0o666)

    def release(self) -> None:
        self.path.unlink(missing_ok=True)
        os.close(self.descriptor)


class Lease:
    """Each contender writes its own object and then lists them all. It holds the lease if it sees no live rival.

    Of two contenders the later always sees the earlier, so the store needs no conditional write. Ages come from the
    store's clock alone.
    """

    def __init__(self, folder: Location, subject: str) -> None:
        self.subject = subject
        self.own = folder / f"{subject}.{secrets.token_hex(6)}.lease"
        self.pause = LEASE_SECONDS / 30
        self.released = threading.Event()

    def acquire(self) -> bool:
        self.renewed = time.time()
        self.own.write(b"")
        leases = (each for each in self.own.parent.children() if each.name.startswith(f"{self.subject}."))
        if any(self._is_live(rival) for rival in leases if rival != self.own):
            _drop(self.own)
            return False
        self.renewing = threading.Thread(target=self._renew, daemon=True)
        self.renewing.start()
        return True

    def _is_live(self, rival: Location) -> bool:
        with contextlib.suppress(FileNotFoundError):
            age = rival.fs.modified(self.own.path) - rival.fs.modified(rival.path)
            if age.total_seconds() <= LEASE_SECONDS:
                return True
            _drop(rival)
        return False

    def _renew(self) -> None:
        while not self.released.wait(LEASE_SECONDS / 6) and self.is_held:
            began = time.time()
            with contextlib.suppress(Exception):  # `confirm` tells if it goes on failing
                self.own.write(b"")
                if self.is_held:
                    self.renewed = began

    @property
    def is_held(self) -> bool:
        """The holder gives up before a rival may take over, because the store's clock is coarse."""
        return time.time() - self.renewed < LEASE_SECONDS * 3 / 4

    def confirm(self) -> None:
        if not self.is_held:
            raise Unavailable(
                f"This run could not renew its lease in {self.own.parent}, so another may have taken over. Run again."
            )

    def release(self) -> None:
        self.released.set()
        self.renewing.join()
        _drop(self.own)


def _drop(lease: Location) -> None:
    """A lease that the store will not delete runs out by itself."""
    with contextlib.suppress(PermissionError):
        lease.remove()


type Lock = DiskLock | Lease


@contextlib.contextmanager
def locked(folder: Location, subject: str, wait: bool = True) -> Iterator[Lock | None]:
    """The sole right to a subject. Without `wait`, None if another run has it."""
    lock = DiskLock(folder, subject) if folder.is_local else Lease(folder, subject)
    if not lock.acquire():
        if not wait:
            yield None
            return
        log.info("Waiting for another run (%s in %s) to end.", subject, folder.parent)
        while not lock.acquire():
            time.sleep(lock.pause * random.uniform(0.2, 1))  # or two contenders could go on meeting
    try:
        yield lock
    finally:
        lock.release()
