"""Keeping the best rows of a partition, without holding on to those that can no longer be alerts."""

import threading
from functools import lru_cache

import numpy as np
import pyarrow as pa


class Shortlist:
    """The `limit` best of the rows that it is offered. It never holds more than three times as many."""

    def __init__(self, limit: int, by: str = "score", floor: float = -np.inf) -> None:
        self._limit = limit
        self._by = by
        self._floor = floor  # a row must score above it to make the list
        self._held: list[pa.RecordBatch] = []

    def contenders(self, score: np.ndarray, eligible: np.ndarray | None = None) -> np.ndarray:
        """The positions of the rows that may still make the list, in their own order."""
        is_above = score > self._floor
        rows = np.flatnonzero(is_above if eligible is None else is_above & eligible)
        return rows[_best(score[rows], self._limit)]

    def add(self, rows: pa.RecordBatch) -> None:
        self._held.append(rows)
        if sum(map(len, self._held)) >= 2 * self._limit:
            rows = pa.concat_batches(self._held)
            score = rows[self._by].to_numpy()
            best = _best(score, self._limit)
            self._held = [rows.take(best)]
            self._floor = score[best].min()

    def ranked(self) -> pa.RecordBatch | None:
        """The list, best first, unless it is empty."""
        if not self._held:
            return None
        rows = pa.concat_batches(self._held)
        score = rows[self._by].to_numpy()
        best = _best(score, self._limit)
        return rows.take(best[np.argsort(-score[best], kind="stable")])


class BestScores:
    """The `limit` highest scores in the partitions of a night that this process has finished.

    A row below them all cannot be an alert, so later partitions need not copy its values.
    """

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._scores = np.empty(0)
        self._partitions: set[int] = set()
        self._lock = threading.Lock()

    @property
    def floor(self) -> float:
        """Just below the lowest of them, since a row that ties with it may come earlier in the table."""
        scores = self._scores
        return float(np.nextafter(scores.min(), -np.inf)) if len(scores) == self._limit else -np.inf

    def add(self, partition: int, scores: np.ndarray) -> None:
        with self._lock:
            if partition in self._partitions:  # Dask has run it again
                return
            self._partitions.add(partition)
            pooled = np.concatenate([self._scores, scores])
            self._scores = pooled[_best(pooled, self._limit)]


@lru_cache(maxsize=4)
def best_scores(run_id: str, limit: int) -> BestScores:
    return BestScores(limit)


def _best(score: np.ndarray, limit: int) -> np.ndarray:
    """The positions of the highest scores, in their own order. Of equal scores, the earlier are taken."""
    if len(score) <= limit:
        return np.arange(len(score))
    lowest_kept = np.partition(score, -limit)[-limit]
    is_kept = score > lowest_kept
    places_left = limit - np.count_nonzero(is_kept)
    is_kept[np.flatnonzero(score == lowest_kept)[:places_left]] = True
    return np.flatnonzero(is_kept)
