"""A scheduler and workers started by Dask's own commands, speaking TLS, with the data in S3."""

import contextlib
import itertools
import os
import time
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security

import odlib
from benchmarks import servers
from benchmarks.servers import HOST, until
from odlib.errors import Unavailable
from odlib.locations import Location
from odlib.options import RunOptions
from odlib.storage.locks import locked
from odlib.storage.staging import staging_folder
from odlib.tasks.cluster import cluster_for
from tests.readers.store_proxy import proxied


@pytest.fixture
def bucket(s3):
    s3.mkdir(name := uuid.uuid4().hex)
    return f"s3://{name}"


@dataclass
class Remote:
    address: str
    client: Client
    stack: contextlib.ExitStack
    environment: dict

    def add_worker(self, **environment):
        return self.stack.enter_context(servers.dask_worker(self.address, env=self.environment | environment))

    def await_workers(self, workers):
        until(lambda: len(self.client.nthreads()) == workers)


@pytest.fixture(scope="module")
def remote(s3, tmp_path_factory):
    folder, made = tmp_path_factory.mktemp("tls"), Security.temporary()
    (folder / "cert.pem").write_text(made.tls_ca_file)
    (folder / "key.pem").write_text(made.tls_client_key)
    tls = {"distributed.comm.require_encryption": True, "distributed.comm.tls.ca_file": str(folder / "cert.pem")}
    for role, part in itertools.product(("scheduler", "worker", "client"), ("cert", "key")):
        tls[f"distributed.comm.tls.{role}.{part}"] = str(folder / f"{part}.pem")
    environment = os.environ | {f"DASK_{key.upper().replace('.', '__')}": str(value) for key, value in tls.items()}
    port = servers.free_port()
    with contextlib.ExitStack() as stack:
        stack.enter_context(dask.config.set(tls))
        stack.enter_context(servers.dask_scheduler(port, "--protocol", "tls", env=environment))
        client = stack.enter_context(Client(address := f"tls://{HOST}:{port}", set_as_default=False, timeout=120))
        cluster = Remote(address, client, stack, environment)
        cluster.workers = [cluster.add_worker(), cluster.add_worker()]
        cluster.await_workers(2)
        yield cluster


def scores_in(out):
    Location.from_url(out).fs.invalidate_cache()
    return pd.read_parquet(f"{out}/scores").drop(columns="source_file").sort_values("id", ignore_index=True)


def test_a_cluster_on_s3_gives_the_scores_of_a_local_run(cli, remote, s3, bucket, model_folder, payments, tmp_path):
    there = "--scheduler", remote.address, "--partition-rows", 250
    payments().to_parquet(f"{bucket}/history.parquet")
    for folder in bucket, tmp_path:
        payments(700, 1).to_csv(f"{folder}/night.csv", index=False)
    cli("train", f"{bucket}/history.parquet", "--label", "label", "--id", "id", "--model", f"{bucket}/model", *there)
    cli("score", tmp_path / "night.csv", "--model", model_folder, "--out", tmp_path / "out")
    for flags in ("--partition-rows", 150), ():  # the second run replaces more parts with fewer
        cli("score", f"{bucket}/night.csv", "--model", f"{bucket}/model", "--out", f"{bucket}/out", *there, *flags)
    pd.testing.assert_frame_equal(scores_in(f"{bucket}/out"), scores_in(tmp_path / "out"), check_exact=True)
    assert pd.read_parquet(f"{bucket}/out/runs").partitions.tolist() == [3]
    assert not [path for path in s3.find(bucket) if "_odlib" in path]
    assert odlib.load(f"{bucket}/model").version in cli("models", f"{bucket}/model").out

    quick = "--label", "label", "--method", "pnn", "--folds", 2
    cli("evaluate", f"{bucket}/history.parquet", *quick, "--out", f"{bucket}/evaluation", *there)
    assert pd.read_parquet(f"{bucket}/evaluation/measures.parquet").roc_auc.min() > 0.9


def test_backfill_knows_an_unchanged_object(cli, s3, bucket, model_folder, payments):
    flags = "--data", f"{bucket}/in/{{date}}", "--model", model_folder, "--out", f"{bucket}/out"
    for seed, outcome in (0, "1 published"), (0, "1 skipped"), (1, "1 published"):
        payments(50, seed).to_parquet(f"{bucket}/in/2026-04-01/a.parquet")
        assert outcome in cli("backfill", *flags, "--from", "2026-04-01", "--to", "2026-04-01").out


def test_a_partition_is_written_again_after_a_passing_fault(cli, bucket, model, model_folder, payments, tmp_path):
    refused = set()

    def refuse_first_upload(number, method, path):
        if method == "PUT" and "/_odlib/" in path and "/scores/part-" in path and path not in refused:
            refused.add(path)
            return "503"

    payments(200, 1).to_parquet(night := tmp_path / "night.parquet")
    with proxied() as proxy:
        proxy.fault = refuse_first_upload
        cli("score", night, "--model", model_folder, "--out", f"{bucket}/out", "--partition-rows", 100)
    assert len(refused) == 2
    assert scores_in(f"{bucket}/out").score.tolist() == model.score(payments(200, 1)).score.tolist()


