"""Job files: the options of `odlib.options`, as YAML.

A key at the top holds for every command that has that option. A section such as `train:` holds for one command.
"""

import os
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import chain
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
_SCORING_ONLY = ("cron", "wait_for_input")  # at the top of a file, these do not reach the other sections
_EXCLUSIVE = (("false_alarm_rate", "contamination"), ("folds", "hold_out"))  # each replaces the other
_VARIABLE = re.compile(r"\$\{(\w+)\}")


def _fields_of(kinds: Iterable[type[options.Options]]) -> dict[str, Any]:
    return {name: field for kind in kinds for name, field in kind.model_fields.items()}


_SECTION_FIELDS = {section: _fields_of(kinds) for section, kinds in SECTIONS.items()}
_ALL_FIELDS = _fields_of(chain.from_iterable(SECTIONS.values()))


@dataclass(frozen=True, repr=False)
class JobFile:
    path: Path
    shared: dict[str, Any]
    sections: dict[str, dict[str, Any]]

    @classmethod
    def read(cls, name: str | os.PathLike[str]) -> JobFile:
        """Every key is checked here, whichever command it belongs to. Values stay text, as those of flags do."""
        path = Path(os.path.abspath(os.path.expanduser(name)))
        try:
            return cls._parse(path)
        except RecursionError:
            raise OdlibError(f"{path} is nested too deeply to be a job file.") from None

    @classmethod
    def _parse(cls, path: Path) -> JobFile:
        try:
            root = yaml.compose(path.read_bytes(), yaml.SafeLoader)
        except OSError as error:
            raise OdlibError(f"Cannot read the job file {path}: {error.strerror}.") from None
        except yaml.YAMLError as error:
            # The error's own text quotes the line, which may hold a password.
            mark = getattr(error, "problem_mark", None)
            problem = getattr(error, "problem", "it is not UTF-8 text")
            where = f"{path}, line {mark.line + 1}" if mark else path
            raise OdlibError(f"{where}: not valid YAML ({problem}). {_remedy(path, error)}") from None
        if not isinstance(root, yaml.MappingNode):
            raise OdlibError(f"{path} is not a job file. Write one option on each line, such as `model: models/cards`.")
        entries = _entries(root, path, section=None)
        shared = {key: value for key, value in entries.items() if key not in SECTIONS}
        sections = {key: value for key, value in entries.items() if key in SECTIONS}
        return cls(path, shared, sections)

    def values(self, section: str) -> dict[str, Any]:
        """What the file says to one command. Evaluation is of training, so it starts from that section."""
        values = self.shared
        if section != "score":
            values = {key: value for key, value in values.items() if key not in _SCORING_ONLY}
        if section == "evaluate":
            values = _overridden(values, self.sections.get("train", {}))
        return _overridden(values, self.sections.get(section, {}))

    def value(self, section: str, key: str) -> Any:
        value = self.values(section).get(key)
        return None if value is None else self._resolved(key, value)

    def job[Job: options.Options](self, kind: type[Job], section: str, flags: Mapping[str, Any] | None = None) -> Job:
        """The checked options of one command. `flags` override the file."""
        relevant = {key: value for key, value in self.values(section).items() if key in kind.model_fields}
        resolved = {key: self._resolved(key, value) for key, value in relevant.items()}
        try:
            return kind.checked(_overridden(resolved, flags or {}))
        except OdlibError as error:
            raise OdlibError(f"With the job file {self.path}: {error}") from None

    def _resolved(self, key: str, value: Any) -> Any:
        """With environment variables filled in, and a path made absolute."""
        if isinstance(value, list):
            return [self._resolved(key, item) for item in value]
        if unset := [name for name in _VARIABLE.findall(value) if name not in os.environ]:
            raise OdlibError(f"{self.path} uses the environment variable {unset[0]} in {key!r}, and it is not set.")
        value = _VARIABLE.sub(lambda found: os.environ[found[1]], value)
        is_path = _ALL_FIELDS[key].json_schema_extra["path"]
        if is_path and "://" not in value:
            return os.path.normpath(self.path.parent / os.path.expanduser(value))
        return value


