"""Recognising lake tables, whose rows are told by their metadata and not by the files in their folder."""

import datetime
import importlib
import os
import re
from collections.abc import Iterable
from types import ModuleType

from fsspec import AbstractFileSystem

from odlib.errors import NoInput, OdlibError
from odlib.locations import Location
from odlib.readers.conditions import Selection
from odlib.readers.snapshots import Snapshot
from odlib.readers.spark_jobs import names_in

CATALOG_SCHEME = "iceberg://"
_ICEBERG_METADATA = re.compile(r"(v\d+|\d+-[\w-]+)(\.gz)?\.metadata\.json(\.gz)?")
_DELTA, _ICEBERG, _HUDI = "a Delta Lake", "an Iceberg", "a Hudi"


def find_snapshot(url: str, zone: datetime.tzinfo | None) -> Snapshot | None:
    """The current snapshot, if the URL names a lake table, with any `/column=value` after it that choose its rows.

    `zone` is the one in which a date begins and ends. None is the machine's.
    """
    if url.startswith(CATALOG_SCHEME):
        catalog, _, rest = url.removeprefix(CATALOG_SCHEME).rstrip("/").partition("/")
        name, *terms = rest.split("/")
        snapshot = _reader("iceberg").from_catalog(catalog, name, Selection(url, tuple(terms), zone))
    else:
        snapshot = _snapshot_at(Location.from_url(url), zone)
    if snapshot is not None and not snapshot.files:
        raise NoInput(f"There are no rows in {snapshot}.")
    return snapshot


def _snapshot_at(named: Location, zone: datetime.tzinfo | None) -> Snapshot | None:
    if re.search(r"[*?\[]", named.path):
        return None
    named.fs.invalidate_cache()
    place = named
    terms: tuple[str, ...] = ()
    while True:
        selection = Selection(str(named), terms, zone)
        if _is_file(place):
            is_metadata = _ICEBERG_METADATA.fullmatch(place.name)
            return _reader("iceberg").from_metadata(place, selection) if is_metadata else None
        kind = _kind_of_table(place)
        if kind == _DELTA:
            return _reader("delta").from_folder(place, selection)
        if kind == _ICEBERG:
            return _reader("iceberg").from_folder(place, _iceberg_metadata(place), selection)
        if "=" in place.name:
            terms = (place.name, *terms)
        elif not (terms and place.name == "data" and _kind_of_table(place.parent) == _ICEBERG):
            return None
        place = place.parent


def _reader(extra: str) -> ModuleType:
    try:
        return importlib.import_module(f"odlib.readers.{extra}")
    except ModuleNotFoundError:
        raise OdlibError(
            f"This table needs odlib's `{extra}` extra: run `pip install '.[{extra}]'` in its folder."
        ) from None


def refuse_lake_files(fs: AbstractFileSystem, paths: Iterable[str]) -> None:
    """Stop if one of these files lies in a Delta Lake, Iceberg or Hudi table, at any depth."""
    checked: set[str] = set()
    for path in paths:
        file = Location(fs, path)
        folder = Location(fs, os.path.realpath(path)).parent if file.is_local else file.parent
        while folder.path.strip("/") and folder.path not in checked:
            checked.add(folder.path)
            if kind := _kind_of_table(folder):
                raise OdlibError(
                    f"{folder} is {kind} table, and its files also hold rows that were deleted or replaced. "
                    + _remedy(folder, kind)
                )
            folder = folder.parent


def _remedy(table: Location, kind: str) -> str:
    if kind == _HUDI:
        return "odlib does not read Hudi: export the table's rows as Parquet to another folder."
    return f"Name the table itself, and choose its rows as in {table}/COLUMN=VALUE, with no wildcard."


def _kind_of_table(folder: Location) -> str | None:
    if _is_there(folder / "_delta_log"):
        return _DELTA
    if _is_there(folder / ".hoodie"):
        return _HUDI
    return _ICEBERG if _iceberg_metadata(folder) else None


def _iceberg_metadata(table: Location) -> list[str]:
    """The names of a table's metadata files."""
    folder = table / "metadata"
    return sorted(filter(_ICEBERG_METADATA.fullmatch, names_in(folder))) if _is_there(folder) else []


def _is_file(location: Location) -> bool:
    """fsspec's own `isfile` hides a store's faults."""
    try:
        return location.fs.info(location.path)["type"] == "file"
    except FileNotFoundError, NotADirectoryError, PermissionError:
        return False


def _is_there(location: Location) -> bool:
    """This answers from the listing just made, where it can. Credentials may not reach above the input."""
    try:
        return location.fs.exists(location.path)
    except PermissionError:
        return False
