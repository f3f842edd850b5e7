from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import average_precision_score

import odlib
from odlib.reports.text import roles

WORDS = ["the", "payment", "was", "late", "again", "and", "nobody", "called", "back", "about", "my", "broken", "lid"]


def tickets(seed, rows=800):
    """The remarks of outliers hold a word that no other remark has."""
    random = np.random.default_rng(seed)
    is_outlier = random.random(rows) < 0.04
    remarks = [" ".join(random.choice(WORDS, 7)) + " Chargeback!" * int(odd) for odd in is_outlier]
    return pd.DataFrame({"remark": remarks, "bad": is_outlier})


@pytest.fixture(scope="module")
def trained():
    return odlib.fit(tickets(0), label="bad")


def test_a_table_of_text_alone_trains_and_its_reasons_name_the_telling_word(trained):
    tonight = tickets(1)
    assert average_precision_score(tonight.bad, trained.score(tonight).score) > 0.99
    reasons = trained.explain(tonight[tonight.bad])
    assert set(reasons.reason_1) == {"remark"}
    assert reasons.reason_1_value.str.startswith("Chargeback").all()
    assert set(reasons.reason_1_typical) == {"ordinary wording"}
    assert not trained.drift(tonight).drifted.any()


def test_without_labels_unusual_wording_scores_highest():
    model = odlib.fit(tickets(0).query("not bad")[["remark"]])
    tonight = tickets(1)
    assert average_precision_score(tonight.bad, model.score(tonight).score) > 0.99
    assert model.explain(tonight[tonight.bad]).reason_1_value.str.startswith("Chargeback").all()
    assert not model.drift(tonight[~tonight.bad]).drifted.any()


@pytest.mark.parametrize("missing", [None, "drop"])
def test_an_empty_text_rejects_no_row(trained, missing):
    scored = trained.score(pd.DataFrame({"remark": [None, "", " ", "NA"]}), missing=missing)
    assert scored.score.notna().all()
    assert scored.score[:3].nunique() == 1


def test_a_score_depends_on_the_start_of_its_own_text_alone(trained, tmp_path):
    tonight = tickets(1, 100)
    expected = trained.score(tonight).score
    trained.save(tmp_path)
    assert odlib.load(tmp_path).score(tonight[::-3].astype("category")).score.equals(expected[::-3])
    long = "late " * 200
    scores = trained.score(pd.DataFrame({"remark": [long, long + "chargeback", long[20:] + "chargeback"]})).score
    assert scores[0] == scores[1] < scores[2]


def test_a_text_that_says_nothing_of_the_label_moves_no_score():
    table = tickets(0).assign(remark=tickets(2).remark, amount=lambda rows: rows.bad + np.sin(np.arange(len(rows))))
    model = odlib.fit(table, label="bad")
    assert model.score(table).score.equals(model.score(table.assign(remark="other words")).score)


def test_the_papers_methods_leave_text_out():
    model = odlib.fit(tickets(0).assign(amount=np.sin(np.arange(800))), label="bad", method="knn")
    assert roles(model.fitted.schema)["remark"] == "left out: free text"


@pytest.mark.parametrize("damage", [{"table": np.ones((3, 2), np.float32)}, {"lengths": (5, 2)}, {"lengths": (0, 5)}])
def test_an_encoder_that_the_kernel_would_overrun_is_refused(trained, damage):
    with pytest.raises(ValueError, match=r"power of two|wrong length"):
        replace(trained.fitted.encoding.by_name["remark"], **damage).check()
