"""Flows called from Python: with the caller's own Dask client or cluster, from a plain script, and from a daemon."""

import io
import logging
import os
import pickle
import subprocess
import sys
import time

import dask
import pandas as pd
import pytest
from distributed import Client, LocalCluster, Security
from distributed.utils import LoopRunner

from benchmarks.servers import HOST, until
from odlib.errors import OdlibError, Unavailable
from odlib.flows.evaluate import evaluate
from odlib.flows.score import score
from odlib.options import EvaluateJob, RunOptions, ScoreJob
from odlib.tasks.cluster import cluster_for


def users_cluster(**settings):
    quiet = {"dashboard_address": f"{HOST}:0", "scheduler_kwargs": {"dashboard": False}, "silence_logs": "CRITICAL"}
    return LocalCluster(n_workers=2, threads_per_worker=1, processes=False, host=HOST, **quiet, **settings)


@pytest.fixture(scope="module")
def theirs():
    """As with Gateway and Coiled, only the object holds the key. Its address alone is of no use."""
    with users_cluster(security=Security.temporary(), protocol="tls://") as cluster:
        yield cluster


def tasks_run(cluster):
    return sum(worker.state.executed_count for worker in cluster.workers.values())


@pytest.mark.parametrize("given", ["cluster", "client", "default client"])
def test_a_flow_runs_on_the_callers_cluster(prefect_reads, theirs, model, model_folder, payments, tmp_path, given):
    payments(100, 1).to_parquet(tmp_path / "night.parquet")
    before = tasks_run(theirs)
    with Client(theirs, set_as_default=given == "default client") as client:
        scheduler = {"cluster": theirs, "client": client}.get(given)
        score(ScoreJob(data=tmp_path / "night.parquet", model=model_folder, out=tmp_path / "out", scheduler=scheduler))
        assert tasks_run(theirs) > before
        assert client.submit(abs, -1).result() == 1
    assert pd.read_parquet(tmp_path / "out/scores").score.tolist() == model.score(payments(100, 1)).score.tolist()
    (run,) = prefect_reads("flow_runs", sort="START_TIME_DESC", limit=1)
    assert run["parameters"]["job"]["scheduler"] == (scheduler and theirs.scheduler_address)


def test_a_job_that_holds_a_client_can_be_sent_to_workers(prefect_server, theirs, payments, tmp_path):
    payments().to_parquet(data := tmp_path / "history.parquet")
    with Client(theirs, set_as_default=False) as client:
        job = EvaluateJob(data=data, label="label", method="iforest", folds=2, out=tmp_path / "out", scheduler=client)
        assert len(evaluate(job).summary) == 1
        assert pickle.loads(pickle.dumps(job)).scheduler == theirs.scheduler_address
        assert RunOptions.from_options(job.model_copy(deep=True)).scheduler.client_or_cluster is client
    with pytest.raises(Unavailable, match="is closed"):
        evaluate(job)
    with pytest.raises(OdlibError, match="is closed"):
        RunOptions.checked({"scheduler": client})


def pid_of_a_worker(options):
    with cluster_for(options, 0) as cluster:
        return cluster.call(os.getpid).result()


def test_the_default_client_is_passed_over_for_local_workers_and_inside_its_own_tasks(theirs):
    with Client(theirs) as client:
        before = tasks_run(theirs)
        assert pid_of_a_worker(RunOptions(workers=1)) != os.getpid()
        client.submit(pid_of_a_worker, RunOptions()).result(120)
        assert until(lambda: tasks_run(theirs) - before) == 1


def fill_memory(worker):
    """From now on, Dask's own monitor finds the worker over its limit."""
    worker.monitor.get_process_memory = lambda: worker.memory_manager.memory_limit
    until(lambda: worker.status.name == "paused")


@pytest.mark.parametrize("paused", [1, 2])
def test_work_leaves_a_paused_worker_and_stops_if_all_are_paused(monkeypatch, paused):
    monkeypatch.setattr("odlib.tasks.admission.patience", lambda: 120 if paused == 1 else 0.5)
    monkeypatch.setattr("odlib.tasks.stalls._SECONDS_BETWEEN_CHECKS", 0.2)
    only_pausing = {"distributed.worker.memory.spill": False, "distributed.worker.memory.target": False}

    def run(cluster):
        finished = 0
        with cluster_for(RunOptions(scheduler=cluster), 0) as workers:
            for _ in workers.stream("Sleeping", time.sleep, [0.2] * 12):
                finished += 1
                for worker in list(cluster.workers.values())[:paused]:
                    fill_memory(worker)
        return finished

    with dask.config.set(only_pausing), users_cluster(protocol="tcp://", memory_limit=2**40) as cluster:
        if paused == 1:
            assert run(cluster) == 12
        else:
            with pytest.raises(Unavailable, match="paused for lack of memory"):
                run(cluster)


SCRIPT = """
import multiprocessing, os
from odlib.options import RunOptions

def run():
    from odlib.tasks.cluster import cluster_for

    with cluster_for(RunOptions(), 2**30) as cluster:
        print("in a worker:", cluster.call(os.getpid).result() != os.getpid(), flush=True)

daemon = multiprocessing.get_context("fork").Process(target=run, daemon=True)
daemon.start()
daemon.join()
run()
"""


def test_a_large_input_gets_processes_in_a_daemon_and_without_a_main_guard(tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT)
    done = subprocess.run([sys.executable, tmp_path / "script.py"], capture_output=True, text=True, timeout=180)
    assert (done.stdout, done.stderr) == ("in a worker: True\n" * 2, "")


@pytest.mark.parametrize("workers", [None, 1])
def test_dask_stays_silent_until_its_event_loop_has_stopped(workers, monkeypatch):
    terminal = io.StringIO()
    monkeypatch.setattr(logging.getLogger("distributed"), "handlers", [logging.StreamHandler(terminal)])
    stop = LoopRunner.stop

    def complain_and_stop(runner, *args):
        logging.getLogger("distributed.batched").error("Batched Comm Closed")
        stop(runner, *args)

    monkeypatch.setattr(LoopRunner, "stop", complain_and_stop)
    with cluster_for(RunOptions(workers=workers), 0):
        pass
    assert terminal.getvalue() == ""


def die_once(mark):
    if not os.path.exists(mark):
        open(mark, "w").close()
        os._exit(1)
    return "done"


def test_a_local_worker_that_dies_is_replaced(tmp_path):
    with cluster_for(RunOptions(workers=1), 0) as cluster:
        assert cluster.call(die_once, tmp_path / "mark").result() == "done"


def test_a_local_worker_that_cannot_start_is_one_message(monkeypatch):
    monkeypatch.setattr(sys, "executable", "false")
    with pytest.raises(Unavailable, match="ended as it started"):
        pid_of_a_worker(RunOptions(workers=2))
