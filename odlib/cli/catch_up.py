"""Runs for the slots that passed while `odlib schedule`, or Prefect's server, was down.

Prefect plans only a few slots ahead, never plans a past one, and does not repeat a run that was interrupted.
"""

import asyncio
import datetime
import logging
from collections.abc import Iterator
from dataclasses import dataclass
from uuid import UUID
from zoneinfo import ZoneInfo

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.client.schemas.sorting import FlowRunSort
from prefect.server.schemas.schedules import CronSchedule
from prefect.states import Crashed, Scheduled

from odlib.locations import Location
from odlib.options import ScoreJob, Timetable, TrainJob
from odlib.storage.nights import Results, nights_of

log = logging.getLogger(__name__)

_TAG = "catch-up"
_SLOT_TAGS = ["auto-scheduled", _TAG]  # the first is Prefect's own. A run that a user started has neither.
_DAY = datetime.timedelta(days=1)
_INSTANT = datetime.timedelta(seconds=1)  # the finest step of a cron schedule
_MOST_NIGHTS_WITHOUT_RECORD = 31


@dataclass
class CatchUp:
    """Sees that each night of a deployment gets a run. Call `update` only while none of its runs is under way."""

    deployment_id: UUID
    timetable: Timetable
    job: ScoreJob | TrainJob
    checked_until: datetime.datetime | None = None  # None: go back to the last run that finished

    def update(self, client: SyncPrefectClient) -> None:
        now = datetime.datetime.now(datetime.UTC)
        deployment = client.read_deployment(self.deployment_id)
        since = self.checked_until or self._last_finished(client) or self._first_start(deployment.created or now)
        slots = list(first_slot_of_each_day(self.timetable, since, now))
        is_paused = deployment.paused or not any(schedule.active for schedule in deployment.schedules)
        if slots and not is_paused:
            self._replace_runs(client, slots, list(self._runs_between(client, since, now)))
        self.checked_until = now

    def _replace_runs(self, client: SyncPrefectClient, slots: list[datetime.datetime], runs: list[FlowRun]) -> None:
        """Leave one scheduled run for each slot that is owed, and no other."""
        cancelled = {run.expected_start_time for run in runs if run.state_type == StateType.CANCELLED}
        if not self._has_rows_for_each_night:
            slots = slots[-1:]
        owed = [slot for slot in slots if slot not in cancelled and not self._is_published_since(slot)]
        for run in runs:
            if run.state_type == StateType.SCHEDULED and run.expected_start_time in owed:
                owed.remove(run.expected_start_time)
            elif run.state_type == StateType.SCHEDULED:
                client.delete_flow_run(run.id)
            elif run.state and not run.state.is_final():
                client.set_flow_run_state(run.id, Crashed(message="It ended without telling Prefect."), force=True)
        for slot in owed:
            log.info("Catching up on %s.", self.timetable.date_at(slot))
            client.create_flow_run_from_deployment(
                self.deployment_id, state=Scheduled(scheduled_time=slot), tags=[_TAG]
            )

    @property
    def _has_rows_for_each_night(self) -> bool:
        """Otherwise several runs would all do the same, or would publish today's rows under earlier dates."""
        return isinstance(self.job, ScoreJob) and self.job.is_dated

    def _is_published_since(self, slot: datetime.datetime) -> bool:
        if not isinstance(self.job, ScoreJob):
            return False
        try:
            row = Results(Location.from_url(self.job.out), self.timetable.date_at(slot)).published()
        except Exception:  # the run will meet the same fault, and notify
            return False
        return row is not None and row["started_at"] >= slot

    def _last_finished(self, client: SyncPrefectClient) -> datetime.datetime | None:
        """Runs go oldest first, so every slot up to this one has had its turn."""
        finished = self._filter(state={"type": {"any_": [StateType.COMPLETED, StateType.FAILED]}})
        runs = client.read_flow_runs(flow_run_filter=finished, sort=FlowRunSort.EXPECTED_START_TIME_DESC, limit=1)
        return runs[0].expected_start_time if runs else None

    def _first_start(self, deployed: datetime.datetime) -> datetime.datetime:
        """Prefect has no record: the job is new, or the record was lost with a container. The results may have one."""
        newest = self._newest_published()
        if newest is None:
            return deployed
        if (self.timetable.date_at(deployed) - newest).days > _MOST_NIGHTS_WITHOUT_RECORD:
            log.warning("The last published night is %s. To score those after it, use `odlib backfill`.", newest)
            return deployed
        day_of_its_slot = newest - self.timetable.date_offset * _DAY
        return min(deployed, _end_of(day_of_its_slot, self.timetable))

    def _newest_published(self) -> datetime.date | None:
        if not isinstance(self.job, ScoreJob) or not self._has_rows_for_each_night:
            return None
        return max(nights_of(Location.from_url(self.job.out) / "runs"), default=None)

    def _runs_between(
        self, client: SyncPrefectClient, since: datetime.datetime, until: datetime.datetime
    ) -> Iterator[FlowRun]:
        between = self._filter(expected_start_time={"after_": since, "before_": until})
        offset = 0
        while page := client.read_flow_runs(flow_run_filter=between, sort=FlowRunSort.ID_DESC, offset=offset):
            yield from page
            offset += len(page)

    def _filter(self, **conditions: object) -> FlowRunFilter:
        ours = {"deployment_id": {"any_": [self.deployment_id]}, "tags": {"any_": _SLOT_TAGS}}
        return FlowRunFilter.model_validate(ours | conditions)


def first_slot_of_each_day(
    timetable: Timetable, since: datetime.datetime, until: datetime.datetime
) -> Iterator[datetime.datetime]:
    """Of the slots after `since`. The later ones of a day stand for the same night."""
    assert timetable.cron
    schedule = CronSchedule(cron=timetable.cron, timezone=timetable.timezone)
    start = datetime.datetime.fromtimestamp(int(since.timestamp()) + 1, datetime.UTC)
    while slots := asyncio.run(schedule.get_dates(n=1, start=start, end=until)):
        yield slots[0].astimezone(datetime.UTC)
        start = _end_of(slots[0].date(), timetable) + _INSTANT


def _end_of(day: datetime.date, timetable: Timetable) -> datetime.datetime:
    midnight = datetime.datetime.combine(day + _DAY, datetime.time(), ZoneInfo(timetable.timezone or "UTC"))
    return midnight.astimezone(datetime.UTC) - _INSTANT
