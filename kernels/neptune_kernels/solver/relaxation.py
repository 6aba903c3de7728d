"""Exact solves along single field lines: the multigrid's smoother, and the whole linear solver of the onion-skin."""

from neptune_kernels.jit.blocks import Block, Quad, first_column, get, inverse, put, quad
from neptune_kernels.jit.compiler import inlined, kernel
from neptune_kernels.plasma.lines import DOWNSTREAM, NO_LINK, SELF, UPSTREAM, Lines, Stencil
from neptune_kernels.plasma.units import DENSITY, Array, IntArray


@inlined
def skew_block(entry: float) -> Block:
    return first_column(quad(0.0, entry, 0.0, 0.0))


@inlined
def own_blocks(lines: Lines, jacobian: Stencil, line: int, i: int) -> tuple[Block, Block]:
    """Return a cell's whole derivatives by itself and by the next cell downstream, cross-field fluxes included."""
    own, skew = get(jacobian.along, (line, i, SELF)), 0.0
    for side in range(4):
        half = lines.halves[line, side]
        if half != NO_LINK:
            own -= get(jacobian.across, (half ^ 1, i))
            skew -= jacobian.skew[half ^ 1, i]
    return own, get(jacobian.along, (line, i, DOWNSTREAM)) + skew_block(skew)


@inlined
def less_neighbours(lines: Lines, jacobian: Stencil, right: Array, x: Array, line: int, i: int) -> Quad:
    """Return a cell's right-hand side minus the terms in other lines' unknowns."""
    total, skew, downstream = get(right, (line, i)), 0.0, min(i + 1, x.shape[1] - 1)
    for side in range(4):
        half = lines.halves[line, side]
        if half != NO_LINK:
            neighbour = lines.ends[half ^ 1]
            total -= get(jacobian.across, (half, i)) @ get(x, (neighbour, i))
            skew += jacobian.skew[half, i] * x[neighbour, downstream, DENSITY]
    return total - quad(0.0, skew, 0.0, 0.0)


@kernel
def factor_lines(lines: Lines, jacobian: Stencil, factors: Array) -> None:
    """Factor each line's block-tridiagonal matrix, dividing each row by its pivot.

    Elimination cancels seven digits near the target, so it runs in double precision. Its result can be kept in single.
    """
    for line in lines.order:
        downstream = skew_block(0.0)
        for i in range(lines.first[line], factors.shape[1]):
            upstream = get(jacobian.along, (line, i, UPSTREAM))
            own, following = own_blocks(lines, jacobian, line, i)
            pivot = inverse(own - upstream @ downstream)
            downstream = pivot @ following
            put(factors, (line, i, UPSTREAM), pivot @ upstream)
            put(factors, (line, i, SELF), pivot)
            put(factors, (line, i, DOWNSTREAM), downstream)


@kernel
def relax(
    chosen: IntArray, lines: Lines, jacobian: Stencil, factors: Array, right: Array, x: Array, met: Array
) -> None:
    """Solve each chosen line with its neighbours held fixed. `met` keeps the right-hand side that the line met."""
    last = x.shape[1] - 1
    for line in chosen:
        value = quad(0.0, 0.0, 0.0, 0.0)
        for i in range(lines.first[line], last + 1):
            demand = less_neighbours(lines, jacobian, right, x, line, i)
            put(met, (line, i), demand)
            value = get(factors, (line, i, SELF)) @ demand - get(factors, (line, i, UPSTREAM)) @ value
            put(x, (line, i), value)
        for i in range(last - 1, lines.first[line] - 1, -1):
            value = get(x, (line, i)) - get(factors, (line, i, DOWNSTREAM)) @ value
            put(x, (line, i), value)
