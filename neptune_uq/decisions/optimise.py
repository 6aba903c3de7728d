"""Design under uncertainty."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array
from neptune_uq.core.calls import uses_only
from neptune_uq.core.display import Chart, Series, Table, interval_text
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.method import Count, Positive, Probability, checks, method
from neptune_uq.core.results import Result
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.decisions.design_problem import DesignMeasures, DesignProblem
from neptune_uq.decisions.design_search import PASSES, SLACK, best_design
from neptune_uq.decisions.goals import Constraint, DesignQuantity, Verdict, verdict_on
from neptune_uq.decisions.learnt_design import DesignQuestion
from neptune_uq.learning.emulator import bands_of
from neptune_uq.learning.question import Learning
from neptune_uq.learning.route import Learnt, learn
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.surrogates.true_model import joint_usage, surrogate_in, true_model, varying

# The search has no gradients, so its runs grow quickly with the variables.
MOST_VARIABLES = 50
# The draws that each design is judged on. Powers of two balance a Sobol' set.
ON_MODEL, ON_SURROGATE = 512, 2048
VERDICTS = {"met": "which is {}", "violated": "which is not {}", "undecided": "which may or may not be {}"}


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """A quantity at the best design, from fresh samples. Its interval includes a surrogate's error.

    A constraint has a `verdict`: "met" or "violated" if its whole interval lies on one side of the bound, and otherwise
    "undecided". It is `satisfied` unless it is violated.
    """

    quantity: str
    value: float
    interval: tuple[float, float]
    unit: str = ""
    bound: str = ""
    verdict: Verdict | None = None
    satisfied: bool = True


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Optimum(Result):
    """`path` has a row for each design tried: its variables, the objective, and each constraint's quantity."""

    design: Mapping[str, float]
    objective: Outcome
    constraints: tuple[Outcome, ...]
    check: Learning | None
    path: Array = field(repr=False)

    def headline(self) -> list[str]:
        lines = [f"The best design is {listing(f'{name} = {value:.5g}' for name, value in self.design.items())}."]
        for outcome in (self.objective, *self.constraints):
            if outcome.interval[0] < outcome.interval[1]:
                bound = f", {VERDICTS[outcome.verdict].format(outcome.bound)}" if outcome.verdict else ""
                value = interval_text(outcome.value, outcome.interval, outcome.unit)
                lines.append(f"There the {outcome.quantity} is {value}{bound}.")
        return lines + ([self.check.headline()] if self.check else [])

    def tables(self) -> list[Table]:
        outcomes = (self.objective, *self.constraints)
        rows = [[o.quantity, o.bound or "objective", o.value, o.interval, o.verdict] for o in outcomes]
        return [Table("At the best design", ["quantity", "role", "value", "95% interval", "verdict"], rows)]

    def charts(self) -> list[Chart]:
        steps, panel = np.arange(1, len(self.path) + 1), "The optimiser's path"
        ends = {**self.design, **{o.quantity: o.value for o in (self.objective, *self.constraints)}}
        labels = [*self.design, self.objective.quantity, *(outcome.quantity for outcome in self.constraints)]
        return [
            Chart(
                title=label,
                series=[Series(kind="points", x=steps, y=y), Series(kind="hline", y=[ends[label]], label="final")],
                x_label="design tried",
                y_label=label,
                panel=panel,
            )
            for label, y in list(dict(zip(labels, self.path.T)).items())[-9:]
        ]


