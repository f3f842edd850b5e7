"""If a change means to alter what is printed, run `python -m docs.tools.tutorial` and read the diff."""

import pytest

from docs.tools.tutorial import README, TUTORIAL, agree, not_printed, run_tutorial, steps


@pytest.fixture(scope="module")
def outputs(tmp_path_factory):
    return run_tutorial(tmp_path_factory.mktemp("home"))


@pytest.mark.parametrize("page", [TUTORIAL, README], ids=lambda page: page.name)
def test_the_commands_print_what_the_page_shows(page, outputs):
    assert any(step.shown for step in steps(page))
    for step in steps(page):
        printed = outputs[step.command]
        assert not not_printed(step, printed), "\n".join([step.command, *printed])


def test_a_reader_meets_no_warning(outputs):
    assert not [line for printed in outputs.values() for line in printed if line.startswith(("Warning", "Traceback"))]


def test_only_what_a_model_decides_may_differ_and_not_by_much():
    shown = "Rows: 393 read; 7 flagged, recall 0.84"
    assert agree(shown, "Rows: 393 read; 9 flagged, recall 0.81")
    for old, new in ("393", "394"), ("7", "17"), ("0.84", "0.48"), ("read", "kept"):
        assert not agree(shown, shown.replace(old, new))
