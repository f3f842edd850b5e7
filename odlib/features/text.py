"""A free-text column as one feature, from its hashed character n-grams."""

import string
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.context import EncodingContext
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lookup import look_up
from odlib.kernels.ngrams import hash_ngrams, sum_by_text
from odlib.kernels.tiles import Tiles
from odlib.stats.sampling import at_most
from odlib.tables.cells import Levels

_BUCKETS = 2**17
_TEXTS_AT_ONCE = 1024
_FIT_BYTES = 1_000_000  # of text that the weights are learned from, and as much again of outliers
_PENALTY = 1 / 30
_HELPS = 3.0  # standard errors by which the held-out scores must go with the labels
_RARE = 5  # texts. An n-gram in fewer counts as unseen, so that a training row scores much as a new one does
_LEAST_SPREAD = 0.25
_TELLING_WORDS = 3
_LONGEST_WORD = 40  # characters that a reason shows


@dataclass(frozen=True)
class TextEncoder:
    """With labels, the log-odds of a logistic model on TF-IDF weights. Without, how rare the n-grams are on average.

    Both are `offset + weights / sizes ** power`, where weights and sizes are summed over the text's n-grams.
    """

    table: np.ndarray  # (buckets, 2): each one's weight and size
    power: float
    offset: float = 0.0
    empty: float | None = None  # the feature of an empty cell, unless the table gives it
    lengths: tuple[int, int] = (2, 5)  # characters in the shortest and the longest n-gram

    @classmethod
    def fit(cls, values: Levels, context: EncodingContext) -> tuple[TextEncoder, np.ndarray]:
        """Also gives the training rows' own (1, rows), in which no row has seen its own label or its own words."""
        encoder, by_row = _fit_log_odds(values, context) if context.learns_outliers else _fit_rarity(values)
        return encoder, by_row[None].astype(np.float32)

    def check(self) -> None:
        check_array(self.table, np.float32, None, 2)
        check_that(len(self.table).bit_count() == 1, "the buckets of a text are no power of two")
        check_that(np.isfinite(self.table).all() and self.table[:, 1].min() > 0, "an n-gram's weight is out of range")
        check_that(len(self.lengths) == 2 and 1 < self.lengths[0] <= self.lengths[1] <= 16, "n-grams of a wrong length")

    @property
    def width(self) -> int:
        return 1

    def __call__(self, values: Levels) -> np.ndarray:
        """Each row's feature."""
        by_text, places = self._by_distinct_text(values)
        return by_text[places]

    def write(self, values: Levels, out: Tiles, first: int) -> None:
        by_text, places = self._by_distinct_text(values)
        look_up(places, by_text[None].astype(np.float32), out, first)

    def telling_words(self, values: Levels) -> pa.Array:
        """For each row, the words that raise its feature most."""
        words = pc.ascii_split_whitespace(values.text())
        distinct = words.flatten().dictionary_encode()
        weights = self._sums(distinct.dictionary)[:, 0]
        weight_of = dict(zip(distinct.dictionary.to_pylist(), weights.tolist(), strict=True))
        return pa.array([_heaviest(each, weight_of) if each else None for each in words.to_pylist()], pa.string())

    def ngrams(self, texts: pa.Array) -> tuple[np.ndarray, np.ndarray]:
        """As `hash_ngrams` gives them. Case makes no difference."""
        lowered = pc.utf8_lower(texts.fill_null("")).cast(pa.large_string())
        _validity, offsets, data = lowered.buffers()
        starts = np.frombuffer(offsets, np.int64)[lowered.offset : lowered.offset + len(lowered) + 1]
        return hash_ngrams(np.frombuffer(data or b"", np.uint8), starts, *self.lengths, len(self.table))

    def _by_distinct_text(self, values: Levels) -> tuple[np.ndarray, np.ndarray]:
        """The feature of each text that these rows have, and each row's place among them."""
        codes, places = np.unique(values.codes, return_inverse=True)
        weights, sizes = self._sums(Levels(codes, values.names).text()).T
        by_text = self.offset + weights / sizes**self.power
        if self.empty is not None:
            by_text[codes < 0] = self.empty
        return by_text, places.astype(np.int32)

    def _sums(self, texts: pa.Array) -> np.ndarray:
        sums = np.empty((len(texts), 2))
        for start in range(0, len(texts), _TEXTS_AT_ONCE):
            some = slice(start, start + _TEXTS_AT_ONCE)
            sums[some] = sum_by_text(*self.ngrams(texts[some]), self.table)
        return sums


