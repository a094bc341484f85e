"""NETtalk: one hidden layer learns to read aloud, from a window of seven letters.

The data is nettalk/nettalk.data: the NETtalk corpus, by Sejnowski and Rosenberg, which gives one
phoneme, or a dash for silence, for each letter of a word. A fifth of the words are never trained
on. The baseline gives each letter its most common phoneme.
"""

import pandas as pd
from _shared import finish, options
from sklearn.model_selection import train_test_split

import feedfwd as ff

REACH = 3
WINDOW = [f"letter {offset:+}" for offset in range(-REACH, REACH + 1)]


def read_words(path):
    """The phonemes of each spelling. Lines of any other form are the file's notice."""
    lines = (line.split("\t") for line in path.read_text().splitlines())
    return {f[0]: f[1] for f in lines if len(f) == 4 and 0 < len(f[0]) == len(f[1])}


def windows(words, phonemes):
    """A row for each letter, with its neighbours; and that letter's phoneme."""
    padded = ["_" * REACH + word + "_" * REACH for word in words]
    rows = [[*w[i : i + len(WINDOW)]] for w in padded for i in range(len(w) - 2 * REACH)]
    return pd.DataFrame(rows, columns=WINDOW), pd.Series([*"".join(map(phonemes.get, words))])


def main(arguments=None):
    args = options(__doc__, arguments, data=True, hidden=120, steps=4000)
    phonemes = read_words(args.data / "nettalk" / "nettalk.data")
    known, unseen = train_test_split(list(phonemes), test_size=0.2, random_state=args.seed)
    (X, y), (X_test, y_test) = windows(known, phonemes), windows(unseen, phonemes)

    model = ff.ShallowClassifier(
        args.hidden, solver="backprop", max_iter=args.steps, random_state=args.seed
    ).fit(X, y)
    usual = y.groupby(X["letter +0"]).agg(lambda sounds: sounds.mode()[0])

    def scores(predicted):
        right = y_test == predicted
        words = pd.Index(unseen).repeat([len(word) for word in unseen])
        return {"phonemes right": right.mean(), "words right": right.groupby(words).all().mean()}

    results = {
        "one hidden layer": scores(model.predict(X_test)),
        "commonest phoneme": scores(X_test["letter +0"].map(usual)),
    }
    return finish(args, results, lambda: ff.report.plot_importance(model, X_test))


if __name__ == "__main__":
    main()
