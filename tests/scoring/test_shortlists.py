import numpy as np
import pyarrow as pa
from hypothesis import given
from hypothesis import strategies as st

from odlib.scoring.shortlists import BestScores, Shortlist

PIECES = st.lists(st.lists(st.integers(0, 5), max_size=30), max_size=8)


def offer(shortlist, score, first_row):
    score = np.array(score, float)
    if len(rows := shortlist.contenders(score)):
        shortlist.add(pa.record_batch({"score": score[rows], "row": first_row + rows}))


def rows_of(shortlist):
    ranked = shortlist.ranked()
    return [] if ranked is None else ranked["row"].to_pylist()


def top_of_a_stable_sort(pieces, limit):
    return np.argsort(-np.concatenate([[], *pieces]), kind="stable")[:limit].tolist()


@given(PIECES, st.integers(1, 12))
def test_a_shortlist_is_the_top_of_a_stable_sort(batches, limit):
    shortlist, seen = Shortlist(limit), 0
    for score in batches:
        offer(shortlist, score, seen)
        seen += len(score)
        assert sum(map(len, shortlist._held)) < 2 * limit
    assert rows_of(shortlist) == top_of_a_stable_sort(batches, limit)


@given(PIECES, st.integers(1, 12), st.randoms())
def test_no_alert_is_below_the_floor_whatever_the_order_and_reruns_of_partitions(partitions, limit, random):
    order = list(range(len(partitions))) * 2
    random.shuffle(order)
    best, saved = BestScores(limit), {}
    for number in order:
        first_row = sum(map(len, partitions[:number]))
        shortlist = Shortlist(limit, floor=best.floor)
        offer(shortlist, partitions[number], first_row)
        saved[number] = rows_of(shortlist)
        best.add(number, np.array(partitions[number], float)[np.array(saved[number], int) - first_row])
    assert set(top_of_a_stable_sort(partitions, limit)) <= {row for rows in saved.values() for row in rows}


def test_the_floor_rises_once_the_finished_partitions_fill_the_limit():
    best = BestScores(3)
    best.add(0, np.array([5.0, 1.0]))
    assert best.floor == -np.inf
    best.add(1, np.array([4.0, 2.0]))
    assert 1.999 < best.floor < 2
