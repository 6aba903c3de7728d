"""Propagating inputs that are known only as intervals, bodies of evidence, fuzzy numbers or probability boxes."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, Table, labelled
from neptune_uq.core.distributions.imprecise import Fuzzy, Imprecise, ProbabilityBox
from neptune_uq.core.errors import StudyError
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Count, Positive, Probability, checks, method
from neptune_uq.core.results import Result
from neptune_uq.core.rounding import number_text, rounded_to_interval
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.decisions.focal_problem import LEVELS, BoundedQuantity, BoundsQuestion
from neptune_uq.decisions.focal_search import extremes
from neptune_uq.decisions.goals import DesignQuantity
from neptune_uq.designs import design_named
from neptune_uq.estimators.statistics import statistic_named
from neptune_uq.learning.emulator import bands_of
from neptune_uq.learning.question import Learning
from neptune_uq.learning.route import learn
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.surrogates.true_model import joint_usage, true_model, varying

# Each combination of intervals has a search of its own.
MOST_ELEMENTS = 2000
ON_MODEL, ON_SURROGATE = 256, 1024


@dataclass(frozen=True, kw_only=True)
class Bounds:
    """What is known of `quantity`: the output itself or, with random inputs too, its statistic.

    `focal` holds the [lowest, highest] for each combination of the inputs' intervals, and `masses` their weights.
    `belief` and `plausibility` are those of the `event`. `box` bounds the output's quantiles at `levels`, (2, levels).
    `error` is the sampling error of the bounds plus that of any surrogate.
    """

    quantity: str
    bounds: tuple[float, float]
    error: float
    event: str | None
    belief: float | None
    plausibility: float | None
    focal: Array
    masses: Array
    levels: Array | None
    box: Array | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Evidence(Result):
    outputs: Mapping[str, Bounds]
    check: Learning | None

    def headline(self) -> list[str]:
        (found,) = self.outputs.values()
        error = f", each to within {number_text(found.error, 2)}" if found.error else ""
        low, high = (
            rounded_to_interval(end, (end - found.error, end + found.error))[0] if found.error else number_text(end, 5)
            for end in found.bounds
        )
        lines = [f"{found.quantity} lies between {low} and {high}{error}."]
        if found.event:
            lines.append(f"That {found.event} has belief {found.belief:.4g} and plausibility {found.plausibility:.4g}.")
        return lines + ([self.check.headline()] if self.check else [])

    def tables(self) -> list[Table]:
        (found,) = self.outputs.values()
        rows = [[mass, *ends] for mass, ends in zip(found.masses.tolist(), found.focal.tolist())]
        return [Table(f"Focal intervals of {found.quantity}", ["mass", "lowest", "highest"], rows)] * (len(rows) > 1)

    def charts(self) -> list[Chart]:
        ((name, found),) = self.outputs.items()
        curves = []
        for label, ends in zip(("plausibility", "belief"), found.focal.T):
            order = np.argsort(ends)
            x = np.r_[found.bounds[0], np.repeat(ends[order], 2), found.bounds[1]]
            curves.append(Series(kind="line", x=x, y=np.repeat(np.r_[0, found.masses[order].cumsum()], 2), label=label))
        axis = labelled(found.quantity, "" if found.quantity.startswith("probability") else self.unit(name))
        charts = [Chart(title="Belief and plausibility", series=curves, x_label=axis, y_label="of being below")]
        if found.box is not None:
            sides = [Series(kind="line", x=x, y=found.levels, label=k) for k, x in zip(("upper", "lower"), found.box)]
            axis = labelled(name, self.unit(name))
            charts.append(
                Chart(title="Probability box", series=sides, x_label=axis, y_label="probability of being below")
            )
        return charts


@method
def evidence(
    source: Ensemble | Surrogate,
    /,
    *,
    output: str,
    statistic: str = "mean",
    above: float | None = None,
    below: float | None = None,
    samples: Annotated[int, Ge(16)] | None = None,
    cuts: Count = 10,
    resolution: Probability = 1e-3,
    direct: bool | None = None,
    rtol: Probability = 0.01,
    budget: Positive | None = None,
    batch: Count | None = None,
    checks: Count | Literal[0] | None = None,
    seed: int | None = None,
    ensemble: Ensemble | None = None,
) -> Evidence:
    """Bound an output whose inputs are imprecise, or, where some are random, a statistic of it and its distribution.

    Bounds are found by a global search, which can still miss a narrow spike inside an interval.

    Args:
        output: The output, which must be one number.
        statistic: With random inputs too, what to bound: "mean", "quantile 0.95", "probability > 5" and so on.
        above, below: A limit, for the belief and plausibility that the quantity is past it.
        samples: The draws of the random inputs at each point. By default 256, or 1024 of a surrogate.
        cuts: The number of levels at which fuzzy inputs are cut.
        resolution: The search's last step, as a share of each interval.
        direct: Whether to search the model itself, or a surrogate that is learnt from few runs. By default a
            surrogate, unless the model is vectorised, or none proves good enough.
        rtol: Learn until no bound can be wrong by this share of the whole range.
        budget: The most to spend, in cost units.
        batch: That learning's rounds are multiples of this many runs. By default, as many as the workers hold at once,
            if that is over 32.
        checks: The fewest new runs of the true model behind bounds found on a surrogate; 0 for none.
        seed: The seed, when the source is a surrogate.
        ensemble: The true model, when the source is a surrogate.

    Example:
        >>> model = uq.Model(lambda x: {"y": x["a"] ** 2}, vectorized=True)
        >>> uq.evidence(uq.Ensemble(model, uq.Inputs(a=uq.Interval(low=-1, high=1))), output="y")["y"].bounds
        (0.0, 1.0)
    """
    start, measure = as_ensemble(source, seed), statistic_named(statistic)
    imprecise = _imprecise_inputs(start.inputs)
    view = varying(start, {name: distribution.extent() for name, distribution in imprecise.items()})
    inputs, (boxes, masses) = view.inputs, _focal_elements(imprecise, cuts)
    random = any(name not in imprecise or isinstance(imprecise[name], ProbabilityBox) for name in inputs.uncertain)
    entropy, model = int(view.rng("evidence").integers(2**63)), true_model(view, ensemble)

    def draws(usual: int) -> Array:
        return design_named("sobol").points(entropy, 0, (samples or usual) if random else 1, inputs.dimension)

    quantity = BoundedQuantity(view, imprecise, DesignQuantity(f"{statistic} of {output}", []), draws(ON_MODEL))
    question = BoundsQuestion(quantity, boxes, rtol)
    learnt = learn(question, view, model, direct=direct, budget=budget, batch=batch, checks=checks)
    if bands := bands_of(learnt.fits, view, [output]):
        quantity = replace(quantity, u=draws(ON_SURROGATE), band=bands[output])
    most = math.inf if bands else learnt.left / len(quantity.u)
    search = extremes(quantity, boxes, resolution, view.rng("search"), most=most, known=question.known)
    ends, fit_error = search.values, float(quantity.overshoots(search)[1].max()) if bands else 0.0
    # The last search is finer than those of the rounds, and may find a place that they did not.
    sure = learnt.converged and fit_error <= 2 * question.allowed(quantity, search)
    label = f"The {measure.label} of {output}" if random else output
    event = belief = plausibility = None
    if (limit := above if below is None else below) is not None:
        past = ends > limit if below is None else ends < limit
        event = f"{label.replace('The', 'the', int(random))} is {'above' if below is None else 'below'} {limit:g}"
        belief, plausibility = float(masses[past.all(axis=0)].sum()), float(masses[past.any(axis=0)].sum())
    quantiles = np.array([entry[2] for entry in quantity.seen.values()])
    usage = joint_usage(view, model)
    bounds = Bounds(
        quantity=label,
        bounds=search.bounds,
        error=quantity.sampling_error(search.outermost) + fit_error,
        event=event,
        belief=belief,
        plausibility=plausibility,
        focal=ends.T,
        masses=masses,
        levels=LEVELS if random else None,
        box=np.array([np.nanmin(quantiles, axis=0), np.nanmax(quantiles, axis=0)]) if random else None,
    )
    notes = [f"{usage['failed']} runs failed, and the bounds cover only the rest."] * bool(usage["failed"])
    notes += learnt.notes
    if learnt.converged and not sure:
        notes.append(f"The surrogate's error is more than rtol = {rtol:g} of the range. It takes more true runs.")
    if not search.settled:
        remedy = "Raise the budget" if budget else "Split the widest intervals"
        notes.append(f"The search for a bound did not settle, so it may lie further out. {remedy}.")
    return Evidence(
        method="evidence",
        outputs={output: bounds},
        converged=search.settled and sure,
        check=learnt.record,
        notes=tuple(notes),
        declared_outputs=view.model.outputs,
        **usage,
    )


@checks(evidence)
def _check(source: Any, /, *, statistic: str, above: Any, below: Any, cuts: int, **others: Any) -> None:
    if (above is not None and below is not None) or statistic_named(statistic).curve:
        raise StudyError("give at most one of above and below, and a statistic that is one number.")
    if isinstance(source, Ensemble):
        _focal_elements(_imprecise_inputs(source.inputs), cuts)


def _imprecise_inputs(inputs: Inputs) -> dict[str, Imprecise]:
    if not (found := {name: d for name, d in inputs.uncertain.items() if isinstance(d, Imprecise)}):
        raise StudyError('no input is imprecise. Give one as, say, { distribution = "interval", low = 0, high = 1 }.')
    return found


def _focal_elements(inputs: Mapping[str, Imprecise], cuts: int) -> tuple[Array, Array]:
    """Return every combination's box and mass. Fuzzy inputs are all cut at one level, by Zadeh's principle."""
    levels = np.arange(cuts) / cuts if any(isinstance(d, Fuzzy) for d in inputs.values()) else np.zeros(1)
    elements = {name: list(zip(*d.focal_elements())) for name, d in inputs.items()}
    if (count := len(levels) * math.prod(map(len, elements.values()))) > MOST_ELEMENTS:
        raise StudyError(f"the inputs' intervals make {count:,} combinations, and the limit is {MOST_ELEMENTS:,}.")
    boxes, masses = [], []
    for level, chosen in itertools.product(levels, itertools.product(*elements.values())):
        own = [
            d.cuts(np.array([level])) if isinstance(d, Fuzzy) else box for d, (box, _) in zip(inputs.values(), chosen)
        ]
        boxes.append(np.concatenate(own))
        masses.append(math.prod(mass for _, mass in chosen) / len(levels))
    return np.array(boxes), np.array(masses)
