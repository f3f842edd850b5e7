"""Real cron schedules. Their sixth field is seconds, which spares waiting for the minute."""

import datetime
import ipaddress
import os
import signal
import subprocess
from pathlib import Path
from urllib.parse import urlsplit
from zoneinfo import ZoneInfo

import httpx
import pandas as pd
import pytest
import yaml

from benchmarks.servers import HOST, Relay, alive, family, free_port, listeners, running, until
from odlib.flows.scheduled import retrain
from odlib.locations import Location
from odlib.storage import versions

CRON = "* * * * * */20"
NOW = datetime.datetime.now(datetime.UTC)
ZONE = "Pacific/Kiritimati" if NOW.hour >= 11 else "Etc/GMT+12"  # where it is another day than in UTC


def on_loopback(processes):
    found = listeners(processes)
    return len(found) > 0 and all(ipaddress.ip_address(host).is_loopback for host, _ in found)


def write_job(folder, name, model_folder):
    job = {"data": "in/{date}.csv", "model": str(model_folder), "out": name, "timezone": ZONE, "date_offset": -1}
    (folder / f"{name}.yaml").write_text(yaml.dump(job | {"cron": CRON}))


def test_cron_fires_through_odlib_schedule_and_through_a_worker(tmp_path, model_folder, payments):
    (tmp_path / "in").mkdir()
    for days in range(-3, 3):
        payments(50).to_csv(tmp_path / f"in/{NOW.date() + datetime.timedelta(days)}.csv", index=False)
    write_job(tmp_path, "served", model_folder)
    write_job(tmp_path, "forest_cover", model_folder)
    project = yaml.safe_load((Path(__file__).parents[2] / "deployments/prefect.yaml").read_text())
    project["deployments"][0]["schedules"] = [{"cron": CRON, "timezone": ZONE}]
    (tmp_path / "prefect.yaml").write_text(yaml.dump(project))

    origin = f"http://{HOST}:{(port := free_port())}"
    alone = {name: value for name, value in os.environ.items() if not name.startswith("PREFECT_API_")}
    alone |= {"PREFECT_HOME": str(tmp_path / "home"), "PREFECT_RUNNER_POLL_FREQUENCY": "1"}
    alone |= {"PREFECT_SERVER_API_AUTH_STRING": "ops:chosen-Zq7", "PREFECT_SERVER_API_BASE_PATH": "/prefect/api"}
    joined = {"env": alone | {"PREFECT_API_URL": f"{origin}/api", "PREFECT_WORKER_QUERY_SECONDS": "1"}, "cwd": tmp_path}
    password_file = tmp_path / f"home/odlib-password-{port}"

    def api(path, **body):
        auth = tuple(password_file.read_text().strip().split(":"))
        return httpx.post(f"{origin}/api/{path}", json=body, auth=auth, timeout=120).raise_for_status().json()

    def check_first_night(name, deployment):
        chosen = {"deployments": {"name": {"like_": deployment}}, "sort": "EXPECTED_START_TIME_ASC"}
        ended = {"state": {"type": {"any_": ["COMPLETED", "FAILED", "CRASHED"]}}}
        run = until(lambda: api("flow_runs/filter", flow_runs=ended, **chosen), pause=1)[0]
        api(f"deployments/{run['deployment_id']}/pause_deployment")
        assert run["state_type"] == "COMPLETED", run["state"]["message"]
        slot = datetime.datetime.fromisoformat(run["expected_start_time"]).astimezone(ZoneInfo(ZONE))
        return tmp_path / name / f"scores/run_date={slot.date() - datetime.timedelta(1)}"

    with running(
        "odlib", "schedule", tmp_path / "served.yaml", "--port", port, env=alone, stderr=subprocess.PIPE
    ) as run:
        assert "Serving odlib-nightly/served" in run.stderr.readline()
        assert "<html" in httpx.get(origin, follow_redirects=True, timeout=60).text
        assert httpx.get(f"{origin}/ui-settings", timeout=60).json()["auth"] == "BASIC"
        assert httpx.post(f"{origin}/api/deployments/filter", timeout=60).status_code == 401
        assert password_file.stat().st_mode & 0o777 == 0o600
        joined["env"]["PREFECT_API_AUTH_STRING"] = password = password_file.read_text().strip()
        assert password == "ops:chosen-Zq7"
        assert not any(password in " ".join(process.cmdline()) for process in family(run.pid))
        api("work_pools/", name="odlib", type="process")
        with running("prefect", "--no-prompt", "deploy", "--name", "forest-cover", **joined) as deploying:
            assert deploying.wait() == 0
        with running("prefect", "worker", "start", "--pool", "odlib", "--limit", 1, **joined):
            nights = [check_first_night("served", "served"), check_first_night("forest_cover", "forest-cover")]
        started = family(run.pid)
        assert on_loopback(started)
        run.send_signal(signal.SIGTERM)
        assert run.wait(120) == 0
        until(lambda: not alive(started), 60)
        assert "Published" in (said := run.stderr.read()) and "Traceback" not in said
    assert str(password_file) in said and password not in said and not password_file.exists()
    assert [len(pd.read_parquet(night)) for night in nights] == [50, 50]


