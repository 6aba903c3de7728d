"""Sobol indices: the shares of an output's variance that each input causes."""

import math
from functools import partial
from typing import Any

import numpy as np

from neptune_uq.core.errors import StudyError
from neptune_uq.core.method import Count, Names, Positive, checks, chosen_names, method
from neptune_uq.designs import DesignName, design_named
from neptune_uq.numerics.pick_freeze import PickFreeze, hybrids, picks
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.coefficients import closed_forms
from neptune_uq.sensitivity.doubling import ON_MODEL, Sampled, doubled, first_count
from neptune_uq.sensitivity.factors import Factors, Groups
from neptune_uq.sensitivity.indices import SobolIndices, SobolResult
from neptune_uq.sensitivity.other_fits import FitError
from neptune_uq.sensitivity.ranking import constant_notes, ranked
from neptune_uq.sensitivity.redraws import Hybrids
from neptune_uq.sensitivity.sets import COPIES, Copies, SetDesign, SetRuns, default_count, direct_model
from neptune_uq.sensitivity.tails import TailWatch
from neptune_uq.sensitivity.topping_up import Accuracy, first_runs, through_a_blend
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.stand_in import StandIn, model_behind
from neptune_uq.surrogates.training import Transform

# Sets on a surrogate cost no runs. A power of two balances a Sobol' set.
ON_SURROGATE = 8192
# Second-order indices come unasked from a surrogate while there are no more of them than this, field entries counted.
MOST_FREE_PAIRS = 2000
MOST_PAIRS = 2_000_000


@method
def sobol(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    atol: Positive | None = None,
    budget: Positive | None = None,
    direct: bool | None = None,
    batch: Count | None = None,
    groups: Groups = None,
    second_order: bool | None = None,
    design: DesignName = "sobol",
    transform: Transform = None,
    seed: int | None = None,
) -> SobolResult:
    """Rank independent inputs by their first-order, second-order and total shares of each output's variance.

    They are taken on the automatic `surrogate`, and corrected by its held-out runs. Those may be a table's, an
    archive's or an earlier step's. From the model, stored runs are topped up, at cheaper fidelities too if it has any.
    A vectorised model is run on a pick-freeze design instead, and so is one that no surrogate can follow. Any other
    kind of surrogate is analysed as it is, and its held-out runs give the intervals.

    Args:
        outputs: The outputs to analyse. By default, all.
        samples: The base samples of a pick-freeze design, best a power of two. Each takes two runs more than there
            are inputs. By default 1024 on the model.
        atol: In place of `samples`, add runs until every first-order and total index is known to within this. Through a
            surrogate, 0.05 by default.
        budget: The most to spend, in cost units. Without `atol`, it is spent unless the answer is exact sooner.
        direct: Sample the model itself, with no surrogate. By default, only if it is vectorised or `samples` is given.
        batch: The fewest runs in a round that refits the surrogate. Over 32 workers run ahead of the rounds anyway.
        groups: Inputs to rank as one, such as `{ transport = ["chi", "D"] }`. They may be correlated with each other.
            An input with many components is one already.
        second_order: Also find each pair's interaction. This doubles the runs of pick-freeze on the model, so there it
            is off by default.
        design: The design of the base samples of pick-freeze.
        transform: "log" analyses the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.

    Example:
        >>> unit, model = uq.Uniform(low=0, high=1), uq.Model(lambda x: {"y": x["a"] + 2 * x["b"]}, vectorized=True)
        >>> found = uq.sobol(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)))["y"]
        >>> round(found.total["a"], 1), round(found.total["b"], 1)
        (0.2, 0.8)
    """
    given = model_behind(source, outputs=outputs, transform=transform, seed=seed)
    factors = Factors.of(given.inputs, groups)
    factors.require_independent(given.inputs, "sobol")

    def redraws(stand_in: StandIn) -> Hybrids:
        return Hybrids(stand_in.inputs, factors, _wants_pairs(stand_in, factors, second_order))

    width = len(picks(factors.columns, redraws(given).pairs))
    route = through_a_blend(given, redraws, width, Accuracy(samples, atol, budget, direct, batch))
    stand_in, notes, converged = route.stand_in, route.notes, route.converged
    found = route.ranked(SobolIndices, factors.labels)
    exact = {} if samples or atol or budget else closed_forms(stand_in, redraws(stand_in))
    found |= exact
    routes = ["corrected surrogate"] * bool(route.shares) + ["coefficients"] * bool(exact)
    if stand_in.surrogate is None or len(found) < len(chosen_names(outputs, stand_in.surrogate.outputs)):
        sampled = _by_pick_freeze(stand_in, redraws(stand_in), design, route.accuracy)
        found, notes, converged = sampled.found | found, (*notes, *sampled.notes), converged and sampled.converged
        routes.append("pick-freeze")
    return SobolResult(
        method="sobol",
        outputs=found,
        route=" and ".join(routes),
        logged=tuple(filter(stand_in.logs, found)),
        members=factors.members,
        unused=stand_in.inputs.unused,
        **stand_in.record(*notes, *constant_notes(found), converged=converged),
    )


