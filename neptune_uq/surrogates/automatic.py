"""The automatic surrogate: polynomials, a Gaussian process and a small network, blended by their held-out errors."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.display import Table
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.designs.sequences import Sobol
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.hierarchy import FitBudget, Hierarchy, Scored, cross_fit, fold_count, held_out_scores
from neptune_uq.surrogates.reduction import Reduction
from neptune_uq.surrogates.training import Part, Training, Transform, check_samples, restored, training_data
from neptune_uq.surrogates.validation import (
    HeldOut,
    ValidatedSurrogate,
    fitted_output,
    folds_of,
    poor_fit_notes,
    sampled_moments,
)

# This fit is made once, and not in every round, so it can afford a Gaussian process of a few seconds.
BUDGET = FitBudget(process_runs=1000)
# Enough held-out runs to draw, and to measure the error by, within a bounded memory.
MOST_HELD_OUT_ENTRIES = 2**22
MOMENT_SAMPLES = 2**14
# A fit with no error at all would be one held-out error from the folds' fits, and that is known to within this factor.
ASTRAY = 2.0
POINTS_TO_COMPARE = 2**10
ROUND_OFF = np.finfo(float).eps


@storable("held_out_points")
class HeldOutPoints(NamedTuple):
    """Where a part's runs are, and the fold that left each out. An output's held-out runs are the first of these."""

    x: Array
    folds: IntArray


@storable("blend")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Blend(ValidatedSurrogate):
    """`members` has, for each output, the share of each kind of fit in it: for several levels, in the coarsest.

    `hierarchy` is the fit to all the runs, and `folds` are the fits that each left some out.
    """

    members: Mapping[str, Mapping[str, float]]
    hierarchy: Hierarchy = field(repr=False)
    reductions: tuple[Reduction, ...] = field(repr=False)
    folds: tuple[Hierarchy, ...] = field(repr=False)
    points: tuple[HeldOutPoints, ...] = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        found = _summed(self.hierarchy, self.reductions, list(self.outputs), x)
        return {name: restored(y, np.shape(self.outputs[name].mean), name in self.logged) for name, y in found.items()}

    def tables(self) -> list[Table]:
        rows = [
            [name, ", ".join(f"{share:.0%} {kind}" for kind, share in shares.items()) or "a constant"]
            for name, shares in self.members.items()
        ]
        return [*super().tables(), Table("Blend", ["output", "made of"], rows)]


@method
def surrogate(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    transform: Transform = None,
    seed: int | None = None,
) -> Blend:
    """Fit the surrogate that suits the runs: polynomials, a Gaussian process and a small network, blended.

    Each is also tried on the logarithm, and is weighted by its error on runs that it never saw. From an estimator's
    samples, each level's difference borrows what the coarsest level's fit has learnt.

    >>> def solve(x):
    ...     return {"y": np.exp(x["a"]) * (2 + np.sin(3 * x["b"]))}
    >>> inputs = uq.Inputs(a=uq.Normal(mean=0, std=1), b=uq.Uniform(low=0, high=1))
    >>> fit = uq.surrogate(uq.Ensemble(solve, inputs), samples=40)
    >>> bool(fit["y"].validation_error < 0.001), fit.predict({"a": [0.0], "b": [0.0]})["y"].round(2)
    (True, array([2.]))

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some. A number needs neither.
        seed: The seed for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)
    return blend_of(training)


checks(surrogate)(check_samples)


