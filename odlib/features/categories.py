"""A category column as features."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from odlib.features.context import EncodingContext
from odlib.kernels.checks import check_array, check_that
from odlib.kernels.lookup import look_up
from odlib.kernels.tiles import Tiles
from odlib.stats.keys import has_many_small_levels
from odlib.tables.cells import Levels

MAX_LEVELS = 10_000  # rarer levels are treated as unseen
_INDICATORS = 8
_PRIOR_ROWS = 20
_ARRIVING, _MOSTLY_ARRIVING = 0.02, 0.5  # shares of the latest rows that have a new level
_LONGEST_LIST = 300  # levels. More are of cards or customers, and no fixed list as of countries
_SEQUENCE_GROWTH = 30  # times as many levels as training saw
_HELPS = 1.0  # standard errors by which a key's outlier rate must go with the held-out labels
_NUMBERED = r"^(?P<prefix>(?:.*\D)?)(?P<number>\d{1,15})$"


@dataclass(frozen=True)
class LevelSequence:
    """Levels that count upwards, such as "batch 1" to "batch 9". The next ones are to be expected."""

    prefix: str
    last: int
    furthest: int  # a higher number is no continuation
    stand_in: int  # the level as which they are scored

    def continued_by(self, names: pa.Array) -> np.ndarray:
        parts = pc.extract_regex(names, _NUMBERED)
        same_prefix = pc.equal(pc.struct_field(parts, "prefix"), self.prefix)
        numbers = pc.struct_field(parts, "number").cast(pa.int64())
        later = pc.and_(pc.greater(numbers, self.last), pc.less_equal(numbers, self.furthest))
        return pc.and_(same_prefix, later).fill_null(False).to_numpy(zero_copy_only=False)


@dataclass(frozen=True)
class CategoryEncoder:
    """How rare the level is, indicators of the commonest levels and, with labels, how often the level is an outlier."""

    levels: np.ndarray  # commonest first
    table: np.ndarray  # (features, levels + 2); the last two columns are for an unseen level and an empty cell
    sequence: LevelSequence | None = None

    @classmethod
    def fit(cls, values: Levels, context: EncodingContext) -> tuple[CategoryEncoder, np.ndarray]:
        """Also gives the training rows' own (features, rows), in which no row has seen its own label or its kin."""
        levels = _commonest_levels(values)
        codes = values.among(pa.array(levels, pa.string()))
        counts = np.bincount(codes, minlength=len(levels) + 2)
        is_key = has_many_small_levels(np.bincount(values.codes[values.codes >= 0]))
        # Where new levels keep arriving, an unseen one is ordinary. The order of the rows says nothing about that.
        arriving = _arriving(codes, counts, context.times)
        unseen_is_ordinary = (is_key and len(levels) > _LONGEST_LIST) if arriving is None else arriving > _ARRIVING
        mostly_new = arriving is not None and arriving >= _MOSTLY_ARRIVING

        rarity = _rarity_feature(codes, counts, is_key, unseen_is_ordinary, context)
        marked = [] if mostly_new else _marked_levels(counts)
        if counts[-1]:
            marked.append(len(counts) - 1)
        features = [rarity, *(_Feature(np.arange(len(counts)) == level, codes == level) for level in marked)]
        # The commonest come first. In a key, a level that has an indicator stands out by it.
        ordinary_levels = np.arange(_INDICATORS if is_key else 0, len(levels))
        if context.target_encoding and (len(levels) > 2 or mostly_new):
            rate = _outlier_rate_feature(codes, len(counts), context)
            if not is_key or context.goes_with_labels(rate.by_row, _HELPS):
                features.append(rate)
                ordinary_levels = ordinary_levels[np.argsort(np.abs(rate.by_level[ordinary_levels]), kind="stable")]

        sequence = _sequence(levels, is_key, ordinary_levels) if arriving is None and not unseen_is_ordinary else None
        table = np.array([feature.by_level for feature in features], np.float32)
        return cls(levels, table, sequence), np.array([feature.by_row for feature in features], np.float32)

    def check(self) -> None:
        check_array(self.levels, object, None)
        check_array(self.table, np.float32, None, len(self.levels) + 2)
        check_that(not self.sequence or 0 <= self.sequence.stand_in < len(self.levels), "a level is out of range")

    @cached_property
    def _known(self) -> pa.Array:
        return pa.array(self.levels, pa.string())

    @property
    def width(self) -> int:
        return len(self.table)

    @property
    def unseen_features(self) -> np.ndarray:
        return self.table[:, -2]

    def codes(self, values: Levels) -> np.ndarray:
        """Each row's column in the table."""
        return values.among(self._known)

    def write(self, values: Levels, out: Tiles, first: int) -> None:
        codes = self.codes(values)
        if self.sequence and (unseen := codes == len(self.levels)).any():
            continues = self.sequence.continued_by(values.names)[values.codes]
            codes = np.where(unseen & continues, np.int32(self.sequence.stand_in), codes)
        look_up(codes, self.table, out, first)


