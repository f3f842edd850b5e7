from html.parser import HTMLParser

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import odlib
from odlib.evaluation.results import HEADINGS
from odlib.evaluation.trials import trials_of
from odlib.options import EvaluateJob


@pytest.fixture
def evaluate(cli, tmp_path):
    """Run the command on frames, and give its output and a reader of its result files."""

    def call(frames, *arguments, status=0):
        for name, frame in frames.items():
            frame.to_parquet(tmp_path / f"{name}.parquet")
        paths = [tmp_path / f"{name}.parquet" for name in frames]
        outcome = cli("evaluate", *paths, "--label", "label", "--out", tmp_path / "out", *arguments, status=status)
        return outcome, lambda name: pd.read_parquet(tmp_path / "out" / f"{name}.parquet")

    return call


def noisy(frame):
    """With labels that no method can learn perfectly."""
    flipped = np.random.default_rng(99).random(len(frame)) < 0.03
    return frame.assign(label=frame["label"].where(~flipped, "fraud"))


def page_of(path):
    class Page(HTMLParser):
        tags, text = [], []

        def handle_starttag(self, tag, attributes):
            self.tags.append((tag, dict(attributes)))

        def handle_data(self, data):
            self.text.append(data)

    Page().feed(path.read_text())
    return Page.tags, "".join(Page.text)


def test_a_list_of_outliers_with_the_rest_normal_is_judged_as_whole_labels(evaluate, payments):
    whole = noisy(payments()).replace({"label": {"ok": "normal"}})
    measures = []
    for frame, flags in (whole, ()), (whole.replace({"label": {"normal": None}}), ("--rest-normal",)):
        _, read = evaluate({"t": frame}, "--method", "knn", "--folds", 2, *flags)
        measures.append(read("measures")[["test_rows", "average_precision", "f1"]])
    pd.testing.assert_frame_equal(*measures)


def test_a_split_gives_what_fit_and_score_give(evaluate, payments):
    frame = noisy(payments(900)).assign(part=np.where(np.arange(900) % 3, "learn", "check"))
    methods = ["sae-pnn", "sae-knn", "rf"]
    options = "--split", "part", "--test-value", "check", "--epochs", 20
    outcome, read = evaluate({"t": frame}, *options, *(f"--method={method}" for method in methods))
    train, test = (frame[frame["part"] == part].drop(columns="part") for part in ("learn", "check"))
    measures, cells = read("measures").set_index("method"), read("confusion")
    for method in methods:
        scores = odlib.fit(train, label="label", method=method, epochs=20).score(test)
        truth, found = test["label"] == "fraud", measures.loc[method]
        assert found["average_precision"] == pytest.approx(metrics.average_precision_score(truth, scores["score"]))
        assert found["f1"] == pytest.approx(metrics.f1_score(truth, scores["is_outlier"]))
        assert (found["train_rows"], found["test_rows"]) == (600, 300) and found["fit_seconds"] > 0
        expected = metrics.confusion_matrix(test["label"], scores["kind"])
        assert cells[cells["method"] == method]["rows"].tolist() == expected.ravel().tolist()
    printed = [line.split()[0] for line in outcome.out.splitlines()[2:5]]
    assert printed == list(measures["average_precision"].sort_values(ascending=False).index)


def test_folds_test_each_labelled_and_complete_row_once(evaluate, payments):
    frame = payments(400)
    frame.loc[:39, "label"], frame.loc[40:44, "amount"] = None, np.nan
    outcome, read = evaluate({"t": frame}, "--method", "knn", "--method", "knn", "--folds", 4, "--missing", "drop")
    measures = read("measures")
    assert measures["fold"].tolist() == [0, 1, 2, 3]
    assert measures["test_rows"].sum() == read("confusion")["rows"].sum() == 355
    assert (measures["train_rows"] + measures["test_rows"] == 395).all()
    assert "400 rows, 5 rejected" in outcome.out
    assert read("t_tests").empty


def test_random_labels_cannot_be_learned(evaluate, payments):
    frame = payments(1500).assign(label=np.arange(1500) % 5 == 0)
    _, read = evaluate({"t": frame}, "--method", "knn", "--method", "pnn", "--hold-out", 0.4)
    assert read("summary")["roc_auc"].between(0.4, 0.6).all()
    assert read("summary")["test_outliers"].tolist() == [120, 120]


def test_a_fold_without_outliers_does_not_count(evaluate, payments):
    frame = payments(200).assign(label=np.arange(200) < 3)
    _, read = evaluate({"t": frame}, "--method", "knn", "--folds", 5)
    assert read("measures")[["f_score", "average_precision"]].isna().sum().tolist() == [2, 2]
    assert read("summary")[list(HEADINGS)].notna().all(axis=None)


def test_a_sampled_table_is_measured_at_its_own_balance(evaluate, payments):
    frame = payments(4000)
    outcome, read = evaluate({"t": frame}, "--method", "knn", "--sample-rows", 600, "--folds", 2)
    assert read("measures")["test_rows"].sum() < 700 and "sampled" in outcome.out
    actual = read("confusion").groupby("actual")["rows"].sum()
    assert actual.to_dict() == pytest.approx(frame["label"].value_counts().to_dict(), abs=1)


