"""`odlib schedule`: serve a job file's deployments until stopped."""

import contextlib
import hashlib
import logging
import os
import signal
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from odlib.cli.catch_up import CatchUp
from odlib.cli.server import prefect_api
from odlib.cli.serving import ServedDeployment, serve
from odlib.errors import OdlibError
from odlib.flows import scheduled
from odlib.model.methods import method_for
from odlib.options import ScheduleJob, ScoreJob, Timetable, TrainJob
from odlib.options.job_files import JobFile
from odlib.passwords import without_password
from odlib.tasks.console import log_to_console
from odlib.tasks.reporting import notification_block

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Deployment:
    flow: Any
    schedule: CronSchedule
    timetable: Timetable
    job: ScoreJob | TrainJob


def command(job: ScheduleJob) -> None:
    file = JobFile.read(job.job_file)
    deployments = deployments_of(file)
    log_to_console(stamped=True)
    is_own_server = not get_current_settings().api.url
    with prefect_api(lasting=True, port=job.port) as wait_for_server, contextlib.ExitStack() as stack:
        wait_for_server()
        settings = get_current_settings()
        password_file = stack.enter_context(_password_file()) if is_own_server else None
        served = [_register(file, deployment, is_own_server) for deployment in deployments]
        log.info("Runs are shown at %s. Stop with Ctrl-C.", without_password(settings.ui_url or settings.api.url or ""))
        if password_file:
            log.info("Its password is in %s, which only you can read.", password_file)
        os.environ[scheduled.SERVED_BY] = str(os.getpid())
        os.environ["PREFECT_API_URL"] = settings.api.url or ""
        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # this is how a service is meant to end
        serve(served)


def deployments_of(file: JobFile) -> list[Deployment]:
    """What the file schedules. Each job is checked now, and not first at night."""
    deployments = []
    for flow, kind, section in (scheduled.nightly, ScoreJob, "score"), (scheduled.retrain, TrainJob, "train"):
        timetable = file.job(Timetable, section)
        if not timetable.cron:
            continue
        job: Any = file.job(kind, section)
        if isinstance(job, TrainJob):
            method_for(job)
        if job.date:
            raise OdlibError(f"{file.path} has a cron schedule and a fixed `date`. Remove the date.")
        try:
            schedule = CronSchedule(cron=timetable.cron, timezone=timetable.timezone)
        except ValueError:
            raise OdlibError(
                f"{file.path}: {timetable.cron!r} is not a cron expression. "
                "It has five fields: '30 2 * * *' is 02:30 daily."
            ) from None
        deployments.append(Deployment(flow, schedule, timetable, job))
    if not deployments:
        raise OdlibError(f'{file.path} has no schedule. Add one, such as `cron: "30 2 * * *"` and `timezone: UTC`.')
    return deployments


def _register(file: JobFile, deployment: Deployment, is_own_server: bool) -> ServedDeployment:
    notify = deployment.job.notify
    if notify:
        notification_block(notify)  # a wrong name must fail now
    name = _deployment_name(file)
    schedule = deployment.schedule
    runner = Runner(f"odlib-{name}", limit=1, prefetch_seconds=0, pause_on_shutdown=False)
    deployment_id: Any = runner.add_flow(
        deployment.flow,
        name=name,
        schedules=[schedule],
        parameters={"job_file": str(file.path), "notify": notify},
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    log.info("Serving %s/%s at '%s', %s", deployment.flow.name, name, schedule.cron, schedule.timezone)
    catch_up = CatchUp(deployment_id, deployment.timetable, deployment.job)
    return ServedDeployment(runner, catch_up, waits_for_server=not is_own_server)


@contextlib.contextmanager
def _password_file() -> Iterator[Path]:
    """The password of odlib's own server, for its owner. A log line would not do: others may read a service's log."""
    settings = get_current_settings()
    assert settings.api.auth_string is not None
    path = settings.home / f"odlib-password-{urlsplit(settings.api.url).port}"
    path.unlink(missing_ok=True)  # one that is there already may have a wider mode, or be a link
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode=0o600)
    try:
        with open(descriptor, "w") as file:
            print(settings.api.auth_string.get_secret_value(), file=file)
        yield path
    finally:
        path.unlink(missing_ok=True)


def _deployment_name(file: JobFile) -> str:
    """Two jobs often have one file name, and must not replace each other on a server."""
    stem = "".join(character if character.isalnum() else "-" for character in file.path.stem)
    path_hash = hashlib.sha256(bytes(file.path)).hexdigest()
    return f"{stem}-{path_hash[:6]}"
