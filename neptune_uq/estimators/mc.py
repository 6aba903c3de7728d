"""Plain Monte Carlo and quasi-Monte Carlo, on the last fidelity."""

from typing import Annotated

from annotated_types import Ge

from neptune_uq.core.errors import StudyError
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.loop import Loop
from neptune_uq.estimators.plan import Plan
from neptune_uq.estimators.terms import Term


@estimator
def mc(loop: Loop, /, *, samples: Annotated[int, Ge(2)] | None = None) -> Plan:
    """Estimate statistics by Monte Carlo, or with a `design` by quasi-Monte Carlo, on the last fidelity alone.

    Args:
        samples: Run exactly this many. A tolerance, if given as well, is checked but adds none.
    """
    if samples and loop.goal.budget:
        raise StudyError("give samples or budget, not both.")
    if not (samples or loop.goal.has_tolerance or loop.goal.budget):
        raise StudyError("give samples, rtol, atol or budget, to say when to stop.")
    fidelity = loop.ensemble.fidelities[-1]
    return Plan([Term((fidelity,), (1.0,), size=samples)], fidelity.label)
