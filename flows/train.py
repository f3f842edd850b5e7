"""The train flow."""

from odlib.model import Model
from odlib.options import FitOptions, TrainJob
from odlib.passwords import without_password
from odlib.storage import versions
from odlib.storage.staging import staging
from odlib.tables.inputs import find_input, refuse_overlap, samples
from odlib.tables.locations import Location
from odlib.tasks import training
from odlib.tasks.cluster import cluster_for
from odlib.tasks.planning import plan_partitions
from odlib.tasks.reporting import reporting_flow, summarise
from odlib.validation.rules import read_suite, rules_of


@reporting_flow("train")
def train(job: TrainJob) -> Model:
    """Train a model on a table, and save it as the folder's current version."""
    options, folder = FitOptions.within(job), Location.of(job.model)
    files = find_input(job, job.date or job.date_at())
    refuse_overlap(job.data, files, folder, versions.EXAMPLES)
    suite = job.expectations and read_suite(job.expectations)
    rules = rules_of(suite)
    with (
        staging(folder, "train") as stage,
        cluster_for(job, sum(file.size for file in files), [*samples(files), stage.mark]) as cluster,
    ):
        plan = plan_partitions(cluster, files, stage.spool, job, job.named_columns)
        layout = training.survey_table(cluster, plan, options, rules, without_password(job.data))
        filtered = training.filter_rows(cluster, plan, layout, rules, job.seed)
        intake = training.validate(filtered, plan, layout, rules)
        features = training.fit_features(cluster, filtered, layout, options)
        shards = training.build_shards(cluster, features)
        model = training.merge_and_calibrate(cluster, shards, features, intake)
        model = training.save_model(model, suite, job.model)
    summarise("train", str(folder), [f"Version {model.version} in {folder}", str(model)])
    return model


def command(job: TrainJob) -> None:
    model = train(job)
    print(f"{model}\nSaved version {model.version} in {Location.of(job.model)}")
    print(f"Report: {Location.of(job.model) / str(model.version) / versions.REPORT}")
