"""The evaluate flow."""

import datetime

from odlib.evaluation.results import Evaluation
from odlib.evaluation.tables import evaluated_tables
from odlib.evaluation.trials import check_methods
from odlib.locations import Location
from odlib.model.methods import method_for
from odlib.options import EvaluateJob
from odlib.readers.files import list_files
from odlib.readers.inputs import files_to_probe, refuse_overlap, unchanged_input
from odlib.storage.staging import staging_folder
from odlib.tasks.cluster import cluster_for
from odlib.tasks.evaluation import WRITTEN, check_no_foreign_files, run_folds, write_results
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.tasks.training import training_on, warn_of_uneven_columns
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
        setups = []
        reads_text = any(method_for(options).free_text for options in job.fit_options())
        for plan, table in zip(plans, tables, strict=True):
            warn_of_uneven_columns(plan)
            setups.append(training.survey(plan, table.options, rules, table.name, free_text=reads_text))
        results = []
        for data, files, plan, table, setup in zip(job.data, inputs, plans, tables, setups, strict=True):
            with unchanged_input(data, date, files):
                drawn = training.draw_sample(plan, setup, rules, job.seed, table.context_columns(setup.schema))
                drawn = training.add_entity_features(plan, drawn, table.entity_options(job))
            results.append(run_folds(cluster, table, drawn, job))
        evaluation = Evaluation(job, tuple(results))
        write_results(evaluation, staging, out)
    summarise("evaluate", str(out), [str(evaluation)])
    return evaluation
