"""Every quantity that an estimator follows, and how each stands against its tolerance."""

import math
from dataclasses import replace
from functools import partial

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Estimates
from neptune_uq.core.errors import StudyError
from neptune_uq.estimators.control import Effort
from neptune_uq.estimators.goal import Goal
from neptune_uq.estimators.law import Law
from neptune_uq.estimators.plan import Plan
from neptune_uq.estimators.quantity import Quantity
from neptune_uq.estimators.scores import Variance
from neptune_uq.estimators.statistics import MEAN, STD
from neptune_uq.estimators.terms import Term

# A value smaller than this share of one sample's standard deviation counts as zero, which has no relative error.
ZERO = 0.01
# The shares of the work that a term needs before a surrogate, and then a network, is worth fitting to it.
FITTED_SHARE = 0.02
NETWORK_SHARE = 0.25


class Tracker:
    """`quantities` holds each output's mean, then its standard deviation, then what else was asked for."""

    def __init__(self, goal: Goal, effort: Effort | None) -> None:
        self.goal, self.effort = goal, effort
        self.quantities: dict[str, list[Quantity]] = {}
        self.laws: dict[str, Law] = {}
        self.notes: list[str] = []

    @property
    def drivers(self) -> list[Quantity]:
        return [quantity for group in self.quantities.values() for quantity in group if quantity.drives]

    def outputs_of(self, terms: list[Term]) -> list[str]:
        """Return the outputs to estimate, which every fidelity must have."""
        names = [name for name in terms[-1].output_names if all(name in term.output_names for term in terms)]
        return self.goal.chosen(names)

    def update(self, plan: Plan) -> None:
        """Estimate what was asked for, and what that rests on, from the rows now held."""
        for term in (*plan.terms, *plan.probes):
            if term.count - term.failed < 2:
                usable = f"{term.count - term.failed} of {term.count} samples at {term.label} can be used"
                raise StudyError(f"{usable}, and an interval needs at least 2.")
        if not self.quantities:
            self.quantities = {name: self._quantities_of(name, plan.terms[0]) for name in self.outputs_of(plan.terms)}
        for name, quantities in self.quantities.items():
            parts, probes = ([term.part(name) for term in terms] for terms in (plan.terms, plan.probes))
            self.laws[name] = Law(parts, probes=probes)
            for quantity in quantities:
                if quantity.statistic is not STD or self._needs_std(name):
                    self._update(quantity, plan)

    def finish(self, plan: Plan) -> None:
        """Estimate the standard deviations that nobody asked for, without the cost of a control variate."""
        for name, quantities in self.quantities.items():
            if not self._needs_std(name):
                self._update(quantities[1], plan, fit=False)

    def tolerance(self, quantity: Quantity) -> float:
        return self.goal.tolerance(quantity.output, quantity.size)

    def is_met(self, quantity: Quantity) -> bool:
        return bool(quantity.error.max() <= self.tolerance(quantity))

    def is_zero(self, quantity: Quantity) -> bool:
        """Whether a relative tolerance has been asked of a value that is known to be as good as zero."""
        if self.is_met(quantity) or self.tolerance(quantity) > (self.goal.rtol or 0) * quantity.size:
            return False
        if not quantity.spread and not quantity.size:
            # Nothing but zeros so far. Look on for a rare event, unless other quantities are there to be served.
            return any(other.spread for other in self.drivers) or bool(quantity.sampling_error.max() < ZERO**2)
        return bool(max(quantity.size, quantity.sampling_error.max()) <= ZERO * quantity.spread)

    def estimates(self) -> Estimates:
        return {q.label: (float(q.value[_largest(q.value)]), float(q.error[_largest(q.value)])) for q in self.drivers}

    def _quantities_of(self, name: str, term: Term) -> list[Quantity]:
        asked = self.goal.statistics_of(name)
        if math.prod(term.shape_of(name)) > 1 and any(statistic.curve for statistic in asked):
            self.notes.append(f'"{name}" is a field, so it has no cdf or density. Quantiles give bands for a field.')
            asked = [statistic for statistic in asked if not statistic.curve] or [MEAN]
        return [Quantity(name, statistic, statistic in asked) for statistic in dict.fromkeys([MEAN, STD, *asked])]

    def _needs_std(self, name: str) -> bool:
        return any(q.drives and issubclass(q.statistic.kind, Variance) for q in self.quantities[name])

    def _update(self, quantity: Quantity, plan: Plan, fit: bool = True) -> None:
        effort = partial(self._effort, quantity) if fit else lambda share: None
        quantity.update(plan.terms, plan.probes, self.laws[quantity.output], effort)
        quantity.set_bias(*plan.bias(quantity))
        # Other quantities will bring more samples than this one needs, so a better fit would be wasted on it.
        quantity.settled = quantity.drives and self.goal.has_tolerance and self.is_met(quantity)

    def _effort(self, quantity: Quantity, share: float) -> Effort | None:
        if self.effort is None or share < FITTED_SHARE:
            return None
        return replace(self.effort, network=self.effort.network and quantity.drives and share >= NETWORK_SHARE)


def _largest(values: Array) -> int:
    return int(np.abs(values).argmax())
