"""`odlib schedule`: serve a job file's deployments until stopped."""

import asyncio
import hashlib
import logging
import os
from dataclasses import dataclass
from typing import Any

from prefect.client.schemas.schedules import CronSchedule
from prefect.runner import Runner
from prefect.settings import get_current_settings
from prefect.types.entrypoint import EntrypointType

from odlib.cli.server import prefect_api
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
class Entry:
    flow: Any
    schedule: CronSchedule
    notify: str | None


def entries_of(file: JobFile) -> list[Entry]:
    """What the file schedules. Each job is checked now, and not first at night."""
    entries = []
    for flow, kind, section in (scheduled.nightly, ScoreJob, "score"), (scheduled.retrain, TrainJob, "train"):
        if not (when := file.job(Timetable, section)).cron:
            continue
        job: Any = file.job(kind, section)
        if isinstance(job, TrainJob):
            method_for(job)
        if job.date:
            raise OdlibError(f"{file.path} has a cron schedule and a fixed `date`. Remove the date.")
        try:
            entries.append(Entry(flow, CronSchedule(cron=when.cron, timezone=when.timezone), job.notify))
        except ValueError:
            raise OdlibError(
                f"{file.path}: {when.cron!r} is not a cron expression. It has five fields: '30 2 * * *' is 02:30 daily."
            ) from None
    if not entries:
        raise OdlibError(f'{file.path} has no schedule. Add one, such as `cron: "30 2 * * *"` and `timezone: UTC`.')
    return entries


def command(job: ScheduleJob) -> None:
    file = JobFile.read(job.job_file)
    entries, name = entries_of(file), _deployment_name(file)
    log_to_console(stamped=True)
    with prefect_api(lasting=True, port=job.port) as wait_for_server:
        wait_for_server()
        # Without a pause, the slots that pass while this is stopped are run when it is started again.
        runner = Runner(f"odlib-{file.path.stem}", limit=len(entries), pause_on_shutdown=False)
        for entry in entries:
            if entry.notify:
                notification_block(entry.notify)
            runner.add_flow(
                entry.flow,
                name=name,
                schedules=[entry.schedule],
                parameters={"job_file": str(file.path), "notify": entry.notify},
                entrypoint_type=EntrypointType.MODULE_PATH,
            )
            log.info("Serving %s/%s at '%s', %s", entry.flow.name, name, entry.schedule.cron, entry.schedule.timezone)
        settings = get_current_settings()
        log.info("Runs are shown at %s. Stop with Ctrl-C.", without_password(settings.ui_url or settings.api.url or ""))
        os.environ.update({scheduled.SERVED_BY: str(os.getpid()), "PREFECT_API_URL": settings.api.url or ""})
        asyncio.run(runner.start())


def _deployment_name(file: JobFile) -> str:
    """Two jobs often have one file name, and must not replace each other on a server."""
    plain = "".join(each if each.isalnum() else "-" for each in file.path.stem)
    return f"{plain}-{hashlib.sha256(bytes(file.path)).hexdigest()[:6]}"
