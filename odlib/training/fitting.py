"""From a sample to a model: features, the detector's jobs, and their merger."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from odlib.detectors.novelty import Novelty
from odlib.detectors.shards import in_proportion
from odlib.drift.profile import Mix, Profile, Spread, profile_columns
from odlib.features.encoding import Encoding
from odlib.kernels.tiles import from_tiles, to_tiles
from odlib.methods import Method, method_named
from odlib.model import Model
from odlib.options import FitOptions
from odlib.parts import Examples, Extractor, detect
from odlib.scoring.background import Background
from odlib.scoring.decision import Decision, table_weights
from odlib.scoring.reasons import Typical
from odlib.tables.classes import Classes
from odlib.tables.schema import Schema
from odlib.training.copies import copy_groups
from odlib.training.quality import held_out_quality
from odlib.training.sampling import Sample
from odlib.training.study import Study
from odlib.training.summary import Intake
from odlib.training.survey import Layout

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
    typical: Typical
    background: Background
    profiles: tuple[Spread | Mix | None, ...]

    @property
    def method(self) -> Method:
        return method_of(self.options)


def method_of(options: FitOptions) -> Method:
    return method_named(options.method, labelled=options.label is not None)


def encode(sample: Sample, layout: Layout, options: FitOptions) -> tuple[Classes, Encoding, Examples]:
    """The sample as examples. A class that has no row in it is dropped."""
    present = np.unique(sample.y[sample.y >= 0])
    classes = layout.classes.only(present.tolist())
    y = np.where(sample.y >= 0, np.searchsorted(present, sample.y), sample.y).astype(np.int32)
    outlier = np.array(classes.outlier, bool)
    # Only the default method draws features from the labels. The papers' methods stay as published.
    targets = np.append(outlier, np.nan)[y] if len(outlier) and options.method == "auto" else None
    copies = copy_groups(sample.rows, y) if len(outlier) else None
    scaling = options.scaling or method_of(options).scaling
    encoding, x = Encoding.fit(sample.rows, layout.schema, targets, scaling, copies)
    return classes, encoding, Examples(x, y, sample.weights, outlier, encoding.sources, copies)


def fit_features(sample: Sample, layout: Layout, options: FitOptions) -> Features:
    classes, encoding, examples = encode(sample, layout, options)
    extractor = method_of(options).extractor.fit(examples, options)
    typical = Typical.fit(sample.rows, np.flatnonzero(examples.counts_as_normal), layout.schema, encoding)
    background = Background.fit(examples, lambda at: from_tiles(encoding(sample.rows[at]), len(at)), options.seed)
    profiles = profile_columns(sample.rows, sample.weights, layout.schema, encoding)
    return Features(options, layout.schema, classes, encoding, examples, extractor, typical, background, profiles)


def detector_jobs(features: Features) -> Sequence[Callable[[Examples], Any]]:
    return features.method.detector.jobs(features.examples, features.extractor, features.options)


def run_job(job: Callable[[Examples], Any], features: Features) -> Any:
    return job(features.examples)


def merge(results: Sequence[Any], features: Features, intake: Intake | None = None) -> Model:
    """Join the jobs' results, then calibrate and measure on held-out rows."""
    examples, options = features.examples, features.options
    detector, held_out = features.method.detector.merge(results, examples, features.extractor, options)
    novelty = Novelty.fit(examples, options)
    held_novelty = novelty(to_tiles(examples.x[held_out.rows]))[: len(held_out.rows)]
    decision = Decision.fit(held_out, held_novelty, examples, options)
    verdict = decision(held_out.detection, held_novelty)
    held = replace(examples.take(held_out.rows), weights=table_weights(examples, held_out.rows))
    usual = examples.x[in_proportion(examples.weights, options.seed, _PROFILED_SCORES)]
    own = decision(detect(detector, features.extractor, usual), novelty(to_tiles(usual))[: len(usual)])
    profile = Profile.of(features.profiles, own.score, verdict, held.weights)
    return Model(
        options=options.model_dump(mode="json", exclude_defaults=True, exclude={"expectations"}),
        schema=features.schema,
        classes=features.classes,
        encoding=features.encoding,
        extractor=features.extractor,
        detector=detector,
        novelty=novelty,
        decision=decision,
        quality=held_out_quality(verdict, held_out.rows, examples),
        intake=intake or Intake(),
        profile=profile,
        study=Study.of(verdict, held, features.extractor, profile.score_edges(decision.threshold)),
        typical=features.typical,
        background=features.background,
    )