def blend_of(training: Training) -> Blend:
    """Return the automatic surrogate of some training data."""
    folds, ensemble = fold_count(len(training.parts[0])), training.source.ensemble
    parts = [_thinned(part) for part in training.parts]
    scored = [_scored(part, position, folds) for position, part in enumerate(parts)]
    *fits, whole = cross_fit(training.inputs, scored, folds + 1, BUDGET, ensemble.map if ensemble else map)
    whole = _checked(whole, fits, scored, training.inputs)
    reductions, names = tuple(part.reduction for part in scored), list(training.shapes)
    moments = sampled_moments(
        lambda x: {name: training.restore(name, y) for name, y in _summed(whole, reductions, names, x).items()},
        training.inputs,
        MOMENT_SAMPLES,
    )
    tested = [_tested(part, own.folds, fits, reductions[: k + 1]) for k, (part, own) in enumerate(zip(parts, scored))]
    fitted = {name: fitted_output(training, name, [runs[name] for _, runs in tested], *moments[name]) for name in names}
    return Blend(
        **training.fields("surrogate", fitted, *poor_fit_notes(fitted)),
        members={name: whole.parts[0].shares(reductions[0].block_of(name).columns) for name in names},
        hierarchy=whole,
        reductions=reductions,
        folds=tuple(fits),
        points=tuple(points for points, _ in tested),
    )


def _checked(whole: Hierarchy, fits: Sequence[Hierarchy], parts: Sequence[Scored], inputs: Inputs) -> Hierarchy:
    """Return the fit to all the runs, unless it has gone astray, which no held-out run could show.

    It has if it is far from the folds' fits, by their own errors. The most central of those then takes its place.
    """
    x = inputs.from_unit(Sobol().points(0, 0, POINTS_TO_COMPARE, inputs.dimension))
    scores = np.array([np.hstack(fit.scores(x)) for fit in (*fits, whole)])
    errors = [
        np.average(np.square(part.scores - held_out_scores(fits, part.x, part.folds)[k]), 0, part.weights)
        for k, part in enumerate(parts)
    ]
    squares = np.square(scores - np.median(scores[:-1], axis=0)).mean(axis=1) / (np.hstack(errors) + ROUND_OFF)
    *of_folds, own = np.sqrt(squares.max(axis=1, initial=0))
    return fits[int(np.argmin(of_folds))] if own > ASTRAY * max(min(of_folds), 1) else whole


def _thinned(part: Part) -> Part:
    if len(part) <= BUDGET.runs:
        return part
    return part.take(np.sort(np.random.default_rng(0).choice(len(part), BUDGET.runs, replace=False)))


def _scored(part: Part, position: int, folds: int) -> Scored:
    reduction, parents = Reduction.of(part.y), tuple({0, position - 1}) if position else ()
    scores, beneath = reduction.scores(part.y), tuple(range(position))
    return Scored(part.x, scores, part.weights, folds_of(part.x, folds), reduction, parents, beneath)


def _tested(
    part: Part, folds: IntArray, fits: Sequence[Hierarchy], reductions: Sequence[Reduction]
) -> tuple[HeldOutPoints, dict[str, HeldOut]]:
    """Return a part's runs beside their held-out predictions. `reductions` end with its own."""
    # Shuffled, so that the first few are a fair sample. Runs that all share one point, and so one fold, were never
    # held out from a fit.
    order = np.random.default_rng(0).permutation(len(part) if folds.any() else 0)
    points, found = HeldOutPoints(part.x[order], folds[order]), {}
    scores = held_out_scores(fits, *points)
    for name, y in part.y.items():
        rows = order[: max(MOST_HELD_OUT_ENTRIES // y.shape[1], 32)]
        *earlier, own = (reduction.output(each[: len(rows)], name) for reduction, each in zip(reductions, scores))
        miss = part.coarser[name][rows] - sum(earlier) if part.coarser else None
        weights = part.weights[rows]
        found[name] = HeldOut(actual=y[rows], predicted=own, weights=weights, label=part.label, coarser_miss=miss)
    return points, found


def _summed(fit: Hierarchy, reductions: Sequence[Reduction], names: Sequence[str], x: Array) -> dict[str, Array]:
    parts = list(zip(reductions, fit.scores(x)))
    return {name: np.sum([reduction.output(scores, name) for reduction, scores in parts], axis=0) for name in names}
