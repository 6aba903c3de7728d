"""Polynomial interpolation on any downward-closed set of nodes: tensor, Smolyak and adaptive grids alike.

A point is a row of node numbers, one for each rule. Values become coefficients by triangular transforms along one axis
at a time, and the same rows of numbers are then the degrees of the polynomials.
"""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.distributions import Distribution
from neptune_uq.core.errors import StudyError, located
from neptune_uq.numerics.basis import Basis
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.grid_rules import Rule, rule_for
from neptune_uq.numerics.index_sets import degree_set, index_keys, merged

# A grid is refused before it fills the memory: its coordinates alone may take 800 MB.
MAX_POINTS = 5_000_000
MAX_ENTRIES = 100_000_000


def rules_of(basis: Basis, name: str, level: int | None) -> list[Rule]:
    rules: list[Rule] = []
    for input_name, where in basis.inputs.slices.items():
        distribution: Distribution = basis.inputs.uncertain[input_name]
        with located(f"inputs.{input_name}"):
            rules += [rule_for(basis.columns[where.start], distribution, name, level)] * (where.stop - where.start)
    return rules


def require_buildable(points: int, dimension: int) -> None:
    if points > (most := min(MAX_POINTS, MAX_ENTRIES // dimension)):
        shown = f"{points:,}" if points < 1e15 else f"about 1e{len(str(points)) - 1}"
        raise StudyError(
            f"this grid has {shown} points, and the limit in {dimension} inputs is {most:,}. "
            'Lower its level, or use grid = "adaptive".'
        )


def smolyak_size(rules: Sequence[Rule], level: int, interactions: int | None = None) -> int:
    """Return the number of points without building them."""
    ways = np.zeros((level + 1, min(interactions or level, level) + 1), object)
    ways[0, 0] = 1
    for rule in rules:
        before = ways.copy()
        for own, new in enumerate(np.diff(rule.sizes[: level + 1]).tolist(), 1):
            ways[own:, 1:] += new * before[:-own, :-1]
    return int(ways.sum())


def smolyak_nodes(rules: Sequence[Rule], level: int, interactions: int | None = None) -> IntArray:
    require_buildable(smolyak_size(rules, level, interactions), len(rules))
    return nodes_of(rules, degree_set([len(rule.sizes) - 1 for rule in rules], level, 1.0, interactions))[0]


def tensor_nodes(rules: Sequence[Rule]) -> IntArray:
    sizes = [rule.sizes[-1] for rule in rules]
    require_buildable(math.prod(sizes), len(rules))
    return _blocks(np.zeros((1, len(rules)), np.int16), np.array([sizes]))[0]


def nodes_of(rules: Sequence[Rule], levels: IntArray) -> tuple[IntArray, IntArray]:
    """Return the points that each row of levels adds to a grid, and the row that each belongs to."""
    edges = [np.array([0, *rule.sizes], np.int16) for rule in rules]
    starts, stops = (np.column_stack([e[column + k] for e, column in zip(edges, levels.T)]) for k in (0, 1))
    return _blocks(starts, stops - starts)


def _blocks(starts: IntArray, widths: IntArray) -> tuple[IntArray, IntArray]:
    counts = widths.prod(axis=1, dtype=np.int64)
    owners = np.repeat(np.arange(len(starts)), counts)
    rest, nodes = (np.arange(len(owners)) - (counts.cumsum() - counts)[owners]).astype(np.int32), starts[owners]
    for axis in np.flatnonzero((widths > 1).any(axis=0)):
        rest, place = np.divmod(rest, widths[owners, axis].astype(np.int32))
        nodes[:, axis] += place.astype(nodes.dtype)
    return nodes, owners


class NestedGrid:
    """Any rule after those of the basis's columns is that of the fidelities."""

    def __init__(self, basis: Basis, rules: Sequence[Rule], nodes: IntArray) -> None:
        self.basis, self.rules, self.nodes = basis, rules, nodes

    def points(self) -> Array:
        """Return the inputs at each point."""
        t = np.column_stack([rule.nodes[at] for rule, at in zip(self.rules[: self.basis.dimension], self.nodes.T)])
        x = self.basis.points(t)
        for name, distribution in self.basis.inputs.uncertain.items():
            where = self.basis.inputs.slices[name]
            if self.basis.columns[where.start].discrete:
                atoms = distribution.atoms()[0]
                x[:, where] = atoms[np.searchsorted((atoms[1:] + atoms[:-1]) / 2, x[:, where])]
        return x

    def surpluses(self, y: Array) -> Array:
        """Return what each point adds to (points, entries) values. A failed one, NaN, is made to add nothing."""
        failed = ~np.isfinite(y).all(axis=1)
        # About the first value, so that a constant leaves exact zeros.
        offset = y[failed.argmin()]
        y = np.where(failed[:, None], 0, y - offset)
        found = self._transformed(y, "to_surpluses")
        depths = self.nodes.sum(axis=1)
        for depth in np.unique(depths[failed]):
            at = np.flatnonzero(failed & (depths == depth))
            own = np.prod([rule.to_surpluses.diagonal()[n] for rule, n in zip(self.rules, self.nodes[at].T)], axis=0)
            y[at] -= found[at] / own[:, None]
            found = self._transformed(y, "to_surpluses")
        found[0] += offset
        return found

    def expansion(self, surpluses: Array) -> Expansion:
        coefficients = self._transformed(surpluses, "to_chaos")
        if len(self.rules) == self.basis.dimension:
            return Expansion(self.basis, self.nodes, coefficients)
        indices, (places,) = merged([self.nodes[:, :-1]])
        total = np.zeros((len(indices), coefficients.shape[1]))
        np.add.at(total, places, coefficients)
        return Expansion(self.basis, indices, total)

    def _transformed(self, values: Array, matrix: str) -> Array:
        values = values.copy()
        for rule, lines in zip(self.rules, self._lines):
            for rows in lines:
                block = getattr(rule, matrix)[: len(rows), : len(rows)]
                values[rows] = (block @ values[rows].reshape(len(rows), -1)).reshape(*rows.shape, -1)
        return values

    @cached_property
    def _lines(self) -> list[list[IntArray]]:
        """For each axis, the rows of the lines of points along it: a (length, lines) array for each length over 1."""
        keys, units = index_keys(self.nodes), index_keys(np.eye(len(self.rules), dtype=np.int16))
        order = keys.argsort()
        in_order, found = keys[order], []
        for axis, unit in enumerate(units):
            rows = np.flatnonzero(self.nodes[:, axis])
            along = self.nodes[rows, axis].astype(np.int64)
            feet, line, extra = np.unique(keys[rows] - along * unit, return_inverse=True, return_counts=True)
            table = np.zeros((along.max(initial=0) + 1, len(feet)), np.int64)
            table[0], table[along, line] = order[in_order.searchsorted(feet)], rows
            found.append([table[: count + 1, extra == count] for count in np.unique(extra)])
        return found