def test_tables_get_t_tests_and_a_report_that_keeps_text_as_text(evaluate, payments, tmp_path):
    frames = {f"t{n}": noisy(payments(300, n)).replace({"fraud": "<script>"}) for n in range(3)}
    frames["t0"]["note"] = "only here"
    outcome, read = evaluate(frames, "--method", "knn", "--method", "iforest", "--folds", 2, "--exclude", "note")
    by_method = read("summary").pivot(index="table", columns="method", values="roc_auc")
    difference = by_method["knn"] - by_method["iforest"]
    (test,) = read("t_tests").query("measure == 'roc_auc'").itertuples()
    assert (test.first, test.tables, test.t) == ("knn", 3, pytest.approx(difference.mean() / difference.sem()))
    assert "Means over 3 tables" in outcome.out
    tags, text = page_of(tmp_path / "out/report.html")
    assert "<script>" in text and "Paired t-tests" in text
    assert sum(tag == "svg" for tag, _ in tags) == 3 * (2 + 2)
    assert not [tag for tag, given in tags if tag == "script" or "src" in given or "//" in given.get("href", "")]


def test_a_sweep_is_measured_and_plotted(evaluate, payments, tmp_path):
    _, read = evaluate({"t": noisy(payments())}, "--method", "pnn", "--sweep", "sigma=0.01,1,100", "--folds", 2)
    summary = read("summary")
    assert summary["setting"].tolist() == ["sigma=0.01", "sigma=1.0", "sigma=100.0"]
    assert summary["roc_auc"].nunique() == 3
    assert "Rates of pnn by sigma" in page_of(tmp_path / "out/report.html")[1]


def test_an_unsupervised_fit_never_sees_the_labels(evaluate, payments):
    frame = noisy(payments())
    options = "--unsupervised", "--folds", 1, "--sweep", "scaling=none,standard", "--contamination", 0.05
    _, read = evaluate({"t": frame}, "--method", "pca-iforest", *options)
    model = odlib.fit(frame, exclude=["label"], method="pca-iforest", contamination=0.05)
    expected = metrics.f1_score(frame["label"] == "fraud", model.score(frame)["is_outlier"])
    assert read("summary").set_index("setting").loc["scaling=standard", "f1"] == pytest.approx(expected)


def test_the_default_methods_meet_a_kind_that_only_the_test_rows_have(evaluate, payments):
    frame = payments(600).assign(split=np.where(np.arange(600) < 400, "train", "test"))
    frame.loc[590:, ["label", "distance"]] = "abuse", -500.0
    _, read = evaluate({"t": frame}, "--split", "split")
    assert read("summary")["method"].tolist() == ["auto", "sae-pnn", "iforest"]
    cells = read("confusion").set_index(["method", "actual", "predicted"])["rows"].sort_index()
    assert cells["auto", "abuse"].sum() == 10
    assert cells["sae-pnn", "ok", "ok"] > 150 and cells["sae-pnn", :, "abuse"].sum() == 0


def test_only_models_with_the_same_features_share_them():
    def groups(**options):
        job = EvaluateJob.checked({"data": "t", "label": "y", "out": "o"} | options)
        return [len(trial.contenders) for trial in trials_of(job.fit_options(), [0])]

    assert groups(method=["auto", "iforest"], unsupervised=True) == [1, 1]
    assert groups(method=["sae-pnn", "sae-knn", "pnn", "auto", "ae-pnn"]) == [2, 1, 1, 1]
    assert groups(method="sae-pnn", sweep="shards=1,2,3") == [3]
    assert groups(method="sae-pnn", sweep="depth=1,2,3") == [1, 1, 1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--method", "sae-pmn"], "Did you mean 'sae-pnn'"),
        (["--folds", 1], "--unsupervised"),
        (["--folds", 3, "--hold-out", 0.3], "not both"),
        (["--unsupervised", "--method", "knn"], "Leave out --unsupervised"),
        (["--sweep", "label=a,b"], "Cannot sweep"),
        (["--sweep", "sigma"], "Cannot sweep"),
        (["--sweep", "sigma=1,wide"], "'sigma' cannot be 'wide'"),
        (["--split", "shops"], "Did you mean 'shop'"),
        (["--split", "shop"], "--test-value"),
        (["--split", "copy", "--test-value", "fraud"], "no normal row is left to test on"),
        (["--method", "pca-iforest", "--dimension", 50], "PCA cannot give 50"),
    ],
)
def test_a_mistake_gets_one_message_and_leaves_no_results(evaluate, payments, tmp_path, arguments, message):
    frame = payments(200)
    outcome, _ = evaluate({"t": frame.assign(copy=frame["label"])}, *arguments, status=2)
    assert message in outcome.err and "Traceback" not in outcome.err
    assert not list(tmp_path.glob("out/*.*"))


def test_the_benchmark_tests_page_blocks_on_the_papers_rows(public, prefect_server, tmp_path):
    from benchmarks import papers, published

    bench = papers.Bench(public("paper/page_blocks.parquet").parent, tmp_path, resume=False)
    assert bench.first_paper("page_blocks", method="sae-pnn")["roc_auc"].item() > 0.9
    actual = pd.read_parquet(tmp_path / "page_blocks/confusion.parquet").groupby("actual")["rows"].sum()
    assert actual.tolist() == np.sum(published.TABLE_6["sae-pnn"], axis=1).tolist()
