"""A model's folder: versions that never change, and `current`, which names the one in use."""

import datetime
import hashlib
import json
import re
import secrets
from collections.abc import Callable
from dataclasses import fields
from typing import Any, TypeVar

import pyarrow as pa
import pyarrow.parquet as pq

from odlib import __version__
from odlib.errors import OdlibError
from odlib.storage.records import flatten, rebuild
from odlib.storage.staging import FOLDER, staging
from odlib.tables.locations import Location

FORMAT = 1
MANIFEST, REPORT = "manifest.json", "report.html"
_NAME = re.compile(r"\d{8}T\d{9}Z-[0-9a-f]{4}")
EXAMPLES = "20000101T000000000Z-0000/schema.parquet", "current", FOLDER  # a path of each form that is written
_APART = ("user_suite", "version")  # fields that are no part of the manifest

Stored = TypeVar("Stored")


def save(model: Any, folder: Location, suite: str, report: Callable[[str], str]) -> str:
    """Write a version, then point `current` at it. Readers see the old model until the new one is whole."""
    now = datetime.datetime.now(datetime.UTC)
    version = f"{now:%Y%m%dT%H%M%S}{now.microsecond // 1000:03}Z-{secrets.token_hex(2)}"
    files = {"suite.json": suite.encode()} | (
        {"user_suite.json": model.user_suite.encode()} if model.user_suite else {}
    )
    parts = {}
    for name in (each.name for each in fields(model) if each.name not in _APART):
        parts[name], arrays = flatten(getattr(model, name))
        if arrays.num_columns:
            pq.write_table(arrays, sink := pa.BufferOutputStream(), use_dictionary=False, write_statistics=False)
            files[f"{name}.parquet"] = sink.getvalue().to_pybytes()
    sums = {name: _checksum(content) for name, content in (files | {MANIFEST: json.dumps(parts).encode()}).items()}
    files[REPORT] = report(version).encode(errors="replace")  # for people only: loading does not read it
    about = {"format": FORMAT, "odlib": __version__, "created": now.isoformat(timespec="seconds")}
    files[MANIFEST] = json.dumps(
        about | {"sha256": sums, "parts": parts}, indent=1
    ).encode()  # last: it marks a whole one
    with staging(folder, "save") as stage:
        if (folder / "current").exists() and not names(folder) and not _NAME.match(_current(folder)):
            raise OdlibError(f"{folder} holds no model, but has something named `current`. Name another folder.")
        # In an object store, a save that died leaves a version without its manifest.
        for torn in () if folder.is_local else folder.children():
            if _NAME.fullmatch(torn.name) and not (torn / MANIFEST).exists():
                torn.remove()
        stage.place(files, folder / version)
        stage.overwrite(folder / "current", f"{version}\n".encode())
    return version


def use(folder: Location, version: str) -> None:
    """Make a version the current one."""
    with staging(folder, "save") as stage:
        stage.overwrite(folder / "current", f"{version}\n".encode())


def names(folder: Location) -> list[str]:
    """The whole versions in a folder, oldest first."""
    return [each.name for each in folder.children() if _NAME.fullmatch(each.name) and (each / MANIFEST).exists()]


def find(folder: Location, version: str | None = None) -> Location:
    """The folder of the named version, or of the current one. A version's own folder is taken as it is."""
    if version is None and (folder / MANIFEST).exists():
        return folder
    if version is None and not (folder / "current").exists():
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    name = version or _current(folder)
    if not _NAME.fullmatch(name) or not (folder / name).exists():
        problem = (
            f"has no version {name!r}" if version else f"is damaged: `current` names {name[:40]!r}, which is not there"
        )
        raise OdlibError(f"The model in {folder} {problem}. `odlib models` lists its versions, and --use picks one.")
    return folder / name


def load(kind: type[Stored], folder: Location) -> Stored:
    """Read a version. Its checksums are verified first, because the kernels trust the arrays that they are given."""
    try:
        manifest = json.loads((folder / MANIFEST).read())
        if manifest["format"] > FORMAT:
            raise OdlibError(f"The model {folder} was written by a later odlib ({manifest['odlib']}). Upgrade odlib.")
        files = {name: (folder / name).read() for name in manifest["sha256"] if name != MANIFEST}
        for name, content in (files | {MANIFEST: json.dumps(manifest["parts"]).encode()}).items():
            if _checksum(content) != manifest["sha256"][name]:
                raise ValueError(f"{name} has changed since it was written")
        parts = {name: rebuild(form, _arrays(files.get(f"{name}.parquet"))) for name, form in manifest["parts"].items()}
        suite = files["user_suite.json"].decode() if "user_suite.json" in files else None
        return kind(**parts, **dict(zip(_APART, (suite, folder.name), strict=True)))
    except OdlibError:
        raise
    except (OSError, ValueError, KeyError, TypeError, AttributeError, ImportError) as error:
        raise OdlibError(
            f"The model {folder} is damaged ({error}). Train again, or pick another version with `odlib models --use`."
        ) from None


def _current(folder: Location) -> str:
    return (folder / "current").read().decode(errors="replace").strip()


def _checksum(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _arrays(content: bytes | None) -> pa.Table:
    return pq.ParquetFile(pa.BufferReader(content)).read(use_threads=False) if content else pa.table({})
