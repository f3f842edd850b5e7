"""The tables under evaluation: their names and their options."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from odlib.errors import OdlibError
from odlib.options import EvaluateJob, TableOptions
from odlib.passwords import without_password
from odlib.tables.names import positions, require
from odlib.tables.schema import Column, Schema
from odlib.training.checks import check_entity_options
from odlib.training.hold_out import context_columns

_COLUMN_OPTIONS = ("entity", "id", "exclude", "number", "category", "timestamp")


@dataclass(frozen=True)
class EvaluatedTable:
    name: str
    options: TableOptions  # naming only the columns that this table has
    split: str | None

    def entity_options(self, job: EvaluateJob) -> TableOptions:
        """Labels that are hidden from training make no features either."""
        if job.unsupervised:
            return TableOptions.from_options(self.options, label=None, normal=(), label_delay=None)
        return self.options

    def context_columns(self, schema: Schema) -> tuple[Column, ...]:
        """The columns to sample beside the features."""
        columns = tuple(column for column in context_columns(schema, self.options) if column.name != self.split)
        return columns if self.split is None else (*columns, Column(self.split, "category"))


def evaluated_tables(job: EvaluateJob, columns: Sequence[tuple[str, ...]]) -> list[EvaluatedTable]:
    """One for each DATA, given its columns. Apart from the label, a named column need be in only one of the tables."""
    splits = () if job.split is None else (job.split,)
    for name in (*job.named_columns, *splits):
        if not any(positions((name,), present) for present in columns):
            require((name,), columns[0], without_password(job.data[0]))
    tables = []
    for name, present in zip(_short_names(job.data), columns, strict=True):
        own: dict[str, Any] = {option: tuple(positions(getattr(job, option), present)) for option in _COLUMN_OPTIONS}
        split = tuple(present[n] for n in positions(splits, present).values())
        own["exclude"] += split
        if job.time is not None and not positions((job.time,), present):
            own |= {"time": None, "label_delay": None}
        options = TableOptions.from_options(job, **own)
        check_entity_options(options, has_history=False)
        tables.append(EvaluatedTable(name, options, split[0] if split else None))
    return tables


def _short_names(sources: Sequence[str]) -> list[str]:
    """Each file's stem, unless it is a pattern or another table has it too."""
    whole = [without_password(source) for source in sources]
    if len(set(whole)) < len(whole):
        raise OdlibError("A table is named twice. Name each once: the t-tests take the tables as independent.")
    stems = [PurePosixPath(name).name.split(".")[0] for name in whole]
    names = []
    for stem, name in zip(stems, whole, strict=True):
        usable = stem and stems.count(stem) == 1 and not set(stem) & set("*?[{")
        names.append(stem if usable else name)
    return names
