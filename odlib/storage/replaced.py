"""Keeping what analysts saw of a night that is scored again."""

import logging

from odlib.locations import Location
from odlib.storage.journal import Swap, parts_of
from odlib.storage.nights import REPORT, WORKBOOK, Results
from odlib.storage.staging import Staging

log = logging.getLogger(__name__)


def swaps_for_alerts(results: Results, staging: Staging) -> list[Swap]:
    """Put the new workbook in place and, if the alerts change, keep the old ones with their run, report and workbook.

    If they do not change, the old workbook stays: an analyst may have typed verdicts into it.
    """
    new_workbook = Swap(staging.folder / WORKBOOK, results.workbook, is_table=False)
    old_alerts = parts_of(results.table("alerts"))
    if _have_same_content(old_alerts, parts_of(staging.folder / "alerts")):
        return [] if results.workbook.exists() else [new_workbook]
    if not (old_alerts or results.workbook.exists()):
        return [new_workbook]

    old_run_id = old_alerts[0].name.removesuffix(".parquet").rpartition("-")[2] if old_alerts else staging.run_id
    place = results.replaced / old_run_id
    copies = staging.folder / "kept"
    swaps = []
    for table in "alerts", "runs":
        for file in parts_of(results.table(table)):
            file.copy_to(copies / table / file.name)
        swaps.append(Swap(copies / table, place / table))
    for name, file in (REPORT, results.report), (WORKBOOK, results.workbook):
        if file.exists():
            file.copy_to(copies / name)
            swaps.append(Swap(copies / name, place / name, is_table=False))
    log.info("The alerts that this run replaces are kept in %s.", place)
    return [*swaps, new_workbook]


def _have_same_content(old: list[Location], new: list[Location]) -> bool:
    return len(old) == len(new) and all(one.read() == other.read() for one, other in zip(old, new, strict=True))
