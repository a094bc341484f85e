import json
import os
import re
import shutil
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor, wait
from html import unescape
from html.parser import HTMLParser

import matplotlib
import numpy as np
import pandas as pd
import pytest
from every_estimator import ESTIMATORS, mixed_table
from scipy import sparse
from sklearn.base import clone

import feedfwd as ff
from feedfwd import report
from feedfwd.report._outcome import Outcome

SCRIPT = '<script>document.title="x"</script>'
BROWSER = shutil.which("chromium") or shutil.which("google-chrome")
MEASURE = """
const size = text => {
    const {a, b} = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b);
};
const view = ({contentDocument: page}) => ({
    title: page.title,
    overflow: page.documentElement.scrollWidth - page.documentElement.clientWidth,
    plots: [...page.querySelectorAll(".plot > svg")].map(e => e.getBoundingClientRect().width),
    smallest: Math.min(...[...page.querySelectorAll("text")].map(size)),
});
onload = () => {
    document.body.textContent = JSON.stringify([...document.querySelectorAll("iframe")].map(view));
};
"""
FLAGS = """--headless --dump-dom --disable-gpu --disable-quic --no-first-run --disable-sync
--disable-background-networking --disable-component-update --allow-file-access-from-files"""
PICTURES = {
    "KANRegressor": ["Residuals", "Learning curve", "The curves on its edges", "Its formula"],
    "RBFClassifier": ["Confusion", "Calibration", "Centres", "Bumps"],
    "PerceptronClassifier": ["Confusion", "Mistakes", "Largest weights"],
    "ShallowRegressor": ["Predicted against actual", "Hidden space"],
    "FormulaRegressor": ["The formula", "Size against error"],
}


def headings(page):
    return re.findall("<h3>(.*?)</h3>", page)


def estimator(name):
    return clone(next(e for e in ESTIMATORS if type(e).__name__ == name))


@pytest.fixture(scope="module")
def awkward_page():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"温度": random.random(80), f"$a$ {SCRIPT}": random.random(80)})
    y = pd.Series(np.where(X.sum(axis=1) > 1, "合格", "</svg><b>$^$"), name=f"结果{SCRIPT}")
    settings = matplotlib.rcParams.copy()
    page = report.to_html(estimator("MLPClassifier").fit(X, y), X, y)
    assert matplotlib.rcParams.copy() == settings
    return page


@pytest.mark.parametrize("name", PICTURES)
def test_each_family_gets_its_pictures(name):
    model = estimator(name)
    X, y = mixed_table(model, rows=80)
    X = X[["size", "colour", "picked"] if name[0] in "RP" else ["size", "fresh"]]
    page = report.to_html(model.fit(X, y), X, y)
    assert set(headings(page)) >= {"Columns that matter", *PICTURES[name]}
    assert "rows that the model was trained on, so" in page


def test_free_text_shows_its_words():
    random = np.random.default_rng(0)
    y = random.choice(["good", "awful"], 60)
    X = pd.DataFrame({"review": [f"film {i} was simply {word}" for i, word in enumerate(y)]})
    page = report.to_html(ff.PerceptronClassifier(random_state=0).fit(X, y), X, y)
    assert "“awful”" in page
    assert "rows that the model was trained on, so" in page
    assert "not drawn for free text" in page


def test_the_scores_are_those_of_each_target(tmp_path):
    X = np.random.default_rng(0).random((60, 1))
    y = pd.DataFrame({"up": 100 * X[:, 0], "down": -X[:, 0]})
    model = ff.RBFRegressor(random_state=0).fit(X, y)
    report.write(model, X, y.add([7, 0.5])[["down", "up"]], tmp_path / "r.html")
    page = (tmp_path / "r.html").read_text("utf-8")
    assert re.findall(r"RMSE of (\w+) <b>(.*?)<", page) == [("up", "7"), ("down", "0.5")]
    assert "The fitted curve" in headings(page)
    assert "rows that the model was trained on" not in page


@pytest.mark.parametrize("columns", [["size", "weight", "picked"], ["colour"]])
@pytest.mark.parametrize("name", ["MLPClassifier", "PerceptronClassifier", "ShallowRegressor"])
def test_the_training_rows_are_told_from_others(name, columns):
    model = estimator(name)
    (X, y), (other_X, other_y) = (mixed_table(model, seed=seed) for seed in (0, 1))
    model.fit(X[columns], y)
    assert Outcome.of(model, X[::-1], y[::-1]).is_training_table
    assert not Outcome.of(model, other_X, other_y).is_training_table
    assert not Outcome.of(model, X[:50], y[:50]).is_training_table


