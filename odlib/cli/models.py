"""`odlib models`."""

import math
from typing import Any

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import ModelsJob
from odlib.storage import versions

_HELD_OUT = {
    "average_precision": "AP",
    "roc_auc": "ROC-AUC",
    "precision": "precision",
    "recall": "recall",
    "flagged_share": "flagged",
}
_REAL = {"average_precision": "real AP", "precision": "real precision", "recall": "real recall"}
_HEADINGS = ["", "version", "method", "rows read", *_HELD_OUT.values(), "nights", *_REAL.values(), "made by", "parent"]


def command(job: ModelsJob) -> None:
    folder = Location.from_url(job.model)
    names = versions.names(folder)
    if not names:
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    if job.use is not None:
        from odlib.api import load

        load(job.model, job.use)  # a damaged version must not become the current one
        versions.use(folder, job.use)
    if job.release:
        versions.release(folder)

    current = versions.current(folder)
    real = versions.real_performance(folder)
    rows = [_HEADINGS]
    notes = []
    for name in names:
        try:
            parts = versions.read_plain_parts(folder / name)
            lineage = _lineage(parts)
            cells = [*_trained(parts, lineage), *_real(real.get(name)), lineage["made_by"], lineage["parent"] or "-"]
        except ValueError, KeyError, TypeError, AttributeError:
            lineage = {}
            cells = ["unreadable"] + ["-"] * (len(_HEADINGS) - 3)
        rows.append(["*" if name == current else "", name, *cells])
        if lineage.get("held_back"):
            notes.append(f"Training did not make {name} current: {lineage['held_back']}.")
    _print_table(rows)
    print(*notes, _legend(current in names, versions.is_pinned(folder)), sep="\n")


def _legend(has_current: bool, is_pinned: bool) -> str:
    if not has_current:
        return "None is in use. Pick one with --use."
    held = " and stays so until --release" if is_pinned else ""
    return f"* is in use{held}. The first measures are on held-out rows, and the real ones on nights with late labels."


def _print_table(rows: list[list[str]]) -> None:
    columns = zip(*rows, strict=True)
    widths = [max(map(len, column)) for column in columns]
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(padded).rstrip())


def _lineage(parts: dict[str, Any]) -> dict[str, Any]:
    """Format 1 kept none. Its `reviews` are among the plain parts only if there are none."""
    if record := parts.get("lineage"):
        return record.fields
    return {"made_by": "train" if "reviews" in parts else "learn", "parent": None}


def _trained(parts: dict[str, Any], lineage: dict[str, Any]) -> list[str]:
    """No rows were held out from learning, and the figures of training are not a learned version's own."""
    method = parts["options"].get("method", "auto")
    if lineage["made_by"] == "learn":
        return [method] + ["-"] * (1 + len(_HELD_OUT))
    quality = parts["quality"].fields
    return [method, f"{parts['training_summary'].fields['read']:,}", *(_measure(quality[name]) for name in _HELD_OUT)]


def _real(figures: dict[str, Any] | None) -> list[str]:
    if not figures:
        return ["-"] * (1 + len(_REAL))
    return [str(figures["nights"]), *(_measure(figures[name]) for name in _REAL)]


def _measure(value: float | None) -> str:
    return "-" if value is None or math.isnan(value) else f"{value:.4f}"
