"""From a sample to a model: features, the detector's jobs, and their merger."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odlib.detectors.base import Detector, HeldOut, detect
from odlib.detectors.novelty import Novelty
from odlib.errors import listing
from odlib.features.base import Examples, Extractor
from odlib.features.context import EncodingContext
from odlib.features.encoding import Encoding
from odlib.history.base import EntityFeatures
from odlib.history.past import EntityPast
from odlib.kernels.tiles import from_tiles
from odlib.model.decision import Decision, Predictions
from odlib.model.diagnostics import Diagnostics
from odlib.model.fitted import FittedModel
from odlib.model.methods import Method, feature_space, method_for
from odlib.model.profile import CategoricalProfile, NumericProfile, Profile, profile_columns
from odlib.model.quality import Quality
from odlib.model.reasons import TypicalValues
from odlib.model.reference_sample import ReferenceSample
from odlib.model.summary import TrainingSummary
from odlib.options import FitOptions
from odlib.stats.chance import no_better_than_chance
from odlib.stats.sampling import UNLABELLED, in_proportion
from odlib.tables.classes import Classes
from odlib.tables.schema import Schema
from odlib.training.entity_key import entity_hints, rows_with_a_key
from odlib.training.hold_out import HoldOut, choose_hold_out
from odlib.training.leaks import leak_warnings
from odlib.training.new_entities import hide_some_pasts
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup

_PROFILED_SCORES = 4000
_CROSS_FITTING_FOLDS = 5
_SUSPECT_SHARE = 0.2  # of outliers among few labelled rows


@dataclass(frozen=True)
class Features:
    """The examples, and all that leads from typed rows to a detector's input."""

    options: FitOptions
    schema: Schema
    entities: EntityFeatures | None
    classes: Classes
    hold_out: HoldOut
    encoding: Encoding
    examples: Examples
    usual_rows: np.ndarray  # a sample true to the table, encoded as new rows are. The examples are cross-fitted
    extractor: Extractor
    typical_values: TypicalValues
    reference_sample: ReferenceSample
    profiles: tuple[NumericProfile | CategoricalProfile | None, ...]
    hints: tuple[str, ...]

    @property
    def method(self) -> Method:
        return method_for(self.options)


def fit_features(sample: Sample, setup: TrainingSetup, options: FitOptions) -> Features:
    schema = setup.schema
    sample, classes = _without_absent_classes(sample, setup.classes)
    outlier = np.array(classes.outlier if classes.has_outliers else (), bool)
    if not classes.has_outliers:
        sample = replace(sample, y=np.full_like(sample.y, UNLABELLED))
    targets = sample.targets(classes) if len(outlier) else None
    hold_out = choose_hold_out(sample, schema, targets, options)

    context = _encoding_context(sample, targets, hold_out, options)
    encoding, x = Encoding.fit(sample.rows, schema, context, setup.entities)
    if isinstance(setup.entities, EntityPast) and context.learns_outliers:
        hide_some_pasts(x, sample.rows, encoding, setup.entities, context, options.seed)
    z_scores = encoding.z_scores(setup.entities)
    examples = Examples(x, sample.y, sample.weights, outlier, encoding.sources, hold_out.splitter, z_scores)

    def encode(rows: np.ndarray) -> np.ndarray:
        return from_tiles(encoding(sample.rows[rows]), len(rows))

    return Features(
        options=options,
        schema=schema,
        entities=setup.entities,
        classes=classes,
        hold_out=hold_out,
        encoding=encoding,
        examples=examples,
        usual_rows=encode(in_proportion(examples.weights, options.seed, _PROFILED_SCORES)),
        extractor=method_for(options).extractor.fit(examples, options),
        typical_values=TypicalValues.fit(sample.rows, np.flatnonzero(examples.counts_as_normal), schema, encoding),
        reference_sample=ReferenceSample.fit(examples, encode, encoding.guessed_features, options.seed),
        profiles=profile_columns(sample.rows, sample.weights, schema, encoding),
        hints=entity_hints(sample, schema, options),
    )


def _without_absent_classes(sample: Sample, classes: Classes) -> tuple[Sample, Classes]:
    """The classes that have a row in the sample, numbered anew."""
    present = np.unique(sample.y[sample.y != UNLABELLED])
    y = np.where(sample.y == UNLABELLED, UNLABELLED, np.searchsorted(present, sample.y))
    return replace(sample, y=y.astype(np.int32)), classes.only(present.tolist())


