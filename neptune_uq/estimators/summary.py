"""From an estimator's final standing to its result: estimates, diagnostics, and what was not met."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.outputs import Output
from neptune_uq.core.samples import GroupSamples, MultiSamples
from neptune_uq.estimators.convergence import decay_rate, mean_rate
from neptune_uq.estimators.correction import TermRuns
from neptune_uq.estimators.distribution import HEAD_ROWS, EmpiricalDistribution, GroupValues
from neptune_uq.estimators.optimal import LEAST_ROOM
from neptune_uq.estimators.records import GroupOutput, GroupSummary, OutputEstimate
from neptune_uq.estimators.result import EstimatorResult
from neptune_uq.estimators.scores import Cvar, Score, Variance
from neptune_uq.estimators.standing import Quantity, Standing
from neptune_uq.numerics.intervals import NORMAL_MULTIPLIER
from neptune_uq.sampling.ledger import Usage
from neptune_uq.surrogates.heavy_tails import heavy_tail_notes

# The quantiles that a chart draws. The ends are left out, as a few runs decide them.
DRAWN_LEVELS = np.linspace(0.005, 0.995, 100)


class Spending(NamedTuple):
    """What a result says of how it came about. `costs` are those of one run of each term, and `finest` of the target.

    `needed` is what the tolerance would cost in all.
    """

    declared: Mapping[str, Output]
    usage: Usage
    costs: Sequence[float]
    finest: float = math.nan
    rounds: int = 0
    needed: float | None = None
    notes: Sequence[str] = ()


def result_of(method: str, standing: Standing, spending: Spending) -> EstimatorResult:
    """Return an estimator's result."""
    plan, quantities = standing.plan, standing.quantities
    by_output = {name: _group_outputs(standing, own[0]) for name, own in quantities.items()}
    groups = tuple(
        GroupSummary(
            fidelities=tuple(fidelity.label for fidelity in runs.term.fidelities),
            samples=len(runs.pool),
            failed=runs.failed,
            cost=float(cost),
            outputs={name: own[k] for name, own in by_output.items()},
        )
        for k, (runs, cost) in enumerate(zip(standing.runs, spending.costs))
    )
    unmet = [_shortfall(standing, q, spending.needed) for q in standing.drivers if not standing.is_met(q)]
    unmet += _heavy_tails(standing)
    return EstimatorResult(
        method=method,
        estimator=plan.chosen or method,
        outputs={name: _output(standing, own, spending) for name, own in quantities.items()},
        converged=not unmet,
        target=plan.target,
        design=standing.goal.design,
        rounds=spending.rounds,
        groups=groups,
        notes=(*plan.notes, *unmet, *spending.notes, *_warnings(standing, groups)),
        asked={name: tuple(q.statistic.label for q in own if q.drives) for name, own in quantities.items()},
        gather=partial(_samples, standing.runs, spending.declared),
        declared_outputs=spending.declared,
        **spending.usage,
    )


def _output(standing: Standing, quantities: Sequence[Quantity], spending: Spending) -> OutputEstimate:
    estimates, rungs = {quantity.statistic.label: quantity.estimate() for quantity in quantities}, standing.plan.ladder
    own, mean, rates = quantities[0], estimates["mean"], {}
    if rungs > 1:
        rates["alpha"] = mean_rate(own.differences[-rungs:])
        rates["beta"] = decay_rate([level.variance.sum() for level in own.plain.levels[-rungs:]])
        rates["gamma"] = -decay_rate(spending.costs[-rungs:])
    error = np.sqrt(sum(part.variance for part in own.found.uncertainties))
    runs = np.dot([len(runs.pool) for runs in standing.runs], spending.costs) / spending.finest
    with np.errstate(divide="ignore", invalid="ignore"):
        plain_runs = np.square(NORMAL_MULTIPLIER * np.max(estimates["std"].value) / np.max(mean.sampling_error))
    return OutputEstimate(
        mean=mean.value,
        interval=mean.interval,
        std=estimates["std"].value,
        sampling_error=mean.sampling_error,
        bias=mean.bias,
        failure_error=mean.failure_error,
        standard_error=error.reshape(own.shape) if own.shape else error.item(),
        saving=float(plain_runs / runs),
        rates=rates,
        statistics=estimates,
        quantiles=None if own.shape else (DRAWN_LEVELS, _rough_quantiles(standing, own.output)),
    )


def _rough_quantiles(standing: Standing, output: str) -> Array:
    """Add up the groups' shifts in each quantile, which are far smoother than their changes in probability."""
    plain, *corrected = standing.distributions(output, slice(1))
    total = np.zeros(len(DRAWN_LEVELS))
    seen, groups = plain.reference.members[0], plain.groups
    if corrected and standing.plan.links:
        groups = corrected[0].groups[:1]
    elif corrected and len(np.unique(seen)) == len(seen):
        # The surrogate fills in between the runs. It would also blur a value that the output takes again and again.
        groups = corrected[0].groups
    for group in groups:
        for weight, y in zip(group.weights, group.head.members):
            total += weight * np.quantile(y[:, 0], DRAWN_LEVELS, weights=group.head.masses, method="inverted_cdf")
    return np.sort(total)


