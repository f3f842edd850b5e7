"""The default method with labels, from examples to a detection."""

import importlib
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
import torch

import odlib
from odlib.detectors.auto.blending import Blend
from odlib.detectors.auto.ensemble import Ensemble
from odlib.detectors.auto.folds import plan_members
from odlib.detectors.auto.members import pooled_votes
from odlib.detectors.auto.voters import VOTERS
from odlib.detectors.auto.voters.base import Vote, Voter
from odlib.detectors.base import detect
from odlib.features.raw import Raw
from odlib.kernels.tiles import from_tiles, to_tiles
from odlib.model.persistence import to_records
from odlib.options import MethodOptions
from odlib.stats.metrics import average_precision, roc_auc
from odlib.stats.sampling import UNLABELLED
from odlib.storage.records import flatten
from tests.paper_parts import clouds, examples_of, trained


def fit(examples, **options):
    return trained(Ensemble, examples, Raw(), **options)


@pytest.fixture(scope="module")
def large():
    """A sample whose 8,000 normal rows stand for 80,000, and the table itself."""
    sample = clouds([8000, 300])
    return *fit(replace(sample, weights=np.where(sample.y, 1.0, 10.0))), clouds([80_000, 300], seed=1)


def test_scores_are_log_odds_at_the_tables_balance(large):
    ensemble, _, table = large
    chance = 1 / (1 + np.exp(-detect(ensemble, Raw(), table.x).score))
    assert chance.sum() == pytest.approx(300, rel=0.25)
    best = table.x[:, 1] - table.x[:, 0]
    assert average_precision(table.y, chance) > average_precision(table.y, best) - 0.05


def test_the_first_pass_spares_most_rows_and_costs_no_precision(large):
    ensemble, _, table = large
    quick, full = (detect(e, Raw(), table.x).score for e in (ensemble, replace(ensemble, first_pass=None)))
    assert np.mean(quick != full) > 0.85
    assert average_precision(table.y, quick) == pytest.approx(average_precision(table.y, full), abs=0.003)


def test_a_first_pass_score_depends_on_the_row_alone(large):
    ensemble, _, table = large
    together = detect(ensemble, Raw(), table.x).score
    rows = np.argsort(together)[[0, 1000, 40_000, 70_000, 79_000, -1]]
    assert [detect(ensemble, Raw(), table.x[[row]]).score[0] for row in rows] == together[rows].tolist()


def test_held_out_first_pass_scores_cannot_know_random_labels(monkeypatch):
    # Whether noise would get a cut of its own is a matter of luck.
    monkeypatch.setattr("odlib.detectors.auto.ensemble.low_cut", lambda *_: -2.5)
    rng = np.random.default_rng(0)
    examples = examples_of(rng.normal(size=(4000, 5)), (rng.random(4000) < 0.04) * 1)
    ensemble, held_out = fit(examples, shards=2)
    is_spared = held_out.detection.score < ensemble.clearly_normal
    assert is_spared.mean() > 0.5
    assert roc_auc(examples.y[held_out.rows][is_spared], held_out.detection.score[is_spared]) < 0.6


def test_clear_outliers_skip_the_members_unless_their_kind_must_be_named():
    table = clouds([1000, 1000], apart=6, seed=1)
    ensemble, _ = fit(clouds([5000, 1500], apart=6), shards=1)
    quick, full = (detect(e, Raw(), table.x).score for e in (ensemble, replace(ensemble, first_pass=None)))
    assert np.mean((quick != full)[table.is_outlier]) > 0.8
    assert roc_auc(table.y, quick) > 0.999

    shape = {"outlier": [False, True, True], "apart": 6}
    ensemble, _ = fit(clouds([5000, 500, 1000], **shape), shards=1)
    table = clouds([1000, 100, 100], seed=1, **shape)
    found = detect(ensemble, Raw(), table.x)
    assert np.mean((found.outlier_class == table.y)[table.is_outlier]) > 0.98
    is_spared = ensemble.first_pass(to_tiles(table.x)).score[: len(table.y)] < ensemble.clearly_normal
    assert set(found.outlier_class[is_spared]) == {2}


def test_each_shard_has_its_own_sigma_and_few_patterns(large):
    networks = [member.voters["pnn"].patterns for member in large[0].members]
    assert len({network.sigmas[0] for network in networks}) == 4
    assert all(len(network.centres) <= 64 and set(network.classes) == {0, 1} for network in networks)


def test_the_pnn_detects_by_itself(large):
    ensemble, _, table = large
    assert roc_auc(table.y, pooled_votes(ensemble.members, to_tiles(table.x))["pnn"].score[: len(table.y)]) > 0.99


def test_held_out_scores_cannot_know_random_labels():
    rng = np.random.default_rng(0)
    examples = examples_of(rng.normal(size=(600, 12)), (rng.random(600) < 0.2) * 1)
    ensemble, held_out = fit(examples)
    assert sorted(held_out.rows) == list(range(600))
    assert roc_auc(examples.y[held_out.rows], held_out.detection.score) < 0.6
    assert roc_auc(examples.y, pooled_votes(ensemble.members, to_tiles(examples.x))["boosted_trees"].score[:600]) > 0.9


@pytest.mark.parametrize("outliers", [1, 3])
def test_a_few_outliers_are_enough(outliers):
    ensemble, _ = fit(clouds([400, outliers], apart=4))
    table = clouds([1000, 50], apart=4, seed=1)
    assert average_precision(table.y, detect(ensemble, Raw(), table.x).score) > 0.9


