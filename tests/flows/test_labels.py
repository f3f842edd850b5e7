"""Late labels and the analyst's workbook, through the command line."""

import re
import shutil
import subprocess
import zipfile

import numpy as np
import pandas as pd
import pytest
from python_calamine import CalamineWorkbook
from sklearn.metrics import average_precision_score

import odlib
from tests.stored.damage import STORED

DATES = ["2026-04-01", "2026-04-02", "2026-04-03"]
FORMULA = '=HYPERLINK("http://localhost/",1+1)'


@pytest.fixture(scope="module")
def rows(payments):
    """Three nights, whose labels are wrong often enough for the figures to tell something."""
    table = payments(1500, 1).assign(night=np.repeat(DATES, 500))
    table.loc[::397, "label"] = "fraud"
    table.loc[table.index[table.label == "fraud"][::12], "label"] = "ok"
    table.loc[table.index[table.amount > 100][:3], "shop"] = [FORMULA, "007", "<r><t>x</r>"]
    return table


@pytest.fixture(scope="module")
def published(rows, model_folder, prefect_server, tmp_path_factory):
    from odlib.cli.main import run

    folder = tmp_path_factory.mktemp("published")
    shutil.copytree(model_folder, folder / "model")
    (folder / "job.yaml").write_text(f"data: {folder}/{{date}}.parquet\nmodel: model\nout: out\namount: amount")
    for night, own in rows.groupby("night"):
        own.drop(columns=["label", "night"]).to_parquet(folder / f"{night}.parquet")
    assert run(["backfill", str(folder / "job.yaml"), "--from", DATES[0], "--to", DATES[-1]]) == 0
    return folder


@pytest.fixture
def job(published, tmp_path):
    shutil.copytree(published, tmp_path, dirs_exist_ok=True)
    return "--config", tmp_path / "job.yaml"


@pytest.fixture
def label(cli, job, tmp_path):
    def record(table, *flags, status=0):
        table.to_csv(tmp_path / "labels.csv", index=False)
        outcome = cli("label", tmp_path / "labels.csv", *job, *flags, status=status)
        return outcome.out + outcome.err

    return record


def performance(folder):
    return pd.read_parquet(folder / "out/performance").astype({"run_date": str}).set_index("run_date")


def assert_true_figures(folder, rows, dates):
    table = performance(folder)
    scores = pd.read_parquet(folder / "out/scores").merge(rows, on="id")
    for date in dates:
        night = scores[scores.night == date]
        truth = night.label == "fraud"
        expected = (
            truth[night.is_outlier].mean(),
            night.is_outlier[truth].mean(),
            night.amount[truth & night.is_outlier].sum(),
        )
        assert tuple(table.loc[date, ["precision", "recall", "amount_caught"]]) == pytest.approx(expected)
        assert table.average_precision[date] == pytest.approx(average_precision_score(truth, night.score))
        assert table.precision[date] < 1


def test_labels_give_true_figures_and_the_latest_holds(cli, label, job, rows, model, tmp_path):
    assert "1,500 matched in 3 nights; 1,500 new" in label(rows[["id"]].assign(label="ok"))
    frauds = rows.loc[rows.label == "fraud", ["id", "label"]]
    corrections = pd.concat([rows.loc[[1], ["id"]].assign(label="fraud"), frauds, rows.loc[[1], ["id", "label"]]])
    assert f"{len(frauds)} new or changed" in label(corrections)
    assert_true_figures(tmp_path, rows, DATES)
    assert set(performance(tmp_path).promised_average_precision) == {model.quality.average_precision}
    assert "0 new or changed" in label(frauds)
    assert len(pd.read_parquet(tmp_path / "out/labels")) == 1500 + len(frauds)

    table = performance(tmp_path)
    real = np.average(table.average_precision, weights=table.outliers)
    assert f"3       {real:.4f}" in cli("models", tmp_path / "model").out
    cli("score", *job, "--date", DATES[0], "--contamination", 0.2)  # the figures follow the scores as published
    assert_true_figures(tmp_path, rows, DATES)


def test_a_one_sided_list_needs_rest_normal_and_nights_old_enough(label, rows, tmp_path):
    chargebacks = rows.loc[rows.label == "fraud", ["id"]].assign(charged_back=1)
    said = label(chargebacks)
    assert "only outliers have a label" in said and "precision" not in said
    assert performance(tmp_path)[["precision", "recall", "average_precision"]].isna().all(axis=None)
    assert "is withheld" in (tmp_path / "out/reports/index.html").read_text()

    assert f"Up to the night {DATES[1]}" in label(chargebacks, "--rest-normal", "--label-delay=7d", "--date=2026-04-09")
    assert_true_figures(tmp_path, rows, DATES[:2])
    assert np.isnan(performance(tmp_path).precision[DATES[2]])


