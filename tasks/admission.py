"""Checking a user's cluster before work is sent to it, and what runs on workers. So it imports no Prefect."""

import logging
from collections.abc import Callable, Sequence, Set
from pkgutil import resolve_name
from typing import Any

import dask
from dask.utils import parse_timedelta
from distributed import Client

from odlib.errors import OdlibError, Unavailable, listing
from odlib.locations import Location
from odlib.retries import retrying
from odlib.version import __version__

log = logging.getLogger(__name__)

_PATIENCE = 4  # times Dask's own time limit for a connection


def patience() -> float:
    """Seconds to wait for a worker: two minutes, as Dask comes."""
    return _PATIENCE * parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))


def await_workers(client: Client) -> None:
    """Wait until the cluster has a worker, or stop if none comes."""
    if client.nthreads():
        return
    log.info("Waiting for a Dask worker.")
    demand = client.submit(int, pure=False)  # an adaptive cluster grows only when there is work
    try:
        client.wait_for_workers(1, timeout=patience())
    except TimeoutError:
        raise Unavailable(
            f"The Dask scheduler {client.scheduler.address} has had no workers for {patience():.0f} s. "
            f"Start some with `dask worker {client.scheduler.address}`."
        ) from None
    finally:
        demand.release()


def admit(client: Client, needs: Sequence[Location]) -> None:
    """Stop, and name them, if some workers lack this version of odlib or cannot see these files."""
    await_workers(client)
    _refuse(_version_faults(client), f"Install odlib {__version__} there")
    _refuse(
        _storage_faults(client, needs),
        "Use storage that every worker reaches under the same name, and give them its credentials",
    )


def _version_faults(client: Client) -> dict[str, str]:
    # `resolve_name` is of the standard library, so a worker without odlib can unpickle it.
    answers = client.run(resolve_name, "odlib:__version__", on_error="return")
    try:
        answers["the scheduler"] = client.run_on_scheduler(resolve_name, "odlib:__version__")  # it unpickles each task
    except (ImportError, AttributeError) as error:
        answers["the scheduler"] = error
    faults = {}
    for name, answer in answers.items():
        if answer != __version__ and not _has_left(answer):
            faults[name] = f"has odlib {answer}" if isinstance(answer, str) else "lacks odlib"
    return faults


def _storage_faults(client: Client, needs: Sequence[Location]) -> dict[str, str]:
    faults = {}
    for name, answer in client.run(_first_unseen, tuple(needs), on_error="return").items():
        if answer is not None and not _has_left(answer):
            faults[name] = f"cannot see {answer}" if isinstance(answer, str) else f"cannot open the paths ({answer!r})"
    return faults


def _has_left(answer: object) -> bool:
    """A worker that left the cluster as it was asked is at no fault."""
    return isinstance(answer, OSError)


def _refuse(faults: dict[str, str], remedy: str) -> None:
    by_fault: dict[str, list[str]] = {}
    for name, fault in faults.items():
        by_fault.setdefault(fault, []).append(name)
    if by_fault:
        found = "; ".join(f"{listing(names, 5)} {fault}" for fault, names in by_fault.items())
        raise OdlibError(f"On the Dask cluster, {found}. {remedy}.")


def _first_unseen(needs: Sequence[Location]) -> str | None:
    for location in needs:
        try:
            location.fs.invalidate_cache()
            location.fs.cat_file(location.path, start=0, end=1)
        except Exception as error:
            return f"{location} ({type(error).__name__})"
    return None


def with_retries(function: Callable[..., Any], *args: Any) -> Any:
    """On a worker: run a task."""
    return retrying(function)(*args)


def is_running(keys: Set[str], dask_worker: Any) -> bool:
    """On a worker: whether it is running any of these tasks."""
    return not keys.isdisjoint(dask_worker.active_keys)