def test_twenty_kinds_one_of_a_single_row_two_normal_classes_and_unlabelled_rows():
    shape = {"outlier": [False] * 2 + [True] * 20, "apart": 9, "columns": 22}
    examples = clouds([500, 300, *[12] * 19, 1], **shape)
    examples.y[:800:3] = UNLABELLED
    ensemble, held_out = fit(examples)
    assert len(held_out.rows) == len(examples.y) - 1
    table = clouds([20] * 22, seed=1, **shape)
    found = detect(ensemble, Raw(), table.x)
    named = np.where(table.is_outlier, found.outlier_class, found.normal_class)
    assert np.mean(named == table.y) > 0.95
    assert np.mean(named[-20:] == 21) > 0.5


def test_the_seed_decides_the_model_whatever_the_threads():
    examples, before = clouds([300, 20]), torch.get_num_threads()
    alone = flatten(to_records(fit(examples, shards=2)[0]))
    jobs = pickle.loads(pickle.dumps(Ensemble.jobs(examples, Raw(), options := MethodOptions(shards=2))))
    try:
        torch.set_num_threads(3)
        results = [jobs[0](examples)]
        assert torch.get_num_threads() == 3
        with ThreadPoolExecutor(1) as pool:
            results.append(pool.submit(jobs[1], examples).result())
    finally:
        torch.set_num_threads(before)
    assert flatten(to_records(Ensemble.merge(results, examples, Raw(), options)[0])) == alone
    assert flatten(to_records(fit(examples, shards=2, seed=1)[0])) != alone


def test_options_set_the_shards_sigma_and_dimension():
    examples = clouds([300, 20])
    ensemble, held_out = fit(examples, shards=1, sigma=0.7, dimension=3)
    (patterns,) = (member.voters["pnn"].patterns for member in ensemble.members)
    assert patterns.centres.shape[1] == 3 and set(patterns.sigmas) == {0.7}
    assert np.array_equal(held_out.rows, plan_members(examples, MethodOptions())[0].tested)


def test_unlabelled_rows_train_the_autoencoder(monkeypatch):
    examples = clouds([300, 20])
    examples.y[:100] = UNLABELLED
    # With the centre and scale fixed, only reconstruction can notice that these rows changed.
    monkeypatch.setattr("odlib.detectors.auto.tuning._standards", lambda *_: (np.zeros(5, "f4"), np.ones(5, "f4")))
    shuffled = np.vstack([np.random.default_rng(0).permuted(examples.x[:100], axis=0), examples.x[100:]])
    encoders = (fit(replace(examples, x=x), shards=1)[0].members[0].encoder for x in (examples.x, shuffled))
    one, other = (encoder(to_tiles(examples.x)) for encoder in encoders)
    assert np.abs(one - other).max() > 0.01


def test_among_unlabelled_rows_the_autoencoder_learns_a_relation_that_the_labels_cannot_teach():
    def table(rows, outliers, seed):
        """The second column follows the first, except in the outliers."""
        x = np.random.default_rng(seed).normal(size=(rows, 5))
        x[outliers:, 1] = x[outliers:, 0]
        x[:outliers, 1] = x[:outliers, 0] + np.resize([2, -2], outliers)
        return examples_of(x, (np.arange(rows) < outliers) * 1)

    examples, later = table(2000, 30, seed=0), table(2000, 60, seed=1)
    examples.y[4:-30] = UNLABELLED
    ensemble, _ = fit(examples, shards=1)
    votes = pooled_votes(ensemble.members, to_tiles(later.x))
    precisions = {name: average_precision(later.y, vote.score[:2000]) for name, vote in votes.items()}
    assert precisions.pop("reconstruction") > max(0.9, *precisions.values())


def test_one_shard_may_hold_out_no_normal_row():
    frame = pd.DataFrame({"a": [5.0, 6.5, 7.0, 6.0, 5.5, 0.1, 0.4], "label": ["bad"] * 5 + ["ok"] * 2})
    score = odlib.fit(frame, label="label", normal="ok", shards=1).score(frame)["score"]
    assert score[:5].min() > score[5:].max()


@dataclass(frozen=True)
class NearestMean(Voter):
    usual_slope: ClassVar[float] = 0.5
    direction: np.ndarray

    @classmethod
    def fit(cls, data):
        normal, outlying = (data.examples.x[rows].mean(axis=0) for rows in data.plan.known)
        return cls(outlying - normal)

    def __call__(self, x, code):
        return Vote(from_tiles(x) @ self.direction)


def test_a_new_voter_needs_only_its_line_in_the_table(monkeypatch, payments, tmp_path):
    from odlib.model import persistence, tags

    monkeypatch.setitem(VOTERS, "nearest_mean", NearestMean)
    parts = importlib.reload(tags).PARTS  # as it would be built at import
    monkeypatch.setattr(persistence, "PARTS", parts)
    monkeypatch.setattr(persistence, "_TAGS", {part: tag for tag, part in parts.items()})
    model, night = odlib.fit(payments(), label="label", shards=1), payments(50, seed=1)
    assert list(model.fitted.detector.blend.slopes) == [
        "pnn",
        "boosted_trees",
        "random_trees",
        "linear",
        "nearest_mean",
    ]
    model.save(tmp_path)
    pd.testing.assert_frame_equal(odlib.load(tmp_path).score(night), model.score(night), check_exact=True)
    parts.pop("voter/nearest_mean")


@pytest.mark.parametrize("names", [["pnn"], ["pnn", "boosted_trees", "random_trees"]])
def test_a_blend_never_drops_or_misses_a_vote(names):
    with pytest.raises(ValueError, match="the blend weighs"):
        Blend({"pnn": 1.0, "boosted_trees": 1.0}, 0.0)(dict.fromkeys(names, np.ones(3)))
