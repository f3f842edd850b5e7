"""From a sample to a model: features, the detector's jobs, and their merger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odlib.detectors.base import detect
from odlib.detectors.novelty import Novelty
from odlib.features.base import Examples, Extractor, table_weights
from odlib.features.encoding import Encoding
from odlib.kernels.tiles import from_tiles, to_tiles
from odlib.model.decision import Decision
from odlib.model.diagnostics import Diagnostics
from odlib.model.fitted import FittedModel
from odlib.model.methods import Method, method_for
from odlib.model.profile import CategoricalProfile, NumericProfile, Profile, profile_columns
from odlib.model.quality import held_out_quality
from odlib.model.reasons import TypicalValues
from odlib.model.reference_sample import ReferenceSample
from odlib.model.summary import TrainingSummary
from odlib.options import FitOptions
from odlib.stats.sampling import in_proportion
from odlib.tables.classes import Classes
from odlib.tables.schema import Schema
from odlib.training.copies import copy_groups
from odlib.training.sampling import Sample
from odlib.training.survey import TrainingSetup

_PROFILED_SCORES = 4000


@dataclass(frozen=True)
class Features:
    """The examples, and all that leads from typed rows to a detector's input."""

    options: FitOptions
    schema: Schema
    classes: Classes
    encoding: Encoding
    examples: Examples
    extractor: Extractor
    typical: TypicalValues
    reference_sample: ReferenceSample
    profiles: tuple[NumericProfile | CategoricalProfile | None, ...]

    @property
    def method(self) -> Method:
        return method_for(self.options)


def encode(sample: Sample, setup: TrainingSetup, options: FitOptions) -> tuple[Classes, Encoding, Examples]:
    """The sample as examples. A class that has no row in it is dropped."""
    present = np.unique(sample.y[sample.y >= 0])
    classes = setup.classes.only(present.tolist())
    y = np.where(sample.y >= 0, np.searchsorted(present, sample.y), sample.y).astype(np.int32)
    outlier = np.array(classes.outlier, bool)
    targets = np.append(outlier, np.nan)[y] if method_for(options).target_encoding else None
    copies = copy_groups(sample.rows, y) if len(outlier) else None
    scaling = options.scaling or method_for(options).scaling
    encoding, x = Encoding.fit(sample.rows, setup.schema, targets, scaling, copies)
    return classes, encoding, Examples(x, y, sample.weights, outlier, encoding.sources, copies)


def fit_features(sample: Sample, setup: TrainingSetup, options: FitOptions) -> Features:
    classes, encoding, examples = encode(sample, setup, options)
    extractor = method_for(options).extractor.fit(examples, options)
    typical = TypicalValues.fit(sample.rows, np.flatnonzero(examples.counts_as_normal), setup.schema, encoding)
    reference_sample = ReferenceSample.fit(
        examples, lambda at: from_tiles(encoding(sample.rows[at]), len(at)), options.seed
    )
    profiles = profile_columns(sample.rows, sample.weights, setup.schema, encoding)
    return Features(options, setup.schema, classes, encoding, examples, extractor, typical, reference_sample, profiles)


def detector_jobs(features: Features) -> Sequence[Callable[[Examples], Any]]:
    return features.method.detector.jobs(features.examples, features.extractor, features.options)


def run_job(job: Callable[[Examples], Any], features: Features) -> Any:
    return job(features.examples)


def merge(results: Sequence[Any], features: Features, training_summary: TrainingSummary) -> FittedModel:
    """Join the jobs' results, then calibrate and measure on held-out rows."""
    examples, options = features.examples, features.options
    detector, held_out = features.method.detector.merge(results, examples, features.extractor, options)
    novelty = Novelty.fit(examples, options)
    held_novelty = novelty(to_tiles(examples.x[held_out.rows]))[: len(held_out.rows)]
    decision = Decision.fit(held_out, held_novelty, examples, options)
    predictions = decision(held_out.detection, held_novelty)
    held = replace(examples.take(held_out.rows), weights=table_weights(examples, held_out.rows))
    usual = examples.x[in_proportion(examples.weights, options.seed, _PROFILED_SCORES)]
    own = decision(detect(detector, features.extractor, usual), novelty(to_tiles(usual))[: len(usual)])
    profile = Profile.fit(features.profiles, own.score, predictions, held.weights)
    return FittedModel(
        options=options.model_dump(mode="json", exclude_defaults=True, exclude={"expectations"}),
        schema=features.schema,
        classes=features.classes,
        encoding=features.encoding,
        extractor=features.extractor,
        detector=detector,
        novelty=novelty,
        decision=decision,
        quality=held_out_quality(predictions, held_out.rows, examples),
        training_summary=training_summary,
        profile=profile,
        diagnostics=Diagnostics.fit(predictions, held, features.extractor, profile.score_edges(decision.threshold)),
        typical_values=features.typical,
        reference_sample=features.reference_sample,
    )
