"""Models with entities, from Python."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import average_precision_score

import odlib
from odlib.errors import OdlibError

OPTIONS = {"ids": ["id"], "time": "paid_at", "entities": ["card", "terminal"]}


@pytest.fixture(scope="module")
def rows(card_payments):
    return card_payments()


@pytest.fixture(scope="module")
def past(rows):
    return rows[rows.paid_at < "2026-01-29"]


@pytest.fixture(scope="module")
def later(rows):
    return rows[rows.paid_at >= "2026-01-29"]


@pytest.fixture(scope="module")
def model(past):
    return odlib.fit(past, label="fraud", label_delay="2d", **OPTIONS)


def test_the_past_finds_what_a_row_alone_hides(model, past, later):
    alone = odlib.fit(past, label="fraud", ids=["id"], exclude=["card", "terminal"])
    assert average_precision_score(later.fraud, alone.score(later).score) < 0.3
    assert average_precision_score(later.fraud, model.score(later).score) > 0.75
    assert not {"card", "terminal"} & set(model.fitted.encoding.names)


def test_without_labels_an_amount_is_judged_by_its_card(past, later):
    model = odlib.fit(past.drop(columns="fraud"), **OPTIONS)
    usual = later.card.map(past.groupby("card").amount.median())
    assert average_precision_score(later.amount > 3 * usual, model.score(later).score) > 0.8


@settings(max_examples=10)
@given(st.integers(0, 11), st.integers(0, 99))
def test_no_score_depends_on_later_rows_young_labels_or_the_order(model, later, day, seed):
    start = pd.Timestamp("2026-01-29") + pd.Timedelta(days=day)
    night = later.index[later.paid_at.between(start, start + pd.Timedelta("1D"))]
    changed = later.loc[: night[-1]].copy()
    is_young = changed.paid_at > changed.paid_at.max() - pd.Timedelta("2D")
    changed.loc[is_young, "fraud"] = 1 - changed.fraud
    changed = changed.sample(frac=1, random_state=seed)
    expected = model.score(later).loc[night]
    pd.testing.assert_frame_equal(model.score(changed).loc[night], expected, check_exact=True)
    as_history = model.score(later.loc[night].drop(columns="fraud"), history=changed)
    pd.testing.assert_frame_equal(as_history, expected, check_exact=True)


def test_old_labels_do_change_scores(model, later):
    assert not model.score(later.assign(fraud=1 - later.fraud)).score.equals(model.score(later).score)


def test_the_model_keeps_what_training_saw(model, rows, past, later, tmp_path):
    expected = model.score(rows).loc[later.index]
    model.save(tmp_path / "first")
    odlib.load(tmp_path / "first").save(tmp_path / "second")
    for found in model.score(later), model.score(later, history=past), odlib.load(tmp_path / "second").score(later):
        pd.testing.assert_frame_equal(found, expected, check_exact=True)


def test_keys_and_times_as_text_score_the_same(model, later):
    as_text = later.assign(terminal=later.terminal.astype(float).astype(str), paid_at=later.paid_at.astype(str))
    pd.testing.assert_frame_equal(model.score(as_text), model.score(later), check_exact=True)


def test_an_entity_with_no_past_is_an_ordinary_case(model, past, later):
    normal = later[later.fraud == 0]
    unlabelled = odlib.fit(past.drop(columns="fraud"), **OPTIONS)
    for each, card in product([model, unlabelled], [[f"new {n}" for n in normal.id], None]):
        scored = each.score(normal.assign(card=card, terminal=normal.id + 1000))
        assert scored.rejected.isna().all() and scored.is_outlier.mean() < 0.05
    assert len(model.score(later[:0])) == 0


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_a_new_terminal_is_not_blamed_for_the_first_days_of_the_table(card_payments, seed):
    rows = card_payments(seed=seed)
    model = odlib.fit(rows[rows.paid_at < "2026-01-29"], label="fraud", label_delay="2d", **OPTIONS)
    normal = rows[(rows.paid_at >= "2026-01-29") & (rows.fraud == 0)]
    for card in normal.card, None:
        assert model.score(normal.assign(card=card, terminal=normal.id + 1000)).is_outlier.mean() < 0.02


def test_new_cards_stay_suspect_where_the_labels_show_them_to_be(rows):
    is_new = (rows.id % 100 == 0) & (rows.paid_at > "2026-01-08")
    table = rows.assign(card=rows.card.mask(is_new, "new " + rows.id.astype(str)), fraud=rows.fraud.mask(is_new, 1))
    is_past = table.paid_at < "2026-01-29"
    model = odlib.fit(table[is_past], label="fraud", label_delay="2d", **OPTIONS)
    assert model.score(table[~is_past]).is_outlier[is_new[~is_past]].mean() > 0.8


def test_reasons_are_in_words(model, later):
    alerts = model.score(later).is_outlier
    reasons = model.explain(later)[alerts]
    assert reasons.reason_1.str.contains("this (?:card|terminal)").mean() > 0.9
    of_amounts = reasons[reasons.reason_1.str.startswith("amount against")]
    assert np.allclose(
        of_amounts.reason_1_value.str.replace(",", "").astype(float), later.amount[of_amounts.index], 1e-4
    )
    texts = pd.concat([reasons[f"reason_{n}_value"] for n in (1, 2, 3)])
    assert texts.str.fullmatch(r"\d+ in \d+ rows?").any()


def test_reviews_hold_for_rows_with_a_past(model, later):
    false_alarms = later[model.score(later).is_outlier].head(5).assign(fraud=0)
    learned = model.learn(false_alarms, history=later)
    assert not learned.score(later.drop(columns="fraud"), history=later).is_outlier[false_alarms.index].any()


def test_history_warms_training_up(rows, past):
    week = past[past.paid_at >= "2026-01-22"]
    cold = odlib.fit(week, label="fraud", label_delay="7d", **OPTIONS)
    assert "earlier labels are not used" in str(cold)
    warm = odlib.fit(week, label="fraud", label_delay="7d", history=past, **OPTIONS)
    assert "labels once they are 7 days old" in str(warm) and warm.fitted.training_summary.read == len(week)


def test_windows_follow_the_pace_of_the_table(past):
    start = past.paid_at.min()
    quick = past.assign(paid_at=start + (past.paid_at - start) / 10_000).drop(columns="fraud")
    assert "over 1 second, 10 seconds, 1 minute" in str(odlib.fit(quick, **OPTIONS))
    steps = past.assign(paid_at=np.arange(len(past)) // 10).drop(columns="fraud")
    assert "of paid_at" in str(odlib.fit(steps, **OPTIONS))


def test_dates_that_stand_for_none_move_neither_the_windows_nor_what_is_kept(past):
    times = past.paid_at.mask(past.id % 50 == 0, pd.Timestamp("1900-01-01"))
    times = times.mask(past.id % 50 == 1, pd.Timestamp("2199-12-31"))
    fitted = odlib.fit(past.assign(paid_at=times).drop(columns="fraud"), method="iforest", **OPTIONS).fitted
    assert fitted.entities.reach == 30 * 86_400
    assert min(fitted.entities.rows_by_weekday) > 100
    assert fitted.history[0].rows > 0.95 * len(past)


def test_a_wide_table_follows_a_few_columns_and_finds_the_one_that_matters(past):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.lognormal(size=(len(past), 60)), past.index).add_prefix("x")
    model = odlib.fit(noise.join(past), label="fraud", time="paid_at", entities="card")
    assert len(model.fitted.derived_names) < 40 and "card_amount_z_score" in model.fitted.derived_names


def test_training_points_out_a_time_and_entities(past, payments):
    assert "--time paid_at --entity card" in str(odlib.fit(past.drop(columns="fraud")))
    assert "With --entity card, each row is compared" in str(odlib.fit(past[["card", "amount"]]))
    assert "Hint" not in str(odlib.fit(payments().drop(columns="label")))


def sales(seed):
    random = np.random.default_rng(seed)
    item = random.integers(100, size=4000)
    quantity = np.ceil(random.lognormal(4, 1, 4000))
    is_wrong = random.random(4000) < 0.01
    price = 1.1**item * random.lognormal(0, 0.1, 4000) * np.where(is_wrong, 3, 1)
    return pd.DataFrame({"product": item, "quantity": quantity, "value": quantity * price}), is_wrong


def test_without_a_time_a_row_is_compared_with_its_group(tmp_path):
    odlib.fit(sales(0)[0], entities="product").save(tmp_path)
    model = odlib.load(tmp_path)
    tonight, is_wrong = sales(1)
    scored = model.score(tonight)
    assert average_precision_score(is_wrong, scored.score) > 0.9
    assert model.explain(tonight[is_wrong]).reason_1.mode()[0] == "value per quantity against this product's usual"
    pd.testing.assert_frame_equal(model.score(tonight[:7]), scored[:7], check_exact=True)
    assert model.score(tonight[~is_wrong].assign(product=-1)).is_outlier.mean() < 0.02
    assert model.score(tonight[:5].assign(product=-1, value=1e13)).is_outlier.all()


def test_mistakes_name_their_cause(model, past, later, payments):
    cases = {
        "needs --entity and --time": lambda: odlib.fit(past, history=past),
        "--label-delay needs --time": lambda: odlib.fit(past, "fraud", entities="card", label_delay="1d"),
        "both the label and an entity": lambda: odlib.fit(past, "fraud", entities="fraud"),
        "no column 'crd'. Did you mean 'card'": lambda: odlib.fit(past, entities="crd"),
        "No number varies": lambda: odlib.fit(past[["card", "paid_at"]], entities="card"),
        "no column 'card'": lambda: model.score(later.drop(columns="card")),
        "The history has no column 'paid_at'": lambda: model.score(later, history=past.drop(columns="paid_at")),
        "have no time in 'paid_at'": lambda: model.score(later, history=past.assign(paid_at="yesterday")),
        "no use for a history": lambda: odlib.fit(payments()).score(payments(), history=payments()),
    }
    for message, mistake in cases.items():
        with pytest.raises(OdlibError, match=message):
            mistake()
