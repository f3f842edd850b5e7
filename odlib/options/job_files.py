"""Job files: the options of `odlib.options`, as YAML.

A key at the top holds for every command that has that option. A section such as `train:` holds for one command.
"""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from odlib import options
from odlib.errors import OdlibError, suggestion

SECTIONS: dict[str, tuple[type[options.Options], ...]] = {
    "score": (options.ScoreJob, options.Timetable),
    "train": (options.TrainJob, options.Timetable),
    "evaluate": (options.EvaluateJob,),
    "learn": (options.LearnJob,),
}
_FIELDS = {name: {k: v for kind in kinds for k, v in kind.model_fields.items()} for name, kinds in SECTIONS.items()}
_ANYWHERE = {name: field for fields in _FIELDS.values() for name, field in fields.items()}
_NIGHTLY = ("cron", "wait_for_input")  # at the top, these speak of the nights alone
_EXCLUSIVE = (("false_alarm_rate", "contamination"), ("folds", "hold_out"))  # each replaces the other
_VARIABLE = re.compile(r"\$\{(\w+)\}")


@dataclass(frozen=True, repr=False)
class JobFile:
    path: Path
    shared: dict[str, Any]
    sections: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> "JobFile":
        """Every key is checked here, whichever command it belongs to. Values stay text, as those of flags do."""
        path = Path(os.path.abspath(os.path.expanduser(name)))
        try:
            root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        except OSError as error:
            raise OdlibError(f"Cannot read the job file {path}: {error.strerror}.") from None
        except yaml.YAMLError as error:
            # The error's own text quotes the line, which may hold a password.
            mark, problem = getattr(error, "problem_mark", None), getattr(error, "problem", "it is not UTF-8 text")
            where = f"{path}, line {mark.line + 1}" if mark else path
            raise OdlibError(f"{where}: not valid YAML ({problem}). Quote a value that starts with {{ or *.") from None
        if not isinstance(root, yaml.MappingNode):
            raise OdlibError(f"{path} is not a job file. Write one option on each line, such as `model: models/cards`.")
        shared = _entries(root, path, None)
        return cls(path, shared, {name: shared.pop(name) for name in SECTIONS if name in shared})

    def values(self, section: str) -> dict[str, Any]:
        """What the file says to one command. Evaluation is of training, so it starts from that section."""
        found = {key: value for key, value in self.shared.items() if section == "score" or key not in _NIGHTLY}
        for name in ("train", section) if section == "evaluate" else (section,):
            found = _overridden(found, self.sections.get(name, {}))
        return found

    def value(self, section: str, key: str) -> Any:
        found = self.values(section).get(key)
        return found and self._completed(key, found)

    def job(
        self, kind: type[options.AnyOptions], section: str, flags: Mapping[str, Any] | None = None
    ) -> options.AnyOptions:
        found = {key: value for key, value in self.values(section).items() if key in kind.model_fields}
        values = _overridden({key: self._completed(key, value) for key, value in found.items()}, flags or {})
        try:
            return kind.checked(values)
        except OdlibError as error:
            raise OdlibError(f"With the job file {self.path}: {error}") from None

    def _completed(self, key: str, value: Any) -> Any:
        """With environment variables filled in, and a path made absolute."""
        if isinstance(value, list):
            return [self._completed(key, each) for each in value]
        if unset := [name for name in _VARIABLE.findall(value) if name not in os.environ]:
            raise OdlibError(f"{self.path} uses the environment variable {unset[0]} in {key!r}, and it is not set.")
        value = _VARIABLE.sub(lambda found: os.environ[found[1]], value)
        if _ANYWHERE[key].json_schema_extra["path"] and "://" not in value:  # type: ignore[index]
            return os.path.normpath(self.path.parent / os.path.expanduser(value))
        return value


def _overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    dropped = {name for group in _EXCLUSIVE if changes.keys() & group for name in group}
    if "data" in changes and not options.is_database(str(changes["data"])):
        dropped.add("query")
    merged = {key: value for key, value in values.items() if key not in dropped} | dict(changes)
    return {key: value for key, value in merged.items() if value is not None}


def _entries(mapping: yaml.MappingNode, path: Path, section: str | None) -> dict[str, Any]:
    known = [*_FIELDS[section]] if section else [*_ANYWHERE, *SECTIONS]
    entries: dict[str, Any] = {}
    for name, node in mapping.value:
        key, where = str(name.value).replace("-", "_"), f"{path}, line {name.start_mark.line + 1}"
        if key not in known:
            scope = f" for {section}" if section else ""
            raise OdlibError(f"{where}: there is no option {name.value!r}{scope}.{suggestion(key, known)}")
        if key in entries:
            raise OdlibError(f"{where}: {key!r} is given twice. Remove one.")
        if key in SECTIONS and not isinstance(node, yaml.MappingNode):
            raise OdlibError(f"{where}: {key!r} is a section. Put its options on indented lines below it.")
        entries[key] = _entries(node, path, key) if key in SECTIONS else _value(node, f"{where}: {key!r}")
    return entries


def _value(node: yaml.Node, subject: str) -> Any:
    """The text as typed, so that `007` and `no` are not turned into 7 and False."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode) and all(isinstance(each, yaml.ScalarNode) for each in node.value):
        return [each.value for each in node.value]
    raise OdlibError(f"{subject} takes a value or a list of them. Quote a value that starts with {{.")
