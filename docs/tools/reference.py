"""Writes the reference of options and of the Python API from their definitions: `python -m docs.tools.reference`."""

import inspect
import re
import textwrap
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

import odlib
from odlib import datasets, errors
from odlib.cli import flags
from odlib.cli.main import COMMANDS

FOLDER = Path(__file__).parents[1] / "reference"

_NOTICE = "<!-- Written by `python -m docs.tools.reference`. Change the source, not this page. -->"
_FLOWS = (
    "train.train",
    "score.score",
    "backfill.backfill",
    "label.label",
    "learn.learn",
    "evaluate.evaluate",
    "scheduled.nightly",
    "scheduled.retrain",
)
_SECTION = re.compile(r"^(\w[\w ]*)\n-{3,}\n", re.MULTILINE)
_ENTRY = re.compile(r"^(\S.*)\n?((?: .*\n?)*)", re.MULTILINE)


def pages() -> dict[str, str]:
    found = {"options.md": _options_page(), "python.md": _python_page()}
    return {name: "\n\n".join([_NOTICE, *filter(None, blocks)]) + "\n" for name, blocks in found.items()}


def _options_page() -> Iterator[str]:
    yield "# Commands and options"
    yield (
        "`odlib COMMAND --help` prints the same, and `odlib --version` the version. The flag `--max-rejected` is\n"
        "`max_rejected` in a [job file](job-file.md) and in a [flow's job](python.md#flows). With\n"
        "`--config JOB.yaml`, a command needs no option that the file gives. An option marked … may be repeated.\n"
        "A `TIME` is written like `90s`, `45m`, `2h30m`, `7d` or `8w`. The [glossary](../glossary.md) explains night,\n"
        "kind and the other terms."
    )
    groups: dict[type, dict[str, Any]] = defaultdict(dict)
    takers: dict[tuple[type, str], list[str]] = defaultdict(list)
    for name, command in COMMANDS.items():
        for group, fields in flags.fields_by_group(command.options):
            for field_name, field in fields.items():
                if field_name not in command.positional:
                    groups[group][field_name] = field
                    takers[group, field_name].append(name)

    yield _table(
        ("command", "what it does"),
        [(f"[`{name}`](#odlib-{name})", str(command.options.__doc__)) for name, command in COMMANDS.items()],
    )
    for name in COMMANDS:
        yield from _command(name)
    own_groups = {command.options for command in COMMANDS.values()}
    for group, fields in groups.items():
        if group not in own_groups:
            yield f"## {flags.title(group)}"
            rows = [(*_option(name, field), ", ".join(takers[group, name])) for name, field in fields.items()]
            yield _table(("option", "meaning", "commands"), rows)


def _command(name: str) -> Iterator[str]:
    command = COMMANDS[name]
    headings: dict[type, str] = {each.options: f"odlib {word}" for word, each in COMMANDS.items()}
    all_fields = command.options.model_fields
    rows = [_option(word, all_fields[word], is_positional=True) for word in command.positional if word in all_fields]
    links = []
    for group, fields in flags.fields_by_group(command.options):
        if group is command.options:
            rows += [_option(word, field) for word, field in fields.items() if word not in command.positional]
        else:
            heading = headings.get(group) or flags.title(group)
            links.append(f"[{heading[0].lower()}{heading[1:]}](#{anchor(heading)})")
    yield f"## odlib {name}"
    yield f"```text\nodlib {name} {command.usage}\n```"
    yield _table(("option", "meaning"), rows)
    if links:
        yield "It also takes the options under:\n" + ";\n".join(links) + "."


def _option(name: str, field: Any, is_positional: bool = False) -> tuple[str, str]:
    written = flags.metavar(field) if is_positional else flags.written(name, field)
    return f"`{written}`" + " …" * flags.takes_several(field), flags.meaning(field)


