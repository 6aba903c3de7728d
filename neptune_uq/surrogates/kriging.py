"""Kriging: a Gaussian process through the runs, which knows where it is unsure."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.core.samples import MultiSamples, Samples, as_matrix
from neptune_uq.designs import DesignName, design_named
from neptune_uq.sources.source import AnySource, Source
from neptune_uq.surrogates.kriging_kernels import Kernel
from neptune_uq.surrogates.kriging_process import GaussianProcess, Trend, fit_process
from neptune_uq.surrogates.scaling import Scaling
from neptune_uq.surrogates.training import Part, Training, Transform, check_samples, restored, training_data
from neptune_uq.surrogates.validation import (
    HeldOut,
    ValidatedSurrogate,
    cross_validate,
    fitted_output,
    poor_fit_notes,
    sampled_moments,
)

# The usual balance: each fit keeps nine tenths of the runs (Kohavi, 1995).
FOLDS = 10
# With this many runs for each length, leaving runs out without fitting the lengths again flatters a fit by under 5%.
RUNS_A_LENGTH = 50
MAX_ROWS = 10_000
ROWS_A_LEVEL = 1000
CANDIDATES = 1024
# A round's candidates are twice its runs, and their covariance is held whole.
FEWEST_ADDED, MOST_ADDED = 8, 2048
MOMENT_SAMPLES = 2**12

Chain = tuple[GaussianProcess, ...]
"""A process for each fidelity. Each fits what a multiple of the one before leaves."""


def _mean(chain: Sequence[GaussianProcess], z: Array) -> Array:
    found = chain[0](z)
    for process in chain[1:]:
        found = process.lower_weight * found + process(z)
    return found


@storable("kriging")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Kriging(ValidatedSurrogate):
    """`kernel` and `lengths` are each output's, at the last fidelity. Lengths are in the inputs' own spreads."""

    kernel: Mapping[str, str]
    lengths: Mapping[str, Mapping[str, float]]
    scaling: Scaling = field(repr=False)
    processes: Mapping[str, Chain] = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        z = self.scaling(x)
        return {
            name: restored(_mean(chain, z), np.shape(self.outputs[name].mean), name in self.logged)
            for name, chain in self.processes.items()
        }

    def variance(self, x: Any) -> dict[str, Array]:
        """Return the variance of each prediction's error: for a logged output, that of its logarithm."""
        z, found = self.scaling(as_matrix(self.inputs, x)), {}
        for name, chain in self.processes.items():
            total = np.zeros(1)
            for process in chain:
                total = process.lower_weight**2 * total + process.variance(z)
            found[name] = restored(total, np.shape(self.outputs[name].mean), False)
        return found


