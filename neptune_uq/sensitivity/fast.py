"""The extended Fourier amplitude sensitivity test (Saltelli, Tarantola and Chan, 1999).

Along its own curve an input oscillates at a high frequency, and the others at low ones. Its total index is the share of
the variance above the low band. Its first-order index is the share at its harmonics, where other terms land too. Their
phases change with each replicate's shift, so products between replicates keep the input's own part alone.
"""

from functools import partial
from typing import Annotated, Any

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.numerics.jackknife import Bracketed, jackknife
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.factors import Factors
from neptune_uq.sensitivity.indices import SobolIndices, SobolResult, allowing_for
from neptune_uq.sensitivity.ranking import constant_notes, ranked
from neptune_uq.sensitivity.sets import direct_model
from neptune_uq.sensitivity.tails import TailWatch
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.stand_in import model_behind
from neptune_uq.surrogates.training import Transform

# The interference factor M of that paper. A curve needs 4 M^2 + 1 points to keep the inputs' frequencies apart.
FEWEST_HARMONICS = 4
FEWEST_POINTS = 4 * FEWEST_HARMONICS**2 + 1
# Harmonics that are followed past the Nyquist frequency, to where they fold back, for each one below it.
FOLDS = 16
# The points on a curve, and the replicates.
ON_MODEL, ON_SURROGATE = (513, 6), (4097, 12)
MAX_RUNS = 20_000_000


