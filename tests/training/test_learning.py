import shutil

import numpy as np
import pandas as pd
import pytest

import odlib

NEW = "card testing"


@pytest.fixture(scope="module")
def ordinary(payments):
    return lambda rows, seed: payments(2 * rows, seed).query("label == 'ok'")[:rows].reset_index(drop=True)


@pytest.fixture(scope="module")
def testers(ordinary):
    """Rows of a kind that `payments` lacks: tiny amounts, close to home."""

    def make(rows, seed, label=NEW):
        frame = ordinary(rows, seed)
        return frame.assign(amount=frame["amount"] / 10, distance=frame["distance"] / 5, label=label)

    return make


@pytest.mark.parametrize("method", ["auto", "pnn", "rf", "iforest", "unlabelled"])
def test_a_new_kind_is_flagged_under_its_name(payments, ordinary, testers, method):
    options = {"exclude": ["label"]} if method == "unlabelled" else {"label": "label", "method": method}
    before = odlib.fit(payments(2000), ids=["id"], **options)
    after = before.learn(testers(20, 1), new_kind=NEW)
    scores = after.score(testers(300, 2))
    assert (scores["is_outlier"] & (scores["kind"] == NEW)).mean() > 0.8
    assert scores["is_outlier"].equals(scores["score"] > after.threshold)
    assert scores["probability"].isna().all() == (method == "unlabelled")
    night = ordinary(4000, 3)
    assert after.score(night)["is_outlier"].mean() - before.score(night)["is_outlier"].mean() < 0.005
    fraud = payments(seed=4).query("label == 'fraud'")
    pd.testing.assert_frame_equal(after.score(fraud), before.score(fraud))


def test_false_alarms_are_silenced_but_not_their_wild_neighbours(model, payments):
    def pensioners(seed):
        rng = np.random.default_rng(seed)
        return payments(40, seed).assign(
            amount=rng.normal(130, 9, 40), distance=rng.normal(18, 1, 40), age=79, label="ok"
        )

    assert model.score(pensioners(2))["is_outlier"].all()
    after = model.learn(pensioners(1))
    assert not after.score(pensioners(1))["is_outlier"].any()
    assert (after.score(pensioners(2))["kind"] == "ok").mean() > 0.8
    assert after.score(pensioners(2).assign(amount=1e9))["is_outlier"].all()
    assert after.score(payments(3000, 3).query("label == 'fraud' and age < 60"))["is_outlier"].mean() > 0.9


def test_repeats_and_order_do_not_matter(model, testers, ordinary):
    first, second, night = testers(10, 1), testers(10, 2), pd.concat([testers(200, 3), ordinary(200, 3)])
    once = model.learn(pd.concat([first, second]), new_kind=NEW).score(night)
    repeated = model.learn(second, new_kind=NEW).learn(first).learn(second)
    pd.testing.assert_frame_equal(repeated.score(night), once, check_exact=True)


def test_a_later_review_corrects_an_earlier_one(model, testers):
    rows = testers(10, 1)
    assert set(model.learn(rows, new_kind=NEW).learn(rows.assign(label="ok")).score(rows)["kind"]) == {"ok"}


@pytest.mark.parametrize("blank", [None, "", " ", "unknown", "Unknown"])
def test_rows_without_a_label_are_not_taken_as_normal(model, payments, testers, blank):
    fraud = payments(seed=4).query("label == 'fraud'")
    after = model.learn(pd.concat([testers(5, 1), fraud.assign(label=blank)]), new_kind=NEW)
    assert len(after.fitted.reviews.y) == 5
    pd.testing.assert_frame_equal(after.score(fraud), model.score(fraud))


@pytest.mark.parametrize(
    ("label", "options", "kind"),
    [
        ("False_Alarm", {}, "ok"),
        ("OK", {}, "ok"),
        ("N", {}, "ok"),
        ("not fraud", {"normal": "Not Fraud"}, "ok"),
        ("Fraud", {}, "fraud"),
        (True, {}, "fraud"),
        ("attack", {}, "attack"),
        (7, {"new_kind": 7.0}, "7"),
        (0, {"new_kind": 0}, "0"),
        ([NEW, NEW.upper(), NEW.title(), NEW, NEW], {"new_kind": NEW}, NEW),
    ],
)
def test_what_a_label_means(model, testers, label, options, kind):
    rows = testers(5, 1, label)
    assert set(model.learn(rows, **options).score(rows)["kind"]) == {kind}


@pytest.mark.parametrize("label", ["not fraud", "dismissed", "fruad", "maybe", 7])
def test_an_unknown_label_is_never_guessed(model, testers, label):
    with pytest.raises(odlib.OdlibError, match=f"'{label}'.*--normal.*--new-kind"):
        model.learn(testers(5, 1, label))


def test_yes_and_no_mean_what_they_meant_in_training(payments, testers):
    history = payments().assign(is_valid=lambda frame: frame.pop("label") == "ok")
    model = odlib.fit(history, label="is_valid", normal=True, ids=["id"], method="knn")
    rows = testers(4, 1, ["yes", 1, "no", 0]).astype({"label": str})
    assert model.learn(rows).score(rows)["is_outlier"].tolist() == [False, False, True, True]


