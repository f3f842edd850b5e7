import datetime
import os
import time

import pytest

from odlib.errors import NoInput, OdlibError
from odlib.locations import Location
from odlib.options import TrainJob
from odlib.readers.files import list_files
from odlib.readers.inputs import find_input, refuse_overlap
from odlib.storage.nights import Results

DATE = datetime.date(2026, 3, 1)


@pytest.fixture
def check(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in "in/a.csv", "in/2026-03-01/a.csv", "old/scores/run_date=2026-03-01/a.csv", "a[1]/a.csv":
        Location.from_url(name).write(b"x\n1\n")
    (tmp_path / "link").symlink_to("in")

    def call(data, out):
        results = Results(Location.from_url(out), DATE)
        refuse_overlap(data, list_files(data, DATE), results.folder, results.examples)

    return call


@pytest.mark.parametrize(
    ("data", "out"),
    [
        ("in", "in"),
        ("in/", "in/results"),
        ("in/a.csv", "in/a.csv"),
        ("in", "link/results"),
        ("link", "old/../in/results"),
        ("in/*", "in/results"),
        ("in/*", "in"),
        ("in/**/*", "in/results"),
        ("in/{date}", "in/2026-04-09/results"),
        ("a[1]", "a[1]/results"),
        ("old/scores", "old"),
        ("old/*/run_date={date}/*.csv", "old"),
    ],
)
def test_output_in_or_over_the_input_is_refused(check, data, out):
    with pytest.raises(OdlibError, match=r"falls inside the input|is where odlib writes"):
        check(data, out)


@pytest.mark.parametrize(
    ("data", "out"),
    [("in", "in2"), ("in", "."), ("in/a.csv", "in"), ("in/*.csv", "in/results"), ("in/{date}", "in/results")],
)
def test_output_beside_the_input_is_allowed(check, data, out):
    check(data, out)


def test_late_input_is_read_once_it_has_stopped_growing(tmp_path, monkeypatch):
    night, arriving = tmp_path / "2026-03-01.csv", [None, "x\n", "x\n1\n", "x\n1\n2\n"]

    def meanwhile(_):
        if arriving and (text := arriving.pop(0)):
            night.write_text(text)

    monkeypatch.setattr(time, "sleep", meanwhile)
    job = TrainJob.checked({"data": tmp_path / "{date}.csv", "model": "m", "wait_for_input": "1h"})
    assert [file.size for file in find_input(job, DATE)] == [6]


def test_a_linked_file_has_the_stamp_of_its_target(tmp_path):
    (tmp_path / "in").mkdir()
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "in/a.csv").symlink_to("../a.csv")
    before = list_files(f"{tmp_path}/in", DATE)
    os.utime(tmp_path / "a.csv", (0, 0))
    assert list_files(f"{tmp_path}/in", DATE) != before


def test_waiting_ends(tmp_path):
    job = TrainJob.checked({"data": tmp_path / "{date}.csv", "model": "m", "wait_for_input": "0.2s"})
    with pytest.raises(NoInput, match=r"Waited .* no file or folder .*2026-03-01"):
        find_input(job, DATE)
