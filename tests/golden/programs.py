"""Whole programs whose traced and optimized IR is kept. `PROGRAMS` has each one with its arguments."""

import math

import numpy as np

VECTOR, MATRIX, INDICES = np.ones(40), np.eye(40) + 1, np.zeros(40, np.int64)
PROGRAMS = {}


def program(*arguments):
    def register(function):
        PROGRAMS[function.__name__] = function, arguments
        return function

    return register


@program(MATRIX)
def standardize(samples):
    centred = samples - samples.mean(axis=0)
    return centred / np.sqrt((centred * centred).mean(axis=0))


@program(MATRIX, MATRIX, VECTOR)
def dense_layer(inputs, weights, bias):
    return np.maximum(inputs @ weights + bias, 0.0)


@program(MATRIX, VECTOR, 5)
def power_iteration(matrix, vector, rounds):
    for _ in range(rounds):
        image = matrix @ vector
        vector = image / np.abs(image).max()
    return vector


@program(MATRIX, MATRIX, 5)
def diffuse(plate, spare, steps):
    for _ in range(steps):
        spare[1:-1] = 0.5 * (plate[2:] + plate[:-2])
        plate[1:-1] = 0.5 * (spare[2:] + spare[:-2])


@program(VECTOR, 1e-3)
def relax_until_still(rod, tolerance):
    change = 1.0
    while change > tolerance:
        old = rod.copy()
        rod[1:-1] = 0.5 * (old[2:] + old[:-2])
        change = np.abs(rod - old).max()
    return change


@program(MATRIX, VECTOR)
def forward_substitution(lower, right):
    solution = np.zeros_like(right)
    for row in range(len(right)):
        solution[row] = (right[row] - lower[row, :row] @ solution[:row]) / lower[row, row]
    return solution


@program(INDICES, INDICES, VECTOR, VECTOR, VECTOR)
def sparse_product(starts, columns, values, vector, out):
    for row in range(len(starts) - 1):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * vector[columns[entry]]
        out[row] = total


@program(INDICES, INDICES)
def count_labels(labels, counts):
    for label in labels:
        counts[label] += 1


@program(VECTOR, VECTOR)
def warping_distance(left, right):
    cost = np.zeros((len(left) + 1, len(right) + 1))
    for i in range(len(left)):
        for j in range(len(right)):
            cost[i + 1, j + 1] = abs(left[i] - right[j]) + min(cost[i, j], cost[i, j + 1], cost[i + 1, j])
    return cost[-1, -1]


@program(VECTOR, VECTOR, 5)
def pendulums(angle, speed, steps):
    for _ in range(steps):
        speed = speed - 0.01 * np.sin(angle)
        angle = angle + 0.01 * speed
    return angle


@program(VECTOR, VECTOR)
def log_odds(chances, out):
    for i in range(len(chances)):
        out[i] = math.log(chances[i]) - math.log1p(-chances[i])


@program(VECTOR)
def mean_of_gains(changes):
    print("averaging")
    return changes[changes > 0].mean()
