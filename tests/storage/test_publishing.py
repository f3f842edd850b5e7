import datetime
import errno
import itertools
import os
import signal
import threading
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from benchmarks.servers import running, until
from odlib.errors import OdlibError, Unavailable
from odlib.locations import Location
from odlib.storage import journal, locks, renames
from odlib.storage.nights import TABLES, Results
from odlib.storage.staging import staging_folder

DATE = datetime.date(2026, 3, 1)


def fill(staging, text, parts):
    for table, number in itertools.product(TABLES, range(parts)):
        if table != "runs" or number == 0:
            with staging.writing(f"{table}/part-{number:05}-{staging.run_id}.parquet") as stream:
                stream.write(text.encode())
    (staging.folder / "report.html").write(f"<title>{text} · odlib</title>".encode())


def publish(out, text, parts=2):
    with staging_folder(out, str(DATE)) as staging:
        fill(staging, text, parts)
        Results(out, DATE).publish(staging)


def contents(out):
    """What each published file holds, with a report as its title."""
    files = (path for path in out.fs.find(out.path) if "/_odlib/" not in path)
    return sorted(out.fs.cat_file(path).decode().removeprefix("<title>").split(" ·")[0] for path in files)


def night(text, parts=2):
    return [text] * (4 * parts + 2)


def another_night(out):
    with staging_folder(out, "2026-03-02"):
        pass


@pytest.fixture
def disk(tmp_path):
    return Location.from_url(tmp_path / "out")


@pytest.fixture
def store():
    return Location.from_url(f"memory://{uuid.uuid4().hex}")


@pytest.fixture(params=["disk", "store"])
def out(request, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 6.0)
    return request.getfixturevalue(request.param)


class PowerCut(BaseException):
    pass


def failing(function, at, error):
    calls = itertools.count()

    def call(*args, **kwargs):
        if next(calls) == at:
            raise error
        return function(*args, **kwargs)

    return call


@pytest.fixture
def rename_fails(monkeypatch):
    """Let the renaming process die at once, so that the renames run here, and make one of them fail."""

    def arrange(patch, at, error):
        patch.setattr(journal.sys, "executable", "true")
        patch.setattr(renames, "_rename", failing(renames._rename, at, error))

    return arrange


def test_a_night_is_replaced_with_no_stale_part(out):
    publish(out, "old", parts=3)
    publish(out, "new", parts=1)
    assert contents(out) == night("new", parts=1)
    assert not out.fs.find((out / "_odlib").path)


def test_files_that_odlib_did_not_write_stay(out, caplog):
    publish(out, "old")
    table = Results(out, DATE).table("alerts")
    foreign = [table / "reviewed.parquet", table / "notes/a.txt", Results(out, DATE).refused / "runs/mine", out / "x"]
    for stranger in foreign:
        stranger.write(b"theirs")
    publish(out, "new")
    assert contents(out) == [*night("new"), *["theirs"] * 4] and all(each.exists() for each in foreign)
    assert "reviewed.parquet" in caplog.text


def test_a_strangers_report_is_not_replaced(out):
    Results(out, DATE).report.write(b"theirs")
    with pytest.raises(OdlibError, match="did not write"):
        publish(out, "new")
    assert contents(out) == ["theirs"]


@pytest.mark.parametrize("at", range(13))
def test_renames_cut_short_are_finished_by_the_next_run(disk, rename_fails, at):
    publish(disk, "old")
    (Results(disk, DATE).table("scores") / "_notes").write(b"theirs")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCut):
        rename_fails(patch, at, PowerCut)
        publish(disk, "new")
    if Results(disk, DATE).table("runs").exists():
        assert set(contents(disk)) - {"theirs"} == {"new" if at else "old"}
    another_night(disk)
    assert contents(disk) == [*night("new"), "theirs"] and not (disk / "_odlib").exists()


@pytest.mark.parametrize("at", [0, 3, 7, 12])
def test_a_rename_that_fails_undoes_the_others(disk, rename_fails, at):
    publish(disk, "old")
    (Results(disk, DATE).table("scores") / "_notes").write(b"theirs")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(Unavailable, match=r"The disk that holds .* is full"):
        rename_fails(patch, at, OSError(errno.ENOSPC, "No space left on device"))
        publish(disk, "new")
    assert contents(disk) == [*night("old"), "theirs"] and not (disk / "_odlib").exists()


