"""The default MLP reads handwritten digits, beside the best straight cuts a perceptron finds.

The data is mnist.npz: MNIST, by LeCun, Cortes and Burges. Pictures are flattened, so neither model
knows which pixels are neighbours.
"""

import numpy as np
from _shared import finish, options

import feedfwd as ff


def main(arguments=None):
    args = options(__doc__, arguments, data=True, steps=0)
    with np.load(args.data / "mnist.npz") as data:
        X, X_test = (data[name].reshape(len(data[name]), -1) for name in ("x_train", "x_test"))
        y, y_test = data["y_train"], data["y_test"]

    models = {
        "MLP": ff.MLPClassifier(max_iter=args.steps or None, random_state=args.seed),
        "perceptron": ff.PerceptronClassifier(max_iter=5, scale=False, random_state=args.seed),
    }
    predicted = {name: model.fit(X, y).predict(X_test) for name, model in models.items()}
    results = {name: {"accuracy": np.mean(found == y_test)} for name, found in predicted.items()}
    return finish(args, results, lambda: ff.report.plot_confusion(y_test, predicted["MLP"]))


if __name__ == "__main__":
    main()
