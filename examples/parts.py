"""`ff.nn.MLP` as a part of four larger models, each on a generated task beside a baseline.

The models are ordinary PyTorch, and `ff.solvers.gradient_descent` trains any module. Each is
scored on new rows: by cross-entropy where it classifies, and otherwise by squared error.
"""

from functools import partial

import torch
from _shared import finish, options, panels
from torch import nn

import feedfwd as ff
from feedfwd.solvers import Rows

MLP = partial(ff.nn.MLP, norm=None, dropout=0)


class Transformer(nn.Module):
    """One block. Attention gathers the tokens, and the feed-forward network computes with them."""

    def __init__(self, length, *, feed_forward, width=32):
        super().__init__()
        self.tokens = nn.Embedding(10, width)
        self.places = nn.Parameter(torch.randn(length, width))
        self.attention = nn.MultiheadAttention(width, 2, batch_first=True)
        self.ffn = MLP(width, [4 * width], width) if feed_forward else None
        self.norm, self.head = nn.LayerNorm(width), nn.Linear(width, 10)

    def forward(self, digits):
        x = self.tokens(digits) + self.places
        last = x[:, -1] + self.attention(x[:, -1:], x, x, need_weights=False)[0][:, 0]
        return self.head(last + self.ffn(self.norm(last)) if self.ffn else last)


class MixtureOfExperts(nn.Module):
    """Linear experts, among which a router shares each row."""

    def __init__(self, inputs, experts):
        super().__init__()
        self.router, self.experts = MLP(inputs, [16], experts), nn.Linear(inputs, experts)

    def forward(self, x):
        return (self.router(x).softmax(-1) * self.experts(x)).sum(-1, keepdim=True)


class FiLM(nn.Module):
    """A generator reads the condition, and scales and shifts the features of the first column."""

    def __init__(self, conditions, width=16):
        super().__init__()
        self.body, self.generator = MLP(1, [width], width), MLP(conditions, [width], 2 * width)
        self.head = MLP(width, [width], 1)

    def forward(self, x):
        gamma, beta = self.generator(x[:, 1:]).chunk(2, -1)
        return self.head((1 + gamma) * self.body(x[:, :1]) + beta)


class WideAndDeep(nn.Module):
    """A weight for each pair of user and item remembers; an MLP on their embeddings generalises."""

    def __init__(self, count, *, wide=True, deep=True):
        super().__init__()
        self.pairs = nn.Parameter(torch.zeros(count, count)) if wide else None
        self.embeddings = nn.Parameter(0.1 * torch.randn(2, count, 4))
        self.mlp = MLP(8, [32, 32], 1) if deep else None

    def forward(self, x):
        user, item = x.T
        wide = 0 if self.pairs is None else self.pairs[user, item, None]
        both = torch.hstack([self.embeddings[0, user], self.embeddings[1, item]])
        return wide + (self.mlp(both) if self.mlp else 0)

    def penalty(self):
        """Keeps a pair's weight at zero unless several rows ask for it."""
        return 0 if self.pairs is None else 1e-4 * self.pairs.abs().sum()


def last_digit_of_a_sum(n):
    digits = torch.randint(10, (n, 6))
    models = {
        "with": Transformer(6, feed_forward=True),
        "without": Transformer(6, feed_forward=False),
    }
    return Rows(digits, (digits[:, 0] + digits[:, 3]) % 10), models


def a_law_for_each_quadrant(n):
    x, laws = torch.randn(n, 8), torch.randn(4, 8)
    y = (x * laws[2 * (x[:, 0] > 0) + (x[:, 1] > 0)]).sum(1, keepdim=True)
    return Rows(x, y / y.std()), {"routed experts": MixtureOfExperts(8, 8), "MLP": MLP(8, [35], 1)}


def a_family_of_waves(n):
    x = torch.rand(n, 4) * 2 - 1
    time, height, pitch, phase = x.T
    y = (1 + height) * ((4 + 2 * pitch) * time + 2 * phase).sin()
    return Rows(x, y[:, None]), {"FiLM": FiLM(3), "MLP": MLP(4, [32, 32], 1)}


def ratings(n, count=150):
    """Tastes explain most ratings. Some pairs are far more common, and have quirks of their own."""
    users, items = torch.randn(2, count, 2)
    truth, popular = users @ items.T / 2**0.5, torch.rand(count, count) < 0.02
    truth += popular * torch.randn(count, count)
    pairs = (1 + 50 * popular).flatten().float().multinomial(n, replacement=True)
    models = {
        "both": WideAndDeep(count),
        "deep": WideAndDeep(count, wide=False),
        "wide": WideAndDeep(count, deep=False),
    }
    x = torch.stack([pairs // count, pairs % count], 1)
    return Rows(x, truth.flatten()[pairs, None] + 0.1 * torch.randn(n, 1)), models


TASKS = {
    "Transformer FFN": last_digit_of_a_sum,
    "Mixture of experts": a_law_for_each_quadrant,
    "FiLM generator": a_family_of_waves,
    "Wide & Deep": ratings,
}


def main(arguments=None):
    args = options(__doc__, arguments, rows=20_000, steps=1000)
    generator = torch.manual_seed(args.seed)  # torch's own layers draw from the global one
    tenth, results, curves = args.rows // 10, {}, {title: {} for title in TASKS}
    for title, task in TASKS.items():
        rows, models = task(args.rows)
        test, validation, train = rows[:tenth], rows[tenth : 2 * tenth], rows[2 * tenth :]
        loss = nn.CrossEntropyLoss() if rows.has_classes else nn.MSELoss()
        for name, model in models.items():
            curves[title][name] = ff.solvers.gradient_descent(
                model,
                train,
                validation=validation,
                steps=args.steps,
                batch_size=128,
                learning_rate=0.02,
                penalty=getattr(model, "penalty", None),
                generator=generator,
            ).history
            results[title, name] = {"test loss": loss(model(test.inputs), test.targets).item()}

    def draw():
        for ax, histories in zip(panels(*curves), curves.values(), strict=True):
            for name, history in histories.items():
                ax.plot(
                    *zip(*((p.step, p.validation_loss) for p in history), strict=True), label=name
                )
            ax.set(xlabel="Step", ylabel="Validation loss", yscale="log")
            ax.legend(fontsize=8, frameon=False)
        return ax

    return finish(args, results, draw)


if __name__ == "__main__":
    main()