def test_a_lease_in_s3_keeps_a_second_run_out(bucket):
    with (
        staging_folder(out := Location.from_url(f"{bucket}/out"), "2026-04-01"),
        locked(out / "_odlib", "2026-04-01", False) as rival,
    ):
        assert rival is None


def test_a_missing_bucket_is_one_message(cli, s3, model_folder, payments, tmp_path):
    payments(50).to_csv(tmp_path / "night.csv")
    said = cli("score", tmp_path / "night.csv", "--model", model_folder, "--out", "s3://absent/out", status=2).err
    assert "Cannot write to s3://absent/out" in said and said.count("\n") == 1


def test_unfit_workers_are_named_before_work_starts(cli, remote, model_folder, payments, tmp_path):
    def refusal(data):
        where = "--model", model_folder, "--out", tmp_path / "out", "--scheduler", remote.address
        return cli("score", data, *where, status=2).err

    payments(50).to_csv(only_here := f"memory://{tmp_path.name}/night.csv")
    fit, said = list(remote.client.nthreads()), refusal(only_here)
    assert "cannot see memory://" in said and all(address in said for address in fit)

    # Python imports `sitecustomize` at start. A module that is None cannot be imported.
    (tmp_path / "sitecustomize.py").write_text("import os; exec(os.environ['SETUP'])")
    setups = "import sys; sys.modules['odlib'] = None", "import odlib; odlib.__version__ = '0.0.1'"
    unfit = [remote.add_worker(PYTHONPATH=str(tmp_path), SETUP=setup) for setup in setups]
    remote.await_workers(4)
    payments(50).to_csv(tmp_path / "night.csv")
    said, addresses = refusal(tmp_path / "night.csv"), {pid: at for at, pid in remote.client.run(os.getpid).items()}
    for worker, fault in zip(unfit, ("lacks odlib", "has odlib 0.0.1"), strict=True):
        assert f"'{addresses[worker.pid]}' {fault}" in said
        worker.kill()
    remote.await_workers(2)
    assert not any(address in said for address in fit) and not (tmp_path / "out").exists()


def test_each_row_appears_once_when_a_worker_is_killed(cli, remote, s3, bucket, model, model_folder, payments):
    table, partitions = payments(6000, 2), 24
    table.to_parquet(f"{bucket}/night.parquet", row_group_size=len(table) // partitions)

    def kill_midway(worker):
        def written():
            s3.invalidate_cache()
            return sum("/scores/" in path for path in s3.find(f"{bucket}/out/_odlib"))

        until(lambda: written() >= 4, 90)
        worker.kill()
        return written()

    def score(status=0):
        where = "--model", model_folder, "--out", f"{bucket}/out", "--scheduler", remote.address
        return cli("score", f"{bucket}/night.parquet", *where, "--partition-rows", 250, status=status)

    with ThreadPoolExecutor(1) as pool:
        killing = pool.submit(kill_midway, remote.workers[0])
        score()
        assert killing.result() < partitions
        scores = scores_in(f"{bucket}/out")
        assert scores.id.tolist() == table.id.tolist() and scores.score.tolist() == model.score(table).score.tolist()

        # With the last worker gone too, the run ends instead of waiting for ever.
        pool.submit(kill_midway, remote.workers[1])
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr("odlib.tasks.admission.patience", lambda: 0.5)
            assert "has had no workers" in score(status=5).err
    pd.testing.assert_frame_equal(scores_in(f"{bucket}/out"), scores)


def test_a_lost_scheduler_is_one_message():
    quiet = {"dashboard_address": f"{HOST}:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": "CRITICAL"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s", "distributed.comm.require_encryption": False}),
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", host=HOST, **quiet) as theirs,
        pytest.raises(Unavailable, match="scheduler was lost"),
        cluster_for(RunOptions(scheduler=theirs.scheduler_address), 0) as cluster,
    ):
        for _ in cluster.stream("Sleeping", time.sleep, [0.05] * 200):
            theirs.sync(theirs.scheduler.close)


def test_a_scheduler_that_cannot_be_reached_any_more_is_one_message():
    quiet = {"dashboard_address": f"{HOST}:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": "CRITICAL"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "3s", "distributed.comm.require_encryption": False}),
        LocalCluster(n_workers=1, processes=False, protocol="tcp://", host=HOST, **quiet) as theirs,
        servers.Relay(theirs.scheduler.port) as relay,
        pytest.raises(Unavailable, match="scheduler was lost"),
        cluster_for(RunOptions(scheduler=f"tcp://{HOST}:{relay.port}"), 0) as cluster,
    ):
        relay.cut()
        until(lambda: not cluster.threads)


def test_a_result_that_died_with_the_last_worker_is_one_message(monkeypatch):
    monkeypatch.setattr("odlib.tasks.admission.patience", lambda: 0.5)
    with pytest.raises(Unavailable, match="has had no workers"), cluster_for(RunOptions(), 0) as cluster:
        finished = cluster.call(int)
        (worker,) = cluster.client.cluster.workers.values()
        cluster.client.sync(worker.close)
        cluster.result(finished)


def test_a_task_that_kills_its_workers_is_one_message():
    with (
        dask.config.set({"distributed.scheduler.allowed_failures": 0}),
        pytest.raises(Unavailable, match=r"Each worker that ran _exit died.* --partition-rows"),
        cluster_for(RunOptions(workers=1), 0) as cluster,
    ):
        cluster.call(os._exit, 1)
