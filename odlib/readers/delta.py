"""A Delta Lake table's snapshot. deltalake reads the log on the driver, and the workers need none of it."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.compute as pc
from deltalake import DeltaTable
from deltalake.exceptions import DeltaError, TableNotFoundError

from odlib.errors import NoInput, OdlibError, Unavailable, listing
from odlib.locations import Location
from odlib.readers.conditions import Condition, Selection
from odlib.readers.snapshots import DataFile, PackedRows, Snapshot, TableColumn

# The protocol forbids reading a table that has any other reader feature.
_READER_FEATURES = {
    "columnMapping",
    "deletionVectors",
    "timestampNtz",
    "typeWidening",
    "typeWidening-preview",
    "v2Checkpoint",
    "vacuumProtocolCheck",
    "variantType",
    "variantType-preview",
}


def from_folder(folder: Location, selection: Selection) -> Snapshot:
    try:
        table = DeltaTable(folder.path if folder.is_local else _url(folder), storage_options=_storage_options(folder))
        return _snapshot(table, folder, selection)
    except TableNotFoundError:
        raise NoInput(f"The Delta Lake table {folder} has no commit yet.") from None
    except (DeltaError, OSError) as error:
        cause = " ".join(str(error).split()).rstrip(".")
        is_store_fault = isinstance(error, OSError) or "Error performing" in cause
        fault = Unavailable if is_store_fault else OdlibError
        raise fault(f"Cannot read the Delta Lake table {folder}: {cause}.") from None


def _url(folder: Location) -> str:
    return folder.fs.unstrip_protocol(folder.path)


def _storage_options(folder: Location) -> dict[str, str]:
    """deltalake has a client of its own. It must reach the S3 server that s3fs does, however that was configured."""
    if "s3" not in folder.fs.protocol:
        return {}
    client = folder.fs.s3.meta
    if client.endpoint_url.endswith((".amazonaws.com", ".amazonaws.com.cn")):
        return {}
    return {
        "AWS_ENDPOINT_URL": client.endpoint_url,
        "AWS_REGION": client.region_name or "us-east-1",
        "AWS_ALLOW_HTTP": str(client.endpoint_url.startswith("http://")).lower(),
    }


def _snapshot(table: DeltaTable, folder: Location, selection: Selection) -> Snapshot:
    if unknown := set(table.protocol().reader_features or ()) - _READER_FEATURES:
        raise OdlibError(
            f"The Delta Lake table {folder} has the feature {listing(sorted(unknown))}, which odlib cannot read. "
            "Export its rows as Parquet."
        )
    columns = _columns(table)
    partition_columns = table.metadata().partition_columns
    conditions = selection.conditions({column.name: column.type for column in columns}, partition_columns)
    actions = pa.table(table.get_add_actions())
    for condition in conditions:
        column = next(column for column in columns if column.name == condition.column)
        actions = _pruned(actions, condition, column, is_partition=column.name in partition_columns)
    needed = [name for name in ("path", "size_bytes", "partition", "deletion_vector") if name in actions.column_names]
    files = _data_files(table, folder, actions.select(needed).to_pylist())
    version = f"Delta Lake version {table.version()}"
    return Snapshot.from_files(folder, selection.url, version, columns, conditions, files)


def _columns(table: DeltaTable) -> list[TableColumn]:
    mapping = table.metadata().configuration.get("delta.columnMapping.mode", "none").lower()
    schema = table.schema()
    columns = []
    for field, kind in zip(schema.fields, pa.schema(schema.to_arrow()).types, strict=True):
        field_id = int(field.metadata["delta.columnMapping.id"]) if mapping == "id" else None
        stored_name = field.name if mapping == "none" else field.metadata["delta.columnMapping.physicalName"]
        columns.append(TableColumn(field.name, kind, field_id, (stored_name,)))
    return columns


def _pruned(actions: pa.Table, condition: Condition, column: TableColumn, is_partition: bool) -> pa.Table:
    """The files that may meet a condition, by their partition or by the bounds in the log."""
    if is_partition:
        return actions.filter(condition.holds(pc.struct_field(actions["partition"], [column.name])))
    (stored_name,) = column.stored_names
    if "min" not in actions.column_names or stored_name not in actions["min"].type.names:
        return actions
    lowest, highest = (pc.struct_field(actions[bound], [stored_name]) for bound in ("min", "max"))
    return actions.filter(condition.may_hold(lowest, highest))


def _data_files(table: DeltaTable, folder: Location, actions: Sequence[Mapping[str, Any]]) -> list[DataFile]:
    with_vectors = {_located(folder, action["path"]) for action in actions if action.get("deletion_vector")}
    deleted = _deleted_rows(table, folder, with_vectors) if with_vectors else {}
    files = []
    for action in actions:
        location = _located(folder, action["path"])
        vectors = (deleted[location],) if location in with_vectors else ()
        files.append(DataFile(location, action["size_bytes"], action.get("partition") or {}, vectors))
    return files


def _deleted_rows(table: DeltaTable, folder: Location, wanted: set[Location]) -> dict[Location, PackedRows]:
    deleted = {}
    for batch in pa.RecordBatchReader.from_stream(table.deletion_vectors()):
        for url, kept in zip(batch["filepath"].to_pylist(), batch["selection_vector"], strict=True):
            location = _located(folder, url.removeprefix(table.table_uri))
            if location in wanted:
                deleted[location] = PackedRows.from_mask(~kept.values.to_numpy(zero_copy_only=False))
    return deleted


def _located(folder: Location, uri: str) -> Location:
    """A file of a shallow clone lies in another table, and has a whole URL."""
    path = unquote(uri)
    return Location.from_url(path) if ":/" in uri or uri.startswith("/") else folder / path
