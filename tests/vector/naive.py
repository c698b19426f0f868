"""Slow, obvious versions of the kernels, straight from the papers' formulas."""

import itertools

import numpy as np
from matplotlib.path import Path


def distances(units, rows):
    return np.hypot.reduce(np.asarray(rows, float)[:, None] - units, axis=2, initial=0)


def distortion(model, rows):
    return np.mean(distances(model.codebook().values, rows).min(axis=1) ** 2)


def lattice_distances(shape, winner):
    places = np.array(list(np.ndindex(*shape)), float)
    return np.linalg.norm(places - places[winner], axis=1) / np.linalg.norm(places[-1])


def annealed(first, last, t, horizon):
    return first * (last / first) ** min(t / horizon, 1)


def dsom(w, v, shape, learning_rate, elasticity, diameter):
    lengths = np.linalg.norm(v - w, axis=1)
    d, s = np.minimum(lengths / diameter, 1), lengths.argmin()
    if d[s] == 0:
        return w
    h = np.exp(-(lattice_distances(shape, s) ** 2) / (elasticity * d[s]) ** 2)
    return w + (learning_rate * d * h)[:, None] * (v - w)


def folded_dsom(w, v, shape, learning_rate, links):
    lengths = np.linalg.norm(v - w, axis=1)
    places = np.array(list(np.ndindex(*shape)), float)
    apart = np.linalg.norm(places - places[lengths.argmin()], axis=1)
    h = np.exp(-((apart / (links * min(16 * lengths.min(), 1))) ** 2))
    return w + (learning_rate * np.minimum(4 * lengths, 1) * h)[:, None] * (v - w)


def som(w, v, shape, rate, radius, neighbourhood):
    x = lattice_distances(shape, np.linalg.norm(v - w, axis=1).argmin()) / radius
    h = {"gaussian": np.exp(-(x**2)), "bubble": x < 1, "triangle": np.maximum(1 - x, 0)}[neighbourhood]
    return w + rate * h[:, None] * (v - w)


def neural_gas(w, v, rate, radius):
    ranks = np.linalg.norm(v - w, axis=1).argsort().argsort()
    return w + rate * np.exp(-ranks / radius)[:, None] * (v - w)


def neural_field(w, v, shape, side, learning_rate, excitation, inhibition, time_step, steps):
    places = np.array(list(np.ndindex(*shape))) / shape
    squares = ((places[:, None] - places) ** 2).sum(axis=2)
    near, far = (np.exp(-squares / (2 * width**2)) * 256 / len(w) for width in (0.11, 1))
    drive, u = 1 - np.abs(v - w).mean(axis=1) / side, np.zeros(len(w))
    for _ in range(steps):
        r = np.maximum(u, 0)
        excited = excitation * near @ r
        u = u + time_step * (-u + excited - inhibition * far @ r + drive)
        w = w + learning_rate * time_step * excited[:, None] * (v - w)
    return w


def mer(w, v, shape, eta):
    dim, grid = len(shape), w.reshape(*shape, -1)

    def vertex(place):
        unit = np.clip(place, 0, np.subtract(shape, 1))
        links = [grid[*unit] - grid[*(unit + (unit - place) * axis)] for axis in np.eye(dim, dtype=int)]
        return grid[*unit] + 1e4 * sum(links)

    step, held = np.zeros_like(grid), False
    for first in itertools.product(*(range(-1, side) for side in shape)):
        corners = {offset: np.add(first, offset) for offset in np.ndindex(*(2,) * dim)}
        if cell_holds({offset: vertex(place) for offset, place in corners.items()}, v):
            held = True
            units = [place for place in corners.values() if np.all((place >= 0) & (place < shape))]
            for place in units:
                step[*place] += eta * 2**dim / len(units) * np.sign(v - grid[*place])
    if not held:
        winner = np.unravel_index(np.linalg.norm(v - w, axis=1).argmin(), shape)
        step[winner] = eta * 2**dim * np.sign(v - grid[winner])
    return (grid + step).reshape(w.shape)


def cell_holds(corners, v):
    if len(v) == 2:
        return Path([corners[offset] for offset in ((0, 0), (0, 1), (1, 1), (1, 0))]).contains_point(v)
    inside = False
    for order in itertools.permutations(np.eye(len(v), dtype=int)):
        origin = corners[(0,) * len(v)]
        edges = [corners[tuple(offset)] - origin for offset in np.cumsum(order, axis=0)]
        weights = np.linalg.solve(np.transpose(edges), v - origin)
        inside ^= bool(weights.min() >= 0 and weights.sum() <= 1)
    return inside


def shares(model, rows):
    return np.bincount(model.quantize(rows).codes, minlength=model.options.units) / len(rows)
