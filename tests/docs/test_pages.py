"""The manual against itself and against the source."""

import ast
import re
from pathlib import Path

import pytest

from docs.tools import reference
from odlib import errors
from odlib.cli import flags
from odlib.cli.main import COMMANDS

ROOT = Path(__file__).parents[2]
PAGES = [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]
BLANK = "…"


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(), flags=re.MULTILINE | re.DOTALL)


def links(page):
    """The file and the anchor of each relative link."""
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(page)):
        path, _, anchor = target.partition("#")
        yield (page.parent / path).resolve() if path else page.resolve(), anchor


def anchors(page):
    return {reference.anchor(heading) for heading in re.findall(r"^#+ (.+)", prose(page), re.MULTILINE)}


def test_links_and_their_anchors_resolve():
    broken = [
        f"{page.relative_to(ROOT)}: {path.name}#{anchor}"
        for page in PAGES
        for path, anchor in links(page)
        if not path.exists() or (anchor and anchor not in anchors(path))
    ]
    assert not broken, "\n".join(broken)


def test_the_index_lists_every_page():
    index = ROOT / "docs/README.md"
    listed = {index.resolve(), *(path for path, _ in links(index))}
    unlisted = [page.name for page in (ROOT / "docs").rglob("*.md") if page.resolve() not in listed]
    assert not unlisted


@pytest.mark.parametrize("name", ["options.md", "python.md"])
def test_the_reference_is_current(name):
    assert (reference.FOLDER / name).read_text() == reference.pages()[name], "Run `python -m docs.tools.reference`."


def test_the_commands_that_the_manual_shows_have_the_flags_that_it_gives_them():
    shown = [
        found
        for page in PAGES
        for found in re.findall(r"(?:^|`|\$ )odlib ([a-z]+) ((?:\\\n|[^`\n])*)", page.read_text(), re.MULTILINE)
        if found[0] in COMMANDS
    ]
    assert shown
    for name, arguments in shown:
        fields = COMMANDS[name].options.model_fields
        known = {"--help", "--config", *(flags.written(*each).split()[0] for each in fields.items())}
        assert set(re.findall(r"--[a-z-]+", arguments)) <= known, f"odlib {name} {arguments}"


def text_of(node):
    """A string of the source, with a blank for each value that is filled in."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else BLANK for part in node.values)
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        return node.value.replace("%s", BLANK)
    return ""


def source_messages():
    """Each string that is no docstring, with the exit status of the error that it is given to, if any."""
    statuses = {kind.__name__: kind.exit_status for kind in (errors.OdlibError, *errors.OdlibError.__subclasses__())}
    for path in (path for folder in ("odlib", "flows", "tasks") for path in (ROOT / folder).rglob("*.py")):
        for parent in ast.walk(ast.parse(path.read_text())):
            if not isinstance(parent, ast.Expr | ast.JoinedStr):
                status = statuses.get(ast.unparse(parent.func)) if isinstance(parent, ast.Call) else None
                yield from ((text, status) for text in map(text_of, ast.iter_child_nodes(parent)) if text)


def test_each_quoted_message_is_in_the_source_with_its_status():
    quoted = re.findall(r"^\| `([^`]+)` \| (?:(\d) \|)?", (ROOT / "docs/errors.md").read_text(), re.MULTILINE)
    messages = list(source_messages())
    assert quoted
    for words, status in quoted:
        pattern = re.compile(".*".join(re.escape(part.strip()) for part in words.split(BLANK)))
        statuses = {found for text, found in messages if pattern.search(text)}
        assert statuses, f"No message says: {words}"
        assert statuses == {None} or int(status or 0) in statuses, f"Another status: {words}"
