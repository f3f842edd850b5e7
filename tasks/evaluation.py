"""The stages that evaluation adds to those of training."""

import datetime
from collections.abc import Sequence
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq

from odlib.errors import OdlibError
from odlib.evaluation.results import Evaluation, TableResult
from odlib.evaluation.splits import split_table
from odlib.evaluation.tables import EvaluatedTable
from odlib.evaluation.trials import run_trial, trials_of
from odlib.locations import Location
from odlib.model.methods import method_for
from odlib.options import EvaluateJob
from odlib.readers.partitions import Plan
from odlib.reports.evaluation import evaluation_report
from odlib.storage.journal import Swap, is_our_page
from odlib.storage.staging import Staging
from odlib.tables.batches import Table
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage
from odlib.tasks.training import warn_of_uneven_columns
from odlib.training.sequence import DrawnSample, Training
from odlib.training.survey import TrainingSetup
from odlib.validation.rules import Rule

REPORT = "report.html"
WRITTEN = *(f"{name}.parquet" for name in ("measures", "summary", "t_tests", "confusion", "curves")), REPORT


def check_no_foreign_files(out: Location) -> None:
    """Files of these names are an earlier evaluation's only if its report is beside them."""
    if (taken := [name for name in WRITTEN if (out / name).exists()]) and not is_our_page(out / REPORT):
        raise OdlibError(f"{out / taken[0]} is not from an earlier evaluation. Move it, or use another --out.")


def survey_table(
    training: Training, plan: Plan, table: EvaluatedTable, rules: Sequence[Rule], job: EvaluateJob, today: datetime.date
) -> tuple[Table, TrainingSetup]:
    """Also gives the rows, whose labels --rest-normal completes as it does in training."""
    warn_of_uneven_columns(plan)
    reads_text = any(method_for(options).free_text for options in job.fit_options())
    survey_of = partial(training.survey, options=table.options, rules=rules, source=table.name, free_text=reads_text)
    if not job.rest_normal:
        return plan, survey_of(plan)
    labelled, _, setup = training.survey_with_rest_normal(survey_of, plan, None, table.options, today)
    return labelled, setup


@stage("train and test folds")
def run_folds(cluster: Cluster, table: EvaluatedTable, drawn: DrawnSample, job: EvaluateJob) -> TableResult:
    on_workers = cluster.call(split_table, drawn.sample, table, drawn.setup, job)
    splits = cluster.result(on_workers)
    trials = trials_of(job.fit_options(), range(len(splits.splits)))
    finished = cluster.map(f"Evaluating {table.name}", run_trial, trials, drawn.sample, on_workers, table, drawn.setup)
    outcomes = tuple(outcome for trial in cluster.gather(finished) for outcome in trial)
    return TableResult(table.name, splits.description, drawn.setup.classes, drawn.summary, splits.rows, outcomes)


@stage("write results")
def write_results(evaluation: Evaluation, staging: Staging, out: Location) -> None:
    """Earlier results are replaced only once all the new ones are written."""
    for name, frame in evaluation.frames.items():
        with staging.writing(f"results/{name}.parquet") as stream:
            table = pa.Table.from_pandas(frame, preserve_index=False)
            # Spark before 3.3 refuses Arrow's default encoding of booleans.
            pq.write_table(table, stream, use_dictionary=False, column_encoding="PLAIN")
    (staging.folder / "results" / REPORT).write(evaluation_report(evaluation).encode())
    staging.replace([Swap(staging.folder / "results" / name, out / name, is_table=False) for name in WRITTEN])
