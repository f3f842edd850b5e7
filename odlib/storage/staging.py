"""A private folder in which a run prepares its files, beside the place where they will be published."""

import contextlib
import errno
import logging
import os
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fsspec.spec import AbstractBufferedFile

from odlib.errors import OdlibError, Unavailable
from odlib.local_copies import LocalCopies
from odlib.locations import Location
from odlib.storage import journal, renames
from odlib.storage.locks import Lease, Lock, locked

log = logging.getLogger(__name__)

FOLDER = "_odlib"  # readers of datasets skip names that start with an underscore
_RUN_ID = re.compile(r"[0-9a-f]{12}")


@dataclass(frozen=True)
class Staging:
    run_id: str
    folder: Location
    lock: Lock | None = field(default=None, compare=False, repr=False)  # it stays with the driver

    def __reduce__(self) -> tuple[Any, ...]:
        return Staging, (self.run_id, self.folder)

    @property
    def root(self) -> Location:
        return self.folder.parent.parent.parent

    @property
    def mark(self) -> Location:
        """A worker that sees this file shares the folder with the driver."""
        return self.folder / "started"

    @property
    def copies(self) -> LocalCopies:
        return LocalCopies(self.run_id)

    @property
    def spool(self) -> Location:
        """For scratch files. Each name is written once."""
        return replace(self.folder / "spool", copies=self.copies)

    @contextlib.contextmanager
    def writing(self, name: str) -> Iterator[Any]:
        """A file that appears whole or not at all, so that Dask may run a lost task again."""
        target = self.folder / name
        # An object store shows an upload only once it is complete.
        draft = self.folder / "drafts" / secrets.token_hex(8) if target.is_local else target
        with draft.open("wb") as stream:
            try:
                yield stream
            except BaseException:
                # Closing would upload the part that was written, perhaps over the whole file of another try.
                if isinstance(stream, AbstractBufferedFile):
                    stream.closed = True
                    stream.discard()
                raise
            self.write_behind(stream)
        if draft is not target:
            target.parent.create()
            os.replace(draft.path, target.path)

    def write_behind(self, stream: Any) -> None:
        """Start writing an open file to the disk, which publishing would otherwise have to wait for in full.

        It also frees the memory of what has reached the disk, and reusing that is quicker than taking more.
        """
        if self.folder.is_local and hasattr(os, "posix_fadvise"):
            os.posix_fadvise(stream.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)

    @contextlib.contextmanager
    def syncing(self, table: str) -> Iterator[None]:
        """While the block runs, wait for a finished table to reach the disk, so that publishing need not."""
        with ThreadPoolExecutor(1) as pool:
            synced = pool.submit(journal.sync_tree, self.folder / table) if self.folder.is_local else None
            yield
            if synced:
                synced.result()  # the system tells of a failed write only once

    def place(self, files: Mapping[str, Any], target: Location) -> None:
        """Make a new folder of these files. On a disk it appears whole; in a store, file by file in this order.

        Each is given as its bytes, or as the Location to copy it from.
        """
        draft = self.folder / target.name if target.is_local else target
        for name, content in files.items():
            self._confirm_lease()
            if isinstance(content, Location):
                content.copy_to(draft / name)
            else:
                (draft / name).write(bytes(content))
        self._move_into_place(draft, target)

    def overwrite(self, target: Location, content: bytes) -> None:
        """Readers see the file's old content or the new."""
        draft = self.folder / target.name if target.is_local else target
        self._confirm_lease()
        draft.write(content)
        self._move_into_place(draft, target)

    def replace(self, swaps: Sequence[journal.Swap]) -> None:
        """Move tables and files from the staging folder to their places, all or none."""
        assert self.lock is not None
        journal.replace(swaps, self.root, self.folder, self.lock)

    def _confirm_lease(self) -> None:
        if isinstance(self.lock, Lease):
            self.lock.confirm()

    def _move_into_place(self, draft: Location, target: Location) -> None:
        if target.is_local:
            journal.sync_tree(draft)
            os.replace(draft.path, target.path)
            renames.sync(target.parent.path)


@contextlib.contextmanager
def staging_folder(root: Location, subject: str) -> Iterator[Staging]:
    """A new folder under `root`, removed on exit. It holds the subject's lock, and clears what dead runs left."""
    area = root / FOLDER
    with _explaining_a_full_disk(root), contextlib.ExitStack() as stack:
        try:
            stack.enter_context(leaving_no_empty_folders(area))
            lock = stack.enter_context(locked(area, subject))
            assert lock is not None
            _clear(area / subject, lock)
            run_id = secrets.token_hex(6)
            staging = Staging(run_id, area / subject / run_id, lock)
            stack.callback(_discard, staging.folder)
            stack.callback(staging.copies.remove)
            staging.mark.write(b"\n")
        except (PermissionError, FileNotFoundError, FileExistsError, NotADirectoryError) as error:
            cause = "it is not a folder" if error.errno in (errno.EEXIST, errno.ENOTDIR) else error.strerror or error
            raise OdlibError(f"Cannot write to {root}: {cause}. Check the path and its permissions.") from None
        _clear_other_subjects(area, subject)
        yield staging


@contextlib.contextmanager
def leaving_no_empty_folders(*folders: Location) -> Iterator[None]:
    """On exit, remove these folders if they are empty, and then those above them that did not exist before."""
    paths = [Path(folder.path) for folder in folders if folder.is_local]
    new = {above for path in paths for above in path.parents if not os.path.exists(above)}
    try:
        yield
    finally:
        for path in sorted({*paths, *new}, reverse=True):
            with contextlib.suppress(OSError):
                path.rmdir()


def _clear_other_subjects(area: Location, own_subject: str) -> None:
    subjects = {each.name.partition(".")[0] for each in area.children()}
    for subject in subjects - {own_subject, ""}:
        try:
            with locked(area, subject, wait=False) as lock:
                if lock:
                    _clear(area / subject, lock)
        except (OSError, journal.DeleteDenied) as error:
            log.warning("Cannot clear what an earlier run left in %s: %s", area / subject, error)


def _clear(home: Location, lock: Lock) -> None:
    """Finish what dead runs had begun to publish, and remove their folders."""
    for folder in home.children():
        if not _RUN_ID.fullmatch(folder.name):
            continue
        if (folder / journal.JOURNAL).exists():
            log.info("Finishing the publication of %s, which an earlier run began.", home.name)
            journal.finish(home.parent.parent, folder, lock)
        _discard(folder)
    with leaving_no_empty_folders(home):
        pass


def _discard(folder: Location) -> None:
    """A folder with a journal stays, for the next run to finish. So does one that cannot be removed now."""
    with leaving_no_empty_folders(folder.parent), contextlib.suppress(OSError):
        if not (folder / journal.JOURNAL).exists():
            folder.remove()


@contextlib.contextmanager
def _explaining_a_full_disk(root: Location) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise Unavailable(
            f"The disk that holds {root} is full ({os.strerror(error.errno)}). Earlier results are unchanged. "
            "Free some space, and run again."
        ) from None
