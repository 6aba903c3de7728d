"""Shares of the variance in few runs: fit, correct, and draw more runs at the levels that leave most doubt.

The runs stay weighted draws from the inputs, as the correction needs, so those that are stored count in full.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Group
from neptune_uq.core.samples import GroupSamples, MultiSamples, Samples
from neptune_uq.learning.rounds import goes_direct, round_size
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.sampling.filling import room_to_fill
from neptune_uq.sensitivity.corrected import RESOLUTION, Shares, corrected_shares
from neptune_uq.sensitivity.ranking import R, ranked
from neptune_uq.sensitivity.redraws import Redraws
from neptune_uq.sources.inventory import Inventory
from neptune_uq.sources.source import Source
from neptune_uq.sources.strata import Pool
from neptune_uq.surrogates.automatic import BUDGET, blend_of
from neptune_uq.surrogates.hierarchy import MANY_RUNS
from neptune_uq.surrogates.stand_in import StandIn
from neptune_uq.surrogates.training import training_data

# About what direct sampling reaches with its default 1,024 sets.
DEFAULT_ATOL = 0.05
# With n independent sets, the half-width of a total index of a half is about this over the root of n.
DIRECT_SPREAD = 1.5
# A region that 64 runs all miss has, with 95% confidence, under 5% of the probability.
FIRST_RUNS, RUNS_AN_INPUT = 64, 4
# Fewer than these leave each fold's fit nothing to learn from.
FEWEST_RUNS = 8
# A budget of up to this many runs is spent in one round, since direct sampling could do little with it.
MOST_AT_ONCE = 1024
# A fidelity serves as a level if the next costs at least this many times as much.
LEAST_COST_RATIO = 2
# Rounds aim this far within the tolerance, so that the next is usually the last.
AIM = 0.75
# A smooth output's error can fall far faster than forecast, until the fits have some hundreds of runs.
MOST_GROWTH_OF_FEW, MOST_GROWTH = 2, 6


@dataclass(frozen=True)
class Accuracy:
    """The keys that say how shares are found, and when to stop."""

    samples: int | None
    atol: float | None
    budget: float | None
    direct: bool | None
    batch: int | None

    def __post_init__(self) -> None:
        if self.samples and self.atol:
            raise StudyError("give samples or atol, not both.")
        if self.samples and self.direct is False:
            raise StudyError("samples counts the sets of direct sampling. With direct = false, give atol or budget.")

    @classmethod
    def of(cls, keys: Mapping[str, Any]) -> "Accuracy":
        return cls(*(keys[field.name] for field in fields(cls)))

    def learns(self, model: Ensemble) -> bool:
        """Whether the model is to be analysed through a surrogate."""
        return not self.samples and not goes_direct(model, self.direct)


class Route(NamedTuple):
    """The `shares` that a blend gave. Other outputs are left to be found from the `stand_in`, to this `accuracy`."""

    stand_in: StandIn
    shares: Mapping[str, Shares]
    accuracy: Accuracy
    notes: tuple[str, ...] = ()
    converged: bool = True

    def ranked(self, kind: type[R], labels: Sequence[str]) -> dict[str, R]:
        fit, found = self.stand_in.surrogate, self.shares.items()
        return {
            n: ranked(kind, labels, np.shape(fit[n].mean), s.measures, self.stand_in.error(n)) for n, s in found if fit
        }


def through_a_blend(given: StandIn, redraws: Callable[[StandIn], Redraws], width: int, accuracy: Accuracy) -> Route:
    """Return what a blend can tell: the one given, or one fitted to the model's runs.

    `width` is the number of runs in a set, should the model have to be sampled directly.
    """
    if given.surrogate is None:
        return (
            _learnt(given, redraws, width, accuracy) if accuracy.learns(given.ensemble) else Route(given, {}, accuracy)
        )
    shares = corrected_shares(given, redraws(given), accuracy.samples)
    if accuracy.atol and (reach := _widest(shares).half_width) > accuracy.atol:
        note = f"These runs give indices to {reach:.2g}, short of atol = {accuracy.atol:g}. Make the model the source."
        return Route(given, shares, accuracy, (note,), False)
    return Route(given, shares, accuracy)


def first_runs(model: Ensemble, accuracy: Accuracy) -> dict[Group, float] | None:
    """Return the first round's runs, unless they depend on costs that have yet to be timed."""
    if len(model.fidelities) > 1 and any(model.model.declared_cost((f,)) is None for f in model.fidelities):
        return None
    groups = _levels(model)
    costs = np.array([model.model.declared_cost(group) or 1.0 for group in groups])
    return dict(zip(groups, _first_counts(model, costs, np.zeros(len(groups)), accuracy, 0).tolist()))


