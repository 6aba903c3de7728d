"""Interpolation on tensor, Smolyak and adaptive grids."""

import math
from collections.abc import Mapping
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge, Le

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Group
from neptune_uq.core.method import Count, Names, Positive, checks, chosen_names, method
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.grid_rules import RuleName, fidelity_rule
from neptune_uq.numerics.index_sets import Index
from neptune_uq.numerics.nested_grids import MAX_POINTS, NestedGrid, nodes_of, rules_of, smolyak_nodes, tensor_nodes
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.sampling.filling import FEWEST_ROUNDS, LEAST_FULL, default_batch
from neptune_uq.sources.source import Source
from neptune_uq.surrogates.chaos import PolynomialChaos, chaos_fields, chaos_output
from neptune_uq.surrogates.grid_refinement import Refinement
from neptune_uq.surrogates.local_grid import PiecewiseLinear, hat_sum, refine_locally
from neptune_uq.surrogates.stand_in import require_uncertain
from neptune_uq.surrogates.training import Training, Transform, logged_names, require_positive, training_data
from neptune_uq.surrogates.validation import HeldOut, fitted_output, poor_fit_notes, sampled_moments

# An interpolant is exact at its nodes, so its error is measured by this many further runs, at random points.
CHECKS = 16
# Where refinement stops if nothing else says.
DEFAULT_RUNS = 1000


@method
def sparse_grid(
    source: Ensemble | Surrogate,
    /,
    *,
    outputs: Names = None,
    grid: Literal["adaptive", "smolyak", "tensor", "local"] | None = None,
    level: Annotated[int, Ge(0), Le(16)] | None = None,
    interactions: Count | None = None,
    rule: RuleName = "leja",
    rtol: Positive | None = None,
    samples: Count | None = None,
    budget: Positive | None = None,
    multifidelity: bool = False,
    batch: Count | None = None,
    checks: Annotated[int, Ge(4)] = CHECKS,
    transform: Transform = None,
    seed: int | None = None,
) -> PolynomialChaos | PiecewiseLinear:
    """Interpolate the model on a grid. Every grid but "local" is a polynomial chaos, with exact moments and indices.

    A failed run is replaced by what the coarser points predict there.

    >>> model = uq.Model(lambda x: {"y": x["a"] * x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.sparse_grid(uq.Ensemble(model, inputs), level=2)
    >>> round(fit["y"].mean, 6), round(fit["y"].std ** 2 * 9, 6)
    (2.0, 28.0)

    Args:
        outputs: The outputs to fit. By default, all.
        grid: "adaptive" refines the inputs that matter, and is the default unless `level` is given, for "smolyak".
            "local" is piecewise linear, and refines around kinks and fronts.
        level: The level of a Smolyak or tensor grid.
        interactions: The most inputs that leave the centre at once: 1 and 2 give dimension reduction.
        rule: "leja" is nested and suits any distribution, "clenshaw_curtis" is nested, and "gauss" is for tensors.
        rtol: Stop refining when the error is this share of the standard deviation.
        samples: The most points of an adaptive grid. With no limit given at all, 1,000, or four batches if more.
        budget: The most that an adaptive grid may spend, in cost units.
        multifidelity: Refine along the fidelities too, so that most points are cheap.
        batch: Rounds are multiples of this many points. By default, as many as the workers hold at once, if that is
            over 32. A round adds about half as many as there are already.
        checks: Random runs, apart from the grid, on which its error is measured.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for the checks of a surrogate.
    """
    grid = grid or ("adaptive" if level is None else "smolyak")
    runs = _GridRuns(as_ensemble(source, seed), outputs, transform, checks)
    most = samples or (MAX_POINTS if budget else 100 * DEFAULT_RUNS if rtol else DEFAULT_RUNS)
    if level is None:
        limit = min(samples or math.inf, budget / runs.cost if budget else math.inf)
        given, batch = batch, batch or default_batch(runs.ensemble, limit)
        most = samples or max(most, FEWEST_ROUNDS * (batch or 0))
        if batch != given:
            runs.notes.append(f"To fill the workers, the grid was refined with batch = {batch}.")
    if grid == "local":
        return _local(runs, most, budget, rtol, batch)
    basis = basis_of(runs.ensemble.inputs)
    rules = rules_of(basis, rule, level)
    if level is not None:
        nodes = tensor_nodes(rules) if grid == "tensor" else smolyak_nodes(rules, level, interactions)
        return runs.chaos("sparse_grid", _interpolants(runs, NestedGrid(basis, rules, nodes)), rtol)
    fidelities = runs.ensemble.fidelities if multifidelity else runs.ensemble.fidelities[-1:]
    start = NestedGrid(basis, [*rules, fidelity_rule(len(fidelities))], np.zeros((0, len(rules) + 1), np.int16))
    expansions = _adapt(runs, start, fidelities, interactions, most, budget or math.inf, rtol, batch)
    return runs.chaos("sparse_grid", expansions, rtol)


