"""The averaged perceptron sorts a stream of news, and sees each story once.

The data is text/ag_news_test.csv.gz: the test part of AG News, by Gulli and Zhang. Each batch is
predicted before it is learned from, so every score is on new stories.
"""

import numpy as np
import pandas as pd
from _shared import finish, options, panels
from sklearn.feature_extraction.text import HashingVectorizer
from sklearn.linear_model import SGDClassifier

import feedfwd as ff


def follow(model, X, y, size):
    """Whether each story after the first batch was predicted rightly when it arrived."""
    right = []
    for start in range(0, len(y), size):
        stories, topics = X[start : start + size], y[start : start + size]
        if start:
            right.extend(model.predict(stories) == topics)
        model.partial_fit(stories, topics, classes=np.unique(y))
    return pd.Series(right, range(size, len(y)))


def main(arguments=None):
    args = options(__doc__, arguments, data=True, batch=100)
    table = ff.read_table(args.data / "text" / "ag_news_test.csv.gz")
    table = table.sample(frac=1, random_state=args.seed)
    text, y = table[["text"]], table["target"].to_numpy()

    peer = SGDClassifier(
        "perceptron", penalty=None, learning_rate="constant", eta0=1, average=True, shuffle=False
    )
    streams = {
        "averaged": (ff.PerceptronClassifier(random_state=args.seed), text),
        "last weights": (ff.PerceptronClassifier(average=False, random_state=args.seed), text),
        "scikit-learn, averaged": (peer, HashingVectorizer().transform(text["text"])),
    }
    right = {name: follow(model, X, y, args.batch) for name, (model, X) in streams.items()}
    quarter = len(y) // 4

    def draw():
        (ax,) = panels("Accuracy on the latest quarter of the stream")
        for name, hits in right.items():
            ax.plot(hits.rolling(quarter, min_periods=args.batch).mean(), label=name)
        ax.set(xlabel="Stories seen")
        ax.legend(fontsize=8, frameon=False)
        return ax

    results = {
        name: {"whole stream": hits.mean(), "last quarter": hits.tail(quarter).mean()}
        for name, hits in right.items()
    }
    return finish(args, results, draw)


if __name__ == "__main__":
    main()
