"""Command-line flags, made from the classes in `odlib.options`."""

import argparse
import typing
from collections.abc import Sequence
from typing import Any

from odlib.options import Options


def add_flags(parser: argparse.ArgumentParser, options: type[Options], positional: Sequence[str]) -> None:
    """Values stay text, and absent flags stay absent: the options class checks and completes them."""
    sections: dict[type, Any] = {}
    pending = dict(options.model_fields)  # a subclass may define a field again
    for owner in options.__mro__:
        for name in (name for name in vars(owner).get("__annotations__", ()) if name in pending):
            field = pending.pop(name)
            extra: Any = field.json_schema_extra
            several = typing.get_origin(field.annotation) is tuple
            choices = _choices(field.annotation)
            default = "" if field.is_required() or not field.default else f" (default: {field.default})"
            common: dict[str, Any] = {
                "help": f"{field.description}{default}".replace("%", "%%"),
                "metavar": "{" + "|".join(choices) + "}" if choices else extra["word"],
                "default": argparse.SUPPRESS,
            }
            if name in positional:
                parser.add_argument(name, nargs="*" if several else "?", **common)
                continue
            if owner not in sections:
                title = owner is not options and owner.__doc__ and owner.__doc__.split(". ")[0].rstrip(".")
                sections[owner] = parser.add_argument_group(title) if title and not field.is_required() else parser
            if field.annotation is bool:
                del common["metavar"]
            action = "store_true" if field.annotation is bool else "append" if several else "store"
            group = parser if field.is_required() else sections[owner]
            group.add_argument(f"--{name.rstrip('_').replace('_', '-')}", dest=name, action=action, **common)


def _choices(annotation: Any) -> list[str]:
    if typing.get_origin(annotation) is typing.Literal:
        return list(map(str, typing.get_args(annotation)))
    return [choice for part in typing.get_args(annotation) for choice in _choices(part)]