def test_a_model_of_sparse_rows_cannot_tell():
    X, y = sparse.eye_array(6).tocsr(), [0, 1] * 3
    assert Outcome.of(ff.PerceptronClassifier().fit(X, y), X, y).is_training_table is None


def test_labels_match_in_any_spelling_and_unknown_ones_are_errors():
    X = np.arange(40.0)[:, None]
    model = ff.PerceptronClassifier(random_state=0).fit(X, np.where(X[:, 0] < 20, "1", "2"))
    page = report.to_html(model, X, np.repeat([1, 2, 3], [20, 10, 10]))
    assert "Accuracy <b>75.00%" in page
    assert "no class for the label of 10 of the rows" in page


def test_a_failure_leaves_the_old_page(tmp_path):
    X = np.arange(20.0)[:, None]
    model, path = ff.RBFRegressor().fit(X, X[:, 0]), tmp_path / "r.html"
    path.write_text("old")
    with pytest.raises(ValueError, match="row 3 has NaN"):
        report.write(model, X, np.where(X[:, 0] == 3, np.nan, 1), path)
    assert path.read_text() == "old"


def test_the_users_text_stays_text_and_nothing_is_fetched(awkward_page):
    tags, links = set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, attributes):
            tags.add(tag)
            links.extend(value for name, value in attributes if name.endswith(("href", "src")))

    Reader().feed(awkward_page)
    assert "script" not in tags
    assert all(link.startswith(("#", "data:")) for link in links)
    drawn = {unescape(text) for text in re.findall("<text[^>]*>([^<]*)</text>", awkward_page)}
    assert {"温度", "合格", "</svg><b>$^$", f"$a$ {SCRIPT}"} <= drawn
    assert "Decision boundary" in headings(awkward_page)


@pytest.mark.skipif(not BROWSER, reason="needs Chromium")
def test_the_page_fits_a_phone_and_a_desktop(awkward_page, tmp_path):
    frames = "".join(
        f'<iframe width="{width}" src="report.html"></iframe>' for width in (360, 1280)
    )
    (tmp_path / "report.html").write_text(awkward_page, "utf-8")
    (tmp_path / "frames.html").write_text(f"{frames}<script>{MEASURE}</script>")
    flags = FLAGS.split()
    flags += ["--no-sandbox"] if hasattr(os, "geteuid") and os.geteuid() == 0 else []
    flags += [f"--user-data-dir={tmp_path / 'profile'}", (tmp_path / "frames.html").as_uri()]
    shown = subprocess.run([BROWSER, *flags], capture_output=True, encoding="utf-8", check=True)
    phone, desktop = json.loads(unescape(re.search("<body>(.*)</body>", shown.stdout)[1]))
    for view in (phone, desktop):
        assert view["title"] == f"结果{SCRIPT}: MLPClassifier"
        assert view["overflow"] == 0
        assert len(view["plots"]) == awkward_page.count('class="plot"') == 7
        assert min(view["plots"]) > 270
        assert view["smallest"] > 7.5


def test_pages_drawn_in_threads_agree_and_leave_the_settings_alone(monkeypatch):
    X = np.random.default_rng(0).random((30, 1))
    model = ff.PerceptronClassifier(random_state=0).fit(X, y := X[:, 0] > 0.5)
    pool, pages = ThreadPoolExecutor(2), []

    def overlap(outcome):
        """Lets the second page begin within the first, and end after it."""
        if len(pages) < 2:
            pages.append(pool.submit(report.to_html, model, X, y))
            wait(pages[1:], timeout=0.3)
        else:
            wait(pages[:1], timeout=30)
        return [], []

    monkeypatch.setattr("feedfwd.report._sections.columns", overlap)
    with matplotlib.rc_context({"font.size": 17}), pool:
        settings, filters = matplotlib.rcParams.copy(), list(warnings.filters)
        pages.append(pool.submit(report.to_html, model, X, y))
        assert pages[0].result() == pages[1].result()
        assert (matplotlib.rcParams.copy(), warnings.filters) == (settings, filters)
