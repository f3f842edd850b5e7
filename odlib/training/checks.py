"""Whether a training table is fit to learn from."""

from collections.abc import Sequence

import numpy as np

from odlib.errors import OdlibError
from odlib.model.summary import TrainingSummary
from odlib.options import ScoreJob, TableOptions
from odlib.training.sampling import ClassCounts
from odlib.training.survey import TrainingSetup
from odlib.validation.contract import check_user_suite
from odlib.validation.learned_rules import learn_rules
from odlib.validation.rules import Rule


def check_entity_options(options: TableOptions, has_history: bool) -> None:
    if has_history and not (options.entity and options.time):
        raise OdlibError("--history gives the earlier rows of entities, so it needs --entity and --time.")
    if options.entity and options.label_delay is not None and options.time is None:
        raise OdlibError("With --entity, --label-delay needs --time: the column that says when each row happened.")


def check_table(
    class_counts: ClassCounts, setup: TrainingSetup, rules: Sequence[Rule], columns: Sequence[str]
) -> TrainingSummary:
    """The account of a training table. Stops if it breaks a critical rule, or too little of it is left."""
    _require_enough_rows(class_counts, setup)
    stats = class_counts.validation_stats
    results = check_user_suite(stats, setup.schema, rules, columns)
    if refusals := [str(result) for result in results if result.effect == "refusal"]:
        raise OdlibError(f"The training table breaks its suite: {'; '.join(refusals)}.")

    warnings = [*setup.warnings, *(str(result) for result in results if result.effect == "warning")]
    rejected_share = stats.rejected / stats.read
    if rejected_share > ScoreJob.model_fields["max_rejected"].default:
        warnings.append(f"{rejected_share:.0%} of the rows were rejected. A night like this table would be refused.")
    read = class_counts.read.tolist()
    lost = (class_counts.read - class_counts.kept).tolist()
    return TrainingSummary(
        read=stats.read,
        rejected=dict(stats.causes.most_common()),
        by_class={name: (read[code], lost[code]) for code, name in enumerate(setup.classes.names)},
        warnings=tuple(warnings),
        empty=tuple(np.ravel(stats.empty).tolist()),
        learned_rules=learn_rules(stats.sample, setup.schema),
    )


def _require_enough_rows(class_counts: ClassCounts, setup: TrainingSetup) -> None:
    kept = class_counts.kept.sum()
    if kept < 2:
        raise _too_little_left(f"Too few rows to learn from ({kept} of {class_counts.read.sum():,}) are", class_counts)
    if not setup.classes.has_outliers:
        return
    is_outlier = np.array(setup.classes.outlier, bool)
    kept_by_class = class_counts.kept[:-1]  # the last count is of unlabelled rows
    if not kept_by_class[is_outlier].any():
        raise _too_little_left("No labelled outlier is", class_counts)
    if not kept_by_class[~is_outlier].any():
        raise _too_little_left("No labelled normal row is", class_counts)
    if kept_by_class[~is_outlier].max() < 2:
        raise OdlibError("Each normal class has a single row. Label more normal rows, or train without --label.")


def _too_little_left(subject: str, class_counts: ClassCounts) -> OdlibError:
    commonest = class_counts.validation_stats.causes.most_common(3)
    causes = "; ".join(f"{cause} ({rows:,} rows)" for cause, rows in commonest)
    remedy = f" Rejected for: {causes}. Mend them, or use --exclude or --missing keep." if causes else ""
    return OdlibError(f"{subject} left after filtering.{remedy}")
