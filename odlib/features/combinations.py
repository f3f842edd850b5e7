"""Pairs of category columns whose levels say more together than apart, such as a role and a resource."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.context import EncodingContext
from odlib.features.level_effects import LevelEffects, Term, helpful_terms
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.stats.sampling import at_most
from odlib.stats.splitters import Split

NAME = "combinations of levels"  # among the encoded columns
_MOST_COLUMNS = 14  # those with the most levels. Trees find the pairs of small columns by themselves
_LEAST_CELLS = 100  # combinations that a pair of columns has
_FIT_ROWS = 30_000  # normal ones, and as many outliers
_SHIFT = 32  # bits, between the two codes in a pair's key

Codes = Mapping[str, np.ndarray]  # by column, each row's level as its encoder numbers them


@dataclass(frozen=True)
class Effects:
    """What each level of one column, or each pair of levels of two, adds to the features."""

    columns: tuple[str, ...]
    keys: np.ndarray
    table: np.ndarray  # (keys + 1, features); the last row is for any other key

    def check(self) -> None:
        check_that(len(self.columns) in (1, 2), "effects are of neither one column nor two")
        check_array(self.keys, np.int64, None)
        check_array(self.table, np.float32, len(self.keys) + 1, None)

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.keys)

    def __call__(self, codes: Codes) -> np.ndarray:
        places = pc.index_in(_keys(self.columns, codes), self._known).fill_null(len(self.keys))
        return self.table.take(places.to_numpy(), axis=0)


@dataclass(frozen=True)
class Combinations:
    """Three features: the log-odds by levels and their pairs, the pairs' part in them, and how rare the pairs are."""

    singles: tuple[Effects, ...]
    pairs: tuple[Effects, ...]
    offsets: np.ndarray  # of each feature

    @classmethod
    def fit(cls, codes: Codes, context: EncodingContext) -> tuple[Combinations, np.ndarray] | None:
        """Also gives the training rows' own (features, rows), cross-fitted. None if no pair helps on held-out rows."""
        assert context.targets is not None
        levels = {name: len(np.unique(each)) for name, each in codes.items()}
        names = sorted(codes, key=lambda name: (-levels[name], name))[:_MOST_COLUMNS]
        rng = np.random.default_rng(0)
        sides = [at_most(np.flatnonzero(context.targets == side), _FIT_ROWS, rng) for side in (0, 1)]
        rows = np.sort(np.concatenate(sides))
        targets = context.targets[rows]
        splits = [
            Split(np.flatnonzero(np.isin(rows, split.train)), np.flatnonzero(np.isin(rows, split.test)))
            for split in context.cross_fitting
        ]

        def term(columns: tuple[str, ...]) -> Term:
            passes_for_new = np.zeros(len(rows), bool)
            for name in context.as_unseen.keys() & set(columns):
                passes_for_new |= context.as_unseen[name][rows]
            return Term.from_keys(_keys(columns, codes)[rows], passes_for_new)

        pairs = {pair: term(pair) for pair in combinations(sorted(names), 2)}
        candidates = [pair for pair in pairs if len(pairs[pair].keys) >= _LEAST_CELLS]
        if not candidates:
            return None
        terms: dict[tuple[str, ...], Term] = {(name,): term((name,)) for name in names}
        chosen = helpful_terms(list(terms.values()), [pairs[pair] for pair in candidates], targets, splits)
        if not chosen:
            return None
        terms |= {candidates[place]: pairs[candidates[place]] for place in chosen}

        by_row = np.zeros((len(context.targets), 3), np.float32)
        for split, among_all in zip(splits, context.cross_fitting, strict=True):
            by_row[among_all.test] = _fitted(terms, targets, split.train)(_held_out(codes, among_all.test, context))
        centre = np.median(by_row, axis=0)
        scale = np.maximum(by_row.std(axis=0), 1)
        fitted = _fitted(terms, targets, np.arange(len(rows)))
        return fitted._standardised(centre, scale), ((by_row - centre) / scale).T

    def check(self) -> None:
        check_array(self.offsets, np.float32, None)
        for effects in (*self.singles, *self.pairs):
            check_array(effects.table, np.float32, None, self.width)
        check_that(self.pairs and all(len(pair.columns) == 2 for pair in self.pairs), "a combination lacks a pair")
        paired = {name for pair in self.pairs for name in pair.columns}
        check_that(paired <= set(self.columns), "a pair's column has no effects of its own")

    @property
    def width(self) -> int:
        return len(self.offsets)

    @property
    def columns(self) -> tuple[str, ...]:
        return tuple(single.columns[0] for single in self.singles)

    def __call__(self, codes: Codes) -> np.ndarray:
        """(rows, features)"""
        return sum((effects(codes) for effects in (*self.singles, *self.pairs)), self.offsets)

    def write(self, codes: Codes, out: Tiles, first: int) -> None:
        out[:, first : first + self.width] = to_tiles(self(codes))

    def telling_pairs(self, codes: Codes) -> np.ndarray:
        """For each row, the place of the pair whose two levels raise the log-odds most, apart and together."""
        alone = {single.columns[0]: single(codes)[:, 0] for single in self.singles}
        raised = [pair(codes)[:, 0] + alone[pair.columns[0]] + alone[pair.columns[1]] for pair in self.pairs]
        return np.argmax(raised, axis=0)

    def _standardised(self, centre: np.ndarray, scale: np.ndarray) -> Combinations:
        def scaled(all_effects: tuple[Effects, ...]) -> tuple[Effects, ...]:
            return tuple(Effects(each.columns, each.keys, each.table / scale) for each in all_effects)

        return Combinations(scaled(self.singles), scaled(self.pairs), (self.offsets - centre) / scale)


def _keys(columns: tuple[str, ...], codes: Codes) -> np.ndarray:
    first = codes[columns[0]].astype(np.int64)
    return first if len(columns) == 1 else (first << _SHIFT) + codes[columns[1]]


def _held_out(codes: Codes, rows: np.ndarray, context: EncodingContext) -> Codes:
    """Some rows' codes. A key that passes for new gets one that no row has."""
    taken = {name: each[rows] for name, each in codes.items()}
    for name in context.as_unseen.keys() & taken.keys():
        taken[name] = np.where(context.as_unseen[name][rows], codes[name].max() + 1, taken[name])
    return taken


def _fitted(terms: Mapping[tuple[str, ...], Term], targets: np.ndarray, rows: np.ndarray) -> Combinations:
    model = LevelEffects.fit(list(terms.values()), targets, rows)
    pair_count = sum(len(columns) == 2 for columns in terms)
    singles = []
    pairs = []
    for (columns, term), effect in zip(terms.items(), model.effects, strict=True):
        table = np.zeros((len(effect), 3), np.float32)
        table[:, 0] = effect
        if len(columns) == 1:
            singles.append(Effects(columns, term.keys, table))
            continue
        # A split counts fewer rows than the whole does, so its counts are scaled up.
        counts = term.sums(rows) * len(targets) / max(len(rows), 1)
        table[:, 1] = effect
        table[:, 2] = -np.log1p(counts) / pair_count
        pairs.append(Effects(columns, term.keys, table))
    return Combinations(tuple(singles), tuple(pairs), np.array([model.offset, 0, 0], np.float32))
