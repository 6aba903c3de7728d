"""Locally adaptive sparse grids: hat functions on the unit cube, refined only where a kink or a front needs it.

A hat in one variable is numbered as in a binary heap: 1 is the constant, and h has the children 2h and 2h + 1. Those
next to an end go on rising towards it, so that no point lies on the boundary, where an input may be infinite.
"""

from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.kinds import storable
from neptune_uq.surrogates.grid_refinement import round_of
from neptune_uq.surrogates.training import restored
from neptune_uq.surrogates.validation import ValidatedSurrogate

# A jump would be refined for ever. This stops it at 6e-8 of an input's range.
DEEPEST = 24
# 16 MB for the table of hats at a block of points.
NUMBERS_AT_ONCE = 2**21


def _widths(hats: IntArray) -> Array:
    return 0.5 ** np.frexp(hats)[1]


def centres(hats: IntArray) -> Array:
    return (2 * hats + 1) * _widths(hats) - 1


def hat_sum(hats: IntArray, surpluses: Array, u: Array) -> Array:
    """Return the interpolant, (rows, entries), at points in the unit cube."""
    found, step = np.empty((len(u), surpluses.shape[1])), max(NUMBERS_AT_ONCE // len(hats), 16)
    for start in range(0, len(u), step):
        products = np.ones((len(hats), len(u[start : start + step])))
        for column, at in zip(hats.T, u[start : start + step].T):
            active = np.flatnonzero(column > 1)
            distinct, which = np.unique(column[active], return_inverse=True)
            centre, width = centres(distinct)[:, None], _widths(distinct)[:, None]
            offset = (at - centre) / width
            distance = np.where(centre == width, offset, np.where(centre == 1 - width, -offset, np.abs(offset)))
            products[active] *= np.maximum(1 - distance, 0)[which]
        found[start : start + step] = products.T @ surpluses
    return found


@storable("piecewise_linear")
@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class PiecewiseLinear(ValidatedSurrogate):
    hats: IntArray = field(repr=False)
    surpluses: Mapping[str, Array] = field(repr=False)

    def _predict(self, x: Array) -> dict[str, Array]:
        u = self.inputs.to_unit(x)
        return {
            name: restored(hat_sum(self.hats, surpluses, u), np.shape(self.outputs[name].mean), name in self.logged)
            for name, surpluses in self.surpluses.items()
        }


def refine_locally(
    run: Callable[[Array], dict[str, Array]], dimension: int, most: int, rtol: float, batch: int | None
) -> tuple[IntArray, dict[str, Array], float]:
    """Return the hats, each output's surpluses, and the error that is thought to remain, over the spread."""
    root = (1,) * dimension
    known: dict[tuple[int, ...], None] = {}
    new = [root, *_children(root)]
    # A function that is zero along the axes would otherwise look finished.
    new += [child for hat in new[1:] for child in _children(hat)] if 2 * (dimension + 1) ** 2 <= most else []
    hats, refined, error = np.zeros((0, dimension), np.int64), np.zeros(0, bool), np.inf
    surpluses: dict[str, Array] = {}
    while len(added := _next_round(new, known, batch)[: most - len(known)]):
        known |= dict.fromkeys(map(tuple, added.tolist()))
        values, depths = run(centres(added)), np.frexp(added)[1].sum(axis=1)
        for depth in np.unique(depths):
            rows = depths == depth
            for name, y in values.items():
                so_far = hat_sum(hats, surpluses[name], centres(added[rows])) if len(hats) else 0
                surpluses[name] = np.concatenate([surpluses.get(name, y[:0]), np.nan_to_num(y[rows] - so_far)])
            hats = np.concatenate([hats, added[rows]])
        refined = np.pad(refined, (0, len(added))) | (_widths(hats).min(axis=1) < 0.5**DEEPEST)
        refined[0] = True
        if batch:
            # A round may have gone several levels down, or have been cut short.
            refined[~refined] = [all(c in known for c in _children(tuple(hat))) for hat in hats[~refined].tolist()]
        volumes = np.where(hats > 1, _widths(hats), 1).prod(axis=1)
        squares = [np.square(s[1:]).sum(axis=1) * volumes[1:] for s in surpluses.values()]
        gains = np.r_[0, np.max([square / (square.sum() or 1) for square in squares], axis=0)] * ~refined
        if (error := float(np.sqrt(gains.sum()))) <= rtol:
            break
        new = []
        for row in np.argsort(-gains, kind="stable")[: np.count_nonzero(gains)]:
            refined[row] = not batch
            new += [child for child in _children(tuple(hats[row].tolist())) if child not in known]
            if len(new) >= round_of(len(hats), batch):
                break
    return hats, surpluses, error


def _next_round(new: list[tuple[int, ...]], known: Mapping[tuple[int, ...], None], batch: int | None) -> IntArray:
    """Return the hats to run. To make whole batches, their own children are added, or the last few are left out."""
    if not batch:
        return _with_ancestors(new, known)
    hats = dict.fromkeys(hat for hat in new if hat not in known)
    queue = deque(hats)
    while queue and len(hats) < batch:
        children = [child for child in _children(queue.popleft()) if max(child) < 2**DEEPEST and child not in hats]
        hats |= dict.fromkeys(child for child in children if child not in known)
        queue += children
    return _with_ancestors(list(hats), known)[: round_of(len(known), batch)]


def _children(hat: tuple[int, ...]) -> list[tuple[int, ...]]:
    return [(*hat[:k], 2 * own + side, *hat[k + 1 :]) for k, own in enumerate(hat) for side in (0, 1)]


def _with_ancestors(hats: list[tuple[int, ...]], known: Mapping[tuple[int, ...], None]) -> IntArray:
    """Return the new hats, each after every parent that it lacks: a surplus is measured from those."""
    found: dict[tuple[int, ...], None] = {}

    def visit(hat: tuple[int, ...]) -> None:
        if hat not in known and hat not in found:
            for k, own in enumerate(hat):
                if own > 1:
                    visit((*hat[:k], own // 2, *hat[k + 1 :]))
            found[hat] = None

    for hat in hats:
        visit(hat)
    return np.array(list(found), np.int64)
