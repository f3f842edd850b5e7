"""Command-line flags, made from the classes in `odlib.options`."""

import argparse
import inspect
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.fields import FieldInfo

from odlib.options import Options


def add_flags(parser: argparse.ArgumentParser, options: type[Options], positional: Sequence[str]) -> None:
    """Values stay text, and absent flags stay absent: the options class checks and completes them."""
    for group, fields in fields_by_group(options):
        section = parser if group is options else parser.add_argument_group(title(group))
        for name, field in fields.items():
            if name in positional:
                _add_positional(parser, name, field)
            else:
                _add_flag(parser if field.is_required() else section, name, field)


def usage(options: type[Options], positional: Sequence[str]) -> str:
    """Only what is required. argparse would list every flag, and each as optional."""
    fields = options.model_fields
    words = []
    for name in filter(fields.__contains__, positional):
        word = metavar(fields[name])
        words.append(word if fields[name].is_required() else f"[{word}]")
    flags = {name: field for name, field in fields.items() if name not in positional}
    words += [written(name, field) for name, field in flags.items() if field.is_required()]
    if not all(field.is_required() for field in flags.values()):
        words.append("[options]")
    return " ".join(words)


def title(group: type) -> str:
    """The first sentence of its docstring."""
    return str(group.__doc__).split(". ")[0].rstrip(".")


def written(name: str, field: FieldInfo) -> str:
    """A flag with the word for its value."""
    return flag(name) if field.annotation is bool else f"{flag(name)} {metavar(field)}"


def fields_by_group(options: type[Options]) -> Iterator[tuple[type, dict[str, FieldInfo]]]:
    """Each class that the options inherit from, with the fields that it is the last to define."""
    remaining = dict(options.model_fields)
    for group in options.__mro__:
        defined = inspect.get_annotations(group)
        fields = {name: remaining.pop(name) for name in defined if name in remaining}
        if fields:
            yield group, fields


def _add_positional(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    count = "*" if takes_several(field) else "?"  # a job file may give the value in its place
    parser.add_argument(name, nargs=count, metavar=metavar(field), help=_help(field), default=argparse.SUPPRESS)


def _add_flag(section: Any, name: str, field: FieldInfo) -> None:
    if field.annotation is bool:
        how = {"action": "store_true"}
    else:
        how = {"action": "append" if takes_several(field) else "store", "metavar": metavar(field)}
    section.add_argument(flag(name), dest=name, help=_help(field), default=argparse.SUPPRESS, **how)


def flag(name: str) -> str:
    return "--" + name.rstrip("_").replace("_", "-")


def takes_several(field: FieldInfo) -> bool:
    return typing.get_origin(field.annotation) is tuple


def _help(field: FieldInfo) -> str:
    return meaning(field).replace("%", "%%")


def meaning(field: FieldInfo) -> str:
    text = str(field.description)
    if not field.is_required() and field.default:
        text += f" (default: {field.default})"
    return text


def metavar(field: FieldInfo) -> str:
    if choices := _choices(field.annotation):
        return "{" + "|".join(choices) + "}"
    extra: Any = field.json_schema_extra
    return extra["word"]


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(map(str, typing.get_args(annotation)))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]
