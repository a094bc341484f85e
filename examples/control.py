"""A policy and a value network learn to balance Gymnasium's CartPole, by PPO.

Both are MLPs with two layers of 64. An episode earns 1 for each step that the pole stays up, and
at most 500. The baseline pushes at random. Needs `pip install gymnasium`.
"""

import gymnasium
import numpy as np
import torch
from _shared import finish, options, panels
from torch.distributions import Categorical

import feedfwd as ff

TASK, CARTS, HORIZON = "CartPole-v1", 32, 32
DISCOUNT, TRACE, CLIP = 0.98, 0.8, 0.2


@torch.no_grad()
def play(carts, state, policy, value, generator):
    """HORIZON steps of every cart: the last state, and states, actions and their advantages."""
    steps = []
    for _ in range(HORIZON):
        action = policy(state).softmax(-1).multinomial(1, generator=generator)[:, 0]
        after, reward, fell, timed_out = map(torch.tensor, carts.step(action.numpy())[:4])
        surprise = reward + DISCOUNT * ~fell * value(after)[:, 0] - value(state)[:, 0]
        steps.append((state, action, surprise, fell | timed_out, reward))
        state = after
    states, actions, advantages, ended, rewards = map(torch.stack, zip(*steps, strict=True))
    for step in reversed(range(HORIZON - 1)):
        advantages[step] += DISCOUNT * TRACE * ~ended[step] * advantages[step + 1]
    real = rewards > 0  # the step after an episode's end only resets its cart
    return state, states[real], actions[real], advantages[real]


def improve(policy, value, optimizer, states, actions, advantages):
    with torch.no_grad():
        before = Categorical(logits=policy(states)).log_prob(actions)
        returns = advantages + value(states)[:, 0]
    advantages = (advantages - advantages.mean()) / advantages.std()
    for _ in range(10):
        ratio = (Categorical(logits=policy(states)).log_prob(actions) - before).exp()
        gain = torch.minimum(ratio * advantages, ratio.clamp(1 - CLIP, 1 + CLIP) * advantages)
        optimizer.zero_grad()
        ((value(states)[:, 0] - returns).square().mean() - gain.mean()).backward()
        optimizer.step()


def mean_return(act, seed, episodes=50):
    carts = gymnasium.make_vec(TASK, episodes)
    state, _ = carts.reset(seed=seed)
    playing, total = np.ones(episodes, bool), 0
    while playing.any():
        total += playing.sum()
        state, _, fell, timed_out, _ = carts.step(act(state))
        playing &= ~(fell | timed_out)
    return total / episodes


def main(arguments=None):
    args = options(__doc__, arguments, rounds=60)
    generator = torch.Generator().manual_seed(args.seed)
    plain = {"activation": "tanh", "norm": None, "dropout": 0, "generator": generator}
    policy, value = (ff.nn.MLP(4, [64, 64], outputs, **plain) for outputs in (2, 1))
    optimizer = torch.optim.Adam([*policy.parameters(), *value.parameters()], 3e-3)

    def best_action(state):
        return policy(torch.tensor(state)).argmax(-1).numpy()

    carts = gymnasium.make_vec(TASK, CARTS)
    state, curve = torch.tensor(carts.reset(seed=args.seed)[0]), {}
    for done in range(args.rounds):
        if done % 5 == 0:
            curve[done * CARTS * HORIZON] = mean_return(best_action, args.seed + 1)
        state, *experience = play(carts, state, policy, value, generator)
        improve(policy, value, optimizer, *experience)

    def draw():
        (ax,) = panels("Mean return of 50 episodes")
        ax.plot(list(curve), list(curve.values()), marker="o")
        ax.set(xlabel="Steps played", ylim=(0, 520))
        return ax

    rng = np.random.default_rng(args.seed)
    actors = {"PPO": best_action, "at random": lambda state: rng.integers(2, size=len(state))}
    results = {name: {"return": mean_return(act, args.seed + 2)} for name, act in actors.items()}
    return finish(args, results, draw)


if __name__ == "__main__":
    main()
