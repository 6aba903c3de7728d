"""The probability that an output passes a limit, however small."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, Literal

import numpy as np
from annotated_types import Ge
from scipy.special import ndtri

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Chart, Series, Table, interval_text, labelled
from neptune_uq.core.errors import StudyError, listing
from neptune_uq.core.evaluation import model_inputs
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.method import Count, Positive, Probability, checks, method
from neptune_uq.core.results import Result
from neptune_uq.core.surrogate import Surrogate
from neptune_uq.learning.question import Learning
from neptune_uq.learning.rounds import goes_direct
from neptune_uq.learning.route import learn
from neptune_uq.rare_events.design_point import first_or_second_order
from neptune_uq.rare_events.importance import importance_sampling
from neptune_uq.rare_events.learnt import FIT_SHARE, TO_99, FailureQuestion, with_error
from neptune_uq.rare_events.limit_state import FailureProbability, LimitState
from neptune_uq.rare_events.subset import subset_simulation
from neptune_uq.sampling.ensemble import Ensemble, as_ensemble
from neptune_uq.surrogates.stand_in import require_uncertain
from neptune_uq.surrogates.true_model import held_out_variances, joint_usage, surrogate_in, true_model

# Where sampling stops if no budget is given, so that a threshold which is never reached ends the step.
MOST_ON_MODEL = 100_000
MOST_ON_SURROGATE = 2_000_000
# Two populations of 25: one to find the event, and one to measure it.
FEWEST_RUNS = 50
POINTS_DRAWN = 500


@dataclass(frozen=True, kw_only=True)
class Exceedance:
    """`importance` is each input's share of the event's distance from the median, in normal scores."""

    event: str
    probability: float
    interval: tuple[float, float] | None
    reliability_index: float
    design_point: Mapping[str, Any] | None
    importance: Mapping[str, float]
    check: Learning | None


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class Reliability(Result):
    outputs: Mapping[str, Exceedance]
    algorithm: str
    scatter: tuple[Chart, ...] = field(repr=False)

    def headline(self) -> list[str]:
        (found,) = self.outputs.values()
        value = interval_text(found.probability, found.interval) if found.interval else f"about {found.probability:.3g}"
        return [f"The probability that {found.event} is {value}.", *([found.check.headline()] if found.check else [])]

    def tables(self) -> list[Table]:
        (found,) = self.outputs.values()
        point = found.design_point or {}
        rows = [
            [k, round(v, 4), None if np.ndim(point.get(k, 0)) else point.get(k)] for k, v in found.importance.items()
        ]
        return [Table("What leads there", ["input", "importance", "most probable value"], rows)] if rows else []

    def charts(self) -> list[Chart]:
        return list(self.scatter)


@method
def reliability(
    source: Ensemble | Surrogate,
    /,
    *,
    output: str,
    above: float | None = None,
    below: float | None = None,
    algorithm: Literal["importance", "subset", "kriging", "form", "sorm"] = "importance",
    rtol: Probability = 0.1,
    budget: Positive | None = None,
    population: Annotated[int, Ge(50)] | None = None,
    direct: bool | None = None,
    batch: Count | None = None,
    checks: Count | Literal[0] | None = None,
    seed: int | None = None,
    ensemble: Ensemble | None = None,
) -> Reliability:
    """Find the probability that an output is above, or below, a limit.

    Args:
        output: The output, which must be one number.
        above, below: The limit. Give one.
        algorithm: "importance" finds every region of failure and samples them. "subset" is subset simulation.
            "form" and "sorm" assume one region. "kriging" is "importance" with `direct = false`.
        rtol: Stop when the 95% half-width is this share of the probability.
        budget: The most to spend, in cost units. By default, 100,000 runs.
        population: The samples in each step towards the event. By default 500, or more with many inputs.
        direct: Whether to sample the model itself, or a surrogate that is learnt from few runs. By default a
            surrogate, unless the model is vectorised, another `algorithm` is named, or none proves good enough.
        batch: That learning's rounds are multiples of this many runs. By default, as many as the workers hold at once,
            if that is over 32.
        checks: The fewest new runs of the true model behind an answer found on a surrogate; 0 for none.
        seed: The seed, when the source is a surrogate.
        ensemble: The true model, when the source is a surrogate.

    Example:
        >>> model = uq.Model(lambda x: {"y": x["a"]}, vectorized=True)
        >>> ensemble = uq.Ensemble(model, uq.Inputs(a=uq.Normal(mean=0, std=1)))
        >>> round(uq.reliability(ensemble, output="y", above=3, algorithm="form")["y"].probability, 5)
        0.00135
    """
    limit = (above if below is None else below) or 0.0
    view = as_ensemble(source, seed)
    inputs, rng, model = view.inputs, view.rng("reliability"), true_model(view, ensemble)
    _require_suited(inputs, algorithm)
    margin = LimitState(view, output, limit, 1.0 if below is None else -1.0, MOST_ON_SURROGATE)
    if direct is None and algorithm != "importance" and not model:
        direct = algorithm != "kriging"
    learnt = learn(FailureQuestion(margin, rtol), view, model, direct=direct, budget=budget, batch=batch, checks=checks)
    cheap = bool(learnt.fits) or surrogate_in(view) is not None
    most = MOST_ON_SURROGATE if cheap else _runs_paid_for(learnt.left, budget)
    size = min(population or max(500, 20 * inputs.dimension) * (8 if cheap else 1), max(most // 8, 25))
    margin = replace(margin, most=most, fit=learnt.fits[output] if learnt.fits else None)
    aim = (1 - FIT_SHARE) * rtol / (1 + rtol) / TO_99 if cheap else rtol
    if algorithm in ("importance", "kriging"):
        found = importance_sampling(
            margin, inputs.dimension, size, aim, most, rng, lambda *now: view.announce({"probability": now})
        )
    elif algorithm == "subset":
        found = subset_simulation(margin, 2 * size, aim, rng)
    else:
        found = first_or_second_order(margin, algorithm == "sorm", rng)
    notes = [*learnt.notes, *found.notes]
    if learnt.finding:
        found = learnt.finding.answer.widened(found, rtol)
    elif surrogate := surrogate_in(view):
        found = with_error(found, math.sqrt(held_out_variances(surrogate)[output]), rtol)
    if not found.probability:
        notes.append("No run reached the limit, so only an upper bound is known.")
    elif not found.converged and found.interval:
        remedy = "Give it the true model" if cheap and not learnt.fits else "Raise the budget"
        notes.append(f"The interval is wider than rtol = {rtol:g} asks. {remedy}.")
    event = found.margins < 0
    point = found.design_point
    squares = np.zeros(inputs.dimension) if point is None else point**2
    if event.any():
        z, weights = found.points[event], found.weights[event] / found.weights[event].sum()
        point = z[np.square(z).sum(axis=1).argmin()]
        # Regions on opposite sides cancel in the mean, but show in the spread.
        spread = weights @ np.square(z - weights @ z) - 1
        squares = np.square(weights @ z) + np.where(spread > 0.3, spread, 0)
    shares = {name: float(squares[at].sum() / squares.sum()) for name, at in inputs.slices.items() if squares.any()}
    at_point = None if point is None else next(model_inputs(inputs, inputs.from_normal(point[None])))
    exceedance = Exceedance(
        event=f"{output} is {'above' if below is None else 'below'} {limit:g}",
        probability=found.probability,
        interval=found.interval,
        reliability_index=-float(ndtri(found.probability)),
        design_point=at_point and {name: np.asarray(at_point[name]).tolist() for name in inputs.uncertain},
        importance=dict(sorted(shares.items(), key=lambda entry: -entry[1])),
        check=learnt.record,
    )
    return Reliability(
        method="reliability",
        algorithm=algorithm,
        outputs={output: exceedance},
        converged=found.converged and learnt.converged,
        notes=tuple(notes),
        scatter=_charts(margin, found, squares),
        declared_outputs=view.model.outputs,
        **joint_usage(view, model),
    )


@checks(reliability)
def _check(source: Any, /, *, above: Any, below: Any, algorithm: str, **others: Any) -> None:
    if (above is None) == (below is None) or not math.isfinite(above if below is None else below):
        raise StudyError("give one finite limit, as above or as below.")
    if isinstance(source, Ensemble) and surrogate_in(source) is None:
        _require_suited(source.inputs, algorithm)
        if (budget := others["budget"]) and algorithm != "kriging" and goes_direct(source, others["direct"]):
            _runs_paid_for(budget / source.cost(source.fidelities[-1:]), budget)


def _require_suited(inputs: Inputs, algorithm: str) -> None:
    require_uncertain(inputs)
    if algorithm in ("form", "sorm") and inputs.discrete.any():
        names = listing(name for name, distribution in inputs.uncertain.items() if distribution.discrete)
        raise StudyError(
            f'{names} takes separate values, and algorithm = "{algorithm}" needs a smooth limit state. Use '
            '"importance" or "subset", or fix it at each value in turn.'
        )


def _runs_paid_for(left: float, budget: float | None) -> int:
    runs = int(left) if budget else MOST_ON_MODEL
    if runs < FEWEST_RUNS:
        raise StudyError(f"budget = {budget:g} pays for {runs} runs, and it takes at least {FEWEST_RUNS}.")
    return runs


def _charts(margin: LimitState, found: FailureProbability, squares: Array) -> tuple[Chart, ...]:
    if not len(found.points):
        return ()
    inputs, shown = margin.view.inputs, slice(None, None, 1 + len(found.points) // POINTS_DRAWN)
    x, g = inputs.from_normal(found.points[shown]), found.margins[shown]
    first, *others = np.argsort(-squares, kind="stable")[:2].tolist()
    y, y_label = (
        margin.limit - margin.sign * g,
        labelled(margin.output, getattr(margin.view.model.outputs.get(margin.output), "unit", "")),
    )
    if others:
        y, y_label = x[:, others[0]], inputs.label(others[0])
    sides = {"within the limit": g >= 0, "past the limit": g < 0}
    series = [Series(kind="points", x=x[at, first], y=y[at], label=label) for label, at in sides.items() if at.any()]
    return (Chart(title="Samples near the limit", series=series, x_label=inputs.label(first), y_label=y_label),)