@checks(sobol)
def _check(source: Any, /, *, groups: Groups, second_order: bool | None, **keys: Any) -> Any:
    accuracy = Accuracy.of(keys)
    if (model := direct_model(source)) is None:
        return None
    factors = Factors.of(model.inputs, groups)
    factors.require_independent(model.inputs, "sobol")
    if accuracy.learns(model):
        return first_runs(model, accuracy)
    width = len(picks(factors.columns, bool(second_order) and len(factors) > 1))
    return {model.fidelities[-1:]: first_count(model, width, accuracy)[0] * width}


def _wants_pairs(stand_in: StandIn, factors: Factors, second_order: bool | None) -> bool:
    count = math.comb(len(factors), 2)
    if stand_in.surrogate:
        count *= max(
            np.size(stand_in.surrogate[n].mean) for n in chosen_names(stand_in.outputs, stand_in.surrogate.outputs)
        )
    if second_order and count > MOST_PAIRS:
        raise StudyError(
            f"second_order asks for {count:,} indices an output, and the limit is {MOST_PAIRS:,}. Use `groups`."
        )
    free = stand_in.surrogate is not None and count <= MOST_FREE_PAIRS
    return count > 0 and (free if second_order is None else second_order)


def _by_pick_freeze(stand_in: StandIn, redraws: Hybrids, design: str, accuracy: Accuracy) -> Sampled[SobolIndices]:
    factors, from_b = redraws.factors, picks(redraws.factors.columns, redraws.pairs)
    default = default_count(stand_in, len(from_b), ON_MODEL, ON_SURROGATE)
    count, most = first_count(stand_in.ensemble, len(from_b), accuracy, default)
    base, derive = design_named(design, None if accuracy.atol else count), partial(hybrids, from_b=from_b)
    if design not in ("random", "lhs"):
        base = Copies(design_named(design, None if accuracy.atol else math.ceil(count / COPIES)))
    sets = SetDesign(f"pick-freeze-{factors.key}-{len(from_b)}", base, 2 * from_b.shape[1], len(from_b), derive)

    fit_error = FitError(stand_in, redraws)

    def sample(count: int, forecast: int) -> Sampled[SobolIndices]:
        return _estimated(fit_error, SetRuns(stand_in, sets, count, forecast))

    return doubled(sample, count, most, accuracy.atol)


def _estimated(fit_error: FitError, runs: SetRuns) -> Sampled[SobolIndices]:
    stand_in, factors = fit_error.stand_in, fit_error.redraws.factors
    sums, tails = dict[str, PickFreeze](), TailWatch(stand_in.inputs)
    for block in runs:
        for name, values in block.y.items():
            if name not in sums:
                sums[name] = PickFreeze(len(factors), Reference.of(values))
            for label, rows in block.independent:
                sums[name].add(values[rows], label, block.weights[rows, :2].prod(axis=1))
            tails.add(name, values[:, :2])
    found, estimates = {}, {}
    for name, accumulated in sums.items():
        indices = accumulated.indices()
        error, variance = stand_in.error(name), indices.pop("variance").value
        measures: dict[str, Any] = fit_error.added(name, indices, variance)
        found[name] = ranked(SobolIndices, factors.labels, block.shapes[name], measures | {"variance": variance}, error)
        if leaders := found[name].ranking:
            widths = [(indices[kind].high - indices[kind].value)[:, -1] for kind in ("first_order", "total")]
            half_width = float(np.nan_to_num(widths, nan=1.0).max())
            estimates[f"{name}: total index of {leaders[0]}"] = found[name].whole.total[leaders[0]], half_width
    stand_in.ensemble.announce(estimates)
    widest, heavy = max((half_width for _, half_width in estimates.values()), default=0.0), tails.notes()
    return Sampled(found, widest, (*heavy, *runs.notes()), not heavy)
