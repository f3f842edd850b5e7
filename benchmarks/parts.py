"""The detection benchmark's part on what the autoencoder, the PNN and the trees each add, in each setting."""

from collections.abc import Iterator
from itertools import islice
from typing import Any
from unittest import mock

import numpy as np
import pandas as pd
from sklearn.metrics import average_precision_score

import odlib
from benchmarks.markdown import markdown
from benchmarks.normal_only import normal_split
from benchmarks.trials import SEED, TWO_CLASS_TABLES, Trials, folds
from odlib.detectors.auto import tuning
from odlib.detectors.auto.blending import HeldOutLabels
from odlib.detectors.auto.members import MemberScores, pooled_votes
from odlib.kernels.tiles import Tiles, from_tiles
from odlib.tables.schema import Rows
from odlib.training import fitting

PARTS = ("autoencoder", "PNN", "trees")
LABELLED_OUTLIERS, LABELLED_NORMAL = 10, 100
TRIMMED = 0.15  # of a table without labels, before a model of normal rows learns from it


def encoded(model: odlib.Model, frame: pd.DataFrame) -> Tiles:
    return model.fitted.encoding(Rows(len(frame), {name: frame[name].to_numpy() for name in model.fitted.schema.names}))


def without_voters(train: pd.DataFrame, test: pd.DataFrame, *left_out: tuple[str, ...]) -> list[float]:
    """Train once. For each set of voters, the average precision of the others, with their blend fitted anew."""
    with mock.patch.object(fitting, "merge", wraps=fitting.merge) as merge:
        model = odlib.fit(train, label="label", normal=0)
    trained, features = merge.call_args.args
    members = [each.member for each in trained if each.kept]
    held_out = MemberScores.join([each.held_out for each in trained])
    labels = HeldOutLabels.from_examples(features.examples, held_out.rows)
    usual_slopes = {name: voter.usual_slope for name, voter in members[0].voters.items()}
    votes = pooled_votes(members, encoded(model, test))
    precisions = []
    for names in left_out:
        scores = {name: score for name, score in held_out.scores.items() if name not in names}
        blended = labels.fit_blend(scores, usual_slopes)({name: votes[name].score for name in scores})
        precisions.append(average_precision_score(test.label, blended[: len(test)]))
    return precisions


def with_labels(train: pd.DataFrame, test: pd.DataFrame) -> dict[str, Any]:
    """Without the autoencoder, nothing learns to reconstruct: the PNN's encoder learns from the labels alone."""
    whole, no_pnn, no_trees = without_voters(train, test, (), ("pnn",), ("boosted_trees", "random_trees"))
    with mock.patch.multiple(tuning, _PRETRAINING=0, _RECONSTRUCTION=0):
        (no_autoencoder,) = without_voters(train, test, ("reconstruction",))
    return {"default": whole, "autoencoder": whole - no_autoencoder, "PNN": whole - no_pnn, "trees": whole - no_trees}


def all_labels(frame: pd.DataFrame) -> dict[str, Any]:
    return with_labels(*next(folds(frame)))


def few_labels(frame: pd.DataFrame) -> dict[str, Any]:
    """Much depends on which few rows have a label, so this is the mean over three folds."""
    found = [with_labels(few_labelled(train), test) for train, test in islice(folds(frame), 3)]
    return pd.DataFrame(found).mean().to_dict()


def few_labelled(train: pd.DataFrame) -> pd.DataFrame:
    shuffled = train.sample(frac=1, random_state=SEED)
    place_in_class = shuffled.groupby("label").cumcount()
    keeps_label = place_in_class < np.where(shuffled.label == 1, LABELLED_OUTLIERS, LABELLED_NORMAL)
    return shuffled.assign(label=shuffled.label.astype("Int64").where(keeps_label))


def density_views(model: odlib.Model, rows: pd.DataFrame) -> dict[str, np.ndarray]:
    """Each part's share in the score of a model of normal rows."""
    detector = model.fitted.detector
    views = from_tiles(detector.views(encoded(model, rows)), len(rows)) * detector.blend.weights
    return {"PNN": views[:, 0] + views[:, 1], "autoencoder": views[:, 2], "mixture": views[:, 3]}


def forest_scores(train: pd.DataFrame, test: pd.DataFrame) -> np.ndarray:
    return odlib.fit(train, method="iforest").score(test).score.to_numpy(float)


def gain_by_adding(view: np.ndarray, score: np.ndarray, truth: pd.Series) -> float:
    """With a third of the score's spread, as one more view would have."""
    view_spread, score_spread = (np.ptp(np.quantile(each, [0.1, 0.9])) or 1 for each in (view, score))
    both = score / score_spread + view / view_spread / 3
    return average_precision_score(truth, both) - average_precision_score(truth, score)


def normal_rows(frame: pd.DataFrame) -> dict[str, Any]:
    train, test, truth = normal_split(frame)
    views = density_views(odlib.fit(train, rest_normal=True), test)
    score = sum(views.values())
    whole = average_precision_score(truth, score)
    found = {name: whole - average_precision_score(truth, score - views[name]) for name in ("autoencoder", "PNN")}
    return {"default": whole, **found, "trees": gain_by_adding(forest_scores(train, test), score, truth)}


def no_labels(frame: pd.DataFrame) -> dict[str, Any]:
    train, test = next(folds(frame))
    train = train.drop(columns="label")
    model = odlib.fit(train)
    own = model.score(train).score
    views = density_views(odlib.fit(train[own <= own.quantile(1 - TRIMMED)], rest_normal=True), test)
    views["trees"] = forest_scores(train, test)
    score = model.score(test).score.to_numpy(float)
    found = {name: gain_by_adding(views[name], score, test.label) for name in PARTS}
    return {"default": average_precision_score(test.label, score), **found}


SETTINGS = {
    "all labels": all_labels,
    f"{LABELLED_OUTLIERS} outliers and {LABELLED_NORMAL} normal rows labelled": few_labels,
    "normal rows only": normal_rows,
    "no labels": no_labels,
}
NOT_IN_THE_DEFAULT = {normal_rows: ("trees",), no_labels: PARTS}


def parts(trials: Trials) -> Iterator[str]:
    lines = []
    for setting, trial in SETTINGS.items():
        found = [
            trials.result(f"parts/{name}-{trial.__name__}", trial, trials.table(name)) for name in TWO_CLASS_TABLES
        ]
        mean = pd.DataFrame(found).mean()
        unused = NOT_IN_THE_DEFAULT.get(trial, ())
        gains = [f"({mean[part]:+.3f})" if part in unused else f"{mean[part]:+.3f}" for part in PARTS]
        lines.append([setting, f"{mean['default']:.3f}", *gains])
    title = "Mean average precision, and what each part adds. In brackets, parts that the default does not use"
    yield markdown(title, ["setting", "default", *PARTS], lines)
