"""Programs from physics and engineering, written as their users would, with no thought of a compiler."""

import itertools
from collections import namedtuple
from functools import reduce

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve


def ising(spins, beta, sweeps, seed):
    rng = np.random.default_rng(seed)
    size = spins.shape[0]
    neighbours = [(1, 0), (-1, 0), (0, 1), (0, -1)]
    magnetisation = []
    for sweep in range(sweeps):
        for i, j in np.ndindex(spins.shape):
            field = sum(spins[(i + di) % size, (j + dj) % size] for di, dj in neighbours)
            cost = 2 * spins[i, j] * field
            if cost <= 0 or rng.random() < np.exp(-beta * cost):
                spins[i, j] *= -1
        if sweep >= sweeps // 2:
            magnetisation.append(abs(spins.mean()))
    return np.mean(magnetisation), np.std(magnetisation)


def ising_arguments(rng, scale):
    return rng.choice([-1, 1], (6 * scale, 6 * scale)), 0.42, 4 * scale, 11


HADAMARD = np.array([[1, 1], [1, -1]]) / np.sqrt(2)


def apply_gate(state, gate, qubit):
    return np.moveaxis(np.tensordot(gate, state, axes=(1, qubit)), 0, qubit)


def quantum_circuit(angles, qubits=4):
    state = reduce(np.kron, [np.array([1.0 + 0j, 0.0])] * qubits).reshape((2,) * qubits)
    for layer in angles:
        for qubit, theta in enumerate(layer):
            c, s = np.cos(theta / 2), np.sin(theta / 2)
            state = apply_gate(state, np.array([[c, -1j * s], [-1j * s, c]]) @ HADAMARD, qubit)
        for control in range(qubits - 1):
            both = [slice(None)] * qubits
            both[control] = both[control + 1] = 1
            state[tuple(both)] *= -1
    return np.abs(state.ravel()) ** 2


def quantum_circuit_arguments(rng, scale):
    return (rng.uniform(0, np.pi, (2 * scale**2, 4)),)


def finite_elements(points, triangles, load):
    rows, columns, entries = [], [], []
    rhs = np.zeros(len(points))
    for triangle in triangles:
        corners = points[triangle]
        edges = np.roll(corners, -1, axis=0) - np.roll(corners, 1, axis=0)
        area = 0.5 * abs(edges[0, 0] * edges[1, 1] - edges[0, 1] * edges[1, 0])
        local = edges @ edges.T / (4 * area)
        for a, b in itertools.product(range(3), repeat=2):
            rows.append(triangle[a])
            columns.append(triangle[b])
            entries.append(local[a, b])
        rhs[triangle] += load(*corners.mean(axis=0)) * area / 3
    stiffness = sparse.coo_matrix((entries, (rows, columns))).tocsr()
    free = np.flatnonzero(((points > 0) & (points < 1)).all(axis=1))
    u = np.zeros_like(rhs)
    u[free] = spsolve(stiffness[free][:, free], rhs[free])
    return u, u @ (stiffness @ u)


def finite_elements_arguments(rng, scale):
    n = 4 * scale
    points = np.stack(np.meshgrid(*[np.linspace(0, 1, n)] * 2), axis=-1).reshape(-1, 2)
    first = np.array([i * n + j for i in range(n - 1) for j in range(n - 1)])[:, None]
    return points, np.vstack([first + [0, 1, n], first + [1, n + 1, n]]), lambda x, y: np.sin(3 * x) + y


Sphere = namedtuple("Sphere", "centre radius colour mirror")


def hit_distance(sphere, origin, direction):
    offset = origin - sphere.centre
    half = offset.dot(direction)
    discriminant = half**2 - offset.dot(offset) + sphere.radius**2
    if discriminant < 0:
        return np.inf
    distance = -half - np.sqrt(discriminant)
    return distance if distance > 1e-6 else np.inf