@method
def kriging(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | list[Count] | None = None,
    design: DesignName = "sobol",
    kernel: Kernel | Literal["auto"] = "auto",
    trend: Trend = "constant",
    noise: Annotated[float, Ge(0)] | str | None = None,
    gradients: str | None = None,
    add: Count | None = None,
    batch: Count | None = None,
    transform: Transform = None,
    seed: int | None = None,
) -> Kriging:
    """Fit a Gaussian process, by restricted maximum likelihood.

    Runs of several fidelities give recursive co-kriging.

    >>> model = uq.Model(lambda x: {"y": x["a"] * x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.kriging(uq.Ensemble(model, inputs), samples=30)
    >>> round(fit["y"].mean, 2)
    2.0

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to make, or to take from those stored. A list gives a number for each fidelity.
        design: How the inputs of new runs are drawn.
        kernel: "auto" takes the most likely.
        trend: A number is a known mean (simple kriging), "constant" is ordinary kriging, and the rest are universal.
        noise: The variance of a run's noise, or the name of an output that holds each run's. By default it is fitted.
        gradients: The name of an output that holds the derivatives of the one output fitted, by each input in order.
        add: How many more runs to make, where the fit is least sure.
        batch: How many of those to make at once. By default half as many as there are already, and at least 8.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.
    """
    given = Source.of(source, seed)
    ensemble = given.ensemble
    extras = [name for name in (noise, gradients) if isinstance(name, str)]
    levels, notes = _levels(given, samples, design)
    names = outputs or [name for name in levels[-1].outputs if name not in extras]
    scaling = Scaling.of(levels[0].inputs, levels[0].x[np.isfinite(levels[0].x).all(axis=1)])
    processes: dict[str, Chain] = {}
    for remaining, count in _rounds(add or 0, len(levels[-1]), batch, bool(ensemble and ensemble.offline)):
        trainings = [training_data(given, outputs=names, transform=transform, runs=runs) for runs in levels]
        if gradients and (len(levels) > 1 or list(trainings[0].shapes.values()) != [()] or kernel == "exponential"):
            raise StudyError("gradients go with one scalar output, one fidelity, and a kernel that is not exponential.")
        fit = partial(_chain, scaling, levels, trainings, noise, gradients, kernel=kernel, trend=trend)
        starts = processes if remaining else {}
        processes = {n: fit(n, starts.get(n, ())[:-1], starts.get(n, (None,))[-1]) for n in trainings[-1].shapes}
        if ensemble and remaining:
            u = ensemble.rng(f"add {remaining}").random((max(CANDIDATES, 2 * count), scaling.centre.size))
            x = ensemble.inputs.from_unit(u)
            covariances = [chain[-1].covariance(scaling(x)) for chain in processes.values()]
            levels[-1] = levels[-1].joined(ensemble.evaluate(x[least_sure(covariances, count)]))
    last = trainings[-1]
    moments = sampled_moments(
        lambda x: {name: last.restore(name, _mean(chain, scaling(x))) for name, chain in processes.items()},
        last.inputs,
        MOMENT_SAMPLES,
    )
    fitted = {}
    for name, chain in processes.items():
        held_out = _held_out(chain, scaling, last.parts[0], name, partial(fit, name, chain[:-1], None))
        # Added runs were chosen, and not drawn.
        fitted[name] = fitted_output(last, name, [replace(held_out, x=None) if add else held_out], *moments[name])
    return Kriging(
        **last.fields("kriging", fitted, *notes, *poor_fit_notes(fitted)),
        kernel={name: chain[-1].kernel for name, chain in processes.items()},
        lengths={name: dict(zip(last.inputs.columns, chain[-1].lengths.tolist())) for name, chain in processes.items()},
        scaling=scaling,
        processes=processes,
    )


@checks(kriging)
def _check(source: Any, /, *, samples: int | list[int] | None, add: int | None, **others: Any) -> None:
    if add and source is not None and not Source.of(source).ensemble:
        raise StudyError("add makes new runs, so it needs the model as its source.")
    if isinstance(samples, list):
        return
    if samples and samples + (add or 0) > MAX_ROWS:
        raise _too_many(samples + (add or 0))
    check_samples(source, samples=samples)