@method
def optimise(
    source: Ensemble | Surrogate,
    /,
    *,
    variables: Mapping[str, tuple[float, float]],
    minimise: str | None = None,
    maximise: str | None = None,
    constraints: Sequence[Constraint] = (),
    estimator: Literal["mc", "sparse_grid", "mlmc"] = "mc",
    samples: Annotated[int, Ge(16)] | None = None,
    level: Count = 3,
    max_designs: Count = 500,
    margin: bool = True,
    direct: bool | None = None,
    rtol: Probability = 0.01,
    budget: Positive | None = None,
    batch: Count | None = None,
    checks: Count | Literal[0] | None = None,
    seed: int | None = None,
    ensemble: Ensemble | None = None,
) -> Optimum:
    """Find the design that is best under uncertainty. Every design sees the same random numbers.

    Args:
        variables: The inputs to choose, each with its [low, high].
        minimise, maximise: The objective: "mean + 2 std of peak", "quantile 0.95 of peak", "cvar 0.9 of peak", an
            output alone for its mean, or arithmetic in the variables. Give one.
        constraints: Bounds, such as `{ quantity = "peak", at_most = 10, probability = 0.95 }`.
        estimator: How statistics are found at a design: by sampling the last fidelity, through a Smolyak grid, or as a
            multilevel sum over the fidelities.
        samples: The samples at each design, of the coarsest level for "mlmc". By default 512, or 2048 of a surrogate.
        level: The level of the Smolyak grid.
        max_designs: The most designs to try.
        margin: Whether to keep so far within each bound that it is met at 95% confidence.
        direct: Whether to sample the model itself, or a surrogate that is learnt from few runs. By default a
            surrogate, unless the model is vectorised, another `estimator` is named, or none proves good enough.
        rtol: Learn until no design can be better by this share of the objective's spread over the designs.
        budget: The most to spend, in cost units.
        batch: That learning's rounds are multiples of this many runs. By default, as many as the workers hold at once,
            if that is over 32.
        checks: The fewest new runs of the true model behind a design found on a surrogate; 0 for none.
        seed: The seed, when the source is a surrogate.
        ensemble: The true model, when the source is a surrogate.

    Example:
        >>> inputs = uq.Inputs(d=0.0, a=uq.Normal(mean=2, std=0.1))
        >>> ensemble = uq.Ensemble(uq.Model(lambda x: {"loss": (x["d"] - x["a"]) ** 2}, vectorized=True), inputs)
        >>> limit = {"quantity": "d", "at_most": 1.5}
        >>> best = uq.optimise(ensemble, variables={"d": (0, 3)}, minimise="loss", constraints=[limit])
        >>> round(best.design["d"], 2), best.constraints[0].verdict
        (1.5, 'met')
    """
    view, names = varying(as_ensemble(source, seed), variables), list(variables)
    _require_real(view, names)
    problem = DesignProblem.of(view, variables, minimise, maximise, constraints)
    uses_only(problem.outputs)
    model, learnt = true_model(view, ensemble), Learnt()
    if problem.outputs:
        direct = True if direct is None and estimator != "mc" and not model else direct
        question = DesignQuestion(problem, rtol)
        learnt = learn(question, view, model, direct=direct, budget=budget, batch=batch, checks=checks)
    bands = bands_of(learnt.fits, view, problem.outputs)
    count = samples or (ON_SURROGATE if bands else ON_MODEL)
    assessor = DesignMeasures(problem, count, bands, "mc" if bands else estimator, level)
    if not bands and budget:
        max_designs = min(max_designs, assessor.designs_within(learnt.left, PASSES))
    found = best_design(assessor, max_designs, margin, learnt.finding.answer.design if learnt.finding else None)
    # Only runs of the true model can vouch for it.
    vouched = learnt.converged and (bool(learnt.fits) or not surrogate_in(view))
    outcomes = []
    for k, (measure, (low, value, high)) in enumerate(zip(problem.measures, found.ends.T.tolist())):
        outcome, (sign, bound) = Outcome(quantity=measure.text, value=value, interval=(low, high)), problem.limits[k]
        if measure.is_a_level and (declared := view.model.outputs.get(measure.output or "")):
            outcome = replace(outcome, unit=declared.unit)
        if k:
            verdict = verdict_on((sign * (low - bound), sign * (high - bound)), SLACK * found.scales[k])
            verdict = "undecided" if verdict == "met" and measure.output and not vouched else verdict
            side = f"at {'most' if sign > 0 else 'least'} {bound:g}"
            outcome = replace(outcome, bound=side, verdict=verdict, satisfied=verdict != "violated")
        outcomes.append(outcome)
    broken, close = ([o.quantity for o in outcomes if o.verdict == verdict] for verdict in ("violated", "undecided"))
    notes, usage = list(learnt.notes), joint_usage(view, model)
    if broken:
        notes.append(f"The constraint on the {listing(broken)} is not kept. Widen the variables' ranges, or ease it.")
    if close:
        remedy = "Raise samples, or ease it" if vouched else "It takes more runs of the true model"
        notes.append(f"The constraint on the {listing(close)} is undecided at 95% confidence. {remedy}.")
    notes += [f"The search did not settle. Raise {'the budget, or ' * bool(budget)}max_designs."] * (
        not found.arrived and not broken
    )
    notes += [f"{usage['failed']} runs failed, and were left out of the statistics."] * bool(usage["failed"])
    return Optimum(
        method="optimise",
        design=problem.design_at(found.design),
        objective=outcomes[0],
        constraints=tuple(outcomes[1:]),
        check=learnt.record,
        path=found.path,
        converged=found.arrived and learnt.converged and not broken and (found.within or not margin),
        notes=tuple(notes),
        declared_outputs=view.model.outputs,
        **usage,
    )


@checks(optimise)
def _check(source: Any, /, *, variables: Any, minimise: Any, maximise: Any, constraints: Any, **others: Any) -> None:
    if (minimise is None) == (maximise is None):
        raise StudyError('give one of minimise and maximise, such as minimise = "mean + 2 std of peak".')
    if not 0 < len(variables) <= MOST_VARIABLES or not all(0 < b - a < math.inf for a, b in variables.values()):
        raise StudyError(f"variables must give 1 to {MOST_VARIABLES} inputs, each as [low, high] with low below high.")
    for text, _ in [(minimise or maximise, 0), *((c.measured, c.bound) for c in constraints)]:
        DesignQuantity(text, list(variables))
    if isinstance(source, Ensemble):
        _require_real(varying(source, variables), list(variables))


def _require_real(view: Ensemble, names: Sequence[str]) -> None:
    if unfit := [name for name in names if view.inputs.uncertain[name].size or view.inputs.uncertain[name].discrete]:
        raise StudyError(f"variables: {listing(unfit)} is not one real number, so it cannot be optimised.")
