"""An Iceberg table's snapshot. pyiceberg plans the scan on the driver, and the workers read the files."""

import contextlib
import datetime
import logging
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from pyiceberg import exceptions, expressions
from pyiceberg.catalog import load_catalog
from pyiceberg.catalog.noop import NoopCatalog
from pyiceberg.io.fsspec import FsspecFileIO, FsspecInputFile
from pyiceberg.io.pyarrow import schema_to_pyarrow
from pyiceberg.manifest import FileFormat
from pyiceberg.serializers import FromInputFile
from pyiceberg.table import FileScanTask, Table
from pyiceberg.table.deletion_vector import deletion_vectors_from_puffin_file
from pyiceberg.table.puffin import PuffinFile
from pyiceberg.transforms import DayTransform, IdentityTransform

from odlib.errors import NoInput, OdlibError, Unavailable, is_passing, listing
from odlib.locations import Location
from odlib.readers.conditions import Condition, Selection
from odlib.readers.snapshots import DataFile, Snapshot, TableColumn

log = logging.getLogger(__name__)

_BY_CATALOG = "Name the table as iceberg://CATALOG/NAMESPACE.TABLE, or name its current metadata file."


class _FileIO(FsspecFileIO):
    """Reaches the metadata as odlib reaches any file, with the same endpoint and credentials."""

    def new_input(self, location: str) -> FsspecInputFile:
        return FsspecInputFile(location, Location.from_url(location).fs)


@dataclass(frozen=True)
class _DeletedRows:
    """The rows of one data file that a file of position deletes, or of deletion vectors, lists."""

    delete_file: Location
    is_puffin: bool
    data_path: str

    def positions(self) -> np.ndarray:
        return _positions_by_path(self.delete_file, self.is_puffin).get(self.data_path, np.zeros(0, int))


@lru_cache(maxsize=8)  # the data files of a partition share their delete files, which never change
def _positions_by_path(delete_file: Location, is_puffin: bool) -> dict[str, np.ndarray]:
    content = delete_file.read()
    if is_puffin:
        vectors = deletion_vectors_from_puffin_file(PuffinFile(content))
        return {vector.referenced_data_file: vector.to_vector().to_numpy() for vector in vectors}
    deletes = pq.ParquetFile(pa.BufferReader(content), read_dictionary=["file_path"]).read(["file_path", "pos"])
    by_path = deletes.unify_dictionaries().group_by("file_path", use_threads=False).aggregate([("pos", "list")])
    return {
        path.as_py(): rows.values.to_numpy()
        for path, rows in zip(by_path["file_path"], by_path["pos_list"], strict=True)
    }


def from_catalog(catalog: str, name: str, selection: Selection) -> Snapshot:
    """pyiceberg finds the catalog of this name in `.pyiceberg.yaml`, or in its environment variables."""
    with _naming_faults(selection.url):
        return _snapshot(load_catalog(catalog).load_table(name), selection)


def from_folder(folder: Location, metadata_names: Sequence[str], selection: Selection) -> Snapshot:
    return from_metadata(folder / "metadata" / _current_metadata(folder, metadata_names), selection)


def from_metadata(file: Location, selection: Selection) -> Snapshot:
    url = file.fs.unstrip_protocol(file.path)
    io = _FileIO({})
    with _naming_faults(selection.url):
        metadata = FromInputFile.table_metadata(io.new_input(url))
        return _snapshot(Table(("table",), metadata, url, io, NoopCatalog("none")), selection)


def _current_metadata(folder: Location, names: Sequence[str]) -> str:
    """Hadoop's tables commit by making `vN`. A catalog's files are named `N-UUID`, and only it knows which it took."""
    numbers = {name: int(re.findall(r"\d+", name)[0]) for name in names}
    last = max(numbers.values())
    newest = [name for name in names if numbers[name] == last]
    if all(name.startswith("v") for name in names):
        return newest[0]
    hint = folder / "metadata" / "version-hint.text"
    if hint.exists():
        hinted = hint.read().decode(errors="replace").strip().removesuffix(".metadata.json") + ".metadata.json"
        if hinted in names:
            return hinted
    created = [name for name in names if numbers[name] == 0]  # twice, if the table was dropped and made again
    for rivals in newest, created:
        if len(rivals) > 1:
            raise OdlibError(
                f"Only its catalog knows the state of the Iceberg table {folder}, since it has both "
                f"{listing(rivals, 2)}. {_BY_CATALOG}"
            )
    log.warning(
        "Reading %s, the newest metadata in %s, which a failed commit may have left. %s", newest[0], folder, _BY_CATALOG
    )
    return newest[0]


