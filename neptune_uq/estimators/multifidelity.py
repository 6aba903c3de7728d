"""Estimators that weigh cheap fidelities by their covariance with the last, which is their target."""

from dataclasses import replace
from functools import partial
from typing import Annotated, Literal, TypeAlias

from annotated_types import Ge

from neptune_uq.estimators.convergence import refinements
from neptune_uq.estimators.declaration import estimator
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.loop import Strategy
from neptune_uq.estimators.mlmc import levels
from neptune_uq.estimators.pilot import from_a_pilot
from neptune_uq.estimators.schemes import acv_scheme, blue_scheme, mfmc_scheme
from neptune_uq.sampling.ensemble import Ensemble

Pilot: TypeAlias = Annotated[int, Ge(4)] | None


@estimator
def mfmc(ensemble: Ensemble, goal: Goal, /, *, pilot: Pilot = None) -> Strategy:
    """Estimate statistics by multifidelity Monte Carlo, with the cheap models that pay as nested control variates.

    >>> def solve(x, bend):
    ...     return {"y": np.exp(x["a"]) + bend * x["a"] ** 2}
    >>> model = uq.Model(solve, vectorized=True, fidelities=[{"bend": 0.5, "cost": 1}, {"bend": 0, "cost": 50}])
    >>> found = uq.mfmc(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=1))), budget=3000)
    >>> round(found["y"].mean, 2), round(np.e - 1, 2)
    (1.72, 1.72)

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, 10 and 2 for each
            fidelity; with no surrogate, up to 2% of the work.
    """
    return from_a_pilot(ensemble, goal, {"mfmc": mfmc_scheme}, pilot)


@estimator
def acv(
    ensemble: Ensemble,
    goal: Goal,
    /,
    *,
    pilot: Pilot = None,
    extra_samples: Literal["nested", "independent"] = "nested",
) -> Strategy:
    """Estimate statistics by approximate control variates, in which each cheap model corrects the target itself.

    >>> def solve(x, bend):
    ...     return {"y": np.exp(x["a"]) + bend * x["a"] ** 2}
    >>> model = uq.Model(solve, vectorized=True, fidelities=[{"bend": 0.5, "cost": 1}, {"bend": 0, "cost": 50}])
    >>> found = uq.acv(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=1))), budget=3000)
    >>> round(found["y"].mean, 2), round(np.e - 1, 2)
    (1.72, 1.72)

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, 10 and 2 for each
            fidelity; with no surrogate, up to 2% of the work.
        extra_samples: Whether the cheap models share their further samples (ACV-MF) or not (ACV-IS).
    """
    return from_a_pilot(ensemble, goal, {"acv": partial(acv_scheme, independent=extra_samples == "independent")}, pilot)


@estimator
def mlblue(ensemble: Ensemble, goal: Goal, /, *, pilot: Pilot = None) -> Strategy:
    """Estimate statistics by the best linear unbiased estimator over all groups of fidelities.

    >>> def solve(x, bend):
    ...     return {"y": np.exp(x["a"]) + bend * x["a"] ** 2}
    >>> model = uq.Model(solve, vectorized=True, fidelities=[{"bend": 0.5, "cost": 1}, {"bend": 0, "cost": 50}])
    >>> found = uq.mlblue(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=1))), budget=3000)
    >>> round(found["y"].mean, 2), round(np.e - 1, 2)
    (1.72, 1.72)

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, 10 and 2 for each
            fidelity; with no surrogate, up to 2% of the work.
    """
    return from_a_pilot(ensemble, goal, {"mlblue": blue_scheme}, pilot)


@estimator
def auto(ensemble: Ensemble, goal: Goal, /, *, pilot: Pilot = None) -> Strategy:
    """Choose the estimator, the fidelities and their weights, and say what was chosen. It targets the last fidelity.

    >>> def solve(x, bend):
    ...     return {"y": np.exp(x["a"]) + bend * x["a"] ** 2}
    >>> model = uq.Model(solve, vectorized=True, fidelities=[{"bend": 0.5, "cost": 1}, {"bend": 0, "cost": 50}])
    >>> found = uq.auto(uq.Ensemble(model, uq.Inputs(a=uq.Uniform(low=0, high=1))), budget=3000)
    >>> round(found["y"].mean, 2), round(np.e - 1, 2)
    (1.72, 1.72)

    Args:
        pilot: The samples of every fidelity from which to choose the weights. By default, 10 and 2 for each
            fidelity; with no surrogate, up to 2% of the work.
    """
    fidelities = ensemble.fidelities
    if pilot is None and goal.control_variate and refinements(fidelities, None) == len(fidelities):
        # The surrogate takes most of what better weights could, and the finest level needs fewer runs than a pilot.
        plan, revise = levels(fidelities, refined=0, least=len(fidelities), drop=True)
        note = "Chose mlmc, because the fidelities refine one model."
        return Strategy(replace(plan, chosen="mlmc", notes=(note,)), revise)
    return from_a_pilot(ensemble, goal, {"mfmc": mfmc_scheme, "mlblue": blue_scheme}, pilot)