def _python_page() -> Iterator[str]:
    yield "# Python API"
    yield (
        "[Use odlib from Python](../guides/python.md) shows how these fit together, and `help()` adds examples. The\n"
        "[glossary](../glossary.md) explains night, kind and pattern. Names that the manual does not show may change."
    )
    yield "## Training and scoring"
    for name in "fit", "load", "Model":
        yield from _described(f"odlib.{name}", with_methods=True)
    yield "## scikit-learn estimators"
    for name in odlib.__all__:
        if hasattr(getattr(odlib, name), "get_params"):
            yield from _described(f"odlib.{name}", with_methods=False)
    yield "## Flows"
    yield "A job is a class of `odlib.options`. Its keywords are [its command's options](options.md)."
    for name in _FLOWS:
        yield from _described(f"odlib.flows.{name}")
    yield "## Tables to try"
    for name, function in inspect.getmembers(datasets, inspect.isfunction):
        if function.__module__ == datasets.__name__ and not name.startswith("_"):
            yield from _described(f"odlib.datasets.{name}")
    yield "## Exceptions"
    yield "Each is in `odlib.errors`, and is an `odlib.OdlibError`, which is a `ValueError`."
    failures = [errors.OdlibError, *errors.OdlibError.__subclasses__()]
    rows = [(f"`{each.__name__}`", str(each.exit_status), str(each.__doc__)) for each in failures]
    yield _table(("exception", "[exit status](../errors.md#exit-statuses)", "meaning"), rows)


def _described(name: str, with_methods: bool = False) -> Iterator[str]:
    """A function, or a class. Its methods are described in full, or else by their first sentence."""
    subject = resolve_name(name)
    yield f"### {name}"
    if subject is not odlib.Model:  # which users do not construct
        yield _signature(name, subject)
    yield from _docstring(subject)
    if not inspect.isclass(subject):
        return
    methods = {
        method_name: method
        for method_name, method in inspect.getmembers(subject, inspect.isfunction)
        if method.__module__.startswith("odlib.") and not method_name.startswith("_")
    }
    if not with_methods:
        yield _table(("method", "what it does"), [(f"`{word}`", _summary(method)) for word, method in methods.items()])
        return
    for method_name, method in sorted(methods.items(), key=lambda item: item[1].__code__.co_firstlineno):
        yield f"### {subject.__name__}.{method_name}"
        yield _signature(f"{subject.__name__.lower()}.{method_name}", method)
        yield from _docstring(method)


def _signature(name: str, subject: Any) -> str:
    """Without annotations, since the table of parameters gives the types."""
    parameters = inspect.signature(subject).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters if parameter.name != "self"]
    call = textwrap.fill(f"{name}{inspect.Signature(bare)}", 110, subsequent_indent="    ")
    return f"```python\n{call}\n```"


def _docstring(subject: Any) -> Iterator[str]:
    """From numpydoc's form."""
    introduction, *parts = _SECTION.split(inspect.getdoc(subject) or "")
    yield introduction.strip()
    for section, text in zip(parts[::2], parts[1::2], strict=True):
        entries = [(head, " ".join(body.split())) for head, body in _ENTRY.findall(text)]
        if section in ("Parameters", "Attributes"):
            yield _table((section.lower()[:-1], "type", "meaning"), [_typed(head, body) for head, body in entries])
        elif section in ("Returns", "Raises"):
            yield from (f"**{section}** `{head}`. {body}".strip() for head, body in entries)
        elif section != "Examples":
            yield text.strip()


def _summary(subject: Any) -> str:
    return " ".join(str(inspect.getdoc(subject)).split("\n\n")[0].split())


def _typed(head: str, meaning: str) -> tuple[str, str, str]:
    names, _, type_name = head.partition(" : ")
    return f"`{names}`", type_name.removesuffix(", optional"), meaning


def _table(headings: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> str:
    lines = [headings, ("---",) * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", r"\|") for cell in line) + " |" for line in lines)


def anchor(heading: str) -> str:
    """As GitHub names a heading."""
    return re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-")


if __name__ == "__main__":
    for page, content in pages().items():
        (FOLDER / page).write_text(content)