@contextlib.contextmanager
def _naming_faults(url: str) -> Iterator[None]:
    """pyiceberg's errors, and those of its catalogs' clients, have no common base."""
    try:
        yield
    except OdlibError:
        raise
    except exceptions.NoSuchTableError, exceptions.NoSuchNamespaceError:
        raise NoInput(f"The catalog has no table {url}. Check the name.") from None
    except Exception as error:
        if is_passing(error):
            raise
        cause = " ".join(str(error).split())[:300].rstrip(".")
        if "equality deletes" in cause:
            cause = "it has equality deletes, which odlib cannot apply. Compact it with rewrite_data_files"
        is_out_of_reach = isinstance(error, OSError) and not isinstance(error, FileNotFoundError | PermissionError)
        is_busy = isinstance(error, exceptions.ServerError | exceptions.ServiceUnavailableError)
        fault = Unavailable if is_out_of_reach or is_busy else OdlibError
        raise fault(f"Cannot read the Iceberg table {url}: {cause}.") from None


def _snapshot(table: Table, selection: Selection) -> Snapshot:
    if "encryption.key-id" in table.properties:
        raise OdlibError(f"The Iceberg table {selection.url} has encryption, which odlib cannot read.")
    table.io = _FileIO({})
    columns = _columns(table)
    conditions = _conditions(table, columns, selection)
    row_filter: Any = expressions.AlwaysTrue()
    for condition in conditions:
        row_filter &= _expression(condition)
    files = [_data_file(table, task, selection.url) for task in table.scan(row_filter).plan_files()]
    version = f"Iceberg snapshot {table.metadata.current_snapshot_id}"
    return Snapshot.from_files(Location.from_url(table.location()), selection.url, version, columns, conditions, files)


def _columns(table: Table) -> list[TableColumn]:
    """Files that were added from outside have no ids, and the table's name mapping says what they call each column."""
    mapped_names = {field.field_id: tuple(field.names) for field in table.name_mapping() or ()}
    columns = []
    for field in table.schema().fields:
        kind = schema_to_pyarrow(field.field_type, include_field_ids=False)
        kind = pa.string() if kind == pa.large_string() else kind
        stored_names = mapped_names.get(field.field_id, ())
        columns.append(TableColumn(field.name, kind, field.field_id, stored_names, field.initial_default))
    return columns


def _conditions(table: Table, columns: Sequence[TableColumn], selection: Selection) -> list[Condition]:
    """A hidden partition such as `paid_at_day` stands for its column, in the days of UTC."""
    types = {column.name: column.type for column in columns}
    name_by_id = {column.field_id: column.name for column in columns}
    fields = [field for field in table.spec().fields if field.source_id in name_by_id]
    plain = [name_by_id[field.source_id] for field in fields if isinstance(field.transform, IdentityTransform)]
    by_day = {field.name: name_by_id[field.source_id] for field in fields if isinstance(field.transform, DayTransform)}
    conditions: list[Condition] = []
    for term in selection.terms:
        key, _, value = term.partition("=")
        if key in by_day and key not in types:
            one_term = replace(selection, terms=(f"{by_day[key]}={value}",), zone=datetime.UTC)
        else:
            one_term = replace(selection, terms=(term,))
        conditions += one_term.conditions(types, plain)
    return conditions


def _expression(condition: Condition) -> Any:
    column = condition.column
    if condition.low == condition.high and condition.includes_high:  # only this skips the partitions of other buckets
        return expressions.EqualTo(column, condition.low)
    up_to = expressions.LessThanOrEqual if condition.includes_high else expressions.LessThan
    return expressions.GreaterThanOrEqual(column, condition.low) & up_to(column, condition.high)


def _data_file(table: Table, task: FileScanTask, url: str) -> DataFile:
    file = task.file
    for each in file, *task.delete_files:
        if each.file_format not in (FileFormat.PARQUET, FileFormat.PUFFIN):
            raise OdlibError(
                f"The Iceberg table {url} has {each.file_format.name} files, and odlib reads only its Parquet ones. "
                "Set write.format.default to parquet, and rewrite its files."
            )
    name_by_id = {field.field_id: field.name for field in table.schema().fields}
    partition = {}
    for position, field in enumerate(table.specs()[file.spec_id].fields):
        if isinstance(field.transform, IdentityTransform) and field.source_id in name_by_id:
            partition[name_by_id[field.source_id]] = file.partition[position]
    deleted = [
        _DeletedRows(Location.from_url(each.file_path), each.file_format == FileFormat.PUFFIN, file.file_path)
        for each in sorted(task.delete_files, key=lambda each: each.file_path)
    ]
    return DataFile(Location.from_url(file.file_path), file.file_size_in_bytes, partition, tuple(deleted))
