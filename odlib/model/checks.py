"""Whether the parts of a loaded model fit together. Each part has checked itself by then."""

import numpy as np

from odlib.features.categories import CategoryEncoder
from odlib.features.integer_codes import CodeEncoder
from odlib.features.text import TextEncoder
from odlib.kernels.checks import check_array, check_indices, check_that
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import to_tiles
from odlib.model.fitted import FittedModel
from odlib.model.profile import CategoricalProfile


def check_model(model: FittedModel) -> None:
    """Raises ValueError, or whatever a trial row raises."""
    _check_columns(model)
    _check_classes(model)
    _score_a_trial_row(model)


def _check_columns(model: FittedModel) -> None:
    features = model.schema.features
    entities = model.entities
    encoded = [name for name in model.schema.names if not (entities and name in entities.replaced)]
    encoded += [interval.name for interval in model.encoding.intervals]
    encoded += entities.scales if entities else ()
    if combined := model.encoding.combinations:
        encoded.append(model.encoding.names[-1])
        for name in combined.columns:
            has_levels = isinstance(model.encoding.by_name.get(name), CategoryEncoder | CodeEncoder)
            check_that(has_levels, "a combination is of a column that has no levels")
    check_that(model.encoding.names == tuple(encoded), "the encoding is of other columns")
    for column, profile in zip(features, model.profile.columns, strict=True):
        is_category = column.kind == "category"
        encoder = model.encoding.by_name.get(column.name)
        check_that(isinstance(encoder, CategoryEncoder) == is_category, f"{column.name!r} has the wrong encoder")
        is_text = column.kind == "text"
        check_that(isinstance(encoder, TextEncoder) == is_text, f"{column.name!r} has the wrong encoder")
        check_that(not is_text or (profile is None and (column.longest or 0) > 0), f"{column.name!r} is no sound text")
        check_that(isinstance(profile, CategoricalProfile) == is_category, f"{column.name!r} has the wrong profile")
    check_that(len(model.typical_values.texts) == len(encoded), "the typical values are of other columns")
    ends = {name for interval in model.encoding.intervals for name in (interval.start, interval.end)}
    check_that(ends <= {each.name for each in features if each.kind == "timestamp"}, "an interval lacks an end")
    if entities:
        reader = entities.reader(model.schema, model.classes)
        check_that(all(map(model.schema.column, reader.names)), "an entity's feature reads a column that is not there")
    if weekly := model.weekly_profile:
        check_that(model.schema.column(weekly.time), "the weekly profile is by a column that is not there")
        profiles = dict(zip(model.schema.names, model.profile.columns, strict=True))
        for name, counts in weekly.counts.items():
            check_that(
                (trained := profiles[name]) and counts.shape[1] == len(trained.counts),
                f"{name!r} has the wrong weekly profile",
            )
        if weekly.score_counts is not None:
            check_array(weekly.score_counts, np.int64, None, len(model.profile.score.counts))
    empty_rows = np.array(model.training_summary.empty, np.int64)
    check_array(empty_rows, np.int64, len(features))
    check_indices(empty_rows, model.training_summary.read + 1)

    width = model.encoding.firsts[-1]
    reference = model.reference_sample
    check_array(model.typical_values.features, np.float32, width)
    check_array(reference.space.first_values, np.float32, width)
    check_array(reference.normal, np.float32, None, width)
    check_array(reference.outliers, np.float32, len(reference.kinds), width)
    if model.reviews:
        check_array(model.reviews.x, np.float32, len(model.reviews.y), width)


def _check_classes(model: FittedModel) -> None:
    classes = len(model.classes.names)
    check_that(len(model.classes.outlier) == classes, "the classes and their roles differ in number")
    check_that(model.detector.highest_class < classes, "the detector names a class that the model lacks")
    check_indices(model.reference_sample.kinds, classes)
    if model.reviews:
        # Reviews number the normal rows first, and then the kinds.
        labels = len(model.kinds.names) + 1
        check_indices(model.reviews.y + 1, labels)
        if model.reviews.patterns:
            check_indices(model.reviews.patterns.classes, labels)


def _score_a_trial_row(model: FittedModel) -> None:
    """Each kernel refuses rows of the wrong width, so one row finds any two parts that do not fit."""
    x = to_tiles(model.typical_values.features[None])
    with np.errstate(all="ignore"):
        # The decision's kernel trusts these two to be of one length.
        detection = model.detector(x, model.extractor(x))
        check_that(detection.score.shape == model.novelty(x).shape == (WIDTH,), "a score has the wrong shape")
        check_that(np.isfinite(model.predict(x, 1).score).all(), "it gives no finite score")
