"""The evaluate flow."""

import datetime
from itertools import chain

from odlib.evaluation.results import Evaluation
from odlib.evaluation.subjects import subjects_of
from odlib.options import EvaluateJob
from odlib.storage.staging import staging
from odlib.tables.inputs import refuse_overlap, samples
from odlib.tables.locations import Location, list_files
from odlib.tasks import training
from odlib.tasks.cluster import cluster_for
from odlib.tasks.evaluation import REPORT, WRITTEN, refuse_strangers, run_folds, write_results
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.validation.rules import read_suite, rules_of


@reporting_flow("evaluate")
def evaluate(job: EvaluateJob) -> Evaluation:
    """Compare methods on labelled tables, and write the measures and a report."""
    out, date = Location.of(job.out), job.date or datetime.date.today()
    tables = [list_files(data, date) for data in job.data]
    rules = rules_of(job.expectations and read_suite(job.expectations))
    for data, files in zip(job.data, tables, strict=True):
        refuse_overlap(data, files, out, WRITTEN)
    size, needs = sum(file.size for files in tables for file in files), [*chain(*map(samples, tables))]
    with staging(out, "evaluate") as stage, cluster_for(job, size, [*needs, stage.mark]) as cluster:
        refuse_strangers(out)
        plans = [
            plan_partitions(cluster, files, stage.spool / str(n), job, job.named_columns)
            for n, files in enumerate(tables)
        ]
        subjects = subjects_of(job, [plan.names(implied=True) for plan in plans])
        # Every table is surveyed first, so that a mistake in the last one shows before the long work on the first.
        layouts = [
            training.survey_table(cluster, plan, subject.options, rules, subject.name)
            for plan, subject in zip(plans, subjects, strict=True)
        ]
        results = []
        for plan, subject, layout in zip(plans, subjects, layouts, strict=True):
            filtered = training.filter_rows(cluster, plan, subject.carrying_split(layout), rules, job.seed)
            intake = training.validate(filtered, plan, subject.carrying_split(layout), rules)
            results.append(run_folds(cluster, subject, filtered.sample, layout, intake, job))
        evaluation = Evaluation(job, tuple(results))
        write_results(evaluation, stage, out)
    summarise("evaluate", str(out), [str(evaluation)])
    return evaluation


def command(job: EvaluateJob) -> None:
    print(f"{evaluate(job)}\nReport: {Location.of(job.out) / REPORT}")
