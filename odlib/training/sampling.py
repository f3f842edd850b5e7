"""The second pass over a training table: filter and validate every row, and keep a bounded sample of the rest."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.errors import OdlibError
from odlib.options import ScoreJob
from odlib.parts import UNLABELLED
from odlib.tables.batches import Part
from odlib.tables.schema import Rows
from odlib.training.summary import Intake
from odlib.training.survey import Layout, lots
from odlib.validation.contract import judge
from odlib.validation.evidence import Evidence
from odlib.validation.rules import Rule
from odlib.validation.screening import screen


@dataclass(frozen=True)
class Census:
    """What became of the rows. The arrays count each class, and last the unlabelled rows."""

    evidence: Evidence
    read: np.ndarray
    kept: np.ndarray

    def __add__(self, other: "Census") -> "Census":
        return Census(self.evidence + other.evidence, self.read + other.read, self.kept + other.kept)


@dataclass(frozen=True)
class Sample:
    rows: Rows
    y: np.ndarray  # a class, or UNLABELLED
    weights: np.ndarray  # how many of the table's kept rows each stands for

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.rows[rows], self.y[rows], self.weights[rows])


@dataclass(frozen=True)
class Sifted:
    rows: tuple[Rows, ...]
    y: tuple[np.ndarray, ...]
    census: Census


def sift_part(part: Part, layout: Layout, rules: Sequence[Rule], seed: int) -> Sifted:
    schema, strata = layout.schema, len(layout.rates)
    census = Census(Evidence(), np.zeros(strata, int), np.zeros(strata, int))
    rows, labels = [], []
    for screened in screen(part, schema, rules, schema.label):
        batch = screened.batch
        y = (
            np.full(batch.size, UNLABELLED)
            if schema.label is None
            else layout.classes.codes(batch.column(schema.label))
        )
        kept = slice(None) if screened.kept is None else screened.kept
        counts = (np.bincount(each % strata, minlength=strata) for each in (y, y[kept]))
        census += Census(screened.evidence(schema), *counts)
        drawn = np.flatnonzero((lots(batch.position, batch.size, seed + 1) < layout.rates[y])[kept])
        rows.append(screened.rows[drawn])
        labels.append(y[kept][drawn])
    return Sifted(tuple(rows), tuple(labels), census)


def census_of(parts: Sequence[Sifted]) -> Census:
    return sum((part.census for part in parts[1:]), parts[0].census)


def sample_of(parts: Sequence[Sifted]) -> Sample:
    y = np.concatenate([y for part in parts for y in part.y]).astype(np.int32)
    kept = census_of(parts).kept
    weights = kept[y] / np.bincount(y % len(kept), minlength=len(kept))[y]
    return Sample(Rows.join([rows for part in parts for rows in part.rows]), y, weights)


def check_table(census: Census, layout: Layout, rules: Sequence[Rule], columns: Sequence[str]) -> Intake:
    """The account of a training table. Stops if it breaks a critical rule, or too little of it is left."""
    outlier = np.array(layout.classes.outlier, bool)
    sides = {"outlier": outlier, "normal row": ~outlier} if len(outlier) else {}
    lost = [f"No labelled {name} is" for name, side in sides.items() if not census.kept[:-1][side].sum()]
    if census.kept.sum() < 2:
        lost = [f"Too few rows to learn from ({census.kept.sum()} of {census.read.sum():,}) are"]
    if lost:
        causes = "; ".join(f"{cause} ({rows:,} rows)" for cause, rows in census.evidence.causes.most_common(3))
        remedy = f" Rejected for: {causes}. Mend them, or use --exclude or --missing keep." if causes else ""
        raise OdlibError(f"{lost[0]} left after filtering.{remedy}")
    if len(outlier) and census.kept[:-1][~outlier].max() < 2:
        raise OdlibError("Each normal class has a single row. Label more normal rows, or train without --label.")
    findings = judge(census.evidence, layout.schema, rules, columns)
    if critical := [finding for finding in findings if finding.critical]:
        raise OdlibError(f"The training table breaks its suite: {'; '.join(map(str, critical))}.")
    warnings = list(map(str, findings))
    if (share := census.evidence.rejected / census.evidence.read) > ScoreJob.model_fields["max_rejected"].default:
        warnings.append(f"{share:.0%} of the rows were rejected. A night like this table would be refused.")
    counts = zip(layout.classes.names, census.read.tolist(), (census.read - census.kept).tolist(), strict=False)
    by_class = {name: (read, lost) for name, read, lost in counts}
    causes_found, empty = dict(census.evidence.causes.most_common()), np.ravel(census.evidence.empty).tolist()
    return Intake(census.evidence.read, causes_found, by_class, tuple(warnings), tuple(empty))