def read_until(process, words):
    """The lines of the log, up to the first that holds these words."""
    lines = []
    for line in process.stderr:
        lines.append(line)
        if words in line:
            return "".join(lines)
    pytest.fail(f"It ended without saying {words!r}: {''.join(lines)}")


def test_no_night_is_lost_to_a_stop_or_to_a_server_outage(cli, prefect_server, inbox, model_folder, payments, tmp_path):
    slot = datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=12)
    published, absent, older, newest = (slot.date() - datetime.timedelta(days) for days in (3, 2, 1, 0))
    job = {"data": "{date}.csv", "model": str(model_folder), "out": "out", "notify": inbox.save_block()}
    (job_file := tmp_path / "job.yaml").write_text(yaml.dump(job))
    for seed, night in enumerate((published, older)):
        payments(50, seed).to_csv(tmp_path / f"{night}.csv", index=False)
    cli("score", "--config", job_file, "--date", published)
    job |= {"cron": f"{slot.minute} {slot.hour} * * *", "timezone": "UTC", "wait_for_input": "1h"}
    job_file.write_text(yaml.dump(job))

    with Relay(urlsplit(prefect_server).port) as relay:
        environment = os.environ | {"PREFECT_API_URL": f"http://{HOST}:{relay.port}/api"}
        environment |= {"PREFECT_RUNNER_POLL_FREQUENCY": "1", "PREFECT_CLIENT_MAX_RETRIES": "0"}
        with running("odlib", "schedule", job_file, env=environment, stderr=subprocess.PIPE) as run:
            said = read_until(run, f"The input for {newest} is not there yet")
            assert f"Published {older}" in said
            run.terminate()
            said += run.stderr.read()
            assert run.wait() == 0 and "run again at the next start" in said and "Traceback" not in said, said
        failure, interruption = inbox.messages
        assert f"{absent}.csv" in failure and "odlib-nightly crashed" in interruption

        job_file.write_text(yaml.dump(job | {"wait_for_input": "0"}))
        payments(50, 2).to_csv(tmp_path / f"{newest}.csv", index=False)
        with running("odlib", "schedule", job_file, env=environment, stderr=subprocess.PIPE) as run:
            read_until(run, "Runs are shown at")
            relay.cut()
            said = read_until(run, "Trying again")
            until(lambda: relay.refused > 4)  # Prefect's own loop ends at three
            relay.restore()
            said += read_until(run, "It is back")
            until((tmp_path / f"out/runs/run_date={newest}").exists)
            assert f"Published {older}" not in said
    runs = pd.read_parquet(tmp_path / "out/runs").sort_values("started_at")
    assert runs.run_date.tolist() == [str(published), str(older), str(newest)]


def test_retraining_takes_its_own_section(prefect_server, payments, tmp_path):
    payments().to_parquet(tmp_path / "history.parquet")
    (tmp_path / "job.yaml").write_text("data: in/{date}\nmodel: m\ntrain:\n  data: history.parquet\n  method: iforest")
    retrain(str(tmp_path / "job.yaml"))
    assert len(versions.names(Location.from_url(tmp_path / "m"))) == 1


def test_a_broken_job_file_still_notifies(prefect_server, inbox, tmp_path):
    (tmp_path / "job.yaml").write_text("modle: m")
    assert retrain(str(tmp_path / "job.yaml"), notify=inbox.save_block(), return_state=True).is_failed()
    assert "Did you mean 'model'?" in inbox.messages[0]
