"""The evaluate flow."""

import datetime

from odlib.evaluation.results import Evaluation
from odlib.evaluation.tables import evaluated_tables
from odlib.evaluation.trials import check_methods
from odlib.locations import Location
from odlib.options import EvaluateJob
from odlib.readers.files import list_files
from odlib.readers.inputs import files_to_probe, refuse_overlap, unchanged_input
from odlib.storage.staging import staging_folder
from odlib.tasks.cluster import cluster_for
from odlib.tasks.evaluation import WRITTEN, check_no_foreign_files, run_folds, survey_table, write_results
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.tasks.training import training_on
from odlib.validation.rules import read_suite, rules_of


@reporting_flow("evaluate")
def evaluate(job: EvaluateJob) -> Evaluation:
    """Compare methods on labelled tables, and write the measures and a report.

    Parameters
    ----------
    job : odlib.options.EvaluateJob
        The options of `odlib evaluate`.

    Returns
    -------
    Evaluation
        Print it for the ranked table. Its `summary`, `measures` and `t_tests` are DataFrames.
    """
    check_methods(job)
    out = Location.from_url(job.out)
    date = job.date or datetime.date.today()
    inputs = [list_files(data, date) for data in job.data]
    rules = rules_of(job.expectations and read_suite(job.expectations))
    for data, files in zip(job.data, inputs, strict=True):
        refuse_overlap(data, files, out, WRITTEN)
    size = sum(file.size for files in inputs for file in files)
    needs = [location for files in inputs for location in files_to_probe(files)]
    with staging_folder(out, "evaluate") as staging, cluster_for(job, size, needs, staging) as cluster:
        check_no_foreign_files(out)
        plans = [
            plan_partitions(cluster, files, staging.spool / str(n), job, job.named_columns)
            for n, files in enumerate(inputs)
        ]
        tables = evaluated_tables(job, [plan.names(implied=True) for plan in plans])
        training = training_on(cluster, staging)
        # Every table is surveyed first, so that a mistake in the last one shows before the long work on the first.
        surveyed = [survey_table(training, *each, rules, job, date) for each in zip(plans, tables, strict=True)]
        results = []
        for data, files, table, (rows, setup) in zip(job.data, inputs, tables, surveyed, strict=True):
            with unchanged_input(data, date, files):
                drawn = training.draw_sample(rows, setup, rules, job.seed, table.context_columns(setup.schema))
                drawn = training.add_entity_features(rows, drawn, table.entity_options(job))
            results.append(run_folds(cluster, table, drawn, job))
        evaluation = Evaluation(job, tuple(results))
        write_results(evaluation, staging, out)
    summarise("evaluate", str(out), [str(evaluation)])
    return evaluation
