"""`odlib models`."""

import math

from odlib.errors import OdlibError
from odlib.locations import Location
from odlib.options import ModelsJob
from odlib.storage import versions

_MEASURES = {
    "average_precision": "avg precision",
    "roc_auc": "ROC-AUC",
    "precision": "precision",
    "recall": "recall",
    "flagged_share": "flagged",
}


def command(job: ModelsJob) -> None:
    folder = Location.from_url(job.model)
    names = versions.names(folder)
    if not names:
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    if job.use is not None:
        from odlib.api import load

        load(job.model, job.use)  # a damaged version must not become the current one
        versions.use(folder, job.use)

    pointer = folder / "current"
    current = pointer.read().decode(errors="replace").strip() if pointer.exists() else None
    rows = [["", "version", "method", "rows read", *_MEASURES.values()]]
    for name in names:
        mark = "*" if name == current else ""
        rows.append([mark, name, *_described(folder / name)])
    _print_table(rows)
    if current in names:
        print("* is in use. The measures are on held-out rows.")
    else:
        print("None is in use. Pick one with --use.")


def _print_table(rows: list[list[str]]) -> None:
    columns = zip(*rows, strict=True)
    widths = [max(map(len, column)) for column in columns]
    for row in rows:
        padded = [cell.ljust(width) for cell, width in zip(row, widths, strict=True)]
        print("  ".join(padded).rstrip())


def _described(version: Location) -> list[str]:
    try:
        parts = versions.read_plain_parts(version)
        method = parts["options"].get("method", "auto")
        rows_read = parts["training_summary"].fields["read"]
        quality = parts["quality"].fields
        measures = [_measure(quality[name]) for name in _MEASURES]
        return [method, f"{rows_read:,}", *measures]
    except (ValueError, KeyError, TypeError, AttributeError):
        return ["unreadable", "-"] + ["-"] * len(_MEASURES)


def _measure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"
