"""A model's folder: versions that never change, and `current`, which names the one in use."""

import contextlib
import datetime
import hashlib
import json
import math
import re
import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.storage.migrations import migrate
from odlib.storage.records import flatten, unflatten
from odlib.storage.staging import FOLDER, Staging, staging_folder
from odlib.version import __version__

FORMAT = 2
MANIFEST, REPORT = "manifest.json", "report.html"
CURRENT, PINNED, PERFORMANCE = "current", "pinned", "performance.json"  # beside the versions
WHY_PINNED = "the current version was chosen with `odlib models --use`, and stays until `odlib models --release`"
_NAME = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}")
# A path of each form that is written.
EXAMPLES = "20000101T000000000Z-0000/schema.parquet", CURRENT, PINNED, PERFORMANCE, FOLDER


@dataclass(frozen=True)
class StoredModel:
    parts: dict[str, Any]  # by name, each a value that `records.flatten` takes
    documents: dict[str, str]  # text files by name, such as the suites
    # By name. They are copied one at a time, are not read on loading, and hold checksums of their own.
    large_files: dict[str, Location | pa.Buffer] = field(default_factory=dict)


def save(
    model: StoredModel, folder: Location, report: Callable[[str], str], promote: bool = True, extends: str | None = None
) -> str:
    """Write a version, then point `current` at it. Readers see the old model until the new one is whole.

    `report` gives the page for a version's name. A version that the user chose gives way only to one that `extends` it
    by reviews, which is then the chosen one.
    """
    refuse_version_folder(folder)
    now = datetime.datetime.now(datetime.UTC)
    version = f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{secrets.token_hex(2)}"
    files = {name: text.encode() for name, text in model.documents.items()}
    forms = {}
    for name, part in model.parts.items():
        forms[name], arrays = flatten(part)
        if arrays.num_columns:
            files[f"{name}.parquet"] = _parquet_bytes(arrays)
    manifest = {
        "format": FORMAT,
        "odlib": __version__,
        "created": now.isoformat(timespec="seconds"),
        "sha256": _checksums(files, forms),
        "parts": forms,
        "large_files": list(model.large_files),
    }
    files[REPORT] = report(version).encode(errors="replace")  # for people only: loading does not read it
    files[MANIFEST] = json.dumps(manifest, indent=1).encode()  # written last: it marks a whole version
    with staging_folder(folder, "save") as staging:
        if (folder / CURRENT).exists() and not names(folder) and not _NAME.match(current(folder) or ""):
            raise OdlibError(f"{folder} holds no model, but has something named `current`. Name another folder.")
        if not folder.is_local:
            _remove_torn_versions(folder)
        staging.place(model.large_files | files, folder / version)
        was_pinned = is_pinned(folder)
        if promote and (not was_pinned or extends == current(folder)):
            _point_at(version, folder, staging, pin=was_pinned)
    return version


def model_folder(given: Location) -> Location:
    """--model may name one version."""
    return given.parent if (given / MANIFEST).exists() else given


def refuse_version_folder(folder: Location) -> None:
    """A version saved inside another would never be used."""
    if model_folder(folder) != folder:
        raise OdlibError(
            f"{folder} is one version of a model, and never changes. Name the model's folder, {folder.parent}. "
            f"To build on this version, first make it current: `odlib models {folder.parent} --use {folder.name}`."
        )


def _remove_torn_versions(folder: Location) -> None:
    """In an object store, a save that died leaves a version without its manifest."""
    for version in folder.children():
        if _NAME.fullmatch(version.name) and not (version / MANIFEST).exists():
            version.remove()


def use(folder: Location, version: str) -> None:
    """Make a version the current one, and keep it so until it is released."""
    with staging_folder(folder, "save") as staging:
        _point_at(version, folder, staging, pin=True)


def release(folder: Location) -> None:
    with staging_folder(folder, "save"):
        (folder / PINNED).remove()


def _point_at(version: str, folder: Location, staging: Staging, pin: bool) -> None:
    if pin:
        staging.overwrite(folder / PINNED, b"The current version was chosen with `odlib models --use`.\n")
    staging.overwrite(folder / CURRENT, f"{version}\n".encode())


def current(folder: Location) -> str | None:
    pointer = folder / CURRENT
    return pointer.read().decode(errors="replace").strip() if pointer.exists() else None


