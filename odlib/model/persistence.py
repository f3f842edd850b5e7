"""A fitted model to its stored records, and back."""

from dataclasses import dataclass, fields, is_dataclass
from typing import Any

from odlib.locations import Location
from odlib.model.checks import check_model
from odlib.model.fitted import FittedModel
from odlib.model.tags import PARTS
from odlib.storage import versions
from odlib.storage.records import Record, map_records
from odlib.storage.versions import StoredModel
from odlib.tables.schema import Schema
from odlib.validation.contract import generated_suite

_TAGS = {part: tag for tag, part in PARTS.items()}
_NOT_PARTS = ("user_suite", "version")
_SUITE, _USER_SUITE = "suite.json", "user_suite.json"


def to_stored(model: FittedModel) -> StoredModel:
    parts = {each.name: to_records(getattr(model, each.name)) for each in fields(model) if each.name not in _NOT_PARTS}
    documents = {_SUITE: generated_suite(model.schema, model.training_summary.learned_rules)}
    if model.user_suite:
        documents[_USER_SUITE] = model.user_suite
    return StoredModel(parts, documents)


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
        model = FittedModel(**parts, user_suite=stored.documents.get(_USER_SUITE), version=version.name)
        check_model(model)
    return model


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
    time: str | None = None  # the column that --time named

    @classmethod
    def read(cls, folder: Location) -> "PreviousVersion":
        """Nothing if there is no version or it is damaged, since training anew must still work."""
        try:
            parts = versions.read_plain_parts(versions.find(folder))
            return cls(map_records(parts["schema"], _build_part), parts["options"].get("time"))
        except (ValueError, KeyError, TypeError):
            return cls()
