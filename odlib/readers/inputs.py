"""What a job reads: finding it, waiting for it, checking that it stays as it was, and keeping output away from it."""

import contextlib
import datetime
import logging
import os
import re
import time
from collections.abc import Iterable, Iterator, Sequence
from pathlib import PurePosixPath

from fsspec.utils import glob_translate

from odlib.errors import NoInput, OdlibError, Unavailable, listing
from odlib.locations import Location
from odlib.options import TableJob, is_database
from odlib.readers.database import Query
from odlib.readers.files import ANY_DATE, list_files
from odlib.readers.input_file import InputFile
from odlib.readers.lakes import CATALOG_SCHEME
from odlib.readers.snapshots import Snapshot

log = logging.getLogger(__name__)

type Input = InputFile | Query

_FIRST_PAUSE = 2.0  # seconds
_LONGEST_PAUSE = 30.0


def find_input(job: TableJob, date: datetime.date) -> Sequence[Input]:
    """The job's files or its query, once they are there."""
    patience = job.wait_for_input.total_seconds()
    if not patience:
        return _listed(job, date)
    deadline = time.monotonic() + patience
    pause = min(_FIRST_PAUSE, patience / 10)
    before: Sequence[Input] | None = None
    while True:
        late = time.monotonic() >= deadline
        try:
            found = _listed(job, date)
            if isinstance(found[0], Query) and not found[0].has_rows():
                raise NoInput(f"The query gives no rows for {date}.")
        except NoInput as error:
            if late:
                raise NoInput(f"Waited {job.wait_for_input} for the input. {error}") from None
            if before is None:
                log.info("The input for %s is not there yet. Waiting up to %s.", date, job.wait_for_input)
            found = []
            pause = min(_LONGEST_PAUSE, patience / 10)
        # Files that differ between two looks are still being written.
        if found and found == before:
            return found
        if late and before and time.monotonic() >= deadline + 2 * pause:
            raise NoInput(f"The input for {date} was still changing after {job.wait_for_input}. Run again later.")
        before = found
        time.sleep(pause)


def find_history(job: TableJob, date: datetime.date) -> Sequence[Input]:
    """The files of --history, if it is given."""
    if job.history is None:
        return []
    try:
        return list_files(job.history, date, timezone=job.timezone)
    except NoInput as error:
        raise NoInput(f"For --history: {error}") from None


def _listed(job: TableJob, date: datetime.date) -> Sequence[Input]:
    return [Query(job.data, job.query, date)] if job.query else list_files(job.data, date, timezone=job.timezone)


@contextlib.contextmanager
def unchanged_input(data: str | None, date: datetime.date, inputs: Sequence[Input]) -> Iterator[None]:
    """Stop after the block unless `data` still names these files, as they were. Read in it, and publish after it.

    A query or a lake table needs no check: it reads one snapshot.
    """
    files = [each for each in inputs if isinstance(each, InputFile) and not isinstance(each, Snapshot)]
    try:
        yield
    except Unavailable:
        raise
    except OdlibError, OSError:
        # A file that is replaced while it is read often looks damaged.
        with contextlib.suppress(OSError):
            _check_unchanged(data, date, files)
        raise
    _check_unchanged(data, date, files)


def _check_unchanged(data: str | None, date: datetime.date, files: Sequence[InputFile]) -> None:
    if not (data and files):
        return
    before = {str(file): file for file in files}
    try:
        now = {str(file): file for file in list_files(data, date, quiet=True)}
    except NoInput as error:
        raise NoInput(f"The input changed while it was being read, so nothing was saved. {error}") from None
    changes = {
        "written again": [path for path in before if path in now and now[path] != before[path]],
        "removed": [path for path in before if path not in now],
        "added": [path for path in now if path not in before],
    }
    described = [f"{change}: {listing(paths, 3)}" for change, paths in changes.items() if paths]
    if described:
        raise NoInput(
            f"The input changed while it was being read ({'; '.join(described)}), so nothing was saved. "
            "Run again once it is complete."
        ) from None


def files_to_probe(inputs: Sequence[Input]) -> list[Location]:
    """A few of the files, by which to tell whether a worker can read them."""
    files = []
    for each in inputs:
        if isinstance(each, Snapshot):
            files += [file.location for file in each.files]
        elif isinstance(each, InputFile) and each.size:
            files.append(each.location)
    return files[:: len(files) // 3 + 1]


def refuse_overlap(data: str, inputs: Sequence[Input], folder: Location, written: Iterable[str]) -> None:
    """Stop if writing into `folder` would change the input, on this date or any other.

    `written` are examples of the paths that will be written, relative to the folder.
    """
    for table in (each.location for each in inputs if isinstance(each, Snapshot)):
        if table.fs.protocol == folder.fs.protocol and f"{_real_path(folder)}/".startswith(f"{_real_path(table)}/"):
            raise OdlibError(f"{folder} is inside the table {table}, whose cleaning would remove it. Name another.")
    if is_database(data) or data.startswith(CATALOG_SCHEME):
        return
    named = Location.from_url(data)
    if named.fs.protocol != folder.fs.protocol:
        return
    path = _real_path(named)
    pattern = re.compile(glob_translate(path.replace("{date}", ANY_DATE)))
    examples = list(written)
    for example in examples:
        target = _real_path(folder / example)
        # A folder that the input names is read with all that is below it.
        and_above = [target, *map(str, PurePosixPath(target).parents)]
        if any(each == path or pattern.match(each) for each in and_above):
            raise OdlibError(
                f"{folder} falls inside the input {data}, so a later run would read what this one "
                "writes. Name a folder outside it."
            )
    top_names = {example.partition("/")[0] for example in examples}
    owned = tuple(f"{_real_path(folder / name)}/" for name in top_names)
    for file in inputs:
        if isinstance(file, InputFile) and f"{_real_path(file.location)}/".startswith(owned):
            raise OdlibError(f"The input {file} is where odlib writes in {folder}. Move it, or name another folder.")


def _real_path(location: Location) -> str:
    return os.path.realpath(location.path) if location.is_local else location.path
