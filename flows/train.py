"""The train flow."""

import datetime

from prefect import flow

from odlib.model import Model
from odlib.options import FitOptions, TrainJob
from odlib.storage.staging import staging
from odlib.tables.locations import Location, list_files, without_password
from odlib.tasks import training
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_partitions
from odlib.validation.rules import read_suite, rules_of


@flow(name="odlib-train", persist_result=False)
def train(job: TrainJob) -> Model:
    """Train a model on a table, and save it as the folder's current version."""
    options, date = FitOptions.within(job), job.date or datetime.date.today()
    files = list_files(job.data, date)
    suite = job.expectations and read_suite(job.expectations)
    rules = rules_of(suite)
    with staging(Location.of(job.model), "train") as stage, cluster_for(job, sum(f.size for f in files)) as cluster:
        plan = plan_partitions(cluster, files, stage.spool, job, job.named_columns)
        layout = training.survey_table(cluster, plan, options, rules, without_password(job.data))
        filtered = training.filter_rows(cluster, plan, layout, rules, job.seed)
        intake = training.validate(filtered, plan, layout, rules)
        features = training.fit_features(cluster, filtered, layout, options)
        shards = training.build_shards(cluster, features)
        model = training.merge_and_calibrate(cluster, shards, features, intake)
        return training.save_model(model, suite, job.model)


def command(job: TrainJob) -> None:
    model = train(job)
    print(f"{model}\nSaved version {model.version} in {Location.of(job.model)}")