def _group_outputs(standing: Standing, mean: Quantity) -> list[GroupOutput]:
    entry, found = int(mean.error.argmax()), []
    groups = [runs.values(mean.output, slice(entry, entry + 1)) for runs in standing.runs]
    for k, (runs, group, raw) in enumerate(zip(standing.runs, groups, mean.plain.levels)):
        correlation = consistency = math.nan
        if len(last := [y[:, 0] for y in group.members[-2:]]) == 2 and all(map(np.ptp, last)):
            covariance = np.cov(last / np.ptp(last, axis=1, keepdims=True), aweights=group.masses)
            correlation = float(covariance[0, 1] / np.sqrt(covariance.diagonal().prod()))
        for before, fidelity in enumerate(standing.runs[k - 1].term.fidelities) if k else ():
            if fidelity in runs.term.fidelities:
                gap = _disagreement((groups[k - 1], before), (group, runs.term.fidelities.index(fidelity)))
                consistency = float(np.fmax(consistency, gap))
        control = standing.correction.control if standing.correction and mean.corrected else None
        found.append(
            GroupOutput(
                weights=tuple(map(float, group.weights)),
                mean=float(mean.differences[k].mean[entry]) if not standing.plan.links else float(raw.mean[entry]),
                variance=float(raw.variance[entry]),
                corrected_variance=float(mean.uncertainties[k].variance[entry] * len(group)),
                kurtosis=float(raw.kurtosis[entry]),
                correlation=correlation,
                consistency=consistency,
                control_variate=control.made_of(runs.term.fidelities[-1], mean.output) if control else "",
            )
        )
    return found


def _disagreement(*members: tuple[GroupValues, int]) -> float:
    """Return the gap between two groups' means of one fidelity, over three times the sum of their standard errors."""
    each = [EmpiricalDistribution([replace(group, members=[group.members[k]], weights=[1.0])]) for group, k in members]
    # They are meant to come from one distribution, so the larger spread serves both: a small sample's is unreliable.
    spread = max(float(own.std[0]) for own in each) + 1e-14 * abs(float(each[0].mean[0]))
    allowed = 3 * spread * sum(float(np.linalg.norm(group.masses)) for group, _ in members)
    return abs(float(each[0].mean[0] - each[1].mean[0])) / allowed if allowed else 0.0


def _shortfall(standing: Standing, quantity: Quantity, needed: float | None) -> str:
    if not quantity.found.bounded.all():
        return (
            f"There are too few runs to give an interval for {quantity.label}: hardly any lie that far out. Add more."
        )
    tolerance, worst = standing.tolerance(quantity), int(quantity.error.argmax())
    start = f"The tolerance on {quantity.label} was not met"
    if standing.is_zero(quantity):
        return f"{start}: it is zero to within 1% of its standard deviation, so it has no relative error. Give atol."
    bias, failures = quantity.bias[worst], quantity.failure_error[worst]
    if quantity.integration_error.max() > max(quantity.run_error.max(), bias, failures):
        cause = "The surrogate cannot be integrated more finely. Loosen the tolerance, or use sparse_grid"
    elif bias + failures < (1 - LEAST_ROOM) * tolerance:
        enough = f"; about {needed:.2g} would be enough" if needed else ""
        cause = f"The budget ran out{enough}" if standing.goal.budget else "It needs more samples"
    elif failures > bias:
        cause = f"Failed samples alone add {failures:.2g}. Make the model more robust, or loosen the tolerance"
    else:
        cause = standing.plan.remedy_for_bias(bias) + ". A larger budget may also do" * bool(standing.goal.budget)
    return f"{start}: the half-width is {quantity.error[worst]:.2g}, and {tolerance:.2g} was asked for. {cause}."


def _heavy_tails(standing: Standing) -> list[str]:
    """Return a sentence for each moment that was asked for, and that an input's tail leaves without an interval."""
    runs, notes = standing.runs[0], []
    if all(math.isinf(distribution.finite_moments) for distribution in runs.pool.inputs.uncertain.values()):
        return []
    x = runs.pool.thinned(HEAD_ROWS).x() if len(runs.pool.strata) == 1 else runs.pool.x()
    x = x[runs.usable[: len(x)]]
    for quantity in standing.drivers:
        kind = quantity.statistic.kind
        if order := 2 if issubclass(kind, Variance) else int(kind in (Score, Cvar)):
            y = runs.values(quantity.output, slice(256)).members[-1][: len(x)]
            notes += heavy_tail_notes(runs.pool.inputs, x, runs.masses[: len(x)], {quantity.output: y}, order)
    return list(dict.fromkeys(notes))


def _warnings(standing: Standing, groups: Sequence[GroupSummary]) -> list[str]:
    notes = []
    if failed := sum(group.failed for group in groups):
        notes.append(f"Failed samples ({failed}) were left out, and the intervals are widened for what they might be.")
    for name, quantities in standing.quantities.items():
        if standing.goal.statistics_of(name) != standing.asked(name):
            notes.append(f'"{name}" is a field, so it has no cdf or density. Quantiles give bands for a field.')
        if not quantities[0].spread and standing.runs[0].pool.inputs.dimension:
            count = len(standing.runs[0].masses)
            notes.append(f'"{name}" is the same in all {count} runs. It may still differ in up to 3 cases in {count}.')
        for runs, group in zip(standing.runs, groups):
            if group.outputs[name].consistency > 1:
                notes.append(
                    f'The telescoping check fails for "{name}" at {runs.term.label}: one fidelity has different means '
                    "in two groups. The model may keep state between calls, or the rows may not be random draws."
                )
    return notes


def _samples(every: Sequence[TermRuns], declared: Mapping[str, Output]) -> MultiSamples:
    each = [runs.pool.samples(declared) for runs in every]
    first, members = each[0][0].outputs, [member.outputs for own in each for member in own]
    names = [name for name in first if all(name in m and m[name].shape[1:] == first[name].shape[1:] for m in members)]
    return MultiSamples(
        tuple(
            GroupSamples(
                runs.term.fidelities,
                tuple(member.only(names) for member in own),
                {name: runs.term.weights_for(name) for name in names},
            )
            for runs, own in zip(every, each)
        )
    )