def _learnt(given: StandIn, redraws: Callable[[StandIn], Redraws], width: int, accuracy: Accuracy) -> Route:
    model, budget = given.ensemble, accuracy.budget or math.inf
    inventory = Inventory(model, "sobol")
    inventory.keep_only([given.outputs] if isinstance(given.outputs, str) else given.outputs or ())
    groups = _started(inventory, given, accuracy)
    costs = np.array([model.cost(group) for group in groups])
    a_set = width * model.cost(model.fidelities[-1:])
    while True:
        pools, spent = inventory.pools(groups), model.usage()["cost"]
        runs = _runs_of(pools, model)
        blend = blend_of(training_data(Source(model), outputs=given.outputs, transform=given.transform, runs=runs))
        fit = StandIn(as_ensemble(blend, model.seed), given.outputs, given.transform, fitted_here=True)
        shares = corrected_shares(fit, redraws(fit), map_sets=model.map)
        worst, held = _widest(shares), np.array([pool.worth for pool in pools])
        # A budget alone is spent to the best effect, so the surrogate is to do as well as direct sampling would.
        atol = accuracy.atol or (DIRECT_SPREAD * math.sqrt(a_set / budget) if accuracy.budget else DEFAULT_ATOL)
        spends_all = bool(accuracy.budget and not accuracy.atol)
        if not blend.converged or worst.half_width <= (RESOLUTION if spends_all else atol):
            return Route(fit, shares, accuracy)
        if worst.own_error > max(AIM * atol, worst.half_width / 2):
            note = f"More runs would not help: sampling the surrogate itself leaves {worst.own_error:.2g}. Raise atol."
            return Route(fit, shares, accuracy, (note,), False)
        needed = needed_runs(worst.blame, held, costs, AIM * atol)
        model.announce(_estimates(shares, redraws(fit)), spent + (needed - held) @ costs)
        directly, full = a_set * (DIRECT_SPREAD / atol) ** 2, held.max() >= BUDGET.runs
        affordable = budget - spent >= (budget / 2 if spends_all else directly)
        if worst.half_width > atol and affordable and (full or (needed - held) @ costs > directly):
            note = (
                f"A surrogate of {sum(map(len, pools)):,} runs gave indices to {worst.half_width:.2g}, and would take "
                "more runs than sampling the model directly, so that was done. The output may be noisy, or may jump."
            )
            left = Accuracy(None, None if spends_all else atol, accuracy.budget and budget - spent, True, None)
            return Route(given, {}, left, (note,))
        if spends_all:
            needed = needed_runs(worst.blame, held, costs, worst.half_width * (held @ costs) / (held @ costs + budget))
        more = _next_round(model, needed, held, costs, accuracy.batch, budget - spent)
        if full or not more.any():
            note = f"The budget ran out with indices known to {worst.half_width:.2g}, short of atol = {atol:g}."
            return Route(fit, shares, accuracy, (note,) * (not spends_all), spends_all)
        _draw(inventory, groups, held, more)


def needed_runs(blame: Array, held: Array, costs: Array, atol: float) -> Array:
    """Return the cheapest numbers of runs, no fewer than are held, that are forecast to bring a half-width to `atol`.

    Each level's share of it, `blame`, is taken to fall as 1 / runs: a fit's squared error does, roughly, and so then
    does the sampling error of its correction. That gives the square-root rule of MLMC (Giles, 2008).

    >>> needed_runs(np.array([0.04, 0.01]), np.array([100, 100]), np.array([1, 4]), 0.02).round()
    array([400., 100.])
    """
    needed, free = held.astype(float), blame > 0
    while free.any():
        roots = np.sqrt(blame * held * costs)
        needed = np.where(free, roots / costs * roots[free].sum() / (atol - blame[~free].sum()), held)
        if (needed >= held).all():
            break
        free &= needed > held
    return np.maximum(needed, held)


def _next_round(model: Ensemble, needed: Array, held: Array, costs: Array, batch: int | None, left: float) -> Array:
    """Return how many runs to add at each level: towards those needed, within what is left of the budget."""
    more = np.minimum(needed, held * (MOST_GROWTH if held.sum() > MANY_RUNS else MOST_GROWTH_OF_FEW)) - held
    if not more.any():
        return more
    # A round's least size is by cost, so that a few runs of the finest level can make one.
    least = (
        round_size(model, 0, batch) / more.sum(),
        round_size(model, int(held.sum())) / held.sum() * (held @ costs) / (more @ costs),
    )
    more = np.minimum(np.ceil(more * max(1, *least)), np.maximum(BUDGET.runs - held, 0).round())
    return more if more @ costs <= left else np.floor(more * max(left, 0) / (more @ costs) + 1e-9)


