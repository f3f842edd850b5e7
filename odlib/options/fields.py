"""How an option is declared, checked and shown."""

import datetime
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Annotated, Any, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    ValidationError,
    field_serializer,
)

from odlib.errors import OdlibError, suggestion
from odlib.passwords import without_password

_SECONDS = {"w": 604800, "d": 86400, "h": 3600, "m": 60, "s": 1}


def _as_text(value: Any) -> Any:
    """Paths, numbers and booleans become text. What cannot be one value is left for validation to refuse."""
    if value is None or isinstance(value, Mapping | list):
        return value
    return str(value)


def _as_tuple(value: Any) -> Any:
    if value is None:
        return ()
    if isinstance(value, str) or not isinstance(value, Iterable):
        return (value,)
    return tuple(value)


def _as_duration(value: Any) -> Any:
    if not isinstance(value, str) or value.startswith("P"):  # ISO 8601, in which Prefect stores it
        return value
    if not re.fullmatch(r"0|(\d{1,5}(\.\d+)? ?[wdhms] ?)+", value):
        raise ValueError(f"{value!r} is not a length of time. Write it like 90s, 45m, 2h30m, 7d or 8w.")
    terms = re.findall(r"([\d.]+) ?([wdhms])", value)
    return sum(float(amount) * _SECONDS[unit] for amount, unit in terms)


def _without_passwords(value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple(map(_without_passwords, value))
    return without_password(value) if isinstance(value, str) else value


Duration = Annotated[datetime.timedelta, BeforeValidator(_as_duration)]
Text = Annotated[str, BeforeValidator(_as_text)]
Texts = Annotated[tuple[Text, ...], BeforeValidator(_as_tuple)]


def option(default: Any, meaning: str, word: str = "N", *, path: bool = False, **bounds: Any) -> Any:
    """A field with its help text. `word` stands for its value in usage lines; a `path` is relative to its job file."""
    return Field(default, description=meaning, json_schema_extra={"word": word, "path": path}, **bounds)


class Options(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True, allow_inf_nan=False)

    @field_serializer("*", mode="wrap", when_used="json")
    def _serialize(self, value: Any, serialize: Any) -> Any:
        """Prefect's parameters, manifests and reports are all made from the JSON form."""
        return serialize(_without_passwords(value))

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        return ((name, _without_passwords(value)) for name, value in super().__repr_args__())

    @classmethod
    def checked(cls, values: Mapping[str, Any]) -> Self:
        """Validate the values, and say in one message what is wrong with them."""
        try:
            return cls(**values)
        except ValidationError as error:
            raise OdlibError(" ".join(map(cls._message_for, error.errors()))) from None

    @classmethod
    def _message_for(cls, problem: Any) -> str:
        name = str(problem["loc"][0]) if problem["loc"] else ""
        if problem["type"] == "extra_forbidden":
            return f"There is no option {name!r}.{suggestion(name, cls.model_fields)}"
        if problem["type"] == "missing":
            return f"The option {name.rstrip('_')!r} is required: {cls.model_fields[name].description}."
        if problem["type"] == "value_error":
            return str(problem["ctx"]["error"])
        if problem["type"].startswith("date_"):
            return f"The option {name.rstrip('_')!r} cannot be {problem['input']!r}. Write a date as YYYY-MM-DD."
        return f"The option {name!r} cannot be {problem['input']!r}. {problem['msg']}."

    @classmethod
    def from_options(cls, other: Options, **changes: Any) -> Self:
        """These options, with the values that were set in a wider or overlapping set."""
        shared = other.model_fields_set & cls.model_fields.keys()
        return cls.checked({name: getattr(other, name) for name in shared} | changes)