@checks(sparse_grid)
def _check(source: Any, /, *, grid: str | None, level: int | None, rule: str, **others: Any) -> None:
    grid = grid or ("adaptive" if level is None else "smolyak")
    fixed = grid in ("smolyak", "tensor")
    if fixed == (level is None) or (fixed and (others["samples"] or others["budget"])):
        raise StudyError("a smolyak or tensor grid takes a level; an adaptive or local one, rtol, samples or budget.")
    if (rule == "gauss" and grid != "tensor") or (others["multifidelity"] and grid != "adaptive"):
        raise StudyError('rule = "gauss" goes with grid = "tensor", and multifidelity with grid = "adaptive".')


def projected(source: object, outputs: Names, degree: int, transform: Transform, seed: int | None) -> PolynomialChaos:
    """Return the projection on the polynomials up to a total degree, by the tensor Gauss rule that is exact for it."""
    runs = _GridRuns(as_ensemble(source, seed), outputs, transform, CHECKS)
    basis = basis_of(runs.ensemble.inputs)
    rules = rules_of(basis, "gauss", degree)
    nodes = tensor_nodes(rules)
    kept, whole = nodes.sum(axis=1) <= degree, _interpolants(runs, NestedGrid(basis, rules, nodes))
    return runs.chaos("pce", {k: Expansion(basis, nodes[kept], e.coefficients[kept]) for k, e in whole.items()}, None)


class _GridRuns:
    """The model's values on the fitted scale, and the random runs that check a fit."""

    def __init__(self, ensemble: Ensemble, outputs: Names, transform: Transform, checks: int) -> None:
        require_uncertain(ensemble.inputs)
        self.ensemble, self.outputs, self.transform, self.checks = ensemble, outputs, transform, checks
        self.notes: list[str] = []

    @property
    def cost(self) -> float:
        return self.ensemble.cost(self.ensemble.fidelities[-1:])

    def at(self, x: Array, fidelities: Group = (), which: IntArray | None = None) -> dict[str, Array]:
        """Return (points, entries) values, each point at the fidelity that `which` numbers, or else at the last."""
        fidelities = fidelities or self.ensemble.fidelities[-1:]
        rows = {f: np.arange(len(x)) if which is None else np.flatnonzero(which == k) for k, f in enumerate(fidelities)}
        found = self.ensemble.evaluate_many({fidelity: x[at] for fidelity, at in rows.items() if len(at)})
        names = chosen_names(self.outputs, next(iter(found.values())).outputs)
        values, order = {}, np.argsort(np.concatenate(list(rows.values())))
        for name in names:
            y = np.concatenate([samples[name].reshape(len(samples), -1) for samples in found.values()])[order]
            if name in logged_names(self.transform, names):
                require_positive(name, y)
                y = np.log(y)
            values[name] = y
        return values

    def held_out(self) -> Training:
        runs = self.ensemble.sample(self.checks, purpose="validation")
        return training_data(Source(self.ensemble), outputs=self.outputs, transform=self.transform, runs=runs)

    def error_of(self, expansions: Mapping[str, Expansion]) -> float:
        return max(output.validation_error for output in self._outputs(self.held_out(), expansions).values())

    def chaos(self, name: str, expansions: Mapping[str, Expansion], rtol: float | None) -> PolynomialChaos:
        checks = self.held_out()
        return PolynomialChaos(
            **_judged(checks, name, self._outputs(checks, expansions), rtol, self.notes), **chaos_fields(expansions)
        )

    def _outputs(self, checks: Training, expansions: Mapping[str, Expansion]) -> dict:
        part = checks.parts[0]
        z = basis_of(checks.inputs).variables(part.x)
        return {
            name: chaos_output(checks, name, e, [HeldOut(actual=part.y[name], predicted=e.values(z))])
            for name, e in expansions.items()
        }


