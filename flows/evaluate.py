"""The evaluate flow."""

import datetime
from itertools import chain

from odlib.evaluation.results import Evaluation
from odlib.evaluation.tables import evaluated_tables
from odlib.evaluation.trials import check_methods
from odlib.locations import Location
from odlib.options import EvaluateJob
from odlib.readers.files import list_files
from odlib.readers.inputs import refuse_overlap, samples
from odlib.storage.staging import staging_folder
from odlib.tasks.cluster import cluster_for
from odlib.tasks.evaluation import WRITTEN, check_no_foreign_files, run_folds, write_results
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.tasks.training import training_on, warn_of_uneven_columns
from odlib.validation.rules import read_suite, rules_of


@reporting_flow("evaluate")
def evaluate(job: EvaluateJob) -> Evaluation:
    """Compare methods on labelled tables, and write the measures and a report."""
    check_methods(job)
    out, date = Location.from_url(job.out), job.date or datetime.date.today()
    tables = [list_files(data, date) for data in job.data]
    rules = rules_of(job.expectations and read_suite(job.expectations))
    for data, files in zip(job.data, tables, strict=True):
        refuse_overlap(data, files, out, WRITTEN)
    size, needs = sum(file.size for files in tables for file in files), [*chain(*map(samples, tables))]
    with staging_folder(out, "evaluate") as staging, cluster_for(job, size, [*needs, staging.mark]) as cluster:
        check_no_foreign_files(out)
        plans = [
            plan_partitions(cluster, files, staging.spool / str(n), job, job.named_columns)
            for n, files in enumerate(tables)
        ]
        subjects = evaluated_tables(job, [plan.names(implied=True) for plan in plans])
        for plan in plans:
            warn_of_uneven_columns(plan)
        training = training_on(cluster)
        # Every table is surveyed first, so that a mistake in the last one shows before the long work on the first.
        setups = [
            training.survey(plan, subject.options, rules, subject.name)
            for plan, subject in zip(plans, subjects, strict=True)
        ]
        results = []
        for plan, subject, setup in zip(plans, subjects, setups, strict=True):
            sample, training_summary = training.draw_sample(plan, subject.carrying_split(setup), rules, job.seed)
            results.append(run_folds(cluster, subject, sample, setup, training_summary, job))
        evaluation = Evaluation(job, tuple(results))
        write_results(evaluation, staging, out)
    summarise("evaluate", str(out), [str(evaluation)])
    return evaluation
