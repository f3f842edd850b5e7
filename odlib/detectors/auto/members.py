"""A member of the default ensemble: a shard's PNN and its trees, all trained without one fold of the labels."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from odlib.detectors.auto.encoder import Encoder
from odlib.detectors.auto.folds import folds_of, known_rows, member_count
from odlib.detectors.auto.network import Network
from odlib.detectors.auto.voters import RandomTrees, boosted_trees, telling_columns, tree_rows
from odlib.features.base import Examples
from odlib.kernels.tiles import Tiles, to_tiles
from odlib.kernels.trees import Forest
from odlib.options import MethodOptions
from odlib.stats.sampling import inlier_shards

_SIGMAS = 1.0, 1.4  # from the width that the encoders were tuned for, to a smoother one
_LEAST_SHARD = 64  # a normal class with fewer rows in a shard is kept whole, like the rare ones
_DOUBT = 0.01  # added to both sides' shares of the random trees, which are often 0
_PNN_SAY = 0.4  # in naming the class, against 1 for the random trees
_TEMPER = 0.4  # how far the random trees' lean towards large classes is undone: 1 would be equal priors


@dataclass(frozen=True)
class Opinion:
    """The last axis of each array runs over rows."""

    pnn: np.ndarray
    opening: np.ndarray  # the boosted trees' vote after their opening rounds
    boosted: np.ndarray
    pnn_shares: np.ndarray  # each class's share of its side
    tree_shares: np.ndarray  # each class's share of all

    @classmethod
    def mean(cls, opinions: Sequence["Opinion"]) -> "Opinion":
        fields = zip(*(vars(each).values() for each in opinions), strict=True)
        return cls(*(reduce(np.add, parts) / len(parts) for parts in fields))

    @classmethod
    def joined(cls, opinions: Sequence["Opinion"]) -> "Opinion":
        """The opinions' rows, one after another."""
        return cls(*(np.hstack(parts) for parts in zip(*(vars(o).values() for o in opinions), strict=True)))

    def take(self, rows: np.ndarray | slice) -> "Opinion":
        return Opinion(*(part[..., rows] for part in vars(self).values()))

    def votes(self, outlier: np.ndarray) -> list[np.ndarray]:
        """The PNN's, the boosted trees' and the random trees' votes for an outlier."""
        share = sum(self.tree_shares[outlier])
        return [self.pnn, self.boosted, np.log((share + _DOUBT) / (1 + _DOUBT - share))]

    def support(self, outlier: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """(classes, rows): the higher, the likelier the class within its side. `sizes` counts each one's examples."""
        if len(outlier) == 2:
            return self.pnn_shares
        shares = self.tree_shares * ((sizes[:, None] / sizes.max()) ** -_TEMPER).astype(np.float32)
        sides = np.where(outlier[:, None], sum(shares[outlier]), sum(shares[~outlier]))
        return _PNN_SAY * self.pnn_shares + shares / (sides + _DOUBT)


@dataclass(frozen=True)
class Member:
    encoder: Encoder
    network: Network
    opening: Forest
    closing: Forest
    random: RandomTrees

    def __call__(self, x: Tiles) -> Opinion:
        pnn, pnn_shares = self.network(self.encoder(x))
        opening = self.opening(x).ravel()
        return Opinion(pnn, opening, opening + self.closing(x).ravel(), pnn_shares, self.random(x))


@dataclass(frozen=True)
class Trained:
    """A member, and its opinion of the fold that it never saw."""

    member: Member
    rows: np.ndarray
    opinion: Opinion


def train_member(examples: Examples, number: int, encoder: Encoder, options: MethodOptions) -> Trained:
    rng, count = np.random.default_rng([options.seed, number]), member_count(options)
    folds = folds_of(examples, options)
    known = known_rows(examples, folds, number)
    shards = inlier_shards(np.flatnonzero(examples.is_normal), count, options.seed + 1)
    in_shard = [np.intersect1d(rows, shards[number % len(shards)], assume_unique=True) for rows in known]
    patterns = [part if len(part) >= _LEAST_SHARD else whole for part, whole in zip(in_shard, known, strict=True)]
    network = Network.fit(examples, patterns, encoder, options.sigma or np.linspace(*_SIGMAS, count)[number], rng)

    few, seed = examples.take(tree_rows(examples, known, rng)), int(rng.integers(2**31))
    columns = telling_columns(few.x, few.is_outlier, seed)
    # Columns that tell outliers from normal rows need not tell further classes apart.
    random = RandomTrees.grow(few.x, columns if len(known) == 2 else np.arange(few.x.shape[1]), few.y, seed)
    member = Member(encoder, network, *boosted_trees(few.x, columns, few.is_outlier, seed), random)
    held_out = np.flatnonzero(folds == number)
    return Trained(member, held_out, member(to_tiles(examples.x[held_out])).take(slice(len(held_out))))
