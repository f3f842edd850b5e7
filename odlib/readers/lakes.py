"""Folders whose files are not their rows: lake tables, and what Spark has not finished writing."""

import os
from collections.abc import Iterable

from fsspec import AbstractFileSystem

from odlib.errors import NoInput, OdlibError
from odlib.locations import Location

SPARK_SCRATCH = "_temporary"
_LOG_FOLDERS = {"_delta_log": "a Delta Lake", ".hoodie": "a Hudi"}


def check_finished(*folders: Location) -> None:
    """Stop if a job is still writing into one of these folders, or into the table of which it is a partition."""
    to_check = set(folders)
    for folder in folders:
        while "=" in folder.name:
            folder = folder.parent
            to_check.add(folder)
    for folder in sorted(to_check, key=str):
        if _is_there(folder / SPARK_SCRATCH) and not _is_there(folder / "_SUCCESS"):
            raise NoInput(
                f"{folder} is still being written: it has {SPARK_SCRATCH} and no _SUCCESS. Run again later, or give "
                f"--wait-for-input. If the job that wrote it has failed, run that again."
            )


def refuse_lake_tables(fs: AbstractFileSystem, paths: Iterable[str]) -> None:
    """Stop if one of these files lies in a Delta Lake, Iceberg or Hudi table, at any depth."""
    checked: set[str] = set()
    for path in paths:
        file = Location(fs, path)
        folder = Location(fs, os.path.realpath(path)).parent if file.is_local else file.parent
        while folder.path.strip("/") and folder.path not in checked:
            checked.add(folder.path)
            for log_folder, kind in _LOG_FOLDERS.items():
                if _is_there(folder / log_folder):
                    raise _refusal(folder, kind)
            if folder.name in ("data", "metadata") and _has_iceberg_metadata(folder.parent):
                raise _refusal(folder.parent, "an Iceberg")
            folder = folder.parent


def _refusal(table: Location, kind: str) -> OdlibError:
    return OdlibError(
        f"{table} is {kind} table, which odlib does not read: its files also hold rows that were deleted or replaced. "
        "Export the table's rows as Parquet to another folder."
    )


def _has_iceberg_metadata(table: Location) -> bool:
    metadata = table / "metadata"
    return _is_there(metadata) and any(".metadata.json" in path for path in table.fs.ls(metadata.path, detail=False))


def _is_there(location: Location) -> bool:
    """This answers from the listing just made, where it can. Credentials may not reach above the input."""
    try:
        return location.fs.exists(location.path)
    except PermissionError:
        return False
