"""The perceptron beside scikit-learn's, through `fit` and `partial_fit`; and from raw text to
model, beside Vowpal Wabbit and river if they are installed.

    python benchmarks/perceptron.py [--data DIR] [--only dense sparse stream text cold]
"""

import os
import re
import subprocess
import sys
import tempfile
import warnings
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
from _common import arguments, median_seconds, split, timed
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier
from sklearn.pipeline import make_pipeline

import feedfwd as ff

EPOCHS = 5
TEST_ROWS = 20_000


def theirs(average, shuffle=False):
    """scikit-learn's `Perceptron` is this with `average=False`."""
    rule = {"loss": "perceptron", "penalty": None, "learning_rate": "constant", "eta0": 1}
    epochs = {"max_iter": EPOCHS, "tol": None, "shuffle": shuffle, "random_state": 0}
    return SGDClassifier(average=average, **rule, **epochs)


def ours(average, shuffle=False, scale=False):
    return ff.PerceptronClassifier(
        average=average, max_iter=EPOCHS, shuffle=shuffle, scale=scale, random_state=0
    )


def dense_rows(n_rows, n_classes, rng, width=100):
    X = rng.standard_normal((n_rows, width), dtype=np.float32)
    scores = X @ rng.standard_normal((width, n_classes), dtype=np.float32)
    return X, (scores + 2 * rng.standard_normal(scores.shape)).argmax(1)


def sparse_rows(n_rows, n_classes, rng, length=40, vocabulary=50_000, width=2**20):
    """Hashed counts of words with Zipf's law, an eighth of them from their class's own topic."""
    topics = rng.integers(n_classes, size=n_rows)
    words = rng.zipf(1.2, (n_rows, length))
    words += (rng.random(words.shape) < 1 / 8) * (topics[:, None] + 1) * 997
    columns = rng.integers(width, size=vocabulary, dtype=np.int32)[words.ravel() % vocabulary]
    starts = np.arange(0, words.size + 1, length, dtype=np.int32)
    X = sparse.csr_matrix((np.ones(words.size), columns, starts), shape=(n_rows, width))
    X.sum_duplicates()
    return X, np.where(rng.random(n_rows) < 0.05, rng.integers(n_classes, size=n_rows), topics)


def compare_fits(name, X, y, shuffle=False):
    train, test = (X[:-TEST_ROWS], y[:-TEST_ROWS]), (X[-TEST_ROWS:], y[-TEST_ROWS:])
    for average in (False, True):
        peer = theirs(average, shuffle)
        repeats = 5 if y.max() == 1 else 1
        peer_seconds = median_seconds(partial(peer.fit, *train), repeats)
        line = f"{name}, {'averaged' if average else 'plain'}: "
        line += f"scikit-learn {peer_seconds * 1e3:.0f} ms {peer.score(*test):.1%}"
        for scale in (False, True):
            model = ours(average, shuffle, scale)
            seconds = median_seconds(partial(model.fit, *train), max(repeats, 3))
            line += f" | {scale=} {seconds * 1e3:.0f} ms {peer_seconds / seconds:.1f}x"
            line += f" {model.score(*test):.1%}"
        print(line)


def dense(rng, data):
    X, y = dense_rows(300_000 + TEST_ROWS, 2, rng)
    compare_fits("dense 300,000 x 100, 2 classes", X, y)
    compare_fits("the same, shuffled", X, y, shuffle=True)
    compare_fits("dense 100,000 x 100, 10 classes", *dense_rows(100_000 + TEST_ROWS, 10, rng))


def sparse_(rng, data):
    for n_classes in (2, 20):
        rows = sparse_rows(100_000 + TEST_ROWS, n_classes, rng)
        compare_fits(f"sparse 100,000 x 2**20, {n_classes} classes", *rows)


def stream(rng, data):
    def feed(model, rows):
        for row in rows:
            model.partial_fit(*row, classes=[0, 1])

    for name, make in (("dense", dense_rows), ("sparse", sparse_rows)):
        X, y = make(200, 2, rng)
        rows = [(X[i : i + 1], y[i : i + 1]) for i in range(len(y))]
        models = {"scikit-learn, plain": theirs(False), "defaults": ff.PerceptronClassifier()}
        for label, model in models.items():
            seconds = median_seconds(partial(feed, model, rows), 3) / len(rows)
            print(f"one {name} row through partial_fit, {label}: {seconds * 1e6:.0f} us")


def cold(rng, data):
    script = (
        "import time, numpy, feedfwd; model = feedfwd.PerceptronClassifier(); "
        "start = time.perf_counter(); model.fit(numpy.eye(2), [0, 1]); "
        "print(f'{time.perf_counter() - start:.1f} s')"
    )
    with tempfile.TemporaryDirectory() as cache:
        for state in ("empty", "filled"):
            print(f"a process's first fit, with numba's cache {state}:", end=" ", flush=True)
            environment = os.environ | {"NUMBA_CACHE_DIR": cache}
            subprocess.run([sys.executable, "-c", script], env=environment, check=True)


def words_of(text):
    return re.findall(r"\w\w+", text.lower())


def fit_feedfwd(X, y):
    return ff.PerceptronClassifier(random_state=0).fit(X, y).predict


def fit_sklearn(X, y):
    model = make_pipeline(HashingVectorizer(alternate_sign=False), theirs(average=True))
    model.fit(X["text"], y)
    return lambda X: model.predict(X["text"])


def fit_vowpalwabbit(X, y):
    """One pass of its default learner, one class against all."""
    from vowpalwabbit import Workspace

    codes, classes = pd.factorize(y)
    model = Workspace(oaa=len(classes), quiet=True)
    for code, text in zip(codes, X["text"], strict=True):
        model.learn(f"{code + 1} | {' '.join(words_of(text))}")
    return lambda X: [classes[model.predict(f"| {' '.join(words_of(t))}") - 1] for t in X["text"]]


def fit_river(X, y):
    """One pass of its perceptron over a bag of words."""
    from river import feature_extraction, linear_model, multiclass

    rule = multiclass.OneVsRestClassifier(linear_model.Perceptron())
    model = feature_extraction.BagOfWords() | rule
    for label, text in zip(y, X["text"], strict=True):
        model.learn_one(text, label)
    return lambda X: [model.predict_one(text) for text in X["text"]]


def text(rng, data):
    fits = {"feedfwd": fit_feedfwd, "sklearn": fit_sklearn}
    fits |= {"vowpalwabbit": fit_vowpalwabbit, "river": fit_river}
    for name in ("ag_news_test", "movie_reviews") if data else ():
        rows = split(name, pd.read_csv(data / "text" / f"{name}.csv.gz"), classifies=True)
        for package, fit in fits.items():
            if find_spec(package):
                fit(rows.X_train[:50], rows.y_train[:50])
                predict, seconds = timed(fit, rows.X_train, rows.y_train)
                accuracy = (np.asarray(predict(rows.X_test)) == rows.y_test).mean()
                print(f"{name}, {package}: {seconds:.2f} s, {accuracy:.1%}")


if __name__ == "__main__":
    parts = {"dense": dense, "sparse": sparse_, "stream": stream, "text": text, "cold": cold}
    parser = arguments(__doc__, needs_data=False)
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    given = parser.parse_args()
    warnings.simplefilter("ignore", ConvergenceWarning)
    for part in given.only:
        parts[part](np.random.default_rng(0), given.data)
