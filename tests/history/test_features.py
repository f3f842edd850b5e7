"""Each measure of the past against a twin that looks at one row at a time."""

from unittest import mock

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from odlib.errors import OdlibError
from odlib.history import buckets, derived, files, lookback, shuffle, sources
from odlib.history.events import EventReader
from odlib.history.keys import hash_keys
from odlib.history.measures import MEASURES, PastFeature
from odlib.history.past import EntityPast
from odlib.history.quantities import Quantity
from odlib.history.timeline import in_order
from odlib.readers.frames import Frame
from odlib.tables.classes import Classes
from odlib.tables.schema import Column
from odlib.workers import InProcess

AMOUNT = Quantity("amount", None, origin=0.0, unit=5.0, centre=1.0, spread=0.5)
HASHES = [5225608189600411232, 8915307505303049158]


def events(seed, rows, cards):
    """Times often tie, and every column has holes."""
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "id": np.arange(rows),
            "time": random.integers(0, 40, rows).astype(float),
            "card": random.integers(cards, size=rows).astype(str),
            "shop": random.choice(list("abcde"), rows),
            "amount": random.lognormal(2, 1, rows).round(1),
            "label": random.choice(["ok", "fraud"], rows, p=[0.7, 0.3]),
        }
    )
    for name in "time", "card", "shop", "amount", "label":
        frame.loc[random.random(rows) < 0.08, name] = None
    return frame


def features_of(frame, delay, earlier=(), bucket_count=1, stretch=1000, ids=()):
    features = {
        f"{measure} {window}": PastFeature("card", measure, window, AMOUNT, "shop", baseline=20.0)
        for measure in MEASURES
        for window in (1.0, 12.0)
    }
    past = EntityPast("time", False, delay, features)
    classes = Classes(("ok", "fraud"), (False, True))
    reader = EventReader(
        ("card",), (Column("amount", "number"),), ("shop",), Column("time", "number"), ids, "label", classes
    )
    looking = lookback.Lookback(InProcess(), None, past, reader)

    def deal(rows):
        table = Frame.from_pandas(rows, reader.names)
        parts = [table.stretch(start, stretch) for start in range(0, len(rows), stretch)]
        with mock.patch.object(shuffle, "_BUCKET_ROWS", max(len(rows), 1) / bucket_count):
            return shuffle.deal(looking.workers, reader, parts, None)

    stored = [looking.record(deal(rows), -np.inf) for rows in earlier]
    columns = looking.derive(deal(frame), stored).columns
    return pd.DataFrame(columns.read(0, len(frame)), frame.index)


def twin(frame, row, window, delay):
    if pd.isna(row.card) or pd.isna(row.time):
        return dict.fromkeys(MEASURES, np.nan)
    earlier = frame[(frame.card == row.card) & (frame.time < row.time)]
    earlier = earlier.assign(age=row.time - earlier.time)
    seen = earlier[earlier.age <= window]
    labelled = earlier[earlier.age.between(delay, delay + window)].dropna(subset="label")
    frauds = labelled[labelled.label == "fraud"]
    scaled = (np.arcsinh(seen.amount.dropna() / 5) - 1) / 0.5
    baseline = (np.arcsinh(earlier.amount[earlier.age <= 20] / 5).mean() - 1) / 0.5
    own = (np.arcsinh(row.amount / 5) - 1) / 0.5
    usual = 5 * np.sinh(scaled.mean() * 0.5 + 1)
    count = max(len(scaled), 1)
    variance = (np.square(scaled - scaled.mean()).sum() + 4) / (count + 3)
    return {
        "rows": len(seen),
        "since_last_row": seen.age.min(),
        "mean": usual,
        "above_mean": own - scaled.mean(),
        "z_score": np.expm1(0.5 * count / (count + 2) * (own - scaled.mean()) / np.sqrt(variance)) / 0.5,
        "trend": scaled.mean() - baseline,
        "peak": scaled.max() - baseline,
        "outlier_mean": 5 * np.sinh(np.arcsinh(frauds.amount / 5).mean()),
        "distinct_levels": seen.shop.nunique(),
        "new_level": np.nan if seen.empty or pd.isna(row.shop) else row.shop not in set(seen.shop),
        "outliers": len(frauds),
        "outlier_share": len(frauds) / len(labelled) if len(labelled) else np.nan,
        "latest_label": frauds.age.min() == labelled.age.min() if len(labelled) else np.nan,
        "since_first_outlier": frauds.age.max(),
        "since_last_outlier": frauds.age.min(),
        "since_last_normal": labelled.age[labelled.label == "ok"].min(),
    }


tables = st.builds(events, st.integers(0, 999), st.integers(1, 90), st.sampled_from([1, 3, 20]))
delays = st.sampled_from([0.0, 1.0, 7.0])


@settings(max_examples=15)
@given(tables, delays, st.integers(1, 5), st.integers(7, 100))
def test_every_measure_equals_its_twin(frame, delay, bucket_count, stretch):
    found = features_of(frame, delay, bucket_count=bucket_count, stretch=stretch)
    for window in 1.0, 12.0:
        expected = pd.DataFrame([twin(frame, row, window, delay) for row in frame.itertuples()], dtype=float)
        for measure in MEASURES:
            np.testing.assert_allclose(found[f"{measure} {window}"], expected[measure], rtol=3e-3, atol=5e-3)


