"""A fitted model to its stored records, and back."""

import datetime
from dataclasses import dataclass, field, fields, is_dataclass
from itertools import groupby
from typing import Any

from odlib.errors import OdlibError, Unavailable
from odlib.history.blobs import Blob
from odlib.history.files import StoredEvents, open_files
from odlib.locations import Location
from odlib.model.checks import check_model
from odlib.model.fitted import FittedModel
from odlib.model.tags import PARTS
from odlib.options import FitOptions, TableOptions
from odlib.storage import versions
from odlib.storage.records import Record, map_records
from odlib.storage.versions import StoredModel
from odlib.tables.names import plain, positions
from odlib.tables.schema import Schema
from odlib.validation.contract import generated_suite

_TAGS = {part: tag for tag, part in PARTS.items()}
_NOT_PARTS = ("history", "user_suite", "version")
_SUITE, _USER_SUITE = "suite.json", "user_suite.json"


def to_stored(model: FittedModel) -> StoredModel:
    parts = {each.name: to_records(getattr(model, each.name)) for each in fields(model) if each.name not in _NOT_PARTS}
    documents = {_SUITE: generated_suite(model.schema, model.training_summary.learned_rules)}
    if model.user_suite:
        documents[_USER_SUITE] = model.user_suite
    history: dict[str, Blob] = {}
    for number, source in enumerate(model.history):
        history |= {f"history/{number}/part-{n:05}.parquet": file.blob for n, file in enumerate(source.files)}
    return StoredModel(parts, documents, history)


def to_records(value: Any) -> Any:
    """The value, with a record in place of each part in it."""
    if is_dataclass(value):
        content = {each.name: to_records(getattr(value, each.name)) for each in fields(value)}
        return Record(_TAGS[type(value)], content)
    if isinstance(value, dict):
        return {key: to_records(item) for key, item in value.items()}
    if isinstance(value, tuple | list):
        return tuple(map(to_records, value))
    return value


def load_model(version: Location) -> FittedModel:
    return from_stored(versions.read(version), version)


def from_stored(stored: StoredModel, version: Location) -> FittedModel:
    with versions.explaining_damage(version):
        parts = map_records(stored.parts, _build_part)
        suite = stored.documents.get(_USER_SUITE)
        model = FittedModel(**parts, history=_history(stored), user_suite=suite, version=version.name)
        check_model(model)
    return model


def _history(stored: StoredModel) -> tuple[StoredEvents, ...]:
    """Only the files' footers are read."""
    by_folder = groupby(stored.large_files.items(), key=lambda item: item[0].rpartition("/")[0])
    return tuple(StoredEvents(open_files([blob for _, blob in files])) for _, files in by_folder)


def _build_part(record: Record) -> Any:
    if record.tag not in PARTS:
        raise ValueError(f"{record.tag!r} is not a part of a model")
    kind = PARTS[record.tag]
    # A default is for new models. Were it to stand in for a stored value, retuning it would change old scores.
    if absent := [each.name for each in fields(kind) if each.name not in record.fields]:
        raise ValueError(f"its {record.tag} has no {absent[0]}")
    part = kind(**record.fields)
    if hasattr(part, "check"):
        part.check()
    return part


@dataclass(frozen=True)
class PreviousVersion:
    """What retraining takes over from the version in use."""

    schema: Schema | None = None
    options: dict[str, Any] = field(default_factory=dict)
    version: Location | None = None

    @classmethod
    def read(cls, folder: Location) -> PreviousVersion:
        """Nothing if there is no version or it is damaged, since training anew must still work."""
        try:
            version = versions.find(folder)
            parts = versions.read_plain_parts(version)
            return cls(map_records(parts["schema"], _build_part), parts["options"], version)
        except Unavailable:  # or a store's fault would drop the roles that the user chose
            raise
        except ValueError, KeyError, TypeError:
            return cls()

    def load(self) -> FittedModel | None:
        try:
            return load_model(self.version) if self.version else None
        except Unavailable:  # or it would skip the comparison, and drop the reviews
            raise
        except OdlibError:
            return None

    def label_delay(self, options: FitOptions) -> datetime.timedelta | None:
        if options.label_delay is not None:
            return options.label_delay
        return TableOptions.checked({"label_delay": self.options.get("label_delay")}).label_delay

    def completing(self, options: FitOptions, names: tuple[str, ...]) -> FitOptions:
        """The options, with this version's time, amount, entities and label delay where they give none of their own.

        `names` are the table's columns. An entity that another option now names is one no longer.
        """
        for key in "time", "amount":
            column = self.options.get(key)
            if getattr(options, key) is None and column and positions((column,), names):
                options = FitOptions.from_options(options, **{key: column})
        named_anew = set(map(plain, (*options.exclude, *options.number, *options.category)))
        entities = [name for name in self.options.get("entity", ()) if plain(name) not in named_anew]
        if not options.entity:
            options = FitOptions.from_options(options, entity=tuple(positions(tuple(entities), names)))
        needs_delay = options.rest_normal or (entities and options.entity and options.time)
        if needs_delay and options.label_delay is None:
            options = FitOptions.from_options(options, label_delay=self.options.get("label_delay"))
        return options
