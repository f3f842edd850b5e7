"""The stages of training. The sample and the features stay on the workers, as futures."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

from distributed import Future

from odlib.errors import listing
from odlib.model import Model
from odlib.options import FitOptions, TableOptions
from odlib.tables.partitions import Plan
from odlib.tasks.cluster import Cluster
from odlib.tasks.stage import stage
from odlib.training import fitting, sampling, survey
from odlib.training.summary import Intake
from odlib.training.survey import Layout
from odlib.validation.rules import Rule

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Filtered:
    census: sampling.Census
    sample: Future


@stage("survey columns and classes")
def survey_table(cluster: Cluster, plan: Plan, options: TableOptions, rules: Sequence[Rule], source: str) -> Layout:
    scope = survey.scope_of(plan, options, rules, source)
    if uneven := plan.uneven_names():
        log.warning("Left out columns that only some files have: %s.", listing(uneven))
    surveys = cluster.map("Surveying", survey.survey_part, plan.parts, scope, rows=[part.rows for part in plan.parts])
    return cluster.done(survey.settle, surveys, scope, options).result()


@stage("filter rows")
def filter_rows(cluster: Cluster, plan: Plan, layout: Layout, rules: Sequence[Rule], seed: int) -> Filtered:
    rows = [part.rows for part in plan.parts]
    sifted = cluster.map("Filtering", sampling.sift_part, plan.parts, layout, rules, seed, rows=rows)
    return Filtered(cluster.done(sampling.census_of, sifted).result(), cluster.done(sampling.sample_of, sifted))


@stage("validate")
def validate(filtered: Filtered, plan: Plan, layout: Layout, rules: Sequence[Rule]) -> Intake:
    return sampling.check_table(filtered.census, layout, rules, plan.names())


@stage("fit features")
def fit_features(cluster: Cluster, filtered: Filtered, layout: Layout, options: FitOptions) -> Future:
    return cluster.map("Fitting features", fitting.fit_features, [filtered.sample], layout, options)[0]


@stage("build shards")
def build_shards(cluster: Cluster, features: Future) -> list[Future]:
    return cluster.map(
        "Building shards", fitting.run_job, cluster.done(fitting.detector_jobs, features).result(), features
    )


@stage("merge and calibrate")
def merge_and_calibrate(cluster: Cluster, shards: list[Future], features: Future, intake: Intake) -> Model:
    return cluster.done(fitting.merge, shards, features, intake).result()


@stage("save model")
def save_model(model: Model, suite: str | None, folder: str) -> Model:
    model = replace(model, user_suite=suite)
    return replace(model, version=model.save(folder))
