"""The default MLP on MNIST, beside 12 epochs of a 784-512-256-10 network in a plain Adam loop."""

import numpy as np
import torch
from _common import arguments, timed

import feedfwd as ff


def plain_loop(images, labels, epochs=12):
    torch.manual_seed(0)
    network = ff.nn.MLP(784, [512, 256], 10)
    optimizer = torch.optim.Adam(network.parameters(), 1e-3)
    x, y = torch.tensor(images) / 255, torch.tensor(labels).long()
    for _ in range(epochs):
        for batch in torch.randperm(len(x)).split(128):
            optimizer.zero_grad()
            torch.nn.functional.cross_entropy(network(x[batch]), y[batch]).backward()
            optimizer.step()
    return network.eval()


def main():
    data = np.load(arguments(__doc__).parse_args().data / "mnist.npz")
    X, X_test = (data[name].reshape(-1, 784) for name in ("x_train", "x_test"))
    y, y_test = data["y_train"], data["y_test"]
    plain_loop(X[:256], y[:256], epochs=1)
    ff.MLPClassifier(max_iter=2).fit(X[:256], y[:256])

    model, seconds = timed(ff.MLPClassifier(random_state=0).fit, X, y)
    print(f"feedfwd: {model.score(X_test, y_test):.2%} in {seconds:.1f} s")
    network, plain_seconds = timed(plain_loop, X, y)
    accuracy = np.mean(network(torch.tensor(X_test) / 255).argmax(1).numpy() == y_test)
    print(f"plain loop: {accuracy:.2%} in {plain_seconds:.1f} s")
    print(f"time ratio: {seconds / plain_seconds:.2f}")


if __name__ == "__main__":
    main()
