"""`odlib models`."""

import json
from typing import Any

from odlib.errors import OdlibError
from odlib.options import ModelsJob
from odlib.storage import versions
from odlib.tables.locations import Location

_MEASURES = {
    "average_precision": "avg precision",
    "roc_auc": "ROC-AUC",
    "precision": "precision",
    "recall": "recall",
    "flagged_share": "flagged",
}


def command(job: ModelsJob) -> None:
    folder = Location.of(job.model)
    if not (names := versions.names(folder)):
        raise OdlibError(f"There is no model in {folder}. Check the path, or make one with `odlib train`.")
    if job.use is not None:
        from odlib.model import load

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
    """From the manifest alone, which spares loading every version's arrays."""
    try:
        parts = json.loads((version / versions.MANIFEST).read())["parts"]
        method, quality = parts["options"]["mapping"].get("method", "auto"), parts["quality"]["fields"]
        return [method, f"{parts['intake']['fields']['read']:,}", *(_measure(quality[name]) for name in _MEASURES)]
    except (ValueError, KeyError, TypeError):
        return ["unreadable", *"-" * (len(_MEASURES) + 1)]


def _measure(stored: Any) -> str:
    return f"{stored:.4f}" if isinstance(stored, int | float) else "-"
