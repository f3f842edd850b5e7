"""Command-line flags, made from the classes in `odlib.options`."""

import argparse
import typing
from collections.abc import Iterator, Sequence
from typing import Any

from pydantic.fields import FieldInfo

from odlib.options import Options


def add_flags(parser: argparse.ArgumentParser, options: type[Options], positional: Sequence[str]) -> None:
    """Values stay text, and absent flags stay absent: the options class checks and completes them."""
    for group, fields in _fields_by_group(options):
        # A group's flags are listed under the first sentence of its docstring, and the command's own at the top.
        section: Any = parser
        if group is not options and group.__doc__:
            section = parser.add_argument_group(group.__doc__.split(". ")[0].rstrip("."))
        for name, field in fields.items():
            if name in positional:
                _add_positional(parser, name, field)
            else:
                _add_flag(parser if field.is_required() else section, name, field)


def _fields_by_group(options: type[Options]) -> Iterator[tuple[type, dict[str, FieldInfo]]]:
    """Each class that the options inherit from, with the fields that it is the last to define."""
    remaining = dict(options.model_fields)
    for group in options.__mro__:
        defined = vars(group).get("__annotations__", ())
        fields = {name: remaining.pop(name) for name in defined if name in remaining}
        if fields:
            yield group, fields


def _add_positional(parser: argparse.ArgumentParser, name: str, field: FieldInfo) -> None:
    count = "*" if _takes_several(field) else "?"  # a job file may give the value in its place
    parser.add_argument(name, nargs=count, metavar=_metavar(field), help=_help(field), default=argparse.SUPPRESS)


def _add_flag(section: Any, name: str, field: FieldInfo) -> None:
    flag = "--" + name.rstrip("_").replace("_", "-")
    if field.annotation is bool:
        how = {"action": "store_true"}
    else:
        how = {"action": "append" if _takes_several(field) else "store", "metavar": _metavar(field)}
    section.add_argument(flag, dest=name, help=_help(field), default=argparse.SUPPRESS, **how)


def _takes_several(field: FieldInfo) -> bool:
    return typing.get_origin(field.annotation) is tuple


def _help(field: FieldInfo) -> str:
    text = str(field.description)
    if not field.is_required() and field.default:
        text += f" (default: {field.default})"
    return text.replace("%", "%%")


def _metavar(field: FieldInfo) -> str:
    if choices := _choices(field.annotation):
        return "{" + "|".join(choices) + "}"
    extra: Any = field.json_schema_extra
    return extra["word"]


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(map(str, typing.get_args(annotation)))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]
