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
    if not (names := versions.names(folder)):
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    if job.use is not None:
        from odlib.api import load

        load(job.model, job.use)  # a damaged version must not become the current one
        versions.use(folder, job.use)
    current = (folder / "current").read().strip() if (folder / "current").exists() else None
    rows = [["", "version", "method", "rows read", *_MEASURES.values()]]
    rows += [["*" if name.encode() == current else "", name, *_described(folder / name)] for name in names]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
    in_use = any(row[0] for row in rows)
    print("* is in use. The measures are on held-out rows." if in_use else "None is in use. Pick one with --use.")


def _described(version: Location) -> list[str]:
    try:
        parts = versions.read_plain_parts(version)
        method = parts["options"].get("method", "auto")
        rows_read = parts["training_summary"].fields["read"]
        quality = parts["quality"].fields
        return [method, f"{rows_read:,}", *(_measure(quality[name]) for name in _MEASURES)]
    except (ValueError, KeyError, TypeError, AttributeError):
        return ["unreadable", *"-" * (len(_MEASURES) + 1)]


def _measure(value: float) -> str:
    return "-" if math.isnan(value) else f"{value:.4f}"