def _heaviest(words: list[str], weight_of: dict[str, float]) -> str:
    in_order = sorted(words, key=lambda word: -weight_of[word])
    raising = [word for word in in_order if weight_of[word] > 0] or in_order[:1]
    bare = dict.fromkeys((word.strip(string.punctuation) or word)[:_LONGEST_WORD] for word in raising)
    return ", ".join(list(bare)[:_TELLING_WORDS])


def _with_weights(weights: np.ndarray | float, sizes: np.ndarray | float, power: float, offset: float) -> TextEncoder:
    table = np.empty((_BUCKETS, 2), np.float32)
    table[:, 0] = weights
    table[:, 1] = sizes
    return TextEncoder(table, power, float(offset))


def _silent() -> TextEncoder:
    """The feature is 0 whatever the text."""
    return _with_weights(0.0, 1.0, 1.0, 0.0)


def _within_budget(values: Levels, rows: np.ndarray) -> np.ndarray:
    """As many of these rows as hold about _FIT_BYTES of text."""
    lengths = np.append(pc.binary_length(values.names).to_numpy(), 0)[values.codes[rows]]
    count = int(_FIT_BYTES * len(rows) / max(lengths.sum(), 1))
    return np.sort(at_most(rows, count, np.random.default_rng(0)))


def _fit_rarity(values: Levels) -> tuple[TextEncoder, np.ndarray]:
    counted = _within_budget(values, np.flatnonzero(values.codes >= 0))
    if not len(counted):
        return _silent(), np.zeros(len(values))
    found, _ = _silent().ngrams(values[counted].text())
    texts_with = np.bincount(found, minlength=_BUCKETS)

    def rarity(texts: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(texts, _RARE))

    without_own = _with_weights(rarity(texts_with - 1), 1.0, 1.0, 0.0)(values[counted])
    centre = np.median(without_own)
    scale = max(without_own.std(), _LEAST_SPREAD)
    encoder = replace(_with_weights((rarity(texts_with) - centre) / scale, 1.0, 1.0, 0.0), empty=0.0)
    by_row = encoder(values)
    by_row[counted] = (without_own - centre) / scale
    return encoder, by_row


def _fit_log_odds(values: Levels, context: EncodingContext) -> tuple[TextEncoder, np.ndarray]:
    by_row = np.zeros(len(values))
    encoders = _logistic_models(values, context)
    for split in context.cross_fitting:
        by_row[split.test] = next(encoders)(values[split.test])
    if not context.goes_with_labels(by_row, _HELPS):
        return _silent(), np.zeros(len(values))
    encoder = next(encoders)
    centre = np.median(by_row)
    scale = max(by_row.std(), 1.0)
    weights, sizes = encoder.table.T
    standardised = _with_weights(weights / scale, sizes, encoder.power, (encoder.offset - centre) / scale)
    return standardised, (by_row - centre) / scale


def _logistic_models(values: Levels, context: EncodingContext) -> Iterator[TextEncoder]:
    """One for each split's training rows, and last one for all rows. 0 stands for the odds of those rows."""
    from scipy.sparse import csr_array
    from sklearn.linear_model import LogisticRegression

    assert context.targets is not None
    sides = [_within_budget(values, np.flatnonzero(context.targets == side)) for side in (0, 1)]
    rows = np.concatenate(sides)
    found, starts = _silent().ngrams(values[rows].text())
    used, columns = np.unique(found, return_inverse=True)
    present = csr_array((np.ones(len(found)), columns.astype(np.int32), starts.astype(np.int32)))

    for allowed in (*(split.train for split in context.cross_fitting), rows):
        chosen = np.flatnonzero(np.isin(rows, allowed))
        targets = context.targets[rows[chosen]]
        if len(np.unique(targets)) < 2:
            yield _silent()
            continue
        x = present[chosen]
        texts_with = np.bincount(used[x.indices], minlength=_BUCKETS)
        idf = 1 + np.log((len(chosen) + 1) / (texts_with + 1))
        x.data = idf[used[x.indices]]
        norms = np.sqrt(np.add.reduceat(np.square(x.data), x.indptr[:-1]))
        x.data /= np.repeat(norms, np.diff(x.indptr))
        model = LogisticRegression(alpha=_PENALTY, solver="newton-cg").fit(x, targets)
        weights = np.zeros(_BUCKETS)
        weights[used] = model.coef_[0] * idf[used]
        usual_odds = np.log(targets.mean() / (1 - targets.mean()))
        yield _with_weights(weights, np.square(idf), 0.5, model.intercept_[0] - usual_odds)