def _encoding_context(
    sample: Sample, targets: np.ndarray | None, hold_out: HoldOut, options: FitOptions
) -> EncodingContext:
    method = method_for(options)
    representative = np.zeros(len(sample.y), bool)
    representative[in_proportion(sample.weights, options.seed)] = True
    context = EncodingContext(options.scaling or method.scaling, representative, hold_out.times, method.intervals)
    context = replace(context, free_text=method.free_text, integer_codes=method.integer_codes)
    if targets is None:
        return context
    as_unseen = {name: hold_out.has_new_key & rows_with_a_key(sample.columns[name]) for name in hold_out.keys}
    return replace(
        context,
        targets=targets,
        target_encoding=method.target_encoding,
        cross_fitting=hold_out.splitter.cross_fitting(sample.y, _CROSS_FITTING_FOLDS, options.seed + 2),
        testable_rows=hold_out.splitter.testable_rows(sample.y),
        as_unseen=as_unseen,
    )


def detector_jobs(features: Features) -> Sequence[Callable[[Examples], Any]]:
    return features.method.detector.jobs(features.examples, features.extractor, features.options)


def run_job(job: Callable[[Examples], Any], features: Features) -> Any:
    return job(features.examples)


def merge(results: Sequence[Any], features: Features) -> tuple[Detector, HeldOut]:
    return features.method.detector.merge(results, features.examples, features.extractor, features.options)


def calibrate(merged: tuple[Detector, HeldOut], features: Features, summary: TrainingSummary) -> FittedModel:
    """The model of this detector, calibrated and measured on its held-out rows."""
    examples = features.examples
    options = features.options
    detector, held_out = merged
    held = replace(examples.take(held_out.rows), weights=examples.held_out_weights(held_out.rows))
    labelled = held.y != UNLABELLED
    by_chance = no_better_than_chance(
        held.is_outlier[labelled], held_out.detection.score[labelled], held.weights[labelled]
    )

    novelty = Novelty.fit(examples, options, ignored=features.encoding.guessed_features)
    held_novelty = novelty.of_matrix(held.x)
    decision = Decision.fit(held_out, held_novelty, examples, options, by_chance)
    predictions = decision(held_out.detection, held_novelty)

    usual = features.usual_rows
    own = decision(detect(detector, features.extractor, usual), novelty.of_matrix(usual))
    profile = Profile.fit(features.profiles, own.score, predictions, held.weights)

    quality, shown = _lower_quality(predictions, held, held_out.rows, features.hold_out)
    score_edges = profile.score_edges(decision.threshold)
    space = feature_space(features.extractor, detector)
    warnings = [*summary.warnings, *_warnings(features, by_chance)]
    return FittedModel(
        options=options.model_dump(mode="json", exclude_defaults=True, exclude={"expectations"}),
        schema=features.schema,
        classes=features.classes,
        encoding=features.encoding,
        extractor=features.extractor,
        detector=detector,
        novelty=novelty,
        decision=decision,
        quality=replace(quality, held_out=features.hold_out.description, no_better_than_chance=by_chance),
        training_summary=replace(summary, warnings=tuple(warnings), hints=features.hints),
        profile=profile,
        diagnostics=Diagnostics.fit(predictions.take(shown), held.take(shown), space, score_edges),
        typical_values=features.typical_values,
        reference_sample=features.reference_sample,
        entities=features.entities,
    )


def _warnings(features: Features, by_chance: bool) -> Iterator[str]:
    """What a reader should know before trusting the printed quality."""
    examples = features.examples
    yield from features.hold_out.warnings
    yield from leak_warnings(examples, features.schema, features.encoding.names, features.hold_out.keys)
    if by_chance:
        yield (
            "On held-out rows the model is no better than chance, so its alerts mean little. "
            "Check the labels, or add columns that tell outliers apart."
        )
    labelled = examples.class_sizes.sum()
    outliers = examples.class_sizes[examples.outlier].sum()
    if labelled < examples.weights.sum() / 2 and outliers > _SUSPECT_SHARE * labelled:
        yield (
            f"Most rows have no label, and {outliers / labelled:.0%} of the others are outliers. The figures and the "
            "threshold assume that share on every night. If only suspect rows were labelled, label the rest as normal."
        )


def _lower_quality(
    predictions: Predictions, held: Examples, rows: np.ndarray, hold_out: HoldOut
) -> tuple[Quality, np.ndarray]:
    """The quality to print first, and which of the held-out rows it is of."""

    def measured(chosen: np.ndarray, keys: str | None = None) -> tuple[Quality, np.ndarray]:
        return replace(Quality.measure(predictions.take(chosen), held.take(chosen)), keys=keys), chosen

    if hold_out.has_new_key is not None:
        is_new = hold_out.has_new_key[rows]
        of_new = measured(np.flatnonzero(is_new), f"new {listing(hold_out.keys, 3)} values")
        of_known = measured(np.flatnonzero(~is_new), f"known {listing(hold_out.keys, 3)} values")
        halves = [(quality, chosen) for quality, chosen in (of_new, of_known) if quality.outliers]
        if halves:
            (lower, chosen), *higher = sorted(halves, key=lambda half: half[0].average_precision)
            return replace(lower, other_keys=higher[0][0] if higher else None), chosen
    return measured(np.arange(len(rows)))
