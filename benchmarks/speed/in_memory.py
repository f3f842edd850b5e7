"""Python calls and kernels."""

import numpy as np
import torch
from catboost import CatBoostClassifier
from scipy.special import logsumexp
from sklearn.ensemble import IsolationForest
from xgboost import XGBClassifier

import odlib
from benchmarks.speed.bench import HEADINGS, at_least, at_most, in_turn
from odlib.kernels.density import Patterns
from odlib.kernels.lanes import WIDTH
from odlib.kernels.tiles import apply
from odlib.threads import cores

TABLES = "forest_cover", "credit_card"


def frames(bench):
    yield HEADINGS
    for name in TABLES:
        model, table, xgboost = odlib.load(bench.model(name)), bench.table(name), bench.xgboost(name)
        catboost = CatBoostClassifier(100, verbose=0, allow_writing_files=False)
        catboost.fit(table.drop(columns="label"), table.label)
        for dtype in np.float32, np.float64:
            rows = bench.like(name, 2_000_000, dtype=dtype)
            yield from _many_rows(f"2M {dtype.__name__} rows like {name}", model, catboost, xgboost, rows)
        singles = [rows[n : n + 1].astype(np.float32) for n in range(200)]
        ours, theirs = in_turn(*(lambda f=f: [*map(f, singles)] for f in (model.score, xgboost.predict_proba)))  # noqa: B023
        yield at_most(f"one row of {name}; XGBoost", ours * 5, theirs * 5, 1, "ms")


def _many_rows(work, model, catboost, xgboost, rows):
    """CatBoost gets the frame, and its matrix by columns, and the quicker of the two counts."""
    matrix = np.asfortranarray(rows)
    ours, of_frame, of_matrix, of_xgboost = in_turn(
        lambda: model.score(rows),
        lambda: catboost.predict_proba(rows, thread_count=cores()),
        lambda: catboost.predict_proba(matrix, thread_count=cores()),
        lambda: xgboost.predict_proba(rows),
    )
    millions = len(rows) / 1e6
    yield at_least(f"{work}; CatBoost", millions / ours, millions / min(of_frame, of_matrix), 1)
    yield at_least(f"{work}; XGBoost", millions / ours, millions / of_xgboost, 3)


def tiled_torch(patterns, x, rows=512, columns=1024):
    """The PNN as matrix products on tiles that stay in cache."""
    x, centres = torch.from_numpy(np.ascontiguousarray(x)), torch.from_numpy(patterns.centres)
    slopes = torch.from_numpy((0.5 / patterns.sigmas**2).astype(np.float32))[:, None]
    offsets = torch.from_numpy(patterns.log_weights.astype(np.float32))[:, None]
    right = torch.hstack([2 * slopes * centres, -slopes, offsets - slopes * centres.square().sum(1, keepdim=True)])
    left = torch.hstack([x, x.square().sum(1, keepdim=True), torch.ones(len(x), 1)])
    classes = [right[patterns.classes == k].split(columns) for k in range(patterns.class_count)]
    return torch.vstack(
        [
            torch.stack([torch.stack([_log_sum(tile @ part.T) for part in parts]).logsumexp(0) for parts in classes], 1)
            for tile in left.split(rows)
        ]
    ).numpy()


def _log_sum(exponents):
    """As `logsumexp`, but in place, and clamped above the range where `exp` is slow."""
    top = exponents.amax(1, keepdim=True)
    return exponents.sub_(top).clamp_(min=-60).exp_().sum(1).log_().add_(top[:, 0])


def kernels(bench):
    """On one core: these frames are too small for `Model.score` to share among threads."""
    yield HEADINGS
    torch.set_num_threads(1)
    random = np.random.default_rng(0)
    patterns = Patterns.from_arrays(random.normal(size=(20_000, 8)), 0.0, 0.5, np.arange(20_000) % 50 == 0, 2)
    x = random.normal(size=(16_384, 8)).astype(np.float32)
    for probe in x[:64], x[:64] * 1e6:
        exponents = -((probe[:, None].astype(np.float64) - patterns.centres) ** 2).sum(2) / (2 * 0.5**2)
        exact = np.transpose([logsumexp(exponents[:, patterns.classes == k], axis=1) for k in range(2)])
        np.testing.assert_allclose(apply(patterns.log_density, probe), exact, rtol=1e-6, atol=1e-5)
        np.testing.assert_allclose(tiled_torch(patterns, probe), exact, rtol=1e-4, atol=1e-4)
    pairs = len(x) * 20_000 / 1e9
    ours, theirs = in_turn(lambda: apply(patterns.log_density, x), lambda: tiled_torch(patterns, x), repeats=3)
    yield at_least(
        f"PNN kernel ({WIDTH} lanes), 8 dimensions; tiled torch", pairs / ours, pairs / theirs, 5, "G pairs/s"
    )

    table, rows = bench.table("forest_cover"), bench.like("forest_cover", 100_000)
    model = odlib.fit(table, label="label", method="sae-pnn", depth=9, dimension=4)
    few, kept = rows[:2048], model.fitted.detector.patterns
    codes = apply(model.fitted.extractor, (few.to_numpy() - few.to_numpy().mean(0)) / few.to_numpy().std(0))
    ours, theirs = in_turn(lambda: model.score(few), lambda: tiled_torch(kept, codes), repeats=3)
    work = f"`sae-pnn` scoring, {len(kept.centres):,} patterns; tiled torch"
    yield at_least(work, 2.048 / ours, 2.048 / theirs, 5, "k rows/s")

    features = table.drop(columns="label")
    model, peer = odlib.fit(features, method="iforest"), IsolationForest(random_state=0).fit(features)
    ours, theirs = in_turn(lambda: model.score(rows), lambda: peer.score_samples(rows))
    yield at_least("`iforest` scoring; scikit-learn", 0.1 / ours, 0.1 / theirs, 5)
    torch.set_num_threads(cores())


def fit(bench):
    yield HEADINGS
    table = bench.table("credit_card")
    x, y = table.drop(columns="label"), table.label
    peer = XGBClassifier(n_estimators=100, max_delta_step=1, n_jobs=cores())
    ours, theirs = in_turn(lambda: odlib.fit(table, label="label"), lambda: peer.fit(x, y), repeats=3)
    yield at_most("`odlib.fit` on credit_card; XGBoost", ours, theirs, 5)
