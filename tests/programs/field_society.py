"""Programs from economics, statistics and computing, written as their users would, with no thought of a compiler."""

import heapq
import math
import warnings
from functools import partial

import numpy as np
from scipy import optimize, special


def utility(consumption, aversion):
    return np.log(consumption) if aversion == 1 else consumption ** (1 - aversion) / (1 - aversion)


def savings_problem(assets, incomes, chances, *, rate=0.03, patience=0.9, aversion=2.0, most=400):
    felicity = partial(utility, aversion=aversion)
    consumption = (1 + rate) * assets[:, None, None] + incomes[:, None] - assets
    reward = np.full(consumption.shape, -np.inf)
    reward[consumption > 0] = felicity(consumption[consumption > 0])
    value = np.zeros((assets.size, incomes.size))
    for _ in range(most):
        options = reward + patience * (chances @ value.T)
        value, old = options.max(axis=-1), value
        if np.max(np.abs(value - old)) < 1e-4:
            break
    else:
        warnings.warn("the values have not converged", stacklevel=2)
    return {"value": value, "policy": assets[options.argmax(axis=-1)]}


def savings_problem_arguments(rng, scale):
    return np.linspace(0, 9, 25 * scale), np.array([0.4, 1.0, 1.7]), rng.dirichlet([2] * 3, 3)


def shortest_routes(starts, ends, minutes, source):
    roads = {}
    for start, end, time in zip(starts, ends, minutes, strict=True):
        roads.setdefault(int(start), []).append((int(end), float(time)))
    best = np.full(max(starts.max(), ends.max()) + 1, math.inf)
    best[source] = 0
    heap, settled = [(0.0, source)], set()
    while heap:
        time, town = heapq.heappop(heap)
        if town in settled:
            continue
        settled.add(town)
        for other, step in roads.get(town, []):
            if time + step < best[other]:
                best[other] = time + step
                heapq.heappush(heap, (time + step, other))
    return best, len(settled)


def shortest_routes_arguments(rng, scale):
    towns = 30 * scale**2
    return rng.integers(towns, size=5 * towns), rng.integers(towns, size=5 * towns), rng.random(5 * towns), 0


def bayesian_regression(X, y, draws, rng):
    def log_posterior(w):
        logits = X @ w
        return np.sum(y * logits - np.logaddexp(0, logits)) - 0.5 * w @ w

    mode = optimize.minimize(lambda w: -log_posterior(w), np.zeros(X.shape[1]), method="Nelder-Mead").x.round(2)
    chain, accepted = np.empty((draws, len(mode))), 0
    current, density = mode, log_posterior(mode)
    for k in range(draws):
        proposal = current + rng.normal(scale=0.15, size=current.shape)
        if math.log(rng.uniform()) < (proposed := log_posterior(proposal)) - density:
            current, density = proposal, proposed
            accepted += 1
        chain[k] = current
    low, high = np.quantile(chain, [0.05, 0.95], axis=0)
    return special.expit(X @ chain.mean(0)), high - low, f"{accepted / draws:.0%} accepted"


def bayesian_regression_arguments(rng, scale):
    X = rng.normal(size=(40 * scale, 2))
    return X, (X[:, 0] + rng.normal(size=len(X)) > 0).astype(int), 40 * scale**2, np.random.default_rng(5)


def grow(X, y, depth):
    best = None
    for feature in range(X.shape[1] if depth and len(y) > 4 else 0):
        order = np.argsort(X[:, feature], kind="stable")
        left, count = np.cumsum(y[order])[:-1], np.arange(1, len(y))
        gain = left**2 / count + (y.sum() - left) ** 2 / count[::-1]
        if best is None or gain.max() > best[0]:
            best = gain.max(), feature, X[order[gain.argmax()], feature]
    if best is None:
        return {"value": y.mean()}
    _, feature, threshold = best
    low = X[:, feature] <= threshold
    children = [grow(X[side], y[side], depth - 1) for side in (low, ~low)]
    return {"feature": feature, "threshold": threshold, "children": children}


def regression_tree(X, y, depth):
    tree = grow(X, y, depth)
    fitted = np.empty(len(y))
    for k, row in enumerate(X):
        node = tree
        while "value" not in node:
            node = node["children"][int(row[node["feature"]] > node["threshold"])]
        fitted[k] = node["value"]
    return fitted, 1 - np.var(y - fitted) / np.var(y)


def regression_tree_arguments(rng, scale):
    X = rng.normal(size=(60 * scale**2, 3))
    return X, np.round(8 * (np.sin(X[:, 0]) + X[:, 1] * X[:, 2])), 4


def sudoku(board):
    steps = 0

    def fits(row, column, digit):
        top, left = row - row % 3, column - column % 3
        return not (digit in board[row] or digit in board[:, column] or digit in board[top : top + 3, left : left + 3])

    def solve(place):
        nonlocal steps
        if place == board.size:
            return True
        row, column = divmod(place, 9)
        if board[row, column]:
            return solve(place + 1)
        for digit in filter(lambda d: fits(row, column, d), range(1, 10)):
            steps += 1
            board[row, column] = digit
            if solve(place + 1):
                return True
            board[row, column] = 0
        return False

    return solve(0), steps


def sudoku_arguments(rng, scale):
    rows, columns = np.indices((9, 9))
    return (np.where(rng.random((9, 9)) < 0.4 + 0.03 * scale, 0, (3 * rows + rows // 3 + columns) % 9 + 1),)
