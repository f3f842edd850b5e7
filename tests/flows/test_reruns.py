import datetime
import os
import resource
import shutil
import socket
import subprocess
import sys

import duckdb
import pandas as pd
import pytest

import odlib
from benchmarks.servers import HOST
from odlib.flows import score as score_flow
from odlib.locations import Location
from odlib.options import ScoreJob
from odlib.storage import versions
from odlib.tasks import cluster


@pytest.fixture
def job(tmp_path, model_folder):
    shutil.copytree(model_folder, tmp_path / "model")
    (tmp_path / "in").mkdir()
    (tmp_path / "job.yaml").write_text("data: in/{date}.*\nmodel: model\nout: out")
    return tmp_path / "job.yaml"


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_thirty_nights_on_one_cluster_read_as_one_table(cli, job, payments, tmp_path, monkeypatch):
    started, start = [], cluster._local
    monkeypatch.setattr(cluster, "_local", lambda *args: started.append(args) or start(*args))
    for day in range(1, 31):
        table, path = payments(20 + day, day), tmp_path / f"in/2026-04-{day:02}"
        table = table[table.label == "ok"].head(5) if day == 1 else table.astype({"age": float if day % 3 else int})
        table.to_csv(f"{path}.csv", index=False) if day % 7 == 0 else table.to_parquet(f"{path}.parquet")
    assert "30 published" in cli("backfill", job, "--from", "2026-04-01", "--to", "2026-04-30").out
    assert len(started) == 1

    expected = {f"2026-04-{day:02}": 5 if day == 1 else 20 + day for day in range(1, 31)}
    scores = pd.read_parquet(tmp_path / "out/scores")
    assert scores.run_date.astype(str).value_counts().to_dict() == expected and scores.id.dtype == "int64"
    query = f"SELECT run_date::TEXT, count(score) FROM '{tmp_path}/out/scores/*/*.parquet' GROUP BY 1"
    assert dict(duckdb.sql(query).fetchall()) == expected
    assert len(pd.read_parquet(tmp_path / "out/runs")) == 30

    assert "30 skipped" in cli("backfill", job, "--from", "2026-04-01", "--to", "2026-04-30").out
    assert len(started) == 1


def test_backfill_carries_on_and_redoes_only_what_changed(cli, job, model, payments, tmp_path, inbox):
    def backfill(*flags, to="2026-04-04", status=0):
        outcome = cli("backfill", job, "--from", "2026-04-01", "--to", to, *flags, status=status)
        return outcome.out + outcome.err

    payments(50).to_parquet(tmp_path / "in/2026-04-01.parquet")
    (tmp_path / "in/2026-04-02.parquet").write_text("not Parquet")
    payments(50).to_parquet(tmp_path / "in/2026-04-04.parquet")
    said = backfill("--notify", inbox.save_block(), status=6)
    assert "2 published, 0 skipped as unchanged, 2 failed" in said
    assert "2026-04-02: Cannot read" in said and "2026-04-03: There are no files" in said
    assert len(inbox.messages) == 1 and "2026-04-03" in inbox.messages[0]

    changes = [
        lambda: payments(50, seed=1).to_parquet(tmp_path / "in/2026-04-01.parquet"),
        lambda: shutil.rmtree(tmp_path / "out/scores/run_date=2026-04-01"),
    ]
    for change in changes:
        assert "1 skipped" in backfill("--partition-rows", 7, to="2026-04-01")
        change()
        assert "1 published" in backfill(to="2026-04-01")
    model.save(tmp_path / "model")
    job.write_text(job.read_text() + "\ncontamination: 0.2")
    assert "1 skipped" in backfill(to="2026-04-01")
    assert "1 published" in backfill("--rescore", to="2026-04-01")
    assert "1 skipped" in backfill("--rescore", to="2026-04-01")
    assert "1 published" in backfill("--force", to="2026-04-01")


def test_backfill_refuses_a_range_that_makes_no_sense(cli, job):
    assert "Swap" in cli("backfill", job, "--from", "2026-04-02", "--to", "2026-04-01", status=2).err
    assert "no {date}" in cli("backfill", job, "--data=a", "--from=2026-04-01", "--to=2026-04-02", status=2).err
    assert "Leave out" in cli("backfill", job, *(f"--{x}=2026-04-01" for x in ("from", "to", "date")), status=2).err
    assert "'from' is required" in cli("backfill", job, "--to", "2026-04-01", status=2).err


def test_a_version_saved_meanwhile_is_not_used(cli, job, model, payments, tmp_path, monkeypatch):
    first, plan = odlib.load(tmp_path / "model").version, score_flow.plan_partitions
    monkeypatch.setattr(score_flow, "plan_partitions", lambda *args: model.save(tmp_path / "model") and plan(*args))
    for day in 1, 2:
        payments(50).to_parquet(tmp_path / f"in/2026-04-0{day}.parquet")
    cli("backfill", job, "--from", "2026-04-01", "--to", "2026-04-02")
    assert pd.read_parquet(tmp_path / "out/runs").model_version.tolist() == [first, first]
    assert odlib.load(tmp_path / "model").version != first


@pytest.mark.parametrize("name", ["2026-04-01.parquet", "2026-04-01.csv"])
def test_input_that_changes_during_a_run_is_not_published(cli, job, payments, tmp_path, monkeypatch, name):
    def write(table):
        path = tmp_path / "in" / name
        table.to_csv(path, index=False) if name.endswith("csv") else table.to_parquet(path)

    def plan_then_replace(*args):
        planned = plan(*args)
        write(payments(50, seed=1))
        return planned

    flags = "--config", job, "--date", "2026-04-01"
    write(payments(50))
    cli("score", *flags)
    before = files(tmp_path / "out")
    plan = score_flow.plan_partitions
    monkeypatch.setattr(score_flow, "plan_partitions", plan_then_replace)
    said = cli("score", *flags, status=3).err
    assert "changed while it was being read" in said and name in said
    assert files(tmp_path / "out") == before


