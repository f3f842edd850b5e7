"""Which runs `odlib schedule` owes, on a real Prefect server that plans none by itself."""

import datetime
import uuid

import pytest
from prefect import get_client, states
from prefect.client.schemas.actions import DeploymentScheduleCreate
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.schedules import CronSchedule

from odlib.cli.catch_up import CatchUp, first_slot_of_each_day
from odlib.options import ScoreJob, Timetable, TrainJob

# The last slot was twelve hours ago, so none passes during a test.
LAST_SLOT = (datetime.datetime.now(datetime.UTC) - datetime.timedelta(hours=12)).replace(second=0, microsecond=0)
DAILY = Timetable(cron=f"{LAST_SLOT.minute} {LAST_SLOT.hour} * * *", timezone="UTC", date_offset=-1)


def slot(days_ago):
    return LAST_SLOT - datetime.timedelta(days_ago)


class Deployed:
    def __init__(self, client, folder):
        self.client = client
        self.job = ScoreJob(data=folder / "{date}.csv", model="model", out=folder / "out")
        schedules = [DeploymentScheduleCreate(schedule=CronSchedule(cron=DAILY.cron, timezone="UTC"))]
        self.id = client.create_deployment(
            client.create_flow_from_name("nights"), uuid.uuid4().hex, schedules=schedules
        )

    def add_run(self, days_ago, state=None, tags=("auto-scheduled",)):
        planned = states.Scheduled(scheduled_time=slot(days_ago))
        run = self.client.create_flow_run_from_deployment(self.id, state=planned, tags=tags)
        if state:
            self.client.set_flow_run_state(run.id, state(), force=True)
        return run.id

    def owed_after_a_start(self, job=None):
        """How many days ago the slot of each scheduled run was, in the order in which they would run."""
        CatchUp(self.id, DAILY, job or self.job).update(self.client)
        due = self.client.get_scheduled_flow_runs_for_deployments([self.id])
        return [(LAST_SLOT - run.expected_start_time).days for run in due]


@pytest.fixture
def deployed(prefect_server, tmp_path):
    with get_client(sync_client=True) as client:
        yield Deployed(client, tmp_path)


@pytest.fixture
def publish(cli, model_folder, payments, tmp_path):
    def score(days_ago):
        payments(20, days_ago).to_csv(tmp_path / "night.csv", index=False)
        where = "--model", model_folder, "--out", tmp_path / "out"
        cli("score", tmp_path / "night.csv", *where, "--date", DAILY.date_at(slot(days_ago)))

    return score


@pytest.mark.parametrize("interrupted", [states.Crashed, states.Running, states.Pending])
def test_the_interrupted_night_and_all_since_are_owed_oldest_first(deployed, interrupted):
    deployed.add_run(8, states.Completed)
    deployed.add_run(7, states.Failed)
    stopped = deployed.add_run(6, interrupted)
    for planned in 5, 4, 3:
        deployed.add_run(planned)
    assert deployed.owed_after_a_start() == [6, 5, 4, 3, 2, 1, 0]
    assert deployed.owed_after_a_start() == [6, 5, 4, 3, 2, 1, 0]
    assert deployed.client.read_flow_run(stopped).state.is_crashed()


def test_what_the_user_did_meanwhile_stands(deployed, publish):
    deployed.add_run(4, states.Completed)
    deployed.add_run(3, states.Cancelled)
    deployed.add_run(2)
    publish(2)
    deployed.add_run(0, states.Completed, tags=())
    by_hand = deployed.add_run(2, tags=())
    assert deployed.owed_after_a_start() == [2, 1, 0]
    still_there = FlowRunFilter(
        expected_start_time={"after_": slot(2), "before_": slot(2)}, deployment_id={"any_": [deployed.id]}
    )
    assert [run.id for run in deployed.client.read_flow_runs(flow_run_filter=still_there)] == [by_hand]


def test_a_paused_or_new_job_is_owed_nothing(deployed):
    assert deployed.owed_after_a_start() == []
    deployed.add_run(3, states.Completed)
    deployed.client.pause_deployment(deployed.id)
    assert deployed.owed_after_a_start() == []


@pytest.mark.parametrize(
    "job", [TrainJob(data="{date}.csv", model="model"), ScoreJob(data="today.csv", model="model", out="out")]
)
def test_training_and_input_without_a_date_run_once(deployed, job):
    deployed.add_run(5, states.Completed)
    deployed.add_run(4)
    assert deployed.owed_after_a_start(job) == [0]


def test_without_prefects_record_the_results_tell_where_to_go_on(deployed, publish):
    publish(40)
    assert deployed.owed_after_a_start() == []
    publish(3)
    assert deployed.owed_after_a_start() == [2, 1, 0]


@pytest.mark.parametrize("cron", ["30 2 * * *", "0 0 * * *", "59 23 * * *", "* * * * * */5"])
@pytest.mark.parametrize("zone", ["Europe/Paris", "America/Santiago"])  # Santiago's clocks change at midnight
def test_each_night_of_a_year_gets_one_slot(cron, zone):
    timetable = Timetable(cron=cron, timezone=zone)
    since = datetime.datetime(2026, 1, 1, 12, tzinfo=datetime.UTC)
    nights = [timetable.date_at(each) for each in first_slot_of_each_day(timetable, since, since.replace(year=2027))]
    assert len(nights) >= 365
    assert nights == [nights[0] + datetime.timedelta(days) for days in range(len(nights))]