@dataclass(frozen=True)
class _Feature:
    by_level: np.ndarray
    by_row: np.ndarray  # for the training rows

    def standardised(self) -> _Feature:
        centre = np.median(self.by_row)
        scale = max(self.by_row.std(), 1.0)
        return _Feature((self.by_level - centre) / scale, (self.by_row - centre) / scale)


def _commonest_levels(values: Levels) -> np.ndarray:
    rows_by_code = np.bincount(values.codes[values.codes >= 0], minlength=len(values.names))
    used = pa.table([values.names, rows_by_code], ["level", "rows"]).filter(rows_by_code > 0)
    by_level = used.group_by("level", use_threads=False).aggregate([("rows", "sum")])  # two codes may share a name
    found = by_level.rename_columns({"rows_sum": "rows"})
    return found.sort_by([("rows", "descending"), ("level", "ascending")])["level"][:MAX_LEVELS].to_numpy()


def _marked_levels(counts: np.ndarray) -> list[int]:
    """The levels that get an indicator. Of two, one says it all."""
    levels = len(counts) - 2
    common = [level for level in range(min(levels, _INDICATORS)) if counts[level] >= 3]
    return common[1:] if levels == 2 else common


def _arriving(codes: np.ndarray, counts: np.ndarray, times: np.ndarray | None) -> float | None:
    """The share of the latest rows whose level is new, beyond what chance explains. None if no time tells."""
    if times is None:
        return None
    cut = np.nanquantile(times, 0.8, method="higher")
    earlier = codes[times < cut]
    late = codes[times >= cut]
    if not len(earlier):
        return None
    is_new = np.bincount(earlier, minlength=len(counts)) == 0
    by_chance = np.mean(counts[codes] == 1) + 3 / len(late)
    return float(np.mean(is_new[late] & (counts[late] > 1)) - by_chance)


def _sequence(levels: np.ndarray, is_key: bool, ordinary_levels: np.ndarray) -> LevelSequence | None:
    parts = pc.extract_regex(pa.array(levels, pa.string()), _NUMBERED)
    if len(levels) < 3 or parts.null_count:
        return None
    prefix, *other_prefixes = pc.unique(parts.field("prefix")).to_pylist()
    numbers = parts.field("number").cast(pa.int64()).to_numpy()
    has_gaps = np.ptp(numbers) >= len(numbers)
    # A few bare numbers are the codes of a fixed list.
    if other_prefixes or has_gaps or not (prefix or is_key):
        return None
    last = int(numbers.max())
    return LevelSequence(prefix, last, last + _SEQUENCE_GROWTH * len(levels), int(ordinary_levels[0]))


def _rarity_feature(
    codes: np.ndarray, counts: np.ndarray, is_key: bool, unseen_is_ordinary: bool, context: EncodingContext
) -> _Feature:
    """Minus the log of the level's rows. A key's count can give its labels away, so it is cross-fitted too."""
    counted = context.representative if is_key else np.ones(len(codes), bool)

    def of_counts(rows: np.ndarray) -> np.ndarray:
        # A row is not counted for its own level, so that one seen once in training looks like one never seen.
        return -np.log(np.maximum(rows - 1, 0) + 0.5)

    by_level = of_counts(np.bincount(codes[counted], minlength=len(counts)))
    ordinary = np.median(by_level[codes])
    unseen = ordinary if unseen_is_ordinary else of_counts(np.zeros(1))[0]
    by_level[-2] = unseen
    if not counts[-1]:
        by_level[-1] = ordinary
    by_row = by_level[codes]
    for split in context.cross_fitting if is_key else ():
        known = split.train[counted[split.train]]
        known_counts = np.bincount(codes[known], minlength=len(counts))
        in_split = of_counts(known_counts * counted.sum() / max(len(known), 1))
        in_split[np.bincount(codes[split.train], minlength=len(counts)) == 0] = unseen
        in_split[-2] = unseen
        by_row[split.test] = in_split[codes[split.test]]
    return _Feature(by_level, by_row).standardised()


def _outlier_rate_feature(codes: np.ndarray, size: int, context: EncodingContext) -> _Feature:
    assert context.targets is not None
    by_row = np.zeros(len(codes))
    for split in context.cross_fitting:
        in_split = _log_odds(codes[split.train], context.targets[split.train], size)
        by_row[split.test] = in_split[codes[split.test]]
    return _Feature(_log_odds(codes, context.targets, size), by_row).standardised()


def _log_odds(codes: np.ndarray, targets: np.ndarray, size: int) -> np.ndarray:
    """How far each level's odds of an outlier are from the table's, shrunk towards them."""
    outliers = np.bincount(codes[targets == 1], minlength=size)
    normals = np.bincount(codes[targets == 0], minlength=size)
    share = (outliers.sum() + 0.5) / (outliers.sum() + normals.sum() + 1)
    prior = max(_PRIOR_ROWS, 1 / share)
    return np.log((outliers / share + prior) / (normals / (1 - share) + prior))
