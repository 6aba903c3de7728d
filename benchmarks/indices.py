"""Sobol indices and Shapley effects in few runs: python benchmarks/indices.py [at_200_runs] [to_a_tolerance] ..."""

import math
from functools import cache
from itertools import permutations

from measuring import row, run, seeds  # isort: skip
import numpy as np

import neptune_uq as uq

SEEDS = seeds(20)


def uniform(low, high, nodes=6):
    """An input, with a quadrature rule for it. Beyond 8 nodes it has two panels, so a jump may lie in the middle."""
    t, w = np.polynomial.legendre.leggauss(nodes if nodes <= 8 else nodes // 2)
    t, w = (t, w) if nodes <= 8 else (np.r_[t - 1, t + 1] / 2, np.r_[w, w])
    return uq.Uniform(low=low, high=high), low + (high - low) * (t + 1) / 2, w / w.sum()


def lognormal(median, log_std):
    t, w = np.polynomial.hermite_e.hermegauss(12)
    return uq.LogNormal(median=median, log_std=log_std), median * np.exp(log_std * t), w / w.sum()


def piston(mass, area, volume, spring, pressure, ambient, gas):
    force = pressure * area + 19.62 * mass - spring * volume / area
    filled = area / (2 * spring) * (np.sqrt(force**2 + 4 * spring * pressure * volume * ambient / gas) - force)
    return 2 * np.pi * np.sqrt(mass / (spring + area**2 * pressure * volume * ambient / (gas * filled**2)))


def circuit(b1, b2, feedback, c1, c2, gain):
    load = gain * (c2 + 9)
    return ((12 * b2 / (b1 + b2) + 0.74) * load + 11.35 * feedback + 0.74 * feedback * load / c1) / (load + feedback)


def wing(area, fuel, aspect, sweep, pressure, taper, thickness, factor, gross, paint):
    cosine = np.cos(np.radians(sweep))
    shape = (aspect / cosine**2) ** 0.6 * pressure**0.006 * taper**0.04 * (100 * thickness / cosine) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * shape * (factor * gross) ** 0.49 + area * paint


def arm(*x):
    return abs(x[0] + x[1] * np.exp(1j * x[4]) + (x[2] + x[3] * np.exp(1j * x[6])) * np.exp(1j * (x[4] + x[5])))


def friedman(a, b, c, d, e, *idle):
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e + 0 * sum(idle)


def column(width, depth, strength, moment, load):
    return 1 - 4 * moment / (width * depth**2 * strength) - (load / (width * depth * strength)) ** 2


def corner_peak(*x):
    return (1 + sum(v * 0.6 / k for k, v in enumerate(x, 1))) ** -7


def gaussian_peak(*x):
    return np.exp(-sum((v - 0.2) ** 2 * 12 / k for k, v in enumerate(x, 1)))


def kinked(*x):
    return np.exp(-sum(abs(v - 0.5) * 4 / k for k, v in enumerate(x, 1)))


def jump(*x):
    return (x[0] < 0.5) * (x[1] < 0.5) * np.exp(sum(v * k / 5 for k, v in enumerate(x, 1)))


PISTON = [(30, 60), (0.005, 0.02, 8), (0.002, 0.01, 8), (1e3, 5e3, 8), (9e4, 11e4), (290, 296, 3), (340, 360, 3)]
CIRCUIT = [(50, 150, 8), (25, 70, 8), (0.5, 3), (1.2, 2.5, 8), (0.25, 1.2), (50, 300, 16)]
WING = [
    (150, 200),
    (220, 300),
    (6, 10),
    (-10, 10),
    (16, 45),
    (0.5, 1),
    (0.08, 0.18),
    (2.5, 6),
    (1700, 2500),
    (0.025, 0.08),
]
COLUMN = [(0.3, 0.05), (0.55, 0.05), (40, 0.12), (0.25, 0.3), (2.5, 0.25)]
PROBLEMS = {
    "piston": (piston, [uniform(*ends) for ends in PISTON]),
    "OTL circuit": (circuit, [uniform(*ends) for ends in CIRCUIT]),
    "wing weight": (wing, [uniform(*ends, 5) for ends in WING]),
    "Friedman": (friedman, [uniform(0, 1, 16)] * 5 + [uniform(0, 1, 1)] * 5),
    "short column": (column, [lognormal(*each) for each in COLUMN]),
    "robot arm": (arm, [uniform(0, 1, 5)] * 4 + [uniform(0, 2 * np.pi, 20)] * 3),
    "Genz corner peak": (corner_peak, [uniform(0, 1, 8)] * 6),
    "Genz kinked": (kinked, [uniform(0, 1, 10)] * 6),
    "Genz jump": (jump, [uniform(0, 1, 10)] * 5),
    # The allowance for the folds' disagreement was tried out on the corner peak. This was first run after that.
    "Genz Gaussian peak": (gaussian_peak, [uniform(0, 1, 16)] * 5),
}


@cache
def exact(name):
    """The first-order and total indices, by a tensor product of Gauss rules."""
    function, entries = PROBLEMS[name]
    y, weights = function(*np.ix_(*(nodes for _, nodes, _ in entries))), [w for *_, w in entries]

    def mean(values, over):
        for axis in sorted(over, reverse=True):
            values = np.expand_dims(np.tensordot(values, weights[axis], (axis, 0)), axis)
        return values

    axes = set(range(y.ndim))
    y = y - mean(y, axes)
    variance = mean(y**2, axes).item()
    first = [mean(mean(y, axes - {k}) ** 2, {k}).item() / variance for k in axes]
    return np.array([first, [1 - mean(mean(y, {k}) ** 2, axes - {k}).item() / variance for k in axes]])


def ensemble(name, seed):
    function, entries = PROBLEMS[name]
    inputs = uq.Inputs(**{f"x{k}": entry[0] for k, entry in enumerate(entries)})
    model = uq.Model(lambda x: {"y": function(*(x[column] for column in inputs.columns))}, vectorized=True)
    return uq.Ensemble(model, inputs, seed=seed)


def scored(results, name):
    """The share of the intervals that hold, and their mean width."""
    found = [[list(r["y"].first_order_interval.values()), list(r["y"].total_interval.values())] for r in results]
    low, high = np.moveaxis(found, -1, 0) - exact(name)
    return float(np.mean((low <= 1e-9) & (high >= -1e-9))), float(np.mean(high - low))


def at_200_runs():
    """coverage and mean width of all intervals, and that width over pick-freeze's"""
    row("problem", "coverage", "width", "over direct")
    for name in PROBLEMS:
        models = [ensemble(name, seed) for seed in range(SEEDS)]
        coverage, width = scored([uq.sobol(model, direct=False, budget=200) for model in models], name)
        direct = scored([uq.sobol(model, budget=200) for model in models], name)[1]
        row(name, coverage, width, width / direct)


def through_pce():
    """the same from a `pce` of 200 runs; this part also runs on release 0.1.0, where it was the route for few runs"""
    row("problem", "coverage", "width")
    for name in PROBLEMS:
        row(name, *scored([uq.sobol(uq.pce(ensemble(name, seed), samples=200)) for seed in range(SEEDS)], name))


def to_a_tolerance():
    """the median runs to atol = 0.03, and the coverage on stopping: through the surrogate, and by pick-freeze"""
    row("problem", "runs", "coverage", "fell back", "direct runs", "coverage")
    for name in PROBLEMS:
        ours, direct = (
            [uq.sobol(ensemble(name, seed), direct=direct, atol=0.03) for seed in range(SEEDS)]
            for direct in (False, True)
        )
        runs = [int(np.median([result.evaluations for result in each])) for each in (ours, direct)]
        fell_back = sum(result.route == "pick-freeze" for result in ours)
        row(name, runs[0], scored(ours, name)[0], fell_back, runs[1], scored(direct, name)[0])


def shapley():
    """the exponential of five correlated normals: coverage and mean width at 200 runs, and by direct sampling"""
    slopes, places = np.array([0.3, 0.2, -0.15, 0.1, 0]), np.arange(5)
    matrix = 0.6 ** np.abs(places[:, None] - places)

    def explained(known):
        along = (matrix @ slopes)[list(known)]
        return math.expm1(along @ np.linalg.solve(matrix[np.ix_(known, known)], along)) if known else 0

    effects = np.zeros(5)
    for order in permutations(range(5)):
        effects[list(order)] += np.diff([explained(order[:k]) for k in range(6)]) / explained(order) / 120
    names = list("abcde")
    pairs = [[names[i], names[j], matrix[i, j]] for i in places for j in places[:i]]
    inputs = uq.Inputs(**dict.fromkeys(names, uq.Normal(mean=0, std=1)), correlation=pairs)
    model = uq.Model(lambda x: {"y": np.exp(slopes @ [x[name] for name in names])}, vectorized=True)
    for direct in False, True:
        found = [uq.shapley(uq.Ensemble(model, inputs, seed=seed), direct=direct, budget=200) for seed in range(SEEDS)]
        low, high = np.moveaxis([list(r["y"].shapley_interval.values()) for r in found], -1, 0) - effects
        row("direct" if direct else "surrogate", float(np.mean((low <= 0) & (high >= 0))), float(np.mean(high - low)))


if __name__ == "__main__":
    run(at_200_runs, through_pce, to_a_tolerance, shapley)
