"""Training methods on one fold, through the stages of training, and judging them on its test rows."""

import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass, replace

import numpy as np

from odlib.errors import OdlibError
from odlib.evaluation.splits import TableSplits
from odlib.evaluation.tables import EvaluatedTable
from odlib.kernels.tiles import apply, from_tiles
from odlib.model.decision import NORMAL, UNKNOWN
from odlib.model.fitted import FittedModel
from odlib.model.methods import feature_space, method_for
from odlib.model.summary import TrainingSummary
from odlib.options import EvaluateJob, FitOptions, MethodOptions
from odlib.stats.metrics import ClassMeasures, Curve, FlagMeasures, confusion
from odlib.stats.pca import principal_components
from odlib.stats.sampling import UNLABELLED
from odlib.tables.classes import Classes
from odlib.training.sampling import Sample
from odlib.training.sequence import Training
from odlib.training.survey import TrainingSetup
from odlib.workers import InProcess

# Where curves are read, so that folds can be averaged. The interesting false-alarm rates are the small ones.
FALSE_ALARM_RATES = np.append(0, np.geomspace(1e-4, 1, 120))
RECALLS = np.linspace(0, 1, 101)
_PLOTTED = 600  # normal rows in a scatter, and as many outliers


@dataclass(frozen=True)
class Trial:
    """The models of one fold that have the same features, so that these are fitted once."""

    fold: int
    contenders: tuple[FitOptions, ...]


@dataclass(frozen=True)
class Scatter:
    """Some test rows in the detector's feature space, or in its two principal components if it has more."""

    points: np.ndarray
    is_outlier: np.ndarray
    flagged: np.ndarray


@dataclass(frozen=True)
class Outcome:
    """How one model did on one fold."""

    options: FitOptions
    fold: int
    measures: dict[str, float]
    confusion: np.ndarray  # by the table's classes, and last `unknown`
    recalls: np.ndarray  # at FALSE_ALARM_RATES
    precisions: np.ndarray  # at RECALLS
    scatter: Scatter | None  # for fold 0


def check_methods(job: EvaluateJob) -> None:
    """Stop unless each method exists, and has the labels that it needs."""
    try:
        for options in job.fit_options():
            method_for(options)
    except OdlibError as error:
        raise OdlibError(str(error).replace("Give --label", "Leave out --unsupervised")) from None


def trials_of(contenders: Sequence[FitOptions], folds: Sequence[int]) -> list[Trial]:
    groups: dict[tuple[tuple, str], list[FitOptions]] = {}
    for options in contenders:
        method = method_for(options)
        feature_options = options.model_dump_json(include=MethodOptions.model_fields.keys() - method.detector_options)
        up_to_the_detector = tuple(value for name, value in vars(method).items() if name != "detector")
        groups.setdefault((up_to_the_detector, feature_options), []).append(options)
    return [Trial(fold, tuple(group)) for fold in folds for group in groups.values()]


def run_trial(
    trial: Trial, sample: Sample, splits: TableSplits, table: EvaluatedTable, setup: TrainingSetup
) -> list[Outcome]:
    split = splits.splits[trial.fold]
    train = sample.take(split.train)
    test = sample.take(split.test)
    # Each table has its own time, or none.
    timing = {"time": table.options.time, "label_delay": table.options.label_delay}
    if trial.contenders[0].label is None:
        train = replace(train, y=np.full_like(train.y, UNLABELLED))
    training = Training(InProcess(in_parallel=False))  # this is one of many trials, each on a worker's thread
    start = time.perf_counter()
    features = training.fit_features(train, setup, trial.contenders[0].model_copy(update=timing))
    feature_seconds = time.perf_counter() - start
    outcomes = []
    for options in trial.contenders:
        start = time.perf_counter()
        model = training.fit_detector(replace(features, options=options), TrainingSummary())
        fit_seconds = feature_seconds + time.perf_counter() - start
        outcome = _measured(model, test, setup.classes, options, trial.fold)
        measures = outcome.measures | {"train_rows": train.rows.size, "fit_seconds": fit_seconds}
        outcomes.append(replace(outcome, measures=measures))
    return outcomes


def _measured(model: FittedModel, test: Sample, classes: Classes, options: FitOptions, fold: int) -> Outcome:
    start = time.perf_counter()
    chunks = [predictions for _, predictions in model.predict_chunks(test.rows)]
    seconds = time.perf_counter() - start
    score = np.concatenate([chunk.score for chunk in chunks])
    flagged = np.concatenate([chunk.is_outlier for chunk in chunks])
    kind = np.concatenate([chunk.kind for chunk in chunks])

    is_outlier = np.array(classes.outlier)[test.y]
    called = _table_classes(model, classes, test)[kind]
    matrix = confusion(test.y, called, len(classes.names) + 1, test.weights)
    curve = Curve.from_scores(is_outlier, score, test.weights)
    measures = {name: getattr(curve, name) for name in ("average_precision", "roc_auc", "precision_at_n")}
    measures |= asdict(FlagMeasures.from_flags(is_outlier, flagged, test.weights))
    measures |= asdict(ClassMeasures.from_confusion(matrix))
    if not is_outlier.any():  # such a fold would score perfectly by flagging nothing
        measures = dict.fromkeys(measures, np.nan) | {name: measures[name] for name in ("accuracy", "false_alarm_rate")}
    measures |= {"test_rows": len(score), "test_outliers": int(is_outlier.sum()), "score_seconds": seconds}
    return Outcome(
        options=options,
        fold=fold,
        measures=measures,
        confusion=matrix,
        recalls=curve.recall_at(FALSE_ALARM_RATES),
        precisions=curve.precision_at(RECALLS),
        scatter=_scatter(model, test, is_outlier, flagged) if fold == 0 else None,
    )


def _table_classes(model: FittedModel, classes: Classes, test: Sample) -> np.ndarray:
    """For each `Predictions.kind`, the table's class. The model's own numbers leave out classes that it did not see."""
    found = np.array([*map(classes.names.index, model.classes.names), 0, 0])
    kinds = np.flatnonzero(classes.outlier)
    found[UNKNOWN] = kinds[0] if len(kinds) == 1 else len(classes.names)
    found[NORMAL] = np.argmax(np.bincount(test.y, test.weights, len(classes.names)) * ~np.array(classes.outlier))
    return found


def _scatter(model: FittedModel, test: Sample, is_outlier: np.ndarray, flagged: np.ndarray) -> Scatter:
    rng = np.random.default_rng(0)
    rows = np.concatenate([rng.permutation(np.flatnonzero(side))[:_PLOTTED] for side in (~is_outlier, is_outlier)])
    space = feature_space(model.extractor, model.detector)
    points = from_tiles(space(model.encoding(test.rows[rows])), len(rows))
    if points.shape[1] > 2:
        points = apply(principal_components(points, 2), points)
    return Scatter(np.pad(points, ((0, 0), (0, 2 - points.shape[1]))), is_outlier[rows], flagged[rows])
