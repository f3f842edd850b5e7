"""Folders that Spark has not finished writing."""

import re

from odlib.errors import NoInput, OdlibError
from odlib.locations import Location

_SCRATCH = re.compile(r"_temporary|\.spark-staging-.*")  # where Spark keeps files until it commits them
_STARTED = "_started_"  # Databricks writes in place, and adds _committed_N when job N is done
_STREAM_LOG = "_spark_metadata"


def is_job_marker(name: str) -> bool:
    """Whether the folder that holds this name needs `check_finished`."""
    return bool(_SCRATCH.fullmatch(name)) or name.startswith(_STARTED) or name == _STREAM_LOG


def check_finished(*folders: Location) -> None:
    """Stop if a job is still writing into one of these folders, or into the table of which it is a partition."""
    to_check = set(folders)
    for folder in folders:
        while "=" in folder.name:
            folder = folder.parent
            to_check.add(folder)
    for folder in sorted(to_check, key=str):
        names = names_in(folder)
        if _STREAM_LOG in names:
            raise OdlibError(
                f"{folder} is written by a Spark stream, which odlib does not read: only {_STREAM_LOG} says which of "
                "its files are complete. Export the rows to another folder."
            )
        if sign := _sign_of_writing(folder, names):
            raise NoInput(
                f"{folder} is still being written: it has {sign}. Run again later, or give --wait-for-input. "
                "If the job that wrote it has failed, remove what it left and run that again."
            )


def _sign_of_writing(folder: Location, names: set[str]) -> str | None:
    for name in sorted(filter(is_job_marker, names)):
        if name.startswith(_STARTED):
            committed = name.replace(_STARTED, "_committed_")
            if committed not in names:
                return f"{name} and no {committed}"
        elif "_SUCCESS" not in names:
            return f"{name} and no _SUCCESS"
        elif _has_newer_file(folder / name, than=folder / "_SUCCESS"):
            return f"files in {name} that are newer than _SUCCESS"
    return None


def _has_newer_file(scratch: Location, than: Location) -> bool:
    """A job that appends leaves the last job's _SUCCESS in place."""
    fs = scratch.fs
    files = [path for path in fs.find(scratch.path) if not path.endswith("/")]
    try:
        return any(fs.modified(path) > fs.modified(than.path) for path in files)
    except FileNotFoundError, NotImplementedError:  # the job has just moved it, or this file system has no times
        return True


def names_in(folder: Location) -> set[str]:
    """Credentials may not reach above the input."""
    try:
        paths = folder.fs.ls(folder.path, detail=False)
    except PermissionError, FileNotFoundError:
        return set()
    return {path.rstrip("/").rpartition("/")[2] for path in paths}
