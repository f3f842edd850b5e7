"""A logistic model with an effect for each level of a column, and for each pair of levels of chosen columns.

A column or a pair is a `Term`, which puts each row in a cell. Effects are shrunk towards 0, and fitted term by term.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from odlib.stats.splitters import Split

_PENALTY = 3.0  # one over the variance that effects are expected to have
_LONGEST_STEP = 1.5  # in log-odds. Newton's method overshoots where outliers are rare
_SWEEPS = 5
_LEAST_GAIN = 6.0  # in the held-out rows' log-likelihood
_MOST_TRIED, _MOST_CHOSEN = 32, 12


@dataclass(frozen=True)
class Term:
    keys: np.ndarray  # each cell's
    cells: np.ndarray  # each row's
    held_out_cells: np.ndarray  # the same, but one past the last cell for rows that pass for new

    @classmethod
    def from_keys(cls, keys_by_row: np.ndarray, passes_for_new: np.ndarray) -> Term:
        keys, cells = np.unique(keys_by_row, return_inverse=True)
        cells = cells.astype(np.int32)
        return cls(keys, cells, np.where(passes_for_new, np.int32(len(keys)), cells))

    def sums(self, rows: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """By cell, of these rows' values or else of the rows. The last is 0, for an unseen cell."""
        return np.bincount(self.cells[rows], values, len(self.keys) + 1)


@dataclass(frozen=True)
class LevelEffects:
    usual: float  # the log-odds of all training rows
    offset: float
    effects: list[np.ndarray]  # for each term, by cell

    @classmethod
    def fit(cls, terms: Sequence[Term], targets: np.ndarray, rows: np.ndarray) -> LevelEffects:
        y = targets[rows]
        usual = float(np.log((y.sum() + 0.5) / (len(y) - y.sum() + 0.5)))
        offset = 0.0
        effects = [np.zeros(len(term.keys) + 1) for term in terms]
        log_odds = np.full(len(rows), usual)
        for _ in range(_SWEEPS):
            for term, effect in zip(terms, effects, strict=True):
                step = _newton_step(term, rows, y, _probability(log_odds), effect)
                effect += step
                log_odds += step[term.cells[rows]]
            p = _probability(log_odds)
            shift = np.sum(y - p) / (np.sum(p * (1 - p)) + _PENALTY)
            offset += shift
            log_odds += shift
        return cls(usual, offset, effects)


@dataclass(frozen=True)
class _Fold:
    """A split's log-odds by the terms so far."""

    split: Split
    trained: np.ndarray
    tested: np.ndarray

    @classmethod
    def fit(cls, terms: Sequence[Term], targets: np.ndarray, split: Split) -> _Fold:
        model = LevelEffects.fit(terms, targets, split.train)
        start = model.usual + model.offset
        fold = cls(split, np.full(len(split.train), start), np.full(len(split.test), start))
        for term, effect in zip(terms, model.effects, strict=True):
            fold = fold._plus(term, effect)
        return fold

    def with_term(self, term: Term, targets: np.ndarray) -> _Fold:
        """One step for the new term is enough to judge it by."""
        train = self.split.train
        return self._plus(term, _newton_step(term, train, targets[train], _probability(self.trained), 0.0))

    def _plus(self, term: Term, effect: np.ndarray) -> _Fold:
        trained = self.trained + effect[term.cells[self.split.train]]
        tested = self.tested + effect[term.held_out_cells[self.split.test]]
        return _Fold(self.split, trained, tested)


def helpful_terms(
    given: Sequence[Term], candidates: Sequence[Term], targets: np.ndarray, splits: Sequence[Split]
) -> list[int]:
    """The places of the candidates that predict held-out labels beyond the given terms and each other, best first."""
    folds = [_Fold.fit(given, targets, split) for split in splits]

    def extended(term: Term) -> list[_Fold]:
        return [fold.with_term(term, targets) for fold in folds]

    so_far = _log_likelihood(folds, targets)
    gains = np.array([_log_likelihood(extended(term), targets) - so_far for term in candidates])
    chosen: list[int] = []
    for place in np.argsort(-gains, kind="stable")[:_MOST_TRIED]:
        if gains[place] < _LEAST_GAIN or len(chosen) == _MOST_CHOSEN:
            break
        trial = extended(candidates[place])
        if (likelihood := _log_likelihood(trial, targets)) >= so_far + _LEAST_GAIN:
            folds, so_far = trial, likelihood
            chosen.append(int(place))
    return chosen


def _probability(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-log_odds))


def _newton_step(term: Term, rows: np.ndarray, y: np.ndarray, p: np.ndarray, effect: np.ndarray | float) -> np.ndarray:
    slope = term.sums(rows, y - p) - _PENALTY * effect
    curvature = term.sums(rows, p * (1 - p)) + _PENALTY
    return np.clip(slope / curvature, -_LONGEST_STEP, _LONGEST_STEP)


def _log_likelihood(folds: Sequence[_Fold], targets: np.ndarray) -> float:
    """Of the held-out rows' labels."""
    return float(sum(np.sum(targets[fold.split.test] * fold.tested - np.log1p(np.exp(fold.tested))) for fold in folds))
