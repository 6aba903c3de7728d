"""Whether a question is answered on a learnt surrogate or on the model itself, and what the loop starts from."""

import math
from dataclasses import dataclass
from functools import partial

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Fidelity
from neptune_uq.learning.loop import MORE_IF_CHEAPER, MOST_FITTED, MOST_POINTS, LearningLoop
from neptune_uq.learning.question import Finding, Fits, Learning, Question
from neptune_uq.learning.rounds import FEWEST_IN_A_ROUND, MOST_INPUTS, goes_direct
from neptune_uq.learning.start import nothing, stored_start
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.sampling.filling import default_batch
from neptune_uq.surrogates.true_model import surrogate_in

# A fidelity guides the last one only if learning it, in some hundred runs, costs as little as a round or two.
CHEAPER_BY = 8


@dataclass(frozen=True)
class Learnt:
    """The last `fits` and their `finding`, or None where the method is to work on its source directly.

    `left` is how many runs the budget still pays for.
    """

    fits: Fits | None = None
    finding: Finding | None = None
    record: Learning | None = None
    notes: tuple[str, ...] = ()
    left: float = math.inf

    @property
    def converged(self) -> bool:
        return self.record is None or self.record.agrees


def learn(
    question: Question,
    view: Ensemble,
    model: Ensemble | None,
    *,
    direct: bool | None,
    budget: float | None,
    batch: int | None,
    checks: int | None,
) -> Learnt:
    """Answer a question in few runs of the true model: `view`, or `model` if the view is of a surrogate.

    A surrogate is the trend of the fits. Without one, stored runs or a cheaper fidelity give a trend where they can.
    """
    given = surrogate_in(view) is not None
    if given and (model is None or checks == 0 or direct):
        return Learnt(notes=("The true model did not check this.",))
    truth = model if model and given else view
    paid_for = budget / truth.cost(truth.fidelities[-1:]) if budget else math.inf
    if not given and goes_direct(view, direct):
        return Learnt(left=paid_for)
    if paid_for < (fewest := 2 * FEWEST_IN_A_ROUND * question.runs_a_point + question.reserved):
        raise StudyError(f"budget = {budget:g} pays for {int(paid_for)} runs, and it takes at least {fewest}.")
    may_go_direct = not given and not truth.offline and direct is None
    start = nothing(question, view) if given else stored_start(question, truth)
    width = question.inputs.dimension - len(question.inputs.unused)
    if may_go_direct and width > MOST_INPUTS and not start.trend and paid_for >= question.direct_runs:
        note = (
            f"No surrogate can be learnt in {width} inputs from a few hundred runs, so the model was sampled directly."
        )
        return Learnt(notes=(note,), left=paid_for)

    batch = batch or default_batch(truth, min(paid_for, MOST_FITTED * question.runs_a_point))
    loop = LearningLoop(question, truth, truth.fidelities[-1], start, batch, checks or 0)
    if start.trend:
        loop.trends = {name: partial(_values_on, question, start.trend, name) for name in question.outputs}
    elif cheap := _cheaper_fidelity(truth):
        guide = LearningLoop(question, truth, cheap, nothing(question), batch)
        share = truth.cost((cheap,)) / truth.cost(truth.fidelities[-1:])
        guide.run(min(paid_for / share / 4, MOST_POINTS / 2 * question.runs_a_point))
        loop.guided_by(guide)
        paid_for = (paid_for - share * guide.runs) / (1 + (1 + MORE_IF_CHEAPER) * share)
    # Where direct sampling is no way out, a budget is spent to its end.
    persists = bool(budget) and not (may_go_direct and paid_for >= 2 * question.direct_runs)
    loop.run(paid_for - question.reserved, persists)
    record, left = loop.record(), paid_for - loop.runs
    if record.agrees:
        return Learnt(loop.fits, loop.finding, record, left=left)
    why = f"A surrogate from {record.runs:,} runs was still not sure enough"
    if may_go_direct and left >= question.direct_runs:
        return Learnt(notes=(f"{why}, as on a jump or in many inputs, so the model was sampled directly.",), left=left)
    remedy = "Raise the budget" if budget else "Give a budget to go on"
    note = f"{why}. {remedy}, or sample the model itself, as the source, with direct = true."
    return Learnt(loop.fits, loop.finding, record, (note,), left)


def _values_on(question: Question, view: Ensemble, name: str, x: Array) -> Array:
    surrogate = surrogate_in(view)
    assert surrogate is not None
    # Through an Ensemble of its own, so that these predictions are not counted as the method's runs.
    return question.values(Ensemble(surrogate, view.inputs).evaluate, x)[name]


def _cheaper_fidelity(view: Ensemble) -> Fidelity | None:
    """Return the finest fidelity that is much cheaper than the last. Offline, its rounds would take too long."""
    others = [] if view.offline else [f for f in view.fidelities[:-1] if f.surrogate is None]
    return next((f for f in others[::-1] if CHEAPER_BY * view.cost((f,)) <= view.cost(view.fidelities[-1:])), None)