@pytest.mark.parametrize("step", ["rm", "copy"])
@pytest.mark.parametrize("at", range(6))
def test_a_store_never_shows_two_runs_and_runs_marks_a_whole_night(store, step, at):
    publish(store, "old")
    with pytest.MonkeyPatch.context() as patch, pytest.raises(PowerCut):
        backups = 1 if step == "copy" else 0  # the old night is copied aside first
        patch.setattr(store.fs, step, failing(getattr(store.fs, step), backups + at, PowerCut))
        publish(store, "new")
    assert len(set(contents(store))) <= 1
    assert contents(store) == night("old") or not journal.parts_of(Results(store, DATE).table("runs"))
    another_night(store)
    assert contents(store) == night("new") and not store.fs.find((store / "_odlib").path)


KILLED = """
import os, signal, sys
from odlib.storage import renames
from odlib.locations import Location
from tests.storage.test_publishing import publish

out, sync = Location.from_url(sys.argv[1]), renames.sync

def die_once_the_journal_is_there(path):
    if os.path.exists(f"{path}/journal.json"):
        os.killpg(0, signal.SIGKILL)
    sync(path)

renames.sync = die_once_the_journal_is_there
publish(out, "new")
"""


def test_killing_the_run_does_not_stop_its_renames(disk, tmp_path):
    publish(disk, "old")
    (tmp_path / "killed.py").write_text(KILLED)
    environment = os.environ | {"PYTHONPATH": f"{tmp_path}:{Path(__file__).parents[2]}"}
    with running("killed", disk, env=environment, start_new_session=True) as run:
        assert run.wait() == -signal.SIGKILL
    until(lambda: not disk.fs.glob(f"{disk}/_odlib/*/*/journal.json"), 30)
    assert contents(disk) == night("new")
    another_night(disk)
    assert not (disk / "_odlib").exists()


def test_runs_of_one_night_never_overlap(out):
    inside, crowded = [], []

    def run(name):
        with staging_folder(out, str(DATE)) as staging:
            inside.append(name)
            fill(staging, name, 2)
            Results(out, DATE).publish(staging)
            crowded.append(len(inside) > 1 or contents(out) != night(name))
            inside.remove(name)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(run, "abcdefgh"))
    assert crowded == [False] * 8


def test_a_live_run_is_not_taken_for_a_leftover(out):
    with staging_folder(out, str(DATE)) as staging:
        another_night(out)
        assert staging.mark.exists()


def test_a_dead_runs_lease_runs_out_and_a_stalled_run_publishes_nothing(store, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 1.0)
    with staging_folder(store, str(DATE)) as stalled:
        stalled.lock.released.set()
        fill(stalled, "stalled", 2)
        monkeypatch.setattr(locks.Lease, "is_held", property(lambda lease: lease is not stalled.lock))
        publish(store, "new")
        assert not stalled.folder.exists()
        with pytest.raises(Unavailable, match="could not renew its lease"):
            Results(store, DATE).publish(stalled)
    assert contents(store) == night("new")


def test_a_lease_is_renewed_and_lapses_without_renewal(store, monkeypatch):
    monkeypatch.setattr(locks, "LEASE_SECONDS", 3.0)
    with locks.locked(store, "night") as lease:
        first = lease.renewed
        until(lambda: lease.renewed > first, 30)
        lease.released.set()
        lease.renewing.join()
        lease.renewed = time.time() - 3
        assert not lease.is_held
    assert not any(thread is lease.renewing for thread in threading.enumerate())


def test_a_failed_run_leaves_no_folder_where_there_was_none(tmp_path):
    with (
        pytest.raises(OdlibError, match="mistake"),
        staging_folder(Location.from_url(tmp_path / "a/b"), "train") as staging,
    ):
        fill(staging, "new", 1)
        raise OdlibError("a mistake")
    assert not list(tmp_path.iterdir())


def test_a_file_in_the_way_is_named(tmp_path):
    (tmp_path / "out").write_text("theirs")
    with pytest.raises(OdlibError, match="it is not a folder"):
        another_night(Location.from_url(tmp_path / "out"))
