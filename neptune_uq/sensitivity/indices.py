"""Sobol indices as a result, and what a surrogate's error does to their intervals."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.display import Table
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.sensitivity.ranking import ByInput, Intervals, Ranked
from neptune_uq.sensitivity.screening import TotalEffectRanking

# What a table shows. results.json holds every digit and every pair.
DECIMALS = 4
MOST_PAIRS = 10
SMALLEST_PAIR = 0.005


@dataclass(frozen=True, kw_only=True)
class SobolIndices(Ranked):
    """Shares of one output's variance: from each input alone, with all its interactions, and from each pair.

    `second_order[a][b]` is the share of the interaction of a and b, without their first-order shares.
    """

    ranked_by: ClassVar[str] = "total"
    first_order: ByInput
    total: ByInput
    first_order_interval: Intervals
    total_interval: Intervals
    second_order: Mapping[str, ByInput] | None = None
    second_order_interval: Mapping[str, Intervals] | None = None
    variance: Any


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class SobolResult(TotalEffectRanking):
    """The SobolIndices of each output. `route` says how they were found."""

    title: ClassVar[str] = "Sobol indices"
    headings: ClassVar[Mapping[str, str]] = {"total": "total index", "first_order": "first-order index"}
    drawn: ClassVar[tuple[str, ...]] = ("total", "first_order")
    route: str

    def tables(self) -> list[Table]:
        pairs = [self._pairs(name, output.whole) for name, output in self.outputs.items()]
        return super().tables() + [table for table in pairs if table.rows]

    def _cell(self, value: Any) -> Any:
        return rounded_share(value)

    def _pairs(self, name: str, output: SobolIndices) -> Table:
        values, intervals, order = output.second_order or {}, output.second_order_interval or {}, output.ranking
        pairs = [
            (a, b) for k, a in enumerate(order) for b in order[k + 1 :] if values and values[a][b] >= SMALLEST_PAIR
        ]
        pairs.sort(key=lambda pair: -values[pair[0]][pair[1]])
        rows = [[f"{a} and {b}", self._cell(values[a][b]), self._cell(intervals[a][b])] for a, b in pairs[:MOST_PAIRS]]
        columns = ["inputs", "second-order index", "95% interval"]
        return Table(f"Largest interactions in {self.subject(name)}", columns, rows)


def rounded_share(value: Any) -> Any:
    """Return a share, or an interval of one, as a table shows it: 1e-17 would only distract."""
    if not np.isfinite(value).all():
        return None
    return tuple(round(end, DECIMALS) for end in value) if isinstance(value, tuple) else round(value, DECIMALS)


def allowing_for(error: float | Array | None, shares: Bracketed) -> Bracketed:
    """Return a surrogate's shares of variance, with intervals that hold for any model within `error` of it.

    A share is the squared sine of the angle between the output and a subspace, and a relative error e turns the output
    by at most arcsin(e). Held-out runs narrow that where they can: corrected.py and other_fits.py.
    """
    value, low, high = shares.clipped()
    if error is None or not np.any(error):
        return Bracketed(value, low, high)
    turn = np.arcsin(np.fmin(error, 1))
    angles = np.arcsin(np.sqrt(low)) - turn, np.arcsin(np.sqrt(high)) + turn
    return Bracketed(value, *(np.sin(np.clip(angle, 0, math.pi / 2)) ** 2 for angle in angles))