def shade(scene, origin, direction, depth=0):
    distances = [hit_distance(sphere, origin, direction) for sphere in scene]
    nearest = int(np.argmin(distances))
    if np.isinf(distances[nearest]):
        return np.array([0.1, 0.1, 0.2])
    sphere = scene[nearest]
    point = origin + distances[nearest] * direction
    normal = (point - sphere.centre) / sphere.radius
    colour = sphere.colour * max(normal[1], 0.1)
    if depth < 3 and sphere.mirror:
        colour = colour + sphere.mirror * shade(scene, point, direction - 2 * direction.dot(normal) * normal, depth + 1)
    return colour


def ray_tracer(scene, pixels):
    image = np.empty((pixels, pixels, 3))
    for row, y in enumerate(np.linspace(1, -1, pixels)):
        for column, x in enumerate(np.linspace(-1, 1, pixels)):
            direction = np.array([x, y, 1.5])
            direction /= np.linalg.norm(direction)
            image[row, column] = shade(scene, np.zeros(3), direction)
    return image.clip(0, 1)


def ray_tracer_arguments(rng, scale):
    scene = [Sphere(np.array([x, 0.2 * x, 4.0]), 0.9, rng.random(3), 0.3 * (x + 2)) for x in (-2.0, 0.0, 2.0)]
    return scene, 8 * scale


def simpson(f, a, b):
    return (b - a) / 6 * (f(a) + 4 * f((a + b) / 2) + f(b))


def adaptive(f, a, b, whole, tolerance):
    middle = (a + b) / 2
    left, right = simpson(f, a, middle), simpson(f, middle, b)
    if abs(left + right - whole) < 15 * tolerance:
        return left + right, 1
    first, n = adaptive(f, a, middle, left, tolerance / 2)
    second, m = adaptive(f, middle, b, right, tolerance / 2)
    return first + second, n + m


def debye_heat_capacity(temperatures, tolerance):
    def integrand(x):
        return x**4 * np.exp(x) / np.expm1(x) ** 2

    capacity, intervals = np.empty_like(temperatures), 0
    for k, t in enumerate(temperatures):
        value, used = adaptive(integrand, 1e-6, 1 / t, simpson(integrand, 1e-6, 1 / t), tolerance)
        capacity[k] = 9 * t**3 * value
        intervals += used
    return capacity, intervals


def debye_heat_capacity_arguments(rng, scale):
    return np.linspace(0.05, 2, 2 * scale**2), 1e-7


def kalman_smoother(observations, model):
    F, H, Q, R = (model[name] for name in "FHQR")
    x, P = np.zeros(len(F)), np.eye(len(F))
    filtered, likelihood = [], 0.0
    for z in observations:
        x, P = F @ x, F @ P @ F.T + Q
        if not np.isnan(z).any():
            innovation, S = z - H @ x, H @ P @ H.T + R
            try:
                gain = P @ H.T @ np.linalg.inv(S)
            except np.linalg.LinAlgError:
                continue
            x, P = x + gain @ innovation, (np.eye(len(x)) - gain @ H) @ P
            likelihood -= 0.5 * (np.linalg.slogdet(S)[1] + innovation @ np.linalg.solve(S, innovation))
        filtered.append((x, P))
    smoothed = [filtered[-1][0]]
    for x, P in reversed(filtered[:-1]):
        gain = P @ F.T @ np.linalg.inv(F @ P @ F.T + Q)
        smoothed.insert(0, x + gain @ (smoothed[0] - F @ x))
    return np.vstack(smoothed), likelihood


def kalman_smoother_arguments(rng, scale):
    observations = rng.normal(size=(12 * scale**2, 2)).cumsum(axis=0)
    observations[3::7] = np.nan
    model = {"F": np.eye(4) + np.eye(4, k=2), "H": np.eye(2, 4), "Q": 0.1 * np.eye(4), "R": np.eye(2)}
    return observations, model
