"""The stages of training, in their order. The train flow, `odlib.fit` and `odlib evaluate` all run them from here."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from odlib.model.fitted import FittedModel
from odlib.model.methods import method_for
from odlib.model.persistence import PreviousVersion
from odlib.model.summary import TrainingSummary
from odlib.options import FitOptions, TableOptions
from odlib.storage.staging import Staging
from odlib.tables.batches import Table
from odlib.tables.schema import Column, Schema
from odlib.training import fitting, sampling, survey
from odlib.training.checks import check_entity_options, check_table
from odlib.training.entities import EntityStage
from odlib.training.entity_key import with_keys_as_categories
from odlib.training.hold_out import context_columns
from odlib.training.sampling import ClassCounts
from odlib.training.survey import TrainingSetup
from odlib.training.time_column import without_time_feature
from odlib.validation.rules import Rule, rules_of
from odlib.workers import Handle, Workers

StageRunner = Callable[[str, Callable[[], Any]], Any]


def _run_directly(name: str, work: Callable[[], Any]) -> Any:
    return work()


@dataclass(frozen=True)
class DrawnSample:
    sample: Handle
    setup: TrainingSetup  # with any role that the labels changed
    summary: TrainingSummary


@dataclass(frozen=True)
class Training:
    """The sample and the features stay on the workers. Only summaries and the finished model come back."""

    workers: Workers
    stage: StageRunner = _run_directly  # the flows run each stage as a Prefect task
    staging: Staging | None = None  # for the files that entities need. Without one they are kept in memory

    def run(
        self,
        table: Table,
        options: FitOptions,
        user_suite: str | None,
        source: str,
        previous: PreviousVersion,
        history: Table | None = None,
    ) -> FittedModel:
        """`source` names the table in messages."""
        options = previous.completing(options, table.names(implied=True))
        check_entity_options(options, has_history=history is not None)
        table_options = TableOptions.from_options(options, missing=options.missing or method_for(options).missing)
        rules = rules_of(user_suite)
        setup = self.survey(table, table_options, rules, source, previous.schema, method_for(options).free_text)
        drawn = self.draw_sample(table, setup, rules, options.seed, context_columns(setup.schema, options))
        drawn = self.add_entity_features(table, drawn, options, history)
        features = self.fit_features(drawn.sample, drawn.setup, options)
        model = self.fit_detector(features, drawn.summary)
        return replace(model, user_suite=user_suite, history=drawn.setup.history)

    def survey(
        self,
        table: Table,
        options: TableOptions,
        rules: Sequence[Rule],
        source: str,
        previous: Schema | None = None,
        free_text: bool = True,
    ) -> TrainingSetup:
        def survey_table() -> TrainingSetup:
            scope = survey.scope_of(table, options, rules, source)
            surveys = self._on_parts("Surveying", survey.survey_part, table, scope)
            setup = self._fetch(survey.setup_from_surveys, surveys, scope, options, previous, free_text)
            return replace(setup, schema=without_time_feature(setup.schema, options))

        return self.stage("survey columns and classes", survey_table)

    def draw_sample(
        self, table: Table, setup: TrainingSetup, rules: Sequence[Rule], seed: int, context: Sequence[Column]
    ) -> DrawnSample:
        def read(setup: TrainingSetup) -> tuple[Handle, ClassCounts]:
            parts = self._on_parts("Filtering", sampling.sample_part, table, setup, rules, seed, context)
            return self.workers.call(sampling.join_samples, parts), self._fetch(sampling.total_counts, parts)

        def filter_table() -> tuple[TrainingSetup, Handle, ClassCounts]:
            sample, counts = read(setup)
            schema = self._fetch(with_keys_as_categories, sample, setup) if setup.classes.names else setup.schema
            if schema == setup.schema:
                return setup, sample, counts
            with_keys = replace(setup, schema=schema)
            return with_keys, *read(with_keys)

        final_setup, sample, counts = self.stage("filter rows", filter_table)
        summary = self.stage("validate", lambda: check_table(counts, final_setup, rules, table.names()))
        return DrawnSample(sample, final_setup, summary)

    def add_entity_features(
        self, table: Table, drawn: DrawnSample, options: TableOptions, history: Table | None = None
    ) -> DrawnSample:
        if not options.entity:
            return drawn
        entities = EntityStage(self.workers, self.staging, table, drawn.sample, drawn.setup, options)
        if options.time is None:
            sample, setup = self.stage("compare with peers", entities.compare_with_peers)
        else:
            sample, setup = self.stage("look back on entities", lambda: entities.look_back(history))
        warnings = tuple(dict.fromkeys([*drawn.summary.warnings, *setup.warnings]))
        return DrawnSample(sample, setup, replace(drawn.summary, warnings=warnings))

    def fit_features(self, sample: Handle, setup: TrainingSetup, options: FitOptions) -> Handle:
        return self.stage("fit features", lambda: self.workers.call(fitting.fit_features, sample, setup, options))

    def fit_detector(self, features: Handle, summary: TrainingSummary) -> FittedModel:
        def build_shards() -> list[Handle]:
            jobs = self._fetch(fitting.detector_jobs, features)
            return self.workers.map("Building shards", fitting.run_job, jobs, features)

        shards = self.stage("build shards", build_shards)
        return self.stage("merge and calibrate", lambda: self._fetch(fitting.merge, shards, features, summary))

    def _on_parts(self, title: str, function: Callable[..., Any], table: Table, *shared: Any) -> list[Handle]:
        return self.workers.map(title, function, table.parts, *shared, rows=[part.rows for part in table.parts])

    def _fetch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.workers.result(self.workers.call(function, *arguments))