def test_a_version_takes_no_reviews(cli, model_folder, payments, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    payments(20, 1).to_parquet(tmp_path / "reviewed.parquet")
    before = set(folder.rglob("*"))
    said = cli("learn", tmp_path / "reviewed.parquet", "--model", folder / odlib.load(folder).version, status=2).err
    assert f"Name the model's folder, {folder}." in said
    assert set(folder.rglob("*")) == before


def test_a_label_on_a_copy_of_many_normal_rows_does_not_flood_the_alerts(cli, payments, ordinary, tmp_path):
    common = ordinary(1, 5)
    odlib.fit(pd.concat([payments(), *[common] * 200]), label="label", ids=["id"]).save(tmp_path / "model")
    common.assign(label="fraud").to_parquet(tmp_path / "reviewed.parquet")
    assert "stay misjudged" in cli("learn", tmp_path / "reviewed.parquet", "--model", tmp_path / "model").out
    assert not odlib.load(tmp_path / "model").score(common)["is_outlier"].any()


def test_many_patterns_get_a_warning(cli, model_folder, testers, tmp_path):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    testers(1100, 1).to_parquet(tmp_path / "reviewed.parquet")
    said = cli("learn", tmp_path / "reviewed.parquet", "--model", folder, "--new-kind", NEW).out
    assert "1,100 patterns now slow scoring" in said


def test_an_alerts_table_with_a_label_column_is_enough(cli, payments, tmp_path):
    def dressed(frame):
        when = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta(np.arange(len(frame)) * 7001, "s")
        return frame.assign(when=when, abroad=frame["age"] % 3 == 0).rename(columns={"distance": "score"})

    odlib.fit(dressed(payments()), ids=["id"], exclude=["label"]).save(folder := tmp_path / "model")
    (night := dressed(payments(seed=1))).to_parquet(tmp_path / "night.parquet")
    cli("score", tmp_path / "night.parquet", "--model", folder, "--out", tmp_path / "out", "--top", 60)
    alerts = pd.read_parquet(tmp_path / "out/alerts").merge(night[["id", "label"]])
    alerts.to_csv(tmp_path / "reviewed.csv", index=False)
    cli("learn", tmp_path / "reviewed.csv", "--model", folder)
    learned, reviewed = odlib.load(folder), night[night["id"].isin(alerts["id"])]
    assert set(reviewed["label"]) == {"ok", "fraud"}
    assert learned.score(reviewed)["kind"].tolist() == reviewed["label"].replace("ok", "normal").tolist()
    assert learned.learn(reviewed).fitted is learned.fitted


def test_reasons_follow_what_was_learned(model, testers):
    reasons = model.learn(testers(20, 1), new_kind=NEW).explain(testers(50, 2))
    assert reasons["reason_1"].isin(["amount", "distance"]).mean() > 0.8


def test_our_own_kind_column_is_never_taken_for_the_label(payments):
    model = odlib.fit(payments().rename(columns={"label": "kind", "age": "score"}), label="kind", ids=["id"])
    night = payments(20, 1).rename(columns={"age": "score"})
    alerts = night.rename(columns={"score": "input_score"}).join(model.score(night)).join(model.explain(night))
    with pytest.raises(odlib.OdlibError, match="has no column 'input_kind'"):
        model.learn(alerts.drop(columns="label"))
    np.testing.assert_array_equal(model.learn(alerts).fitted.reviews.x, model.learn(night).fitted.reviews.x)


def test_the_command_writes_one_version_for_a_file_learned_twice(cli, model, model_folder, testers, tmp_path):
    folder, reviewed = shutil.copytree(model_folder, tmp_path / "model"), testers(22, 1)
    reviewed.loc[0, "label"], reviewed.loc[1, "amount"] = None, np.nan
    reviewed.rename(columns={"label": "verdict"}).to_csv(tmp_path / "reviewed.csv", index=False)
    command = "learn", tmp_path / "reviewed.csv", "--model", folder, "--label", "verdict", "--new-kind", NEW
    out = cli(*command).out
    assert "20 labelled, 20 of them new to the model; 1 without a label and 1 rejected" in out
    assert "'card testing': new outlier kind" in out
    learned, night = odlib.load(folder), testers(100, 2)
    assert learned.version != odlib.load(model_folder).version
    pd.testing.assert_frame_equal(learned.score(night), model.learn(reviewed, new_kind=NEW).score(night))
    assert "Nothing new" in cli(*command).out
    assert odlib.load(folder).version == learned.version

    night.to_parquet(tmp_path / "night.parquet")
    cli("score", tmp_path / "night.parquet", "--model", folder, "--out", tmp_path / "out")
    assert pd.read_parquet(tmp_path / "out/scores")["kind"].tolist() == learned.score(night)["kind"].tolist()


@pytest.mark.parametrize(
    ("change", "flags", "message"),
    [
        (lambda frame: frame.drop(columns="label"), [], "has no column 'label'"),
        (lambda frame: frame.drop(columns="age"), [], "has no column 'age'"),
        (lambda frame: frame.assign(label=None), [], "Label some rows"),
        (lambda frame: frame[:0], [], "has no rows"),
        (lambda frame: frame.assign(amount="much"), [], "not a number in 'amount'"),
        (lambda frame: frame, ["--label", "shop"], "is a feature"),
        (lambda frame: frame, ["--label", "id"], "more than 100 classes"),
        (lambda frame: frame.assign(label="fraud"), ["--normal", "fraud"], "was trained as an outlier"),
        (lambda frame: frame.assign(label="ok"), ["--new-kind", "OK"], "was trained as normal"),
        (lambda frame: frame, ["--normal", NEW, "--new-kind", NEW], "both --normal and --new-kind"),
        (lambda frame: frame.assign(label="not fraud"), [], "does not know what is meant by 'not fraud'"),
    ],
)
def test_a_mistake_changes_nothing(cli, model_folder, testers, tmp_path, change, flags, message):
    folder = shutil.copytree(model_folder, tmp_path / "model")
    change(testers(120, 1)).to_parquet(tmp_path / "reviewed.parquet")
    assert message in cli("learn", tmp_path / "reviewed.parquet", "--model", folder, *flags, status=2).err
    assert odlib.load(folder).version == odlib.load(model_folder).version