def _judged(checks: Training, name: str, outputs: dict, rtol: float | None, earlier: list[str]) -> dict:
    """Return a result's keywords. It is the held-out runs, and not the surpluses, that say whether rtol is met."""
    worst = max(output.validation_error for output in outputs.values())
    missed = rtol is not None and not worst <= rtol
    notes = [f"The held-out error is {worst:.2g}, above rtol. Allow more runs, or try another grid."] * missed
    if failed := checks.usage()["failed"]:
        notes.append(f"{failed} runs failed. Coarser points stand in for those on the grid.")
    fields = checks.fields(name, outputs, *earlier, *notes, *poor_fit_notes(outputs))
    return fields | {"converged": fields["converged"] and not missed}


def _interpolants(runs: _GridRuns, grid: NestedGrid) -> dict[str, Expansion]:
    return {name: grid.expansion(grid.surpluses(y)) for name, y in runs.at(grid.points()).items()}


def _adapt(
    runs: _GridRuns,
    grid: NestedGrid,
    fidelities: Group,
    interactions: int | None,
    most: int,
    budget: float,
    rtol: float | None,
    batch: int | None,
) -> dict[str, Expansion]:
    """Return the interpolants on a grid that is refined until it meets `rtol`, or reaches a limit."""
    basis, rules = grid.basis, grid.rules
    refinement = Refinement(rules, interactions, most, batch)
    costs = np.array([runs.ensemble.cost((fidelity,)) for fidelity in fidelities])
    blocks: list[Index] = []
    owners, spent, wanted = np.zeros(0, int), runs.checks * costs[-1], rtol
    values: dict[str, Array] = {}
    while True:
        new = refinement.take(most - len(owners))
        nodes, of = nodes_of(rules, np.array(new, int).reshape(-1, len(rules)))
        over = (len(owners) + np.arange(len(of)) >= most) | (spent + costs[nodes[:, -1]].cumsum() > budget)
        affordable = of < (of[over.argmax()] if over.any() else len(new))
        if not blocks and not affordable.any():
            raise StudyError(f"budget = {budget:g} does not pay for the {runs.checks} checks and one point. Raise it.")
        if affordable.any():
            nodes, of = nodes[affordable], of[affordable]
            found = runs.at(NestedGrid(basis, rules, nodes).points(), fidelities, nodes[:, -1])
            values = {name: np.concatenate([values.get(name, y[:0]), y]) for name, y in found.items()}
            grid, owners = (
                NestedGrid(basis, rules, np.concatenate([grid.nodes, nodes])),
                np.r_[owners, len(blocks) + of],
            )
            blocks, spent = blocks + new[: of[-1] + 1], spent + costs[nodes[:, -1]].sum()
            surpluses = {name: grid.surpluses(y) for name, y in values.items()}
        squares = [np.bincount(owners, np.square(s).sum(axis=1))[1:] for s in surpluses.values()]
        errors = np.r_[0, np.max([square / (square.sum() or 1) for square in squares], axis=0)]
        waiting = np.array([k for k, index in enumerate(blocks) if index not in refinement.levels], int)
        remaining = math.sqrt(errors[waiting].sum())
        ended = over.any() or most - len(owners) < LEAST_FULL * (batch or 0) or not (len(waiting) or refinement.pending)
        if ended or remaining <= (wanted or 1e-14):
            expansions = {name: grid.expansion(s) for name, s in surpluses.items()}
            if ended or runs.error_of(expansions) <= (rtol or 1e-10):
                return expansions
            wanted = remaining / 3
        profits = np.sqrt(errors) / np.bincount(owners, costs[grid.nodes[:, -1]])
        refinement.refine(blocks, profits, len(owners))


def _local(runs: _GridRuns, most: int, budget: float | None, rtol: float | None, batch: int | None) -> PiecewiseLinear:
    inputs = runs.ensemble.inputs
    if budget:
        most = min(most, max(int(budget / runs.cost) - runs.checks, 1))
    hats, surpluses, _ = refine_locally(
        lambda u: runs.at(inputs.from_unit(u)), inputs.dimension, min(most, 50_000), (rtol or 1e-12) / 2, batch
    )
    checks = runs.held_out()
    part = checks.parts[0]

    def predict(x: Array) -> dict[str, Array]:
        return {name: checks.restore(name, hat_sum(hats, s, inputs.to_unit(x))) for name, s in surpluses.items()}

    moments, u = sampled_moments(predict, inputs, 2**13), inputs.to_unit(part.x)
    outputs = {
        name: fitted_output(checks, name, [HeldOut(actual=part.y[name], predicted=hat_sum(hats, s, u))], *moments[name])
        for name, s in surpluses.items()
    }
    return PiecewiseLinear(**_judged(checks, "sparse_grid", outputs, rtol, runs.notes), hats=hats, surpluses=surpluses)