@given(tables, delays, st.integers(0, 40), st.booleans())
def test_rows_get_the_same_bits_however_they_arrive(frame, delay, cut, alternate):
    """Shuffled, without the later rows, and with the earlier ones as history whose times may overlap."""
    whole = features_of(frame, delay)
    tonight = frame[frame.time.between(cut, cut + 10)].sample(frac=1, random_state=0)
    earlier = frame[frame.time < cut].sample(frac=1, random_state=0)
    if len(tonight):
        in_first = np.arange(len(earlier)) % 2 == 0 if alternate else earlier.time > cut / 2
        halves = [earlier[in_first], earlier[~in_first]]
        found = features_of(tonight, delay, halves, bucket_count=3, stretch=9, ids=("id",))
        pd.testing.assert_frame_equal(found, whole.loc[tonight.index], check_exact=True)


@given(tables, delays, st.sampled_from([(), ("id",)]))
def test_a_row_that_several_sources_have_counts_once_and_keeps_its_label(frame, delay, ids):
    frame = pd.concat([frame, frame[:5].assign(id=lambda rows: rows.id + 1000)], ignore_index=True)  # true repeats
    unlabelled = frame.drop(columns="label")
    found = features_of(unlabelled, delay, [unlabelled[::2], frame, unlabelled[3:]], bucket_count=2, ids=ids)
    pd.testing.assert_frame_equal(found, features_of(frame, delay), check_exact=True)


def test_a_later_source_corrects_a_label():
    frame = events(0, 60, 2)
    wrong = frame.assign(label="ok").where(frame.notna())
    found = features_of(frame.drop(columns="label"), 1.0, [wrong, frame], ids=("id",))
    pd.testing.assert_frame_equal(found, features_of(frame, 1.0), check_exact=True)


@pytest.mark.parametrize("cards", [2, 40])
def test_rows_that_fill_many_row_groups_timelines_chunks_and_blocks(monkeypatch, cards):
    frame = events(1, 700, cards)
    whole = features_of(frame, 1.0)
    monkeypatch.setattr(files, "GROUP_ROWS", 16)
    monkeypatch.setattr(buckets, "_OWN_ROWS", 30)
    monkeypatch.setattr(buckets, "_CHUNK_ROWS", 50)
    monkeypatch.setattr(derived, "_SPILL_ROWS", 120)
    monkeypatch.setattr(derived, "_LARGEST_BLOCK", 64)
    pd.testing.assert_frame_equal(features_of(frame, 1.0, bucket_count=2), whole, check_exact=True)
    tonight = frame[frame.time >= 30]
    earlier = [frame[frame.time.between(15, 29)], frame[frame.time < 15]]
    for rows in tonight, tonight[tonight.card == "1"]:
        found = features_of(rows, 1.0, earlier, bucket_count=2)
        pd.testing.assert_frame_equal(found, whole.loc[rows.index], check_exact=True)


@pytest.mark.parametrize(
    "cells",
    [
        np.array([7, -12, 2**53 - 1, np.nan]),
        pa.array([7, -12, 2**53 - 1, None]),
        pa.array(["007", " -12 ", "9007199254740991.0", ""]),
        pa.array(["x", "7", "-12", "9007199254740991", "NULL"], pa.large_string())[1:],
        pa.array(["7", "-12", "9007199254740991", None]).dictionary_encode(),
        pa.array([7, -12, 2**53 - 1, None], pa.decimal128(20, 2)),
    ],
)
def test_a_key_has_one_hash_in_any_type(cells):
    assert hash_keys(cells).tolist() == [*hash_keys(np.array([7, -12, 2**53 - 1])), 0]


def test_hashes_of_keys_never_change():
    """Stored history holds them."""
    assert hash_keys(pa.array(["1", "card A"])).tolist() == HASHES
    assert hash_keys(pa.array(["card A", "é", "e\N{COMBINING ACUTE ACCENT}"])).tolist()[0] == HASHES[1]
    assert len(set(hash_keys(pa.array(["é", "e\N{COMBINING ACUTE ACCENT}"])))) == 1
    assert len(set(hash_keys(pa.array(["aB", "Ab", "1.5", "15", "1-5", "-", "."])))) == 7


@given(st.integers(0, 999), st.integers(1, 400), st.sampled_from([1, 3, 50]))
def test_events_are_ordered_by_key_and_time_and_ties_stay_as_they_were(seed, rows, keys):
    random = np.random.default_rng(seed)
    found = {"key": hash_keys(random.integers(keys, size=rows)), "time": random.integers(60, size=rows).astype(float)}
    ordered = in_order([found | {"row": np.arange(rows)}])
    assert ordered["row"].tolist() == np.lexsort((found["time"], found["key"])).tolist()


def test_a_key_with_too_many_rows_is_refused(monkeypatch):
    frame = events(0, 300, 1)
    monkeypatch.setattr(lookback, "_MOST_ROWS_OF_A_KEY", 200)
    monkeypatch.setattr(files, "GROUP_ROWS", 8)
    monkeypatch.setattr(sources, "GROUP_ROWS", 8)
    features_of(frame[:100], 1.0, [frame[100:200]])
    for tonight, earlier in (frame, []), (frame[:100], [frame[100:200], frame[200:]]):
        with pytest.raises(OdlibError, match=r"One value of 'card' has about 2\d\d rows .* limit is 200"):
            features_of(tonight, 1.0, earlier)
