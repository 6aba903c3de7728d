"""How often `evidence` finds the bounds of functions with several minima, and in how many runs. It takes the seeds."""

import functools
import sys

import numpy as np
from scipy.optimize import minimize
from scipy.stats import qmc

import neptune_uq as uq


def waves(dimension, seed):
    """A sum of twelve plane waves, with up to about three periods across the box."""
    rng = np.random.default_rng(seed)
    numbers, phases = rng.normal(size=(dimension, 12)) * 8 / dimension**0.5, rng.uniform(0, 2 * np.pi, 12)
    return lambda x: np.sin(x @ numbers + phases).sum(axis=1), dimension, 0, 1


def ackley(x):
    return -20 * np.exp(-0.2 * np.sqrt(np.mean(x**2, axis=1))) - np.exp(np.cos(2 * np.pi * x).mean(axis=1))


def eggholder(x):
    a, b = x[:, 0], x[:, 1] + 47
    return -b * np.sin(np.sqrt(abs(a / 2 + b))) - a * np.sin(np.sqrt(abs(a - b)))


def camel(x):
    a, b = x.T
    return (4 - 2.1 * a**2 + a**4 / 3) * a**2 + a * b + (4 * b**2 - 4) * b**2


def branin(x):
    a, b = 15 * x[:, 0] - 5, 15 * x[:, 1]
    return (b - 5.1 * (a / 2 / np.pi) ** 2 + 5 * a / np.pi - 6) ** 2 + 10 * (1 - 1 / 8 / np.pi) * np.cos(a)


def shubert(x):
    return sum(k * np.cos((k + 1) * x + k) for k in range(1, 6)).prod(axis=1)


def holder_table(x):
    return abs(np.sin(x[:, 0]) * np.cos(x[:, 1]) * np.exp(abs(1 - np.hypot(*x.T) / np.pi)))


FUNCTIONS = {
    "smooth and monotone 3": (lambda x: np.exp(x[:, 0]) * (1 + x[:, 1]) / (1 + x[:, 2]), 3, 0, 1),
    "forrester 1": (lambda x: (6 * x[:, 0] - 2) ** 2 * np.sin(12 * x[:, 0] - 4), 1, 0, 1),
    "gramacy 1": (lambda x: np.sin(10 * np.pi * x[:, 0]) / (2 * x[:, 0]) + (x[:, 0] - 1) ** 4, 1, 0.5, 2.5),
    "camel 2": (camel, 2, -2, 1.7),
    "eggholder 2": (eggholder, 2, -512, 512),
    "rastrigin 2": (lambda x: (x**2 - 10 * np.cos(2 * np.pi * x)).sum(axis=1), 2, -4, 5.12),
    "ackley 3": (ackley, 3, -4, 6),
    "schwefel 3": (lambda x: (x * np.sin(np.sqrt(abs(x)))).sum(axis=1), 3, -500, 500),
    "styblinski 5": (lambda x: (x**4 - 16 * x**2 + 5 * x).sum(axis=1), 5, -4, 4),
    **{f"waves {d} ({k})": waves(d, k) for d in (2, 3, 4) for k in range(3)},
    "branin 2": (branin, 2, 0, 1),
    "shubert 2": (shubert, 2, -3, 3),
    "holder table 2": (holder_table, 2, -7, 10),
    "michalewicz 3": (lambda x: (np.sin(x) * np.sin([1, 2, 3] * x**2 / np.pi) ** 20).sum(axis=1), 3, 0, np.pi),
    "alpine 3": (lambda x: (np.sqrt(x) * np.sin(x)).prod(axis=1), 3, 0, 10),
    "rosenbrock 4": (lambda x: (100 * (x[:, 1:] - x[:, :-1] ** 2) ** 2 + (1 - x[:, :-1]) ** 2).sum(axis=1), 4, -2, 2),
    # The search and its stopping rule were tuned on some of those. These were first run after both were finished.
    "griewank 2": (lambda x: (x**2).sum(axis=1) / 200 - np.cos(x / np.sqrt([1, 2])).prod(axis=1), 2, -7, 12),
    "drop wave 2": (lambda x: (1 + np.cos(12 * np.hypot(*x.T))) / ((x**2).sum(axis=1) / 2 + 2), 2, -1, 1.5),
    "ishigami 3": (lambda x: np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2, 3, -np.pi, np.pi),
    **{f"waves {d} ({k})": waves(d, k) for d, k in ((3, 3), (4, 3), (4, 4))},
}


@functools.cache
def reference(function, dimension, low, high):
    """The bounds from a million points, of which the best few hundred are polished."""
    x = low + (high - low) * qmc.Sobol(dimension, rng=0).random(2**20)
    y = function(x)

    def least(sign):
        starts, box = x[np.argsort(sign * y)[:2000:20]], [(low, high)] * dimension
        return sign * min(minimize(lambda v: sign * function(v[None])[0], start, bounds=box).fun for start in starts)

    return np.array([least(1), least(-1)])


def found(function, dimension, low, high, seed):
    model = uq.Model(lambda x: {"y": function(np.column_stack(list(x.values())))}, vectorized=True)
    inputs = uq.Inputs(**{f"x{k}": uq.Interval(low=low, high=high) for k in range(dimension)})
    return uq.evidence(uq.Ensemble(model, inputs, seed=seed), output="y")


if __name__ == "__main__":
    seeds = range(int(sys.argv[1]) if len(sys.argv) > 1 else 10)
    print("function, seeds whose bounds hold to 0.2% of the range, wrong and converged, not converged, median runs")
    for name, problem in FUNCTIONS.items():
        exact, results = reference(*problem), [found(*problem, seed) for seed in seeds]
        held = np.array([np.abs(result["y"].bounds - exact).max() < 0.002 * np.ptp(exact) for result in results])
        converged, runs = np.array([(result.converged, result.evaluations) for result in results]).T
        print(f"{name:24}{held.sum():4}{(~held & converged).sum():4}{(1 - converged).sum():4}{np.median(runs):8.0f}")