def test_a_wrong_list_is_one_message_and_records_nothing(cli, job, label, rows, tmp_path):
    assert "match no published row" in label(pd.DataFrame({"id": [1, 2], "label": 1}), "--rest-normal", status=2)
    assert "must name each row by 'id'" in label(rows[["age", "label"]], status=2)
    assert "what is meant by 'maybe'" in label(rows[["id"]].assign(label="maybe"), status=2)
    assert "has a label but no 'id'" in label(pd.DataFrame({"id": [str(rows.id[0]), ""], "label": 1}), status=2)
    assert "has no column" in label(rows[["id", "age", "shop"]], status=2)
    assert "No night is published" in label(rows[["id", "label"]], "--out", tmp_path / "other", status=2)
    (tmp_path / "failed.csv").touch()
    assert "has a label" in cli("label", tmp_path / "failed.csv", *job, "--rest-normal", status=2).err
    assert not (tmp_path / "out/labels").exists()


def test_ids_that_repeat_each_night_need_their_date(cli, label, job, rows, tmp_path):
    first = rows[rows.night == DATES[2]]
    first.drop(columns="label").to_parquet(tmp_path / "again.parquet")
    cli("score", tmp_path / "again.parquet", *job, "--date", "2026-04-04")
    assert "Add the column run_date" in label(first[["id", "label"]], status=2)
    label(first[["id", "label"]].assign(run_date="3 Apr 2026"))
    assert list(performance(tmp_path).index) == [DATES[2]]


def test_a_source_is_read_each_night_never_stops_one_and_tells_of_a_fall(cli, label, job, rows, tmp_path, inbox):
    def night(date):
        flags = "--labels", tmp_path / "source.csv", "--notify", inbox.save_block()
        return cli("score", *job, "--date", date, *flags).out

    assert "Warning: No labels were recorded. There is no file" in night(DATES[2])
    shuffled = rows[["id"]].assign(label=rows.label.sample(frac=1, random_state=0).to_numpy())
    shuffled.to_csv(tmp_path / "source.csv", index=False)
    assert "Average precision has fallen" in night(DATES[2])
    night(DATES[2])
    (message,) = inbox.messages
    assert "has fallen" in message and "Performance has fallen" in (tmp_path / "out/reports/index.html").read_text()

    label(rows[["id", "label"]])
    shuffled.to_csv(tmp_path / "source.csv", index=False)  # exported again, which must not undo the correction
    assert "fallen" not in night(DATES[2])
    assert_true_figures(tmp_path, rows, DATES)


def test_a_backfill_takes_one_list_that_names_nights_still_to_come(cli, job, rows, tmp_path):
    rows[["id", "label"]].to_csv(tmp_path / "all.csv", index=False)
    shutil.rmtree(tmp_path / "out")
    cli("backfill", *job, "--from", DATES[0], "--to", DATES[1], "--labels", tmp_path / "all.csv")
    assert_true_figures(tmp_path, rows, DATES[:2])


def test_chargebacks_joined_to_a_night_give_no_precision_of_1(cli, job, rows, tmp_path):
    night = rows[rows.night == DATES[0]]
    night.assign(label=night.label.where(night.label == "fraud")).to_parquet(data := tmp_path / "joined.parquet")
    assert "only outliers have a label" in cli("score", data, *job, "--date", DATES[0]).out
    assert pd.read_parquet(tmp_path / "out/runs").precision.isna().all()
    cli("score", data, *job, "--date", DATES[0], "--rest-normal")
    flagged = pd.read_parquet(tmp_path / "out/alerts").merge(night, on="id")
    assert pd.read_parquet(tmp_path / "out/runs").precision[0] == (flagged.label == "fraud").mean() < 1


def test_labels_and_a_rerun_in_an_object_store(cli, label, job, rows, s3):
    s3.mkdir("labelled")
    out = "--out", "s3://labelled/out"
    cli("score", *job, *out, "--date", DATES[0])
    assert "500 of 500 rows labelled, precision 0." in label(rows[["id", "label"]], *out)
    cli("score", *job, *out, "--date", DATES[0], "--top", 3)
    s3.invalidate_cache()
    (night,) = s3.find("labelled/out/performance")
    assert pd.read_parquet(f"s3://{night}").outliers_alerted[0] <= 3
    assert len(s3.find("labelled/out/replaced")) == 4 and b"No fall" in s3.cat("labelled/out/reports/index.html")