TWO_TRIES = """
from prefect import flow
from odlib.tasks.stage import stage

tries = []

@stage("publish")
def publish():
    tries.append(1)
    raise OSError("after the files were moved")

flow(publish, name="night")(return_state=True)
print(len(tries))
"""


def test_a_stage_is_tried_once_whatever_the_default_retries(prefect_server):
    environment = os.environ | {"PREFECT_TASKS_DEFAULT_RETRIES": "1"}
    assert subprocess.check_output([sys.executable, "-c", TWO_TRIES], env=environment, text=True) == "1\n"


def test_models_lists_the_versions_and_goes_back(cli, job, model, tmp_path):
    folder = tmp_path / "model"
    first, second = odlib.load(folder).version, model.save(folder)
    _, older, newer, _ = cli("models", folder).out.splitlines()
    assert older.split()[:4] == [first, "auto", "600", f"{model.quality.average_precision:.4f}"]
    assert newer.split()[:2] == ["*", second]
    assert f"*  {first}" in cli("models", "--config", job, "--use", first).out
    (folder / second / "detector.parquet").write_text("damaged")
    assert "damaged" in cli("models", folder, "--use", second, status=2).err
    assert "no version" in cli("models", folder, "--use", "../model", status=2).err
    assert odlib.load(folder).version == first
    assert "no model" in cli("models", tmp_path / "in", status=2).err


def test_saving_clears_a_torn_version_in_a_store(model, tmp_path):
    folder = Location.from_url(f"memory://{tmp_path.name}")
    (torn := folder / "20260101T000000000Z-abcd" / "detector.parquet").write(b"half")
    assert [model.save(str(folder))] == versions.names(folder) and not torn.exists()


def test_output_in_the_input_is_refused_before_anything_is_written(cli, job, payments, tmp_path):
    data = tmp_path / "in"
    payments(50).to_parquet(data / "a.parquet")
    assert "inside the input" in cli("score", data, "--config", job, "--out", data / "out", status=2).err
    assert "inside the input" in cli("train", data, "--model", data / "model", status=2).err
    assert "inside the input" in cli("evaluate", data, "--label", "label", "--out", data, status=2).err
    assert [path.name for path in data.iterdir()] == ["a.parquet"]


def test_a_write_that_fails_leaves_the_old_night_and_one_message(cli, job, payments, tmp_path):
    payments(50).to_parquet(tmp_path / "in/2026-04-01.parquet")
    cli("score", "--config", job, "--date", "2026-04-01")
    before = files(tmp_path / "out")
    payments(60_000).to_parquet(tmp_path / "in/2026-04-01.parquet")
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, usual[1]))
    try:
        said = cli("score", "--config", job, "--date", "2026-04-01", "--partition-rows", 20_000, status=5).err
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert "is full" in said and said.count("\n") == 1
    assert files(tmp_path / "out") == before and not (tmp_path / "out/_odlib").exists()


def test_a_flow_called_from_python_leaves_its_log_and_summary_in_prefect(job, payments, tmp_path, prefect_reads):
    payments(50).to_parquet(tmp_path / "in/2026-04-01.parquet")
    options = ScoreJob(data=tmp_path / "in", model=tmp_path / "model", out=tmp_path / "out", date_offset=-1)
    state = score_flow.score(options, return_state=True)
    of_run = {"flow_run_id": {"any_": [str(state.state_details.flow_run_id)]}}
    assert "Scoring: 50 of 50 rows" in [line["message"] for line in prefect_reads("logs", logs=of_run)]
    (artifact,) = prefect_reads("artifacts", artifacts=of_run)
    assert f"Night {datetime.date.today() - datetime.timedelta(1)}" in artifact["data"]
    assert "50 read = 50 scored" in artifact["data"]


def test_a_failure_notifies_and_a_success_does_not(cli, job, payments, tmp_path, inbox):
    flags = "--config", job, "--date", "2026-04-01", "--notify", inbox.save_block()
    cli("score", *flags, status=3)
    payments(50).to_parquet(tmp_path / "in/2026-04-01.parquet")
    cli("score", *flags)
    (message,) = inbox.messages
    assert message.startswith("odlib-score failed") and "There are no files in" in message


def test_a_server_that_is_not_there_is_one_message(cli, job, payments, tmp_path):
    import dask
    from prefect.settings import PREFECT_API_URL, PREFECT_CLIENT_MAX_RETRIES, temporary_settings

    payments(50).to_parquet(tmp_path / "in/2026-04-01.parquet")
    with socket.socket() as closed:
        closed.bind((HOST, 0))
        address, flags = f"{HOST}:{closed.getsockname()[1]}", ("--config", job, "--date", "2026-04-01")
        with temporary_settings({PREFECT_API_URL: f"http://{address}/api", PREFECT_CLIENT_MAX_RETRIES: 0}):
            said = cli("score", *flags, status=5).err
        assert said.startswith(f"odlib: Cannot use the Prefect server http://{address}") and said.count("\n") == 1
        with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
            said = cli("score", *flags, "--scheduler", address, status=5).err
        assert said.startswith(f"odlib: Cannot reach the Dask scheduler {address}") and said.count("\n") == 1
    assert not (tmp_path / "out").exists()
