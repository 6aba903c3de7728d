"""Answers from few runs: python benchmarks/few_runs.py [error] [coverage] [ablation] [surrogate]"""

import itertools
from contextlib import nullcontext
from functools import cache
from unittest.mock import patch

from measuring import judged, row, run, seeds  # isort: skip
import numpy as np
from scipy.stats import gmean, qmc

import neptune_uq as uq
from few_runs_problems import PROBLEMS

SIZES = (32, 64, 128)
SINGLE_METHODS = (uq.pce, uq.kriging, uq.neural_network, uq.mars, uq.mart)


def ensemble(name, seed):
    inputs, function = PROBLEMS[name]
    model = uq.Model(lambda x: {"y": function(**x)}, vectorized=True, fidelities=[{"cost": 1}])
    return uq.Ensemble(model, inputs, seed=seed)


def at_sobol_points(name, count, seed):
    inputs, function = PROBLEMS[name]
    x = inputs.from_unit(qmc.Sobol(inputs.dimension, rng=seed).random(count))
    return x, function(**inputs.unpack(x))


@cache
def exact(name):
    """Each statistic, from two million Sobol points."""
    y = np.concatenate([at_sobol_points(name, 2**17, seed)[1] for seed in range(16)])
    limit, quantile = float(f"{np.quantile(y, 0.9):.4g}"), np.quantile(y, 0.8)
    tail = {f"probability > {limit}": np.mean(y > limit), "quantile 0.8": quantile}
    return {"mean": y.mean(), "std": y.std(), **tail, "cvar 0.8": quantile + np.maximum(y - quantile, 0).mean() / 0.2}


@cache
def misses(name, size, statistics, count):
    """Return the (value, low, high) of each statistic less its exact value, for each seed."""
    runs = [uq.mc(ensemble(name, seed), samples=size, statistics=list(statistics))["y"] for seed in range(count)]
    found = {label: [(run[label].value, *run[label].interval) for run in runs] for label in statistics}
    return {label: np.transpose(own) - exact(name)[label] for label, own in found.items()}


def error():
    """the RMS error of mc's mean, over that of the plain mean of as many Sobol points"""
    row("", *SIZES)
    table = []
    for name in PROBLEMS:
        ratios = []
        for size in SIZES:
            plain = [at_sobol_points(name, size, seed)[1].mean() - exact(name)["mean"] for seed in range(400)]
            ours = misses(name, size, ("mean", "std"), seeds(400))["mean"][0]
            ratios.append(np.sqrt(np.mean(ours**2) / np.mean(np.square(plain))))
        table.append(ratios)
        row(name, *ratios)
    row("geometric mean", *gmean(table))


def coverage():
    """mc's coverage / its median half-width in RMS errors"""
    row("", "mean", "std", "probability", "quantile", "cvar")
    table = []
    for name, size in itertools.product(PROBLEMS, SIZES[::2]):
        labels = tuple(exact(name))
        found = misses(name, size, labels[:2], seeds(400)) | misses(name, size, labels[2:], seeds(400))
        table.append([judged(*own) for own in found.values()])
        row(f"{name}, {size}", *(f"{held:.1%} /{width:4.1f}" for held, width in table[-1]))
    held, widths = np.transpose(table)
    row("mean coverage / median width", *(f"{h.mean():.1%} /{np.median(w):4.1f}" for h, w in zip(held, widths)))


def ablation():
    """coverage at 32 runs without each part of the interval: the mean over the problems / the least"""

    def nothing(*arguments):
        return 0.0

    parts = {
        "with all": nullcontext(),
        "away from the rows": patch("neptune_uq.estimators.unseen.away_from_the_rows", nothing),
        "between the refits": patch("neptune_uq.estimators.unseen.between_the_refits", nothing),
        "near the limits": patch("neptune_uq.estimators.unseen.near_the_limits", lambda _, levels: [0.0] * len(levels)),
        "the pivot of a spread": patch("neptune_uq.estimators.scores.LARGEST_PIVOT", 1),
        "the correction for skewness": patch("neptune_uq.numerics.intervals.SKEWNESS_COEFFICIENT", 0),
    }
    row("", "mean", "std", "probability", "quantile", "cvar")
    for label, without in parts.items():
        with without:
            found = [misses.__wrapped__(name, 32, tuple(exact(name)), seeds(100)) for name in PROBLEMS]
        held = np.array([[judged(*own)[0] for own in each.values()] for each in found]).T
        row(label, *(f"{own.mean():.1%} /{own.min():4.0%}" for own in held))


def surrogate():
    """surrogate's RMS error over pce's and over the best single method's, and how often its own is within 2 times"""
    row("", "over pce", "over best", "the best", "honest")
    table = []
    for name, size in itertools.product(PROBLEMS, (50, 200)):
        x, y = at_sobol_points(name, 2**13, 0)
        fits = [
            [method(ensemble(name, s), samples=size) for s in range(seeds(10))]
            for method in (uq.surrogate, *SINGLE_METHODS)
        ]
        errors = np.array([[np.sqrt(np.mean((fit.predict(x)["y"] - y) ** 2)) / y.std() for fit in own] for own in fits])
        stated = np.array([fit["y"].validation_error for fit in fits[0]]) / errors[0]
        ours, *others = np.sqrt(np.mean(errors**2, axis=1))
        table.append(
            (ours / others[0], ours / min(others), np.mean((stated > 0.5) & (stated < 2)), np.mean(stated > 0.5))
        )
        row(f"{name}, {size}", *table[-1][:2], SINGLE_METHODS[np.argmin(others)].__name__[:12], f"{table[-1][2]:.0%}")
    by_pce, by_best, honest, not_flattering = np.transpose(table)
    row("geometric mean", gmean(by_pce), gmean(by_best), "", f"{honest.mean():.0%}")
    row("stated error at least half", "", "", "", f"{not_flattering.mean():.0%}")


if __name__ == "__main__":
    run(error, coverage, ablation, surrogate)