def test_a_night_of_format_1_takes_labels_and_is_on_the_page(cli, tmp_path):
    shutil.copytree(STORED / "results", tmp_path / "out")
    shutil.copytree(STORED / "models/auto-with-reviews", tmp_path / "model")
    scores = pd.read_parquet(tmp_path / "out/scores")
    scores[["source_file", "source_row"]].assign(label=scores.is_outlier).to_csv(tmp_path / "labels.csv")
    cli("label", tmp_path / "labels.csv", "--model", tmp_path / "model", "--out", tmp_path / "out")
    (date,) = performance(tmp_path).index
    assert performance(tmp_path).precision[date] == 1 and date in (tmp_path / "out/reports/index.html").read_text()
    assert " learn " in cli("models", tmp_path / "model").out

    first = odlib.load(tmp_path / "model")
    first.save(tmp_path / "model")
    rerun = cli(
        "score", STORED / "night.parquet", "--model", tmp_path / "model", "--out", tmp_path / "out", "--date", date
    )
    assert f"model {first.version}" in rerun.out and performance(tmp_path).precision[date] == 1


def sheet(path):
    header, *body = CalamineWorkbook.from_path(path).get_sheet_by_name("Alerts", load_merged_cells=False).to_python()
    return pd.DataFrame(body, columns=header)


def with_verdicts(workbook, verdicts, target):
    """The workbook with its empty verdict cells typed in, and nothing else changed."""
    with zipfile.ZipFile(workbook) as old, zipfile.ZipFile(target, "w") as new:
        for name in old.namelist():
            content = old.read(name).decode()
            for row, verdict in enumerate(verdicts if name.endswith("sheet1.xml") else (), start=2):
                cell = f'<c r="A{row}" t="inlineStr"><is><t>{verdict}</t></is></c>'
                content = content.replace(f'<c r="B{row}"', f'{cell}<c r="B{row}"')
            new.writestr(name, content)


def test_the_workbook_survives_libreoffice_and_comes_back_as_labels(cli, job, rows, tmp_path):
    program = shutil.which("soffice") or pytest.skip("needs LibreOffice")
    workbook = tmp_path / f"out/reports/{DATES[0]}.xlsx"
    alerts = pd.read_parquet(tmp_path / f"out/alerts/run_date={DATES[0]}")
    assert set(sheet(workbook).verdict) == {""}
    truth = rows.set_index("id").label[alerts.id] == "fraud"
    with_verdicts(workbook, np.where(truth, "outlier", "normal"), tmp_path / "reviewed.xlsx")
    profile = f"-env:UserInstallation={(tmp_path / 'profile').as_uri()}"
    convert = [program, profile, "--headless", "--convert-to", "xlsx", "--outdir", tmp_path / "saved"]
    subprocess.run([*convert, tmp_path / "reviewed.xlsx"], check=True, capture_output=True)
    saved = tmp_path / "saved/reviewed.xlsx"

    cells = sheet(saved)
    assert cells.id.tolist() == alerts.id.astype(str).tolist()  # all 19 digits
    assert cells.shop.str.strip().tolist() == alerts.shop.tolist() and {FORMULA, "007"} <= set(cells.shop)
    formulas = re.findall(b"<f(?: [^>]*)?>([^<]*)", zipfile.ZipFile(saved).read("xl/worksheets/sheet1.xml"))
    assert set(formulas) <= {b"TRUE()"}  # LibreOffice's own way to store a boolean

    cli("label", saved, *job)
    assert performance(tmp_path).precision[DATES[0]] == truth.mean() < 1
    assert np.isnan(performance(tmp_path).recall[DATES[0]])
    cli("learn", saved, "--model", tmp_path / "model")
    learned = odlib.load(tmp_path / "model")
    assert learned.score(alerts).is_outlier.tolist() == truth.tolist() and not learned.fitted.reviews.new_kinds


@pytest.mark.parametrize("is_recorded", [False, True])
def test_learn_takes_just_ids_and_verdicts(cli, label, job, tmp_path, is_recorded):
    alerts = pd.read_parquet(tmp_path / "out/alerts").iloc[[0, 1, -1]]
    verdicts = alerts[["id"]].assign(verdict=["false alarm", "card testing", "false alarm"])
    if is_recorded:
        label(verdicts, "--new-kind", "card testing")
        cli("learn", *job)
    else:
        verdicts.to_csv(tmp_path / "verdicts.csv", index=False)
        assert "Give --out" in cli("learn", tmp_path / "verdicts.csv", "--model", tmp_path / "model", status=2).err
        cli("learn", tmp_path / "verdicts.csv", *job, "--new-kind", "card testing")
    assert odlib.load(tmp_path / "model").score(alerts).kind.tolist() == ["ok", "card testing", "ok"]
