import shutil

import numpy as np
import pandas as pd
import pytest

import odlib
from tests.reports.browser import chromium

SCRIPT = "<script>document.title='ran'</script>"
PICTURE = '"><img src=absent.png>'
LONG = "w" * 150


@pytest.fixture(scope="module")
def browser():
    program = shutil.which("chromium") or shutil.which("chromium-browser") or pytest.skip("needs Chromium")
    with chromium(program) as opened:
        yield opened


def awkward(frame):
    """Markup and long words in an id, a column's name, a level and a class."""
    return frame.assign(
        id=[f"{SCRIPT}{n}" for n in range(len(frame))],
        shop=frame.shop.replace({"food": PICTURE, "fuel": LONG}),
        label=frame.label.replace("fraud", f"kind{SCRIPT}"),
    ).rename(columns={"amount": f"amount{SCRIPT}", "distance": LONG})


def test_the_browser_shows_what_the_other_tests_look_for(browser, tmp_path):
    (page := tmp_path / "page.html").write_text(SCRIPT + PICTURE + LONG)
    assert browser.open(page, 375) == {page.as_uri(), (tmp_path / "absent.png").as_uri()}
    assert browser.evaluate("[document.title, document.documentElement.scrollWidth > 375]") == ["ran", True]


def test_reports_ask_for_nothing_show_markup_as_text_and_fit_a_phone(browser, cli, payments, tmp_path):
    awkward(payments()).to_parquet(past := tmp_path / "past.parquet")
    said = cli("train", past, "--label", "label", "--id", "id", "--method", "pnn", "--model", tmp_path / "model")
    night = awkward(payments(500, 1))
    night.loc[:99, "shop"], night.loc[100:119, f"amount{SCRIPT}"] = f"level{SCRIPT}", np.nan
    night.to_parquet(data := tmp_path / "night<b>.parquet")
    for day, flags, status in (1, (), 0), (2, (), 0), (3, ("--max-rejected", 0), 4):
        cli(
            "score",
            data,
            "--model",
            tmp_path / "model",
            "--out",
            tmp_path,
            "--date",
            f"2026-03-0{day}",
            *flags,
            status=status,
        )
    labels = night[["id"]].assign(label=night.label.sample(frac=1, random_state=0).to_numpy(), run_date="2026-03-02")
    labels.to_csv(tmp_path / "late.csv", index=False)
    cli("label", tmp_path / "late.csv", "--model", tmp_path / "model", "--out", tmp_path)
    overview = tmp_path / "reports/index.html"
    for width in 1280, 375:
        assert browser.open(overview, width) == {overview.as_uri()}
        assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
        assert browser.evaluate(
            "[...document.querySelectorAll('html, .table')].every(e => e.scrollWidth <= e.clientWidth)"
        )
        assert "Performance has fallen" in browser.evaluate("document.body.innerText")
    links = browser.evaluate("[...document.links].map(link => link.getAttribute('href'))")
    assert len(links) == 4 and all((overview.parent / link).exists() for link in links)

    (trained,) = (tmp_path / "model").glob("*/report.html")
    assert f"Report: {trained}" in said.out

    everywhere = [f"amount{SCRIPT}", f"kind{SCRIPT}"]
    pages = {
        trained: ["Confusion matrix", "ROC curve", "Feature space", "Role"],
        tmp_path / "reports/2026-03-02.html": [
            f"id {SCRIPT}",
            f"level{SCRIPT}",
            PICTURE,
            "night<b>",
            "typically",
            "Recall",
            "learned in training",
        ],
        tmp_path / "refused/2026-03-03/report.html": ["not published", "Rejected rows by cause"],
    }
    for page, texts in pages.items():
        for width in 1280, 375:
            assert browser.open(page, width) == {page.as_uri()}
            assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
            assert browser.evaluate("document.documentElement.scrollWidth") <= width
            shown = browser.evaluate("document.body.innerText")
            assert [text for text in (*everywhere, *texts) if text not in shown] == []


@pytest.mark.parametrize("values", [[1.0, 2.0], [5.0] * 30, [0.0] * 50 + [1e300], ["a", "b", "b"] * 10])
def test_the_least_of_tables_has_a_model_report(values, tmp_path):
    version = odlib.fit(pd.DataFrame({"x": values}), method="iforest").save(tmp_path)
    page = (tmp_path / version / "report.html").read_text()
    assert f"Version {version}" in page and "Feature space" in page and "nan" not in page
