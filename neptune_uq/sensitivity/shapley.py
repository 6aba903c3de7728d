"""Shapley effects: shares of the variance that sum to 1, even where inputs are correlated."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from typing import Any, ClassVar

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Count, Names, Positive, checks, chosen_names, method
from neptune_uq.designs import design_named
from neptune_uq.designs.tails import weights_of
from neptune_uq.numerics.jackknife import block_ranges, jackknife
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.doubling import ON_MODEL, Sampled, doubled, first_count
from neptune_uq.sensitivity.factors import Factors, Groups
from neptune_uq.sensitivity.indices import rounded_share
from neptune_uq.sensitivity.other_fits import FitError
from neptune_uq.sensitivity.ranking import ByInput, Intervals, Ranked, Ranking, constant_notes, ranked
from neptune_uq.sensitivity.redraws import Paths
from neptune_uq.sensitivity.sets import SEQUENCE_BLOCKS, Copies, default_count, direct_model, reach_of
from neptune_uq.sensitivity.tails import TailWatch
from neptune_uq.sensitivity.topping_up import Accuracy, first_runs, through_a_blend
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.stand_in import StandIn, model_behind
from neptune_uq.surrogates.training import Transform

# Paths on a surrogate cost no runs. A power of two balances a Sobol' set.
ON_SURROGATE = 32768


@dataclass(frozen=True, kw_only=True)
class ShapleyEffects(Ranked):
    ranked_by: ClassVar[str] = "shapley"

    shapley: ByInput
    shapley_interval: Intervals
    variance: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class ShapleyResult(Ranking):
    title: ClassVar[str] = "Shapley effects"
    headings: ClassVar[Mapping[str, str]] = {"shapley": "Shapley effect"}
    drawn: ClassVar[tuple[str, ...]] = ("shapley",)

    def _cell(self, value: Any) -> Any:
        return rounded_share(value)


@method
def shapley(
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
    transform: Transform = None,
    seed: int | None = None,
) -> ShapleyResult:
    """Share each output's variance among inputs that may be correlated.

    Runs and surrogates serve as they do for `sobol`. A vectorised model is sampled directly, along paths that draw the
    inputs afresh in a random order.

    Args:
        outputs: The outputs to analyse. By default, all.
        samples: The paths of direct sampling. Each takes one run more than there are inputs. By default 1024 on the
            model.
        atol: In place of `samples`, add runs until every effect is known to within this. Through a
            surrogate, 0.05 by default.
        budget: The most to spend, in cost units. Without `atol`, it is spent unless the answer is exact sooner.
        direct: Sample the model itself, with no surrogate. By default, only if it is vectorised or `samples` is given.
        batch: The fewest runs in a round that refits the surrogate. Over 32 workers run ahead of the rounds anyway.
        groups: Inputs to rank as one, such as `{ transport = ["chi", "D"] }`.
        transform: "log" analyses the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for sampling a surrogate.

    Example:
        >>> unit, model = uq.Uniform(low=0, high=1), uq.Model(lambda x: {"y": x["a"] + 2 * x["b"]}, vectorized=True)
        >>> found = uq.shapley(uq.Ensemble(model, uq.Inputs(a=unit, b=unit)))["y"]
        >>> round(found.shapley["a"], 1), round(found.shapley["b"], 1)
        (0.2, 0.8)
    """
    given = model_behind(source, outputs=outputs, transform=transform, seed=seed)
    _require_gaussian(given.inputs)
    paths = Paths(given.inputs, Factors.of(given.inputs, groups))
    route = through_a_blend(given, lambda _: paths, paths.width, Accuracy(samples, atol, budget, direct, batch))
    stand_in, notes, converged = route.stand_in, route.notes, route.converged
    found = route.ranked(ShapleyEffects, paths.factors.labels)
    if stand_in.surrogate is None or len(found) < len(chosen_names(outputs, stand_in.surrogate.outputs)):
        default = default_count(stand_in, paths.width, ON_MODEL, ON_SURROGATE)
        count, most = first_count(stand_in.ensemble, paths.width, route.accuracy, default)
        sampled = doubled(lambda count, _: _sampled(stand_in, paths, count), count, most, route.accuracy.atol)
        found, notes, converged = sampled.found | found, (*notes, *sampled.notes), converged and sampled.converged
    return ShapleyResult(
        method="shapley",
        outputs=found,
        logged=tuple(filter(stand_in.logs, found)),
        members=paths.factors.members,
        **stand_in.record(*notes, *constant_notes(found), converged=converged),
    )


@checks(shapley)
def _check(source: Any, /, *, groups: Groups, **keys: Any) -> Any:
    accuracy = Accuracy.of(keys)
    if (model := direct_model(source)) is None:
        return None
    _require_gaussian(model.inputs)
    width = len(Factors.of(model.inputs, groups)) + 1
    if accuracy.learns(model):
        return first_runs(model, accuracy)
    return {model.fidelities[-1:]: first_count(model, width, accuracy)[0] * width}


def _require_gaussian(inputs: Inputs) -> None:
    if inputs.correlation is None:
        raise StudyError("shapley needs Gaussian dependence, and these inputs have another kind. Use rank_regression.")


def _sampled(stand_in: StandIn, paths: Paths, count: int) -> Sampled[ShapleyEffects]:
    ensemble, ranges = stand_in.ensemble, block_ranges(count, SEQUENCE_BLOCKS)
    design = paths.into_the_tails(Copies(design_named("sobol")), reach_of(stand_in))
    unit = partial(design.points, int(ensemble.rng("shapley").integers(2**63)), dimension=paths.dimension)
    if not stand_in.surrogate:
        # All at once, to fill the workers. The blocks below then find them done.
        ensemble.evaluate(np.concatenate([paths.points(unit(*block)) for block in ranges]))
    references, sums, shapes = dict[str, Reference](), dict[str, dict[int, list[Array]]](), {}
    tails = TailWatch(stand_in.inputs)
    for block in ranges:
        u = unit(*block)
        for name, values in stand_in.chosen(ensemble.evaluate(paths.points(u)).outputs).items():
            shapes[name], values = values.shape[1:], values.reshape(len(u), paths.width, -1)
            y = (references.get(name) or references.setdefault(name, Reference.of(values))).measure(values)
            tails.add(name, y[:, [0, -1]])
            ok = np.isfinite(y).all(axis=(1, 2))
            rises, own = np.where(ok[:, None, None], paths.rises(u, y), 0), sums.setdefault(name, {})
            weights = ok * weights_of(design, u)
            for copy, rows in Copies.shared_out(*block):
                total, used = own.get(copy, (0, 0))
                own[copy] = [
                    total + np.tensordot(weights[rows], rises[rows], 1),
                    used + weights[rows].sum(keepdims=True),
                ]
    found, widest, fit_error = {}, 0.0, FitError(stand_in, paths)
    for name, reference in references.items():
        estimates, error = jackknife(partial(_statistics, reference), [*sums[name].values()]), stand_in.error(name)
        effects, variance = estimates["shapley"], estimates["variance"].value
        measures: dict[str, Any] = {**fit_error.added(name, {"shapley": effects}, variance), "variance": variance}
        found[name] = ranked(ShapleyEffects, paths.factors.labels, shapes[name], measures, error)
        widest = max(widest, np.nan_to_num(effects.high - effects.value)[:, -1].max())
    failed, heavy = ensemble.usage()["failed"], tails.notes()
    notes = [*heavy, *[f"{failed} runs failed, and their samples are left out."] * bool(failed)]
    return Sampled(found, widest, notes, not heavy)


def _statistics(reference: Reference, rises: Array, used: Array) -> dict[str, Array]:
    variance = rises.sum(axis=1) / used
    shares = reference.shares(rises / used[..., None], variance[:, None])
    return {"shapley": shares, "variance": reference.variance(variance)}
