"""`odlib.fit`: the train flow's stages, run on a DataFrame in this process."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import pandas as pd

from odlib.model import Model
from odlib.options import FitOptions
from odlib.tables.frames import Frame, as_frame, column_names
from odlib.threads import in_threads
from odlib.training import fitting, sampling, survey
from odlib.validation.rules import read_suite, rules_of


def fit(
    frame: pd.DataFrame,
    label: str | None = None,
    normal: Any = None,
    ids: Iterable[str] = (),
    exclude: Iterable[str] = (),
    method: str = "auto",
    seed: int = 0,
    **options: Any,
) -> Model:
    """Train a model on a frame. The same rows, options and seed give the same model as `odlib train`.

    `label` names the column of known classes; without it the model is unsupervised. `normal` lists the normal classes,
    by default those with 10% of the labelled rows. `ids` and `exclude` name columns that are no features. Any other
    option of `odlib train` is a keyword, such as `missing="keep"`. Print the model to see what training found.
    """
    named = {"label": label, "normal": normal, "id": ids, "exclude": exclude, "method": method, "seed": seed}
    settings = FitOptions.checked(named | options)
    frame = as_frame(frame)
    table = Frame.of(frame, column_names(frame), settings.decimal)
    suite = settings.expectations and read_suite(settings.expectations)
    rules = rules_of(suite)

    scope = survey.scope_of(table, settings, rules, "The frame")
    layout = survey.settle([survey.survey_part(table, scope)], scope, settings)
    sifted = sampling.sift_part(table, layout, rules, settings.seed)
    intake = sampling.check_table(sifted.census, layout, rules, table.names())
    features = fitting.fit_features(sampling.sample_of([sifted]), layout, settings)
    results = in_threads(partial(fitting.run_job, features=features), fitting.detector_jobs(features))
    return replace(fitting.merge(results, features, intake), user_suite=suite)
