"""The stages of training, in their order. The train flow, `odlib.fit` and `odlib evaluate` all run them from here."""

import datetime
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from odlib.model.fitted import FittedModel
from odlib.model.lineage import Lineage
from odlib.model.methods import method_for
from odlib.model.persistence import PreviousVersion
from odlib.model.summary import TrainingSummary
from odlib.options import FitOptions, TableOptions
from odlib.scoring.amounts import amount_column
from odlib.storage.staging import Staging
from odlib.tables.batches import Table
from odlib.tables.names import require
from odlib.tables.schema import Column, Schema
from odlib.training import fitting, promotion, sampling, survey
from odlib.training.carried_reviews import carry_over
from odlib.training.checks import check_entity_options, check_table
from odlib.training.entities import EntityStage
from odlib.training.entity_key import with_keys_as_categories
from odlib.training.hold_out import context_columns
from odlib.training.labelled_table import LabelledTable, RestNormal, count_labels, has_column
from odlib.training.later_nights import for_later_nights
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
        today: datetime.date | None = None,
    ) -> FittedModel:
        """`source` names the table in messages. By `today`, --rest-normal tells a row's age."""
        options = previous.completing(options, table.names(implied=True))
        check_entity_options(options, has_history=history is not None)
        table_options = TableOptions.from_options(options, missing=options.missing or method_for(options).missing)
        rules = rules_of(user_suite)

        def survey_of(table: Table) -> TrainingSetup:
            return self.survey(table, table_options, rules, source, previous.schema, method_for(options).free_text)

        if options.rest_normal and options.label is not None:
            table, history, setup = self.survey_with_rest_normal(survey_of, table, history, options, today)
        else:
            setup = survey_of(table)
        if setup.classes.names and not setup.classes.has_outliers:
            # It is trained as a table that is all normal. Rows with no label may not be, so they are left out.
            options = FitOptions.from_options(options, label=None, normal=(), rest_normal=True)
            setup = replace(setup, rates=np.append(setup.rates[:-1], 0))
        if options.amount:
            amount_column(setup.schema, options.amount)  # a column of text must fail now, and not at night
        drawn = self.draw_sample(table, setup, rules, options.seed, context_columns(setup.schema, options))
        drawn = self.add_entity_features(table, drawn, options, history)
        features = self.fit_features(drawn.sample, drawn.setup, options)
        merged, model = self.merge(self.build_shards(features), features, drawn.summary)
        seen_rows, weekly_profile = self._fetch(for_later_nights, drawn.sample, features, model)
        model = replace(model, seen_rows=seen_rows, weekly_profile=weekly_profile, lineage=Lineage("train"))
        if current := previous.load():
            model = self.succeed(current, model, table, history, (merged, features, drawn.sample))
        return replace(model, user_suite=user_suite, history=drawn.setup.history)

    def survey_with_rest_normal(
        self,
        survey_of: Callable[[Table], TrainingSetup],
        table: Table,
        history: Table | None,
        options: TableOptions,
        today: datetime.date | None,
    ) -> tuple[Table, Table | None, TrainingSetup]:
        """Also gives the tables with their labels completed. Only the survey can tell how to read their times."""
        assert options.label is not None
        label = require((options.label,), table.names(implied=True), "The table")[options.label]
        counts = map(self.workers.result, self._on_parts("Counting labels", count_labels, table, label))
        rest = RestNormal.from_labels(sum(counts, Counter()), options)
        setup = survey_of(LabelledTable(table, label, rest))
        rest = rest.until(today or datetime.date.today(), setup.schema, options)
        if history and has_column(history, label):
            history = LabelledTable(history, label, rest)
        # The survey took the young rows for normal ones, so they are sampled as those are.
        rates = np.append(setup.rates[:-1], setup.rates.min())
        return LabelledTable(table, label, rest), history, replace(setup, rates=rates)

    def succeed(
        self, current: FittedModel, model: FittedModel, table: Table, history: Table | None, handles: tuple[Any, ...]
    ) -> FittedModel:
        """The model, compared with the current version and with its reviews. `handles` are those of `held_rows`."""
        lineage = Lineage("train", parent=current.version)
        if model.quality.outliers:
            held = self._fetch(promotion.held_rows, *handles, model)
            compare = partial(promotion.compare_with_current, self.workers, held, current, table, history, self.staging)
            comparison = self.stage("compare with the current version", compare)
            lineage = replace(lineage, comparison=comparison.text, held_back=comparison.objection)
        elif current.classes.has_outliers and model.classes.names and not model.classes.has_outliers:
            lineage = replace(lineage, held_back="its table has no labelled outlier, and the current version's had")
        if current.reviews:
            model, warnings = self.stage("carry reviews over", partial(carry_over, model, current.reviews))
            summary = model.training_summary
            model = replace(model, training_summary=replace(summary, warnings=(*summary.warnings, *warnings)))
        return replace(model, lineage=lineage)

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
            schema = self._fetch(with_keys_as_categories, sample, setup) if setup.classes.has_outliers else setup.schema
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
        _, model = self.merge(self.build_shards(features), features, summary)
        return model

    def build_shards(self, features: Handle) -> list[Handle]:
        def run_jobs() -> list[Handle]:
            jobs = self._fetch(fitting.detector_jobs, features)
            return self.workers.map("Building shards", fitting.run_job, jobs, features)

        return self.stage("build shards", run_jobs)

    def merge(self, shards: list[Handle], features: Handle, summary: TrainingSummary) -> tuple[Handle, FittedModel]:
        """The merged detector with its held-out scores, and the model."""

        def merge_and_calibrate() -> tuple[Handle, FittedModel]:
            merged = self.workers.call(fitting.merge, shards, features)
            return merged, self._fetch(fitting.calibrate, merged, features, summary)

        return self.stage("merge and calibrate", merge_and_calibrate)

    def _on_parts(self, title: str, function: Callable[..., Any], table: Table, *shared: Any) -> list[Handle]:
        return self.workers.map(title, function, table.parts, *shared, rows=[part.rows for part in table.parts])

    def _fetch(self, function: Callable[..., Any], *arguments: Any) -> Any:
        return self.workers.result(self.workers.call(function, *arguments))