def _draw(inventory: Inventory, groups: Sequence[Group], held: Array, more: Array) -> None:
    """Make more runs. Workers that are left idle run ahead in the same proportions, for the rounds that may follow."""
    room, ahead = room_to_fill(inventory.ensemble), None
    if room and more.any():
        # Counted from this step's first run, so that nothing more is started while earlier look-ahead lasts.
        asked = sum(inventory.ensemble.asked().values()) + more.sum()
        ahead = dict(zip(groups, held + more + np.floor(-asked % room * more / more.sum())))
    inventory.draw(dict(zip(groups, held + more)), ahead)


def _started(inventory: Inventory, given: StandIn, accuracy: Accuracy) -> list[Group]:
    """Make the first runs, and return the groups of fidelities to go on with."""
    model, groups = given.ensemble, _levels(given.ensemble)
    finest = [model.fidelities[-1:]]

    def start(groups: list[Group]) -> list[Group]:
        # Runs of this method's own streams count against its budget, though they are stored.
        inventory.draw(dict.fromkeys(groups, 0))
        costs, held = np.array([(model.cost(p.fidelities), p.worth) for p in inventory.pools(groups)]).T
        _draw(inventory, groups, held, _first_counts(model, costs, held, accuracy, model.usage()["cost"]) - held)
        return groups

    if len(groups) == 1:
        return start(finest)
    stored = [sum(p.worth * model.cost(p.fidelities) for p in inventory.pools(each)) for each in (finest, groups)]
    if inventory.pools(finest)[0].worth >= FIRST_RUNS and stored[0] > stored[1]:
        return start(finest)
    members = [member for pool in inventory.pools(start(groups)) for member in pool.samples({})]
    shapes = [{name: y.shape[1:] for name, y in member.outputs.items()} for member in members]
    comparable = all(
        each.get(name) == shapes[-1][name] for name in given.chosen(members[-1].outputs) for each in shapes
    )
    return groups if comparable else start(finest)


def _levels(model: Ensemble) -> list[Group]:
    """Return MLMC's groups, on the last fidelity and those before it that are clearly cheaper."""
    path = list(model.fidelities[-1:])
    for fidelity in model.fidelities[-2::-1]:
        if LEAST_COST_RATIO * model.cost((fidelity,)) <= model.cost((path[0],)):
            path.insert(0, fidelity)
    return [(path[0],), *pairwise(path)]


def _first_counts(model: Ensemble, costs: Array, held: Array, accuracy: Accuracy, spent: float) -> Array:
    used = sum(d.size or 1 for name, d in model.inputs.uncertain.items() if name not in model.inputs.unused)
    first = max(FIRST_RUNS, RUNS_AN_INPUT * used, accuracy.batch or 0)
    left = (accuracy.budget or math.inf) - spent
    if len(costs) == 1 and accuracy.budget and not accuracy.atol and held[0] + left / costs[0] <= MOST_AT_ONCE:
        first = math.floor(held[0] + left / costs[0] + 1e-9)
    # Each level first costs as much as the coarsest. Half the budget is kept, to go where it proves to be needed.
    more = np.maximum(np.maximum(first * costs[0] / costs, FEWEST_RUNS).round() - held, 0)
    least = np.ceil(np.maximum(FEWEST_RUNS - held, 0))
    if least @ costs > max(left, 0):
        raise StudyError(
            f"budget = {accuracy.budget:g} cannot pay for the fewest runs that give an interval, which cost "
            f"{spent + least @ costs:.6g}. Raise it, or use fewer fidelities."
        )
    room = max((left if len(costs) == 1 else left / 2) - least @ costs, 0)
    return held + least + np.floor(np.maximum(more - least, 0) * min(room / ((more - least) @ costs or 1), 1) + 1e-9)


def _runs_of(pools: Sequence[Pool], model: Ensemble) -> Samples | MultiSamples:
    each = [pool.samples(model.model.outputs) for pool in pools]
    if len(pools) == 1:
        return each[0][0]
    names = [name for name in each[-1][-1].outputs if all(name in own[0].outputs for own in each)]
    signs = [(-1.0, 1.0)[-len(own) :] for own in each]
    return MultiSamples(
        tuple(GroupSamples(p.fidelities, own, dict.fromkeys(names, s)) for p, own, s in zip(pools, each, signs))
    )


def _widest(shares: Mapping[str, Shares]) -> Shares:
    return max(shares.values(), key=lambda found: found.half_width, default=Shares({}, 0.0, np.zeros(0)))


def _estimates(shares: Mapping[str, Shares], redraws: Redraws) -> dict[str, tuple[float, float]]:
    found = {}
    for name, own in shares.items():
        kind = "total" if "total" in own.measures else "shapley"
        values = np.nan_to_num(own.measures[kind].value[:, -1])  # type: ignore[union-attr]
        found[f"{name}: share of {redraws.factors.labels[values.argmax()]}"] = float(values.max()), own.half_width
    return found
