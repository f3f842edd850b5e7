"""Whether a training table is fit to learn from."""

from collections.abc import Sequence

import numpy as np

from odlib.errors import OdlibError
from odlib.model.summary import TrainingSummary
from odlib.options import ScoreJob
from odlib.training.sampling import ClassCounts
from odlib.training.survey import TrainingSetup
from odlib.validation.contract import check_table_rules
from odlib.validation.rules import Rule


def check_table(
    class_counts: ClassCounts, setup: TrainingSetup, rules: Sequence[Rule], columns: Sequence[str]
) -> TrainingSummary:
    """The account of a training table. Stops if it breaks a critical rule, or too little of it is left."""
    outlier = np.array(setup.classes.outlier, bool)
    sides = {"outlier": outlier, "normal row": ~outlier} if len(outlier) else {}
    lost = [f"No labelled {name} is" for name, side in sides.items() if not class_counts.kept[:-1][side].sum()]
    if class_counts.kept.sum() < 2:
        lost = [f"Too few rows to learn from ({class_counts.kept.sum()} of {class_counts.read.sum():,}) are"]
    if lost:
        causes = "; ".join(
            f"{cause} ({rows:,} rows)" for cause, rows in class_counts.validation_stats.causes.most_common(3)
        )
        remedy = f" Rejected for: {causes}. Mend them, or use --exclude or --missing keep." if causes else ""
        raise OdlibError(f"{lost[0]} left after filtering.{remedy}")
    if len(outlier) and class_counts.kept[:-1][~outlier].max() < 2:
        raise OdlibError("Each normal class has a single row. Label more normal rows, or train without --label.")
    findings = check_table_rules(class_counts.validation_stats, setup.schema, rules, columns)
    if critical := [finding for finding in findings if finding.critical]:
        raise OdlibError(f"The training table breaks its suite: {'; '.join(map(str, critical))}.")
    warnings = [*setup.warnings, *map(str, findings)]
    if (share := class_counts.validation_stats.rejected / class_counts.validation_stats.read) > ScoreJob.model_fields[
        "max_rejected"
    ].default:
        warnings.append(f"{share:.0%} of the rows were rejected. A night like this table would be refused.")
    counts = zip(
        setup.classes.names, class_counts.read.tolist(), (class_counts.read - class_counts.kept).tolist(), strict=False
    )
    by_class = {name: (read, lost) for name, read, lost in counts}
    causes_found, empty = (
        dict(class_counts.validation_stats.causes.most_common()),
        np.ravel(class_counts.validation_stats.empty).tolist(),
    )
    return TrainingSummary(class_counts.validation_stats.read, causes_found, by_class, tuple(warnings), tuple(empty))