def _rounds(add: int, runs: int, batch: int | None, offline: bool) -> list[tuple[int, int]]:
    """Return how many runs remain before each round, and how many it makes. The last makes none."""
    rounds = []
    while add:
        count = min(add, batch or min(add if offline else max(FEWEST_ADDED, runs // 2), MOST_ADDED))
        rounds.append((add, count))
        add, runs = add - count, runs + count
    return [*rounds, (0, 0)]


def _too_many(count: int) -> StudyError:
    return StudyError(f"kriging {count:,} values is past the limit of {MAX_ROWS:,}. Give fewer samples, or use pce.")


def _levels(source: Source, samples: int | list[int] | None, design: str) -> tuple[list[Samples], list[str]]:
    """Return the runs of each fidelity, cheapest first, and any notes."""
    if isinstance(samples, list):
        model, falling = source.ensemble, samples == sorted(samples, reverse=True)
        if model is None or len(samples) != len(model.fidelities) or not falling or samples[0] > MAX_ROWS:
            raise StudyError(f"samples must list falling numbers, up to {MAX_ROWS:,}, one for each of the fidelities.")
        # A sequence, so that each fidelity's points are well spread and among those of the one before.
        entropy, inputs = int(model.rng("kriging").integers(2**63)), model.inputs
        x = inputs.from_unit(design_named("sobol").points(entropy, 0, samples[0], inputs.dimension))
        return list(model.evaluate_many({f: x[:count] for f, count in zip(model.fidelities, samples)}).values()), []
    runs = source.runs(samples, design)
    if not isinstance(runs, MultiSamples):
        return [runs], []
    levels = [runs.at(fidelity) for fidelity in runs.fidelities]
    notes = [f"At most {ROWS_A_LEVEL:,} runs of each fidelity were used."] * (max(map(len, levels)) > ROWS_A_LEVEL)
    # The last are those that the next fidelity shares.
    return [level.take(slice(-ROWS_A_LEVEL, None)) for level in levels], notes


def _chain(
    scaling: Scaling,
    levels: list[Samples],
    trainings: list[Training],
    noise: float | str | None,
    gradients: str | None,
    name: str,
    below: Chain,
    start: GaussianProcess | None,
    kept: IntArray | slice = slice(None),
    **settings: Any,
) -> Chain:
    """Return the processes `below` with those of the other levels. The last is refined from `start`, on runs `kept`."""
    chain = list(below)
    for runs, training in list(zip(levels, trainings))[len(chain) :]:
        part = training.parts[0]
        own = kept if runs is levels[-1] else slice(None)
        x, y, rows, slopes = part.x[own], part.y[name][own], part.rows[own], None
        z = scaling(x)
        if (count := len(z) * (1 + bool(gradients) * z.shape[1])) > MAX_ROWS:
            raise _too_many(count)
        variances = runs[noise][rows] if isinstance(noise, str) else noise
        if isinstance(variances, np.ndarray) and (variances.ndim > 1 or not (variances >= 0).all()):
            raise StudyError(f'noise = "{noise}" must hold one variance, 0 or more, for each run.')
        if gradients:
            slopes = runs[gradients][rows].reshape(len(z), -1)
            if slopes.shape != z.shape or not np.isfinite(slopes).all():
                raise StudyError(f'gradients = "{gradients}" must hold {z.shape[1]} finite derivatives for each run.')
            slopes = slopes * scaling.stretch(x) / (np.exp(y) if name in training.logged else 1)
        lower = _mean(chain, z) if chain else None
        chain.append(fit_process(z, y, noise=variances, gradients=slopes, lower=lower, start=start, **settings))
    return tuple(chain)


def _held_out(chain: Chain, scaling: Scaling, part: Part, name: str, refit: Callable[..., Chain]) -> HeldOut:
    """Return predictions of the last level's runs by fits that never saw them.

    Lengths that were chosen with a run in sight predict it too well, so on few runs they are fitted again in folds.
    """
    y, process, distinct = part.y[name], chain[-1], len(np.unique(part.x, axis=0))
    plentiful = distinct == len(y) >= RUNS_A_LENGTH * (len(process.lengths) + 1)
    if plentiful or distinct <= 2 * len(process.trend_terms) + 1:
        return HeldOut(actual=y, predicted=y - process.left_out.reshape(y.shape), weights=part.weights, x=part.x)

    def predict(kept: IntArray, held: IntArray) -> Array:
        return _mean(refit(kept, kernel=process.kernel), scaling(part.x[held]))

    return cross_validate(predict, part, name, folds=FOLDS)


def least_sure(covariances: Sequence[Array], count: int) -> IntArray:
    """Return the candidates with most variance, each chosen as if those before it had been run.

    These are the pivots of a Cholesky factorisation of the covariances' sum, each scaled to a largest variance of 1.

    >>> least_sure([np.array([[1.0, 0.9, 0.0], [0.9, 0.9, 0.0], [0.0, 0.0, 0.5]])], 2)
    array([0, 2])
    """
    covariance = np.sum([c / (c.diagonal().max() or 1) for c in covariances], axis=0)
    variances, factor = covariance.diagonal().copy(), np.zeros((min(count, len(covariance)), len(covariance)))
    chosen = np.zeros(len(factor), int)
    for k in range(len(factor)):
        chosen[k] = best = variances.argmax()
        if variances[best] > 1e-12:
            factor[k] = (covariance[best] - factor[:k, best] @ factor[:k]) / math.sqrt(variances[best])
            variances -= factor[k] ** 2
        variances[best] = -np.inf
    return chosen
