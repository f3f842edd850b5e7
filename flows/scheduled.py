"""The flows that deployments run.

They take a job file's path, so an edit holds from the next run on, and no password in it becomes a Prefect parameter.
"""

import datetime
import logging
import multiprocessing
import os
import threading

from prefect.runtime import flow_run

from odlib.options import ScoreJob, TrainJob
from odlib.options.job_files import JobFile
from odlib.tasks.console import log_to_console
from odlib.tasks.reporting import reporting_flow

log = logging.getLogger(__name__)

SERVED_BY = "ODLIB_SERVED_BY"  # the process id of the `odlib schedule` that started this run
_LONG_OVERDUE = datetime.timedelta(days=1)


@reporting_flow("nightly")
def nightly(job_file: str, date: datetime.date | None = None, notify: str | None = None) -> None:
    """Score the night that this run's slot stands for, or the given one.

    Parameters
    ----------
    job_file : str
        The job file's path, on the machine that runs the flow.
    date : datetime.date, optional
        The night. By default the date of the run's slot in the job's time zone, plus its `date_offset`.
    notify : str, optional
        The notification block, as TYPE/NAME, that hears of a failure if the job file names none or cannot be read.

    Examples
    --------
    >>> nightly("/srv/jobs/cards.yaml", date=datetime.date(2026, 3, 1))  # doctest: +SKIP
    """
    _attach_to_odlib_schedule()
    from odlib.flows.score import score  # late, so that `odlib schedule` itself stays small

    job = _job(job_file, ScoreJob, "score", date)
    run = score.fn(job)
    log.info("Published %s with model %s. %s", job.date, run.model_version, "\n".join(run.describe()))


@reporting_flow("retrain")
def retrain(job_file: str, date: datetime.date | None = None, notify: str | None = None) -> None:
    """Train a new version of the job's model, which the later nights use.

    Parameters
    ----------
    job_file : str
        The job file's path, on the machine that runs the flow.
    date : datetime.date, optional
        What fills `{date}`. By default the date of the run's slot in the job's time zone, plus its `date_offset`.
    notify : str, optional
        The notification block, as TYPE/NAME, that hears of a failure if the job file names none or cannot be read.

    Examples
    --------
    >>> retrain("/srv/jobs/cards.yaml", date=datetime.date(2026, 3, 1))  # doctest: +SKIP
    """
    _attach_to_odlib_schedule()
    from odlib.flows.train import train

    model = train.fn(_job(job_file, TrainJob, "train", date))
    log.info("Saved model %s: %s", model.version, model.quality)


def _job[Job: (ScoreJob, TrainJob)](job_file: str, kind: type[Job], section: str, date: datetime.date | None) -> Job:
    job = JobFile.read(job_file).job(kind, section)
    # A run starts a little before its slot, or long after it, so the clock may show another day.
    slot = flow_run.scheduled_start_time
    job = job.model_copy(update={"date": date or job.date_at(slot)})
    if datetime.datetime.now(datetime.UTC) > slot + job.wait_for_input + _LONG_OVERDUE:
        return job.model_copy(update={"wait_for_input": datetime.timedelta()})  # later nights are queued behind it
    return job


def _attach_to_odlib_schedule() -> None:
    """Under `odlib schedule`, log as it does, and end when it does, even if it is killed."""
    parent = multiprocessing.parent_process()
    if parent is None or os.environ.get(SERVED_BY) != str(parent.pid):
        return
    log_to_console(stamped=True)

    def end_with_parent() -> None:
        parent.join()
        os._exit(1)

    threading.Thread(target=end_with_parent, daemon=True).start()
