"""Programs from the life sciences and chemistry, written as their users would, with no thought of a compiler."""

import logging
from collections import Counter, deque

import numpy as np

log = logging.getLogger(__name__)


def gillespie(counts, reactions, rates, until, seed):
    np.random.seed(seed)
    t, times, states = 0.0, [0.0], [counts.copy()]
    while t < until:
        prey, predators = counts
        propensities = rates * np.array([prey, prey * predators, predators])
        total = propensities.sum()
        if total == 0:
            log.debug("extinct at t=%g", t)
            break
        t += np.random.exponential(1 / total)
        counts += reactions[np.searchsorted(np.cumsum(propensities), np.random.rand() * total)]
        times.append(t)
        states.append(counts.copy())
    return np.array(times), np.array(states)


def gillespie_arguments(rng, scale):
    return np.array([100, 60]), np.array([[1, 0], [-1, 1], [0, -1]]), np.array([1.0, 0.01, 0.8]), 0.2 * scale**2, 3


def align(first, second, match=2, mismatch=-1, gap=-2):
    score = np.zeros((len(first) + 1, len(second) + 1), dtype=int)
    score[:, 0] = gap * np.arange(len(first) + 1)
    score[0, :] = gap * np.arange(len(second) + 1)
    for i, a in enumerate(first, 1):
        for j, b in enumerate(second, 1):
            diagonal = score[i - 1, j - 1] + (match if a == b else mismatch)
            score[i, j] = max(diagonal, score[i - 1, j] + gap, score[i, j - 1] + gap)
    top, bottom, i, j = "", "", len(first), len(second)
    while i and j:
        if score[i, j] == score[i - 1, j] + gap:
            top, bottom, i = first[i - 1] + top, "-" + bottom, i - 1
        elif score[i, j] == score[i, j - 1] + gap:
            top, bottom, j = "-" + top, second[j - 1] + bottom, j - 1
        else:
            top, bottom, i, j = first[i - 1] + top, second[j - 1] + bottom, i - 1, j - 1
    return score[-1, -1], top, bottom


def align_arguments(rng, scale):
    return tuple("".join(rng.choice(list("ACGT"), length * scale)) for length in (30, 34))


class Neurons:
    def __init__(self, count):
        self.v = np.full(count, -65.0)
        self.spikes = 0

    def step(self, current, dt):
        self.v += dt * self.slope(current)
        fired = self.v >= 30
        self.spikes += int(fired.sum())
        return fired


class Izhikevich(Neurons):
    def __init__(self, count, recovery=0.02):
        super().__init__(count)
        self.u, self.recovery = 0.2 * self.v, recovery

    def slope(self, current):
        return 0.04 * self.v**2 + 5 * self.v + 140 - self.u + current

    def step(self, current, dt):
        fired = super().step(current, dt)
        self.u += dt * self.recovery * (0.2 * np.minimum(self.v, 30) - self.u)
        self.v[fired] = -65
        self.u[fired] += 8
        return fired


def spiking_network(weights, drive, steps, dt=0.5):
    cells = Izhikevich(len(weights))
    raster, fired = {}, np.zeros(len(weights), bool)
    for step in range(steps):
        fired = cells.step(drive + weights[:, fired].sum(axis=1), dt)
        if fired.any():
            raster[step] = np.nonzero(fired)[0]
    return cells.spikes, raster, cells.v


def spiking_network_arguments(rng, scale):
    n = 20 * scale
    return rng.integers(-2, 4, (n, n)) / 4, rng.uniform(4, 12, n), 30 * scale**2


def baum_welch(symbols, transition, emission, rounds):
    n, states = len(symbols), len(transition)
    for _ in range(rounds):
        alpha, beta, scale = np.empty((n, states)), np.ones((n, states)), np.empty(n)
        for t, symbol in enumerate(symbols):
            alpha[t] = emission[:, symbol] * (alpha[t - 1] @ transition if t else 1 / states)
            scale[t] = alpha[t].sum()
            alpha[t] /= scale[t]
        for t in range(n - 2, -1, -1):
            beta[t] = transition @ (emission[:, symbols[t + 1]] * beta[t + 1]) / scale[t + 1]
        gamma = alpha * beta
        transition = transition * (alpha[:-1].T @ (emission[:, symbols[1:]].T * beta[1:] / scale[1:, None]))
        transition /= transition.sum(axis=1, keepdims=True)
        emission = np.column_stack([gamma[symbols == k].sum(axis=0) for k in range(emission.shape[1])])
        emission /= emission.sum(axis=1)[:, None]
    return transition, emission, np.log(scale).sum()


def baum_welch_arguments(rng, scale):
    return rng.integers(4, size=30 * scale**2), rng.dirichlet([5] * 3, 3), rng.dirichlet([5] * 4, 3), 3


def around(i, j, shape):
    for di, dj in ((0, 1), (1, 0), (0, -1), (-1, 0)):
        if 0 <= i + di < shape[0] and 0 <= j + dj < shape[1]:
            yield i + di, j + dj


def forest_patches(trees):
    labels, sizes = np.zeros(trees.shape, np.int32), []
    for (i, j), is_tree in np.ndenumerate(trees):
        if not is_tree or labels[i, j]:
            continue
        sizes.append(0)
        labels[i, j] = len(sizes)
        queue = deque([(i, j)])
        while queue:
            cell = queue.popleft()
            sizes[-1] += 1
            for other in around(*cell, trees.shape):
                if trees[other] and not labels[other]:
                    labels[other] = len(sizes)
                    queue.append(other)
    return labels, sorted(Counter(sizes).items())


def forest_patches_arguments(rng, scale):
    return (rng.random((12 * scale, 15 * scale)) < 0.55,)