def _remedy(path: Path, error: yaml.YAMLError) -> str:
    """The usual causes, of which an editor shows only the last."""
    if isinstance(error, yaml.reader.ReaderError):
        return "Save it as UTF-8."
    if "'\\t'" in str(getattr(error, "problem", "")):
        return "Indent and separate with spaces, not tabs."
    if ":\N{NO-BREAK SPACE}".encode() in path.read_bytes():
        return "A no-break space follows a colon, as in text from a web page. Type a plain space there."
    return "Quote a value that starts with { or *."


def _overridden(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """The values with the changes made, less those that the changes displace or set to null."""
    displaced: set[str] = set()
    for group in _EXCLUSIVE:
        if any(name in changes for name in group):
            displaced.update(group)
    if "data" in changes and not options.is_database(str(changes["data"])):
        displaced.add("query")
    kept = {key: value for key, value in values.items() if key not in displaced}
    merged = kept | dict(changes)
    return {key: value for key, value in merged.items() if value is not None}


def _entries(mapping: yaml.MappingNode, path: Path, section: str | None) -> dict[str, Any]:
    """The keys and values of one section, or of the file's top level."""
    known = [*_SECTION_FIELDS[section]] if section else [*_ALL_FIELDS, *SECTIONS]
    own_keys = {key_node for key_node, _ in mapping.value}
    aliased = _aliased_nodes(mapping)
    entries: dict[str, Any] = {}
    for key, (key_node, value_node) in _merged(mapping, path, set()).items():
        where = _place(key_node, path)
        if key not in known:
            is_for_another_command = key in _ALL_FIELDS and key_node not in own_keys
            holds_an_anchor = section is None and not suggestion(key, SECTIONS) and value_node in aliased
            if is_for_another_command or holds_an_anchor:
                continue
            scope = f" for {section}" if section else ""
            raise OdlibError(f"{where}: there is no option {key_node.value!r}{scope}.{suggestion(key, known)}")
        if key not in SECTIONS:
            entries[key] = _value(value_node, f"{where}: {key!r}")
        elif isinstance(value_node, yaml.MappingNode):
            entries[key] = _entries(value_node, path, section=key)
        elif not value_node.tag.endswith(":null"):  # as when its lines are commented out
            raise OdlibError(f"{where}: {key!r} is a section. Put its options on indented lines below it.")
    return entries


def _merged(mapping: yaml.MappingNode, path: Path, seen: set[yaml.Node]) -> dict[str, tuple[yaml.Node, yaml.Node]]:
    """A mapping's own pairs, then those that `<<` adds. Each mapping is visited once, however aliases are nested."""
    seen.add(mapping)
    pairs: dict[str, tuple[yaml.Node, yaml.Node]] = {}
    sources: list[yaml.Node] = []
    for key_node, value_node in mapping.value:
        if not isinstance(key_node, yaml.ScalarNode):
            raise OdlibError(f"{_place(key_node, path)}: a key must be the name of an option.")
        key = key_node.value.replace("-", "_")
        if key_node.tag.endswith(":merge"):
            sources += value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
        elif key in pairs:
            raise OdlibError(f"{_place(key_node, path)}: {key!r} is given twice. Remove one.")
        else:
            pairs[key] = key_node, value_node
    for source in sources:
        if not isinstance(source, yaml.MappingNode):
            raise OdlibError(f"{_place(source, path)}: `<<` takes the alias of a mapping, such as `<<: *defaults`.")
        if source not in seen:
            for key, pair in _merged(source, path, seen).items():
                pairs.setdefault(key, pair)
    return pairs


def _aliased_nodes(root: yaml.Node) -> set[yaml.Node]:
    """Those that an alias stands for. PyYAML gives the node itself in each alias's place."""
    seen = set()
    aliased = set()
    waiting = [root]
    while waiting:
        node = waiting.pop()
        if node in seen:
            aliased.add(node)
        elif isinstance(node, yaml.MappingNode):
            waiting += [value for _, value in node.value]
        elif isinstance(node, yaml.SequenceNode):
            waiting += node.value
        seen.add(node)
    return aliased


def _place(node: yaml.Node, path: Path) -> str:
    return f"{path}, line {node.start_mark.line + 1}"


def _value(node: yaml.Node, subject: str) -> Any:
    """The text as typed, so that `007` and `no` are not turned into 7 and False."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.SequenceNode) and all(isinstance(each, yaml.ScalarNode) for each in node.value):
        return [each.value for each in node.value]
    raise OdlibError(f"{subject} takes a value or a list of them. Quote a value that starts with {{.")
