"""What a container does to a process: it sets quotas, and runs it as a user who can write almost nowhere."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pandas as pd
import pytest

import odlib

NO_SUCH_USER = 54321
pytestmark = pytest.mark.skipif(sys.platform != "linux" or os.getuid() != 0, reason="needs root on Linux")


@pytest.mark.parametrize(
    ("quota", "gigabytes", "expected"),
    [(150_000, 64, "2 2"), (800_000, 4, "8 3"), (800_000, 1, "8 1")],
)
def test_workers_follow_the_quotas(quota, gigabytes, expected):
    """The kernel's files are shown to a mount namespace of the test's own, on a node of 64 cores."""
    limits = f"""
    mount -t tmpfs none /sys/fs/cgroup && cd /sys/fs/cgroup && mkdir cpu,cpuacct || exit 1
    echo {quota} > cpu,cpuacct/cpu.cfs_quota_us
    echo 100000 > cpu,cpuacct/cpu.cfs_period_us
    echo {gigabytes * 2**30} > memory.max
    exec "$0" -c "$1"
    """
    program = """
import os, psutil
os.sched_getaffinity = psutil.Process.cpu_affinity = lambda _: range(64)
os.process_cpu_count = lambda: 64
from odlib.tasks.local_cluster import default_workers
from odlib.threads import cores
print(cores(), default_workers())
"""
    if subprocess.run(["unshare", "-m", "true"]).returncode:
        pytest.skip("needs a mount namespace")
    environment = os.environ | {"NUMBA_NUM_THREADS": "", "PYTHONPATH": str(Path(odlib.__file__).parents[1])}
    said = subprocess.check_output(["unshare", "-m", "sh", "-c", limits, sys.executable, program], env=environment)
    assert said.decode().strip() == expected


def test_a_user_with_no_home_scores_with_a_read_only_install(model, payments):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model.save(folder / "model")
        payments(50, 1).to_parquet(folder / "night.parquet")
        shutil.chown(folder, NO_SUCH_USER)
        # Python may be installed in root's home, so the user keeps the right to read, and only that.
        as_user = "setpriv", f"--reuid={NO_SUCH_USER}", f"--regid={NO_SUCH_USER}", "--clear-groups"
        may_read = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
        environment = {"PATH": os.defpath, "HOME": "/", "PYTHONPATH": str(Path(odlib.__file__).parents[1])}
        environment |= {"DO_NOT_TRACK": "1", "PREFECT_SERVER_ANALYTICS_ENABLED": "false"}
        command = sys.executable, "-m", "odlib", "score", "night.parquet", "--model", "model", "--out", "out"
        done = subprocess.run(
            [*as_user, *may_read, *command], cwd=folder, env=environment, capture_output=True, text=True
        )
        assert done.returncode == 0 and done.stderr == "Scoring: 50 of 50 rows\n", done.stderr
        assert (folder / "out").stat().st_uid == NO_SUCH_USER
        assert pd.read_parquet(folder / "out/scores").score.tolist() == model.score(payments(50, 1)).score.tolist()
