"""Coarser levels for the multigrid, made by merging neighbouring field lines.

Nothing is coarsened along the field, where the flow, the fronts and the staggering are. What is left is diffusion
across it, for which coarsening is safe.
"""

from collections.abc import Collection
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from neptune_kernels.jit.blocks import add, get, put, quad
from neptune_kernels.jit.compiler import kernel
from neptune_kernels.plasma.grid import centres
from neptune_kernels.plasma.lines import NO_LINK, Layout, Lines, Section, Stencil
from neptune_kernels.plasma.units import PERIOD, Array, IntArray
from neptune_kernels.solver.relaxation import less_neighbours

# Radial and binormal coupling are equal at dy = dr for the plasma, and at dy = 4 dr for the atoms.
BALANCED_ASPECT = 2.0


def coarser_section(section: Section, r_cuts: Collection[int] = (), y_cuts: Collection[int] = ()) -> Section:
    """Merge lines in pairs, never across the separatrix or the given faces.

    Line relaxation smooths the error only towards the nearest lines, so in 3-D the narrow lines merge first, and planes
    once the lines have caught up with their spacing.
    """
    r_faces, y_faces = np.array(section.r_faces), np.array(section.y_faces)
    widest = np.inf if section.ny == 1 else PERIOD / section.ny / BALANCED_ASPECT
    merged = _pair_up(r_faces, 1.5 * widest, {section.private, *r_cuts})
    if len(merged) > 0.85 * len(r_faces):
        merged = _pair_up(r_faces, 3 * widest, {section.private, *r_cuts})
        y_faces = _pair_up(y_faces, np.inf, y_cuts)
    private = int(np.searchsorted(merged, r_faces[section.private]))
    return replace(section, private=private, r_faces=tuple(merged), y_faces=tuple(y_faces))


def _pair_up(faces: Array, widest: float, kept: Collection[int]) -> Array:
    chosen = [0]
    while (face := chosen[-1]) < len(faces) - 1:
        merges = face + 2 < len(faces) and face + 1 not in kept and faces[face + 2] - faces[face] <= widest
        chosen.append(face + 1 + merges)
    return faces[chosen]


class Transfer(NamedTuple):
    parent: IntArray  # [line]
    parent_half: IntArray  # [half]: NO_LINK inside a merged line, or where another rank owns the line
    closeness: Array  # [half]: the link's length over that of its parent
    lean: Array  # [half]: how far along the parent link the line's centre lies


def transfer_between(fine: Layout, coarse: Layout) -> Transfer:
    r, y = (centres(np.array(faces)) for faces in (fine.section.r_faces, fine.section.y_faces))
    radius = np.searchsorted(coarse.section.r_faces, r)[fine.radius] - 1
    plane = np.searchsorted(coarse.section.y_faces, y)[fine.plane] - 1
    owned = np.full((coarse.section.ny, coarse.section.nr), NO_LINK)
    owned[coarse.plane[coarse.lines.order], coarse.radius[coarse.lines.order]] = coarse.lines.order
    parent = owned[plane, radius]

    # A line has at most one half in each direction: inwards, outwards, and either way in y.
    def directions(layout: Layout) -> IntArray:
        return (2 * layout.is_radial[:, None] + np.arange(2)).ravel()

    by_direction = np.full((coarse.count, 4), NO_LINK)
    by_direction[coarse.lines.ends, directions(coarse)] = np.arange(len(coarse.lines.ends))
    line, neighbour = fine.lines.ends, fine.pairs[:, ::-1].ravel()
    leaves = (radius[line] != radius[neighbour]) | (plane[line] != plane[neighbour])
    parent_half = np.where(leaves & fine.lines.owned[line], by_direction[parent[line], directions(fine)], NO_LINK)

    parent_length = coarse.distances[parent_half // 2]
    r_offset = r[fine.radius] - centres(np.array(coarse.section.r_faces))[radius]
    y_offset = y[fine.plane] - centres(np.array(coarse.section.y_faces))[plane]
    offset = np.where(fine.is_radial.repeat(2), r_offset[line], y_offset[line])
    lean = np.where(parent_half == NO_LINK, 0.0, np.abs(offset) / parent_length)
    return Transfer(parent, parent_half, fine.distances.repeat(2) / parent_length, lean)


@kernel
def coarsen(lines: Lines, transfer: Transfer, fine: Stencil, coarse: Stencil, distributed: bool) -> None:
    """Add a fine Jacobian to its coarse one, which starts as zero.

    The terms along the field add up. So do the fluxes through a coarse face, except that their diffusive part, which
    the two halves share, falls with the distance between the centres.
    """
    ns = fine.along.shape[1]
    for line in lines.order:
        for i in range(lines.first[line], ns):
            for place in range(3):
                add(coarse.along, (transfer.parent[line], i, place), get(fine.along, (line, i, place)))
    for half in range(len(lines.ends)):
        parent = transfer.parent_half[half]
        if parent == NO_LINK and distributed and transfer.parent_half[half ^ 1] != NO_LINK:
            parent = transfer.parent_half[half ^ 1] ^ 1
        if parent == NO_LINK:
            continue
        loss = (1 - transfer.closeness[half]) / 2
        for i in range(max(lines.first[lines.ends[half]], lines.first[lines.ends[half ^ 1]]), ns):
            own, opposite = get(fine.across, (half, i)), get(fine.across, (half ^ 1, i))
            add(coarse.across, (parent, i), own - loss * (own + opposite))
            coarse.skew[parent, i] += fine.skew[half, i] - loss * (fine.skew[half, i] + fine.skew[half ^ 1, i])


@kernel
def restrict(
    chosen: IntArray,
    lines: Lines,
    jacobian: Stencil,
    parent: IntArray,
    right: Array,
    x: Array,
    met: Array,
    coarse: Array,
) -> None:
    """Sum the residuals of the chosen lines, which come only from neighbours that moved since they were relaxed."""
    for line in range(coarse.shape[0]):
        for i in range(coarse.shape[1]):
            put(coarse, (line, i), quad(0.0, 0.0, 0.0, 0.0))
    for line in chosen:
        for i in range(lines.first[line], x.shape[1]):
            add(coarse, (parent[line], i), less_neighbours(lines, jacobian, right, x, line, i) - get(met, (line, i)))


@kernel
def correct(chosen: IntArray, lines: Lines, coarse_lines: Lines, transfer: Transfer, coarse: Array, x: Array) -> None:
    """Add the coarse correction, interpolated linearly, to the chosen lines."""
    for line in chosen:
        parent = transfer.parent[line]
        for i in range(lines.first[line], x.shape[1]):
            add(x, (line, i), get(coarse, (parent, i)))
        for side in range(4):
            half = lines.halves[line, side]
            if half != NO_LINK and transfer.lean[half] > 0:
                beyond = coarse_lines.ends[transfer.parent_half[half] ^ 1]
                for i in range(max(lines.first[line], coarse_lines.first[beyond]), x.shape[1]):
                    add(x, (line, i), transfer.lean[half] * (get(coarse, (beyond, i)) - get(coarse, (parent, i))))
