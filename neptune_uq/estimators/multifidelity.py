"""Estimators that weigh cheap fidelities by their covariance with the last, which is their target."""

from functools import partial
from typing import Annotated, Literal, TypeAlias

from annotated_types import Ge

from neptune_uq.estimators.convergence import FEWEST_REFINEMENTS, refinements
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.loop import Loop
from neptune_uq.estimators.mlmc import Levels
from neptune_uq.estimators.pilot import plan_from_pilot
from neptune_uq.estimators.plan import Plan
from neptune_uq.estimators.schemes import acv_scheme, blue_scheme, mfmc_scheme

Pilot: TypeAlias = Annotated[int, Ge(4)] | None


@estimator
def mfmc(loop: Loop, /, *, pilot: Pilot = None) -> Plan:
    """Estimate statistics by multifidelity Monte Carlo, with the cheap models that pay as nested control variates.

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, about 2% of the work.
    """
    return plan_from_pilot(loop, {"mfmc": mfmc_scheme}, pilot)


@estimator
def acv(loop: Loop, /, *, pilot: Pilot = None, extra_samples: Literal["nested", "independent"] = "nested") -> Plan:
    """Estimate statistics by approximate control variates, in which each cheap model corrects the target itself.

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, about 2% of the work.
        extra_samples: Whether the cheap models share their further samples (ACV-MF) or not (ACV-IS).
    """
    return plan_from_pilot(loop, {"acv": partial(acv_scheme, independent=extra_samples == "independent")}, pilot)


@estimator
def mlblue(loop: Loop, /, *, pilot: Pilot = None) -> Plan:
    """Estimate statistics by the best linear unbiased estimator over all groups of fidelities.

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, about 2% of the work.
    """
    return plan_from_pilot(loop, {"mlblue": blue_scheme}, pilot)


@estimator
def auto(loop: Loop, /, *, pilot: Pilot = None) -> Plan:
    """Choose the estimator, the fidelities and their weights, and say what was chosen. It targets the last fidelity.

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, about 2% of the work.
    """
    fidelities = loop.ensemble.fidelities
    if pilot is None and loop.tracker.effort and refinements(fidelities) == len(fidelities) >= FEWEST_REFINEMENTS:
        # The control variate takes most of what better weights could, and here the pilot's rows are not lost.
        plan = Levels(fidelities, len(fidelities), None, drop=True)
        plan.chosen = "mlmc"
        plan.notes.append("Chose mlmc, because the fidelities refine one model.")
        return plan
    return plan_from_pilot(loop, {"mfmc": mfmc_scheme, "mlblue": blue_scheme}, pilot)
