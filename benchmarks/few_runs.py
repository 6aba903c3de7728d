"""Answers from few runs: python benchmarks/few_runs.py [error] [coverage] [ablation] [surrogate]"""

import itertools
from contextlib import nullcontext
from dataclasses import replace
from functools import cache, partial
from unittest.mock import patch

from measuring import STATISTICS, coverage_table, misses_of, over_seeds, row, run, seeds, statistics_of  # isort: skip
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
    return statistics_of(np.concatenate([at_sobol_points(name, 2**17, seed)[1] for seed in range(16)]))


def asked_together(name, size):
    """Past 32 runs, a statistic with a limit steers them towards it, so those are asked for apart."""
    every = list(exact(name).items())
    return [dict(every)] if size <= 32 else [dict(every[:2]), dict(every[2:])]


@cache
def misses(name, size, part):
    """Return the (value, low, high) of some statistics less their exact values, as (statistics, 3, seeds)."""
    wanted = asked_together(name, size)[part]

    def once(seed):
        return misses_of(uq.mc(ensemble(name, seed), samples=size, statistics=list(wanted))["y"], wanted)

    return np.moveaxis(over_seeds(f"{name}, {size} runs, part {part}", once, 400), 0, -1)


def error():
    """the RMS error of mc's mean, over that of the plain mean of as many Sobol points"""
    row("", *SIZES)
    table = []
    for name in PROBLEMS:
        ratios = []
        for size in SIZES:
            plain = [at_sobol_points(name, size, seed)[1].mean() - exact(name)["mean"] for seed in range(1000)]
            ratios.append(np.sqrt(np.mean(misses(name, size, 0)[0, 0] ** 2) / np.mean(np.square(plain))))
        table.append(ratios)
        row(name, *ratios)
    row("geometric mean", *gmean(table))


def coverage():
    """mc's coverage / its median half-width in RMS errors"""
    cases = itertools.product(PROBLEMS, SIZES[::2])
    coverage_table(
        (
            f"{name}, {size}",
            [own for part in range(len(asked_together(name, size))) for own in misses(name, size, part)],
        )
        for name, size in cases
    )


def ablation():
    """coverage without each part of the interval, at 32 and 128 runs: the mean over the cells / the least"""

    def nothing(*arguments):
        return 0.0

    def none_each(score, *arguments):
        return [0.0] * len(score.distribution.groups)

    parts = {
        "beyond the rows": ("estimators.unseen.beyond_the_rows", nothing),
        "between the refits": ("estimators.unseen.between_the_refits", nothing),
        "near the limits": ("estimators.unseen.near_the_limits", none_each),
        "unseen jumps": ("estimators.unseen.rare_events", none_each),
        "the pivot of a spread": ("estimators.scores.LARGEST_PIVOT", 1),
        "the correction for skewness": ("numerics.intervals.SKEWNESS_COEFFICIENT", 0),
    }

    def once(name, size, wanted, seed):
        # The runs and their fits are made once, and judged again without each part.
        with patch("neptune_uq.estimators.declaration.result_of", lambda _, standing, spending: standing):
            standing = uq.mc.__wrapped__(ensemble(name, seed), samples=size, statistics=list(wanted))
        found = []
        for without in [nullcontext(), *(patch(f"neptune_uq.{target}", value) for target, value in parts.values())]:
            with without:
                estimates = {q.statistic.label: q.estimate() for q in replace(standing).drivers}
            found.append([low <= 0 <= high for _, low, high in misses_of(estimates, wanted)])
        return found

    held = [
        over_seeds(f"{name}, {size} runs, ablation", partial(once, name, size, asked_together(name, size)[0]), 100)
        for name, size in itertools.product(PROBLEMS, SIZES[::2])
    ]
    row("without", *STATISTICS)
    for k, label in enumerate(["nothing", *parts]):
        cells = [np.array([own[:, k, s].mean() for own in held if s < own.shape[2]]) for s in range(len(STATISTICS))]
        row(label, *(f"{own.mean():.1%} /{own.min():4.0%}" for own in cells))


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