def is_pinned(folder: Location) -> bool:
    return (folder / PINNED).exists() and (folder / CURRENT).exists()


def saved_at(version: str) -> float:
    """In seconds since 1970. A folder that was renamed does not tell, and may be of any time."""
    if not _NAME.fullmatch(version):
        return math.inf
    return datetime.datetime.strptime(version[:15], "%Y%m%dT%H%M%S").replace(tzinfo=datetime.UTC).timestamp()


def real_performance(folder: Location) -> dict[str, dict[str, Any]]:
    """By version, the figures that late labels gave. They are only a copy, so damage is let pass."""
    try:
        return json.loads((folder / PERFORMANCE).read())
    except FileNotFoundError, json.JSONDecodeError, UnicodeDecodeError:
        return {}


def names(folder: Location) -> list[str]:
    """The whole versions in a folder, oldest first."""
    return [each.name for each in folder.children() if _NAME.fullmatch(each.name) and (each / MANIFEST).exists()]


def find(folder: Location, version: str | None = None) -> Location:
    """The folder of the named version, or of the current one. A version's own folder is taken as it is."""
    if version is None and (folder / MANIFEST).exists():
        return folder
    name = version or current(folder)
    if name is None and names(folder):
        raise OdlibError(f"No version in {folder} is in use. `odlib models` says why, and --use picks one.")
    if name is None:
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    if not _NAME.fullmatch(name) or not (folder / name).exists():
        problem = (
            f"has no version {name!r}" if version else f"is damaged: `current` names {name[:40]!r}, which is not there"
        )
        raise OdlibError(f"The model in {folder} {problem}. `odlib models` lists its versions, and --use picks one.")
    return folder / name


def read(version: Location) -> StoredModel:
    """A version's content in the current format, once its checksums are verified."""
    with explaining_damage(version):
        manifest = _manifest(version)
        files = {name: (version / name).read() for name in manifest["sha256"] if name != MANIFEST}
        for name, checksum in _checksums(files, manifest["parts"]).items():
            if checksum != manifest["sha256"][name]:
                raise ValueError(f"{name} has changed since it was written")
        parts = {
            name: unflatten(form, _arrays(files.get(f"{name}.parquet"))) for name, form in manifest["parts"].items()
        }
        documents = {name: content.decode() for name, content in files.items() if name.endswith(".json")}
        large_files: dict[str, Location | pa.Buffer] = {
            name: version / name for name in manifest.get("large_files", ())
        }
        return StoredModel(migrate(parts, manifest["format"]), documents, large_files)


def read_plain_parts(version: Location) -> dict[str, Any]:
    """The parts that hold no array, from the manifest alone."""
    with explaining_damage(version):
        manifest = _manifest(version)
        plain = {name: form for name, form in manifest["parts"].items() if f"{name}.parquet" not in manifest["sha256"]}
        return migrate({name: unflatten(form, _arrays(None)) for name, form in plain.items()}, manifest["format"])


@contextlib.contextmanager
def explaining_damage(version: Location) -> Iterator[None]:
    try:
        yield
    except OdlibError:
        raise
    except (OSError, ValueError, LookupError, TypeError, AttributeError, ArithmeticError) as error:
        raise OdlibError(
            f"The model {version} is damaged ({error}). Train again, or pick another version with `odlib models --use`."
        ) from None


def _manifest(version: Location) -> dict[str, Any]:
    manifest = json.loads((version / MANIFEST).read())
    if manifest["format"] > FORMAT:
        raise OdlibError(f"The model {version} was written by a later odlib ({manifest['odlib']}). Upgrade odlib.")
    return manifest


def _checksums(files: dict[str, bytes], forms: dict[str, Any]) -> dict[str, str]:
    """Of each file, and under the manifest's name that of the parts' JSON."""
    contents = files | {MANIFEST: json.dumps(forms).encode()}
    return {name: hashlib.sha256(content).hexdigest() for name, content in contents.items()}


def _parquet_bytes(arrays: pa.Table) -> bytes:
    sink = pa.BufferOutputStream()
    pq.write_table(arrays, sink, use_dictionary=False, write_statistics=False)
    return sink.getvalue().to_pybytes()


def _arrays(content: bytes | None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False) if content else pa.table({})
