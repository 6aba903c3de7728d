"""A plan is all that tells one estimator from another: its terms, its bias, and how it adapts."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.convergence import remaining_bias
from neptune_uq.estimators.quantity import Quantity
from neptune_uq.estimators.terms import Term

if TYPE_CHECKING:
    from neptune_uq.estimators.loop import Loop

LIMIT = "the fine-grid limit"


class Plan:
    """A sum of terms, cheapest first, and what it estimates: a fidelity, or the LIMIT of a ladder.

    `probes` are measured but not summed. `notes` say what was chosen, and `chosen` names the estimator. The
    `ladder` holds differences between successive levels, if there are any: rates and the bias are read from them.
    """

    def __init__(self, terms: Sequence[Term], target: str, notes: Sequence[str] = (), chosen: str = "") -> None:
        self.terms, self.target, self.notes, self.chosen = list(terms), target, list(notes), chosen
        self.ladder: list[Term] = []
        self.probes: list[Term] = []

    def bias(self, quantity: Quantity) -> tuple[Array | float, Array | float]:
        """Return the bias of a quantity's mean score, and the part of it that is more than noise."""
        if self.target != LIMIT:
            return 0.0, 0.0
        return remaining_bias([quantity.tallies[term] for term in self.ladder], quantity.summed)

    def revise(self, loop: "Loop") -> bool:
        """Change the terms or probes in the light of the rows so far, and return whether anything changed."""
        return False