@method
def fast(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    replicates: Annotated[int, Ge(2)] | None = None,
    transform: Transform = None,
    seed: int | None = None,
) -> SobolResult:
    """Find first-order and total indices from the spectrum along a search curve for each input.

    An input with many components is ranked by component. A failed run is filled in from its neighbours on the curve.

    Args:
        outputs: The outputs to analyse. By default, all.
        samples: The points on each curve, at least 65. By default 513 on the model and 4097 on a surrogate.
        replicates: How many times each curve is shifted at random, which gives the intervals. By default 6 on the
            model and 12 on a surrogate.
        transform: "log" analyses the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.

    Example:
        >>> unit, model = uq.Uniform(low=0, high=1), uq.Model(lambda x: {"y": x["a"] + 2 * x["b"]}, vectorized=True)
        >>> found = uq.fast(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)))["y"]
        >>> round(found.first_order["a"], 1), round(found.first_order["b"], 1)
        (0.2, 0.8)
    """
    stand_in = model_behind(source, outputs=outputs, transform=transform, seed=seed)
    inputs, ensemble = stand_in.inputs, stand_in.ensemble
    usual = ON_SURROGATE if stand_in.surrogate else ON_MODEL
    count, replicates, dimension = samples or usual[0], replicates or usual[1], inputs.dimension
    _require_suited(inputs, count * replicates)
    harmonics = max(FEWEST_HARMONICS, min(int(np.sqrt(count / dimension) / 2), 8))
    highest, rng = (count - 1) // (2 * harmonics), ensemble.rng("fast")
    slow = np.arange(1, max(highest // (2 * harmonics), 1) + 1)

    orders = np.arange(1, FOLDS * harmonics + 1)
    # One that folds back into the low band would be drowned by the other inputs.
    orders = orders[_folded(orders * highest, count) > highest // 2]
    shifts: list[float] = []

    def curve(column: int) -> Array:
        frequencies = np.resize(rng.permutation(slow), dimension)
        frequencies[column] = highest
        turns = np.outer(np.arange(count), frequencies) % count / count + rng.random(dimension)
        shifts.append(turns[0, column])
        return inputs.from_unit(0.5 + np.arcsin(np.sin(2 * np.pi * turns)) / np.pi)

    powers, tails = dict[str, list[tuple[Array, Array]]](), TailWatch(inputs)
    references, shapes = dict[str, Reference](), {}
    curves = (curve(column) for _ in range(replicates) for column in range(dimension))
    # The model gets them all at once, to fill the workers; a surrogate one at a time, to spare memory.
    for x in curves if stand_in.surrogate else [np.concatenate(list(curves))]:
        for name, y in stand_in.chosen(ensemble.evaluate(x).outputs).items():
            shapes[name], y = y.shape[1:], y.reshape(len(x) // count, count, -1)
            tails.add(name, y)
            reference = references.get(name) or references.setdefault(name, Reference.of(y))
            for line, shift in zip(y, shifts[-len(y) :]):
                powers.setdefault(name, []).append(_spectrum(reference.measure(line), highest, orders, shift))
    # How often an input's harmonic, while it has a low frequency, lands in the high band of another's curve.
    leaking = (_folded(np.outer(orders, slow), count) > highest // 2).mean(axis=1)
    found, heavy = {}, tails.notes()
    for name, reference in references.items():
        bands, amplitudes = (np.reshape(part, (replicates, dimension, len(part[0]), -1)) for part in zip(*powers[name]))
        error, variance = stand_in.error(name), bands[:, :, 1].mean(axis=(0, 1))
        sums = [[band, own, np.square(own), np.ones((1, 1, 1))] for band, own in zip(bands, amplitudes)]
        first, total = jackknife(partial(_shares, reference), sums).values()
        if replicates == 2:
            # Their one product has no spread to go by.
            first = Bracketed.about(first.value, np.ones(1))
        own = 2 * np.square(amplitudes.mean(axis=0))
        # Even for a step, whose spectrum falls as 1 / k^2, the harmonics that are left out hold no more than twice
        # the upper half of those that are followed. Interactions are taken to leak as much again as inputs alone.
        missed = 2 * reference.shares(own[:, len(orders) // 2 :].sum(axis=1), variance)
        leaked = 2 * reference.shares(np.tensordot(own, leaking, (1, 0)), variance)
        measures: dict[str, Bracketed | Array] = {
            "first_order": allowing_for(error, first._replace(high=first.high + missed)),
            "total": allowing_for(
                error, total._replace(low=total.low - (leaked.sum(axis=0) - leaked), high=total.high + missed)
            ),
            "variance": reference.variance(variance),
        }
        found[name] = ranked(SobolIndices, inputs.columns, shapes[name], measures, error, inputs.unused)
    return SobolResult(
        method="fast",
        outputs=found,
        route="spectrum",
        logged=tuple(filter(stand_in.logs, found)),
        members={column: (column,) for column in inputs.columns if column not in inputs.unused},
        unused=inputs.unused,
        **stand_in.record(*heavy, *constant_notes(found), converged=not heavy),
    )


@checks(fast)
def _check(source: Any, /, *, samples: int | None, replicates: int | None, **others: Any) -> Any:
    if samples is not None and samples < FEWEST_POINTS:
        raise StudyError(f"samples = {samples} cannot keep an input's harmonics apart. Give at least {FEWEST_POINTS}.")
    if (model := direct_model(source)) is None:
        return None
    runs_an_input = (samples or ON_MODEL[0]) * (replicates or ON_MODEL[1])
    _require_suited(model.inputs, runs_an_input)
    return {model.fidelities[-1:]: runs_an_input * model.inputs.dimension}


def _require_suited(inputs: Inputs, runs_an_input: int) -> None:
    Factors.of(inputs).require_independent(inputs, "fast")
    if labels := [name for name, distribution in inputs.uncertain.items() if distribution.labelled]:
        raise StudyError(f"{listing(labels)} takes labels, whose spectrum would depend on their order. Use sobol.")
    if (runs := runs_an_input * inputs.dimension) > MAX_RUNS:
        raise StudyError(f"this takes {runs:,} runs, and the limit is {MAX_RUNS:,}.")


def _folded(frequencies: Array, count: int) -> Array:
    """Return the frequencies at which others appear among `count` points."""
    return np.minimum(frequencies % count, -frequencies % count)


def _spectrum(y: Array, frequency: int, orders: Array, shift: float) -> tuple[Array, Array]:
    """Return the variance above the low band and in all, and the signed amplitudes of the input's harmonics."""
    ok, steps = np.isfinite(y).all(axis=1), np.arange(len(y))
    if not ok.all():
        y = np.column_stack([np.interp(steps, steps[ok], entry[ok], period=len(y)) for entry in y.T])
    transform = np.fft.fft(y - y[0], axis=0) / len(y)
    power = np.abs(transform) ** 2
    # The curve turns back a quarter of the way round, and about that point an input's own effect is even.
    amplitudes = transform[orders * frequency % len(y)] * np.exp(-2j * np.pi * orders * (shift - 0.25))[:, None]
    bands = power[_folded(steps, len(y)) > frequency // 2].sum(axis=0), power[1:].sum(axis=0)
    return np.array(bands), amplitudes.real


def _shares(reference: Reference, bands: Array, amplitudes: Array, squares: Array, count: Array) -> dict[str, Array]:
    """Return the indices from sums over replicates. First-order ones take products of different replicates."""
    own = (2 * (np.square(amplitudes) - squares) / (count - 1)).sum(axis=2)
    high_band, whole = np.moveaxis(bands, 2, 0)
    return {"first_order": reference.shares(own, whole), "total": reference.shares(high_band, whole)}
