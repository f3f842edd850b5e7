"""The options that say where and when a job runs."""

import datetime
import zoneinfo
from typing import Any, Self

from pydantic import ValidatorFunctionWrapHandler, field_validator, model_validator

from odlib.errors import suggestion
from odlib.options.fields import Options, option


class LiveScheduler(str):
    """A scheduler's address, with the Dask client or cluster that it came from, which may hold its credentials.

    Only the address is shown, stored or sent to workers.
    """

    client_or_cluster: Any

    def __new__(cls, address: str, client_or_cluster: Any) -> Self:
        live = super().__new__(cls, address)
        live.client_or_cluster = client_or_cluster
        return live

    def __reduce__(self) -> tuple[type, tuple[str]]:
        return str, (str(self),)

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class RunOptions(Options):
    """Where work runs. None of this changes a result."""

    scheduler: str | None = option(None, "an existing Dask scheduler (default: start a local cluster)", "ADDRESS")
    workers: int | None = option(None, "workers of the local cluster (default: by the cores, memory and input)", ge=1)
    partition_rows: int | None = option(None, "rows per partition (default: by the table's size and width)", ge=1)

    @field_validator("scheduler", mode="wrap")
    @classmethod
    def _address_client_or_cluster(cls, value: Any, as_text: ValidatorFunctionWrapHandler) -> str | None:
        if isinstance(value, LiveScheduler):
            return value
        if hasattr(value, "scheduler_address"):  # a cluster: local, Gateway's, Coiled's, Kubernetes' or any other
            return LiveScheduler(value.scheduler_address, value)
        if hasattr(value, "scheduler_info"):  # a client
            if value.scheduler is None:
                raise ValueError("The Dask client is closed. Connect again.")
            return LiveScheduler(value.scheduler.address, value)
        return as_text(value)


class DateOptions(Options):
    """Which night it is, where no date is given."""

    timezone: str | None = option(None, "the job's time zone, such as Europe/Paris (default: the machine's)", "ZONE")
    date_offset: int = option(0, "days to add to the date of the run; -1 for yesterday's data", ge=-3660, le=3660)

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str | None) -> str | None:
        try:
            return name and zoneinfo.ZoneInfo(name).key
        except KeyError, ValueError, OSError:
            close = suggestion(name or "", zoneinfo.available_timezones())
            raise ValueError(f"There is no time zone {name!r}.{close or ' Name one like Europe/Paris.'}") from None

    def date_at(self, moment: datetime.datetime | None = None) -> datetime.date:
        """The night that a run at this moment, or now, stands for."""
        zone = zoneinfo.ZoneInfo(self.timezone) if self.timezone else None
        return (moment or datetime.datetime.now()).astimezone(zone).date() + datetime.timedelta(self.date_offset)


class Timetable(DateOptions):
    """When `odlib schedule` runs a job."""

    cron: str | None = option(None, "a cron expression, in the job's time zone", "CRON")

    @model_validator(mode="after")
    def _zoned(self) -> Self:
        if self.cron and not self.timezone:
            raise ValueError("A cron schedule needs its time zone. Add `timezone: UTC`, or another.")
        return self
