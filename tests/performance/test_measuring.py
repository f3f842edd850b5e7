import datetime
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

from odlib.history.keys import row_hashes
from odlib.labels.store import Labels
from odlib.locations import Location
from odlib.performance.falls import find_falls, new_fall
from odlib.performance.measuring import measure
from odlib.storage.nights import Results

DATE = datetime.date(2026, 3, 1)


def measured(folder, score, labels, rest_normal=False):
    """Rows above 0.5 are flagged, and each is worth its number. A label is 0, 1 or None."""
    ids = np.arange(len(score))
    rows = pd.DataFrame({"id": ids, "source_file": "a", "source_row": ids, "score": np.array(score, float)})
    rows = rows.assign(is_outlier=rows.score > 0.5, amount_at_stake=ids * 1.0)
    results = Results(Location.from_url(folder), DATE)
    for name, table in ("scores", rows), ("alerts", rows[rows.is_outlier]):
        results.table(name).create()
        for number, part in enumerate([table[:3], table[3:]]):
            part.to_parquet(f"{results.table(name)}/part-{number:05}-{'0' * 12}.parquet", index=False)
    known = pd.DataFrame({"id_hash": row_hashes([ids]), "label_is_outlier": pd.array(labels, "boolean")})
    known.dropna().to_parquet(folder / "labels.parquet")
    return measure(results, "run", "version", Labels((results.folder / "labels.parquet",)), rest_normal)


@given(st.lists(st.tuples(st.integers(0, 6), st.booleans()), min_size=1, max_size=40), st.booleans())
def test_the_figures_are_scikit_learns_whatever_the_ties(tmp_path_factory, rows, is_one_sided):
    score, truth = np.array([score / 6 for score, _ in rows]), np.array([label for _, label in rows])
    labels = [True if label else None if is_one_sided else False for label in truth]
    found = measured(tmp_path_factory.mktemp("out"), score, labels, rest_normal=is_one_sided)
    flagged = score > 0.5
    assert found.withheld is None and found.rows_labelled == len(rows)
    assert found.precision == (truth[flagged].mean() if flagged.any() else None)
    assert found.recall == (flagged[truth].mean() if truth.any() else None)
    assert found.average_precision == (pytest.approx(average_precision_score(truth, score)) if truth.any() else None)
    assert found.amount_caught == np.flatnonzero(truth & flagged).sum()
    assert found.amount_missed == np.flatnonzero(truth & ~flagged).sum()


SCORES = [0.9] * 20 + [0.1] * 80


@pytest.mark.parametrize(
    ("flagged", "passed", "precision", "recall"),
    [
        ([1] * 19 + [None], [1] * 5 + [None] * 75, None, None),  # chargebacks
        ([0] * 5 + [None] * 15, [0] * 75 + [None] * 5, None, None),  # cleared rows
        ([1] * 15 + [0] * 5, [None] * 80, 0.75, None),  # verdicts on every alert
        ([1] * 20, [None] * 80, 1.0, None),
        ([1] * 12 + [0] + [None] * 7, [1] * 5 + [None] * 75, None, None),  # chargebacks, and one cleared alert
        ([1] * 8 + [0] * 2 + [None] * 10, [1] * 2 + [0] * 38 + [None] * 40, 0.8, 0.8),  # a fair half
    ],
)
def test_figures_that_would_mislead_are_withheld(tmp_path, flagged, passed, precision, recall):
    found = measured(tmp_path, SCORES, [*flagged, *passed])
    assert (found.precision, found.recall) == (precision, recall)
    assert (found.average_precision is None) == (recall is None) == (found.withheld is not None)


@pytest.fixture
def nights(tmp_path):
    night = measured(tmp_path, [0.9], [1])

    def make(values, outliers, promised=0.8):
        figures = {"outliers": outliers, "promised_average_precision": promised}
        return {
            DATE + datetime.timedelta(n): replace(night, average_precision=value, **figures)
            for n, value in enumerate(values)
        }

    return make


@pytest.mark.parametrize("outliers", [1, 5, 80])
def test_luck_is_no_fall_and_a_third_of_the_promise_is_one(nights, outliers):
    random = np.random.default_rng(0)
    steady = random.binomial(outliers, 0.8, 1000) / outliers
    is_fall = np.array(list(map(bool, find_falls(nights(steady, outliers)).values())))
    assert np.sum(is_fall[1:] & ~is_fall[:-1]) <= 5, np.sum(is_fall[1:] & ~is_fall[:-1])  # each would be a message
    if outliers > 1:
        fallen = find_falls(nights([*steady, 0.25, 0.25, 0.25], outliers))
        assert "has fallen to 0.25" in str(list(fallen.values())[-1])


def test_a_lasting_fall_is_new_once_and_needs_no_promise(nights):
    values = [0.9] * 8 + [0.3, 0.3, 0.9, 0.3]
    falls = [find_falls(nights(values[:count], 80, promised=None)) for count in range(len(values) + 1)]
    assert [n for n in range(len(values)) if new_fall(falls[n], falls[n + 1])] == [8, 11]
    assert "against 0.79 on earlier nights" in str(new_fall({}, falls[-1]))
