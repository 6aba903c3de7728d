"""What the correction of a blend's indices needs of the blend itself. None of it takes a run of the model.

A polynomial that follows the blend is a control variate for all of it, since its own answers are exact. So only what
the polynomial misses is sampled, and a blend that is a polynomial has no sampling error.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import pairwise, product
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray
from neptune_uq.designs.sequences import Sobol
from neptune_uq.designs.tails import SURROGATE_REACH, weights_of, widened
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.expansion import Expansion
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.redraws import Redraws
from neptune_uq.sensitivity.sets import PREDICTION_WORK, SEQUENCE_BLOCKS
from neptune_uq.surrogates.automatic import Blend, HeldOutPoints
from neptune_uq.surrogates.blend import Map
from neptune_uq.surrogates.hierarchy import Hierarchy
from neptune_uq.surrogates.learners import MOST_TERMS

# The control variate is fitted to this many of the blend's values: about seven for each of its terms.
CONTROL_POINTS = 2048
FIRST_SETS, MOST_SETS, FEWEST_SETS = 2**11, 2**17, 2**8
# With m sets from each run, and no control variate, the correction's variance is about 1 + 2 / m times its least.
SETS_FROM_A_PART, PLAIN_DRAWS, MOST_DRAWS = 2**10, 4, 16
NUMBERS_A_TASK = 2**21
# The folds are compared on twice as many sets as they can have runs, so that sampling adds little to their differences.
COMMON_SETS = 2**9


@dataclass(frozen=True)
class Readout:
    """An output, as its `reference` measures it, is `coordinates @ axes`. A long field has far fewer of those.

    `control` is the polynomial that follows the coordinates, which is zero if the inputs are dependent.
    """

    reference: Reference
    columns: Array
    mixing: Array
    axes: Array
    control: Expansion

    @classmethod
    def of(cls, blend: Blend, name: str) -> "Readout":
        blocks = [reduction.block_of(name) for reduction in blend.reductions]
        firsts = np.cumsum([0, *(part.width for part in blend.hierarchy.parts)])
        columns = [first + np.arange(block.columns.start, block.columns.stop) for first, block in zip(firsts, blocks)]
        shapes = np.vstack([block.shapes[:, block.entries[name]] for block in blocks])
        unit = float(np.abs(shapes).max(initial=0) or 1)
        centre = np.sum([block.centre[block.entries[name]] for block in blocks], axis=0)
        axes, mixing = np.linalg.qr(shapes.T / unit if len(shapes) else np.zeros((len(centre), 1)))
        basis = basis_of(blend.hierarchy.encoding.inputs)
        zero = Expansion(basis, np.zeros((1, basis.dimension), np.int16), np.zeros((1, len(mixing))))
        return cls(Reference(centre, unit), np.concatenate(columns), mixing.T[: len(shapes)], axes.T, zero)

    def coordinates(self, scores: Array) -> Array:
        """Return the coordinates, from all the parts' scores side by side."""
        return scores[:, self.columns] @ self.mixing


def readouts_of(blend: Blend, names: Sequence[str], entropy: int) -> list[Readout]:
    """Return some outputs' readouts, with their control variates."""
    from neptune_uq.numerics.sparse_fit import fit_sparse

    found = [Readout.of(blend, name) for name in names]
    if not blend.inputs.independent:
        return found
    # Out into the tails, where a polynomial could otherwise keep any amount of variance.
    design = widened(Sobol(), blend.inputs, SURROGATE_REACH)
    u = design.points(entropy, 0, CONTROL_POINTS, blend.inputs.dimension)
    scores, z = _evaluated(blend.hierarchy, blend.inputs.from_unit(u))
    fit = partial(fit_sparse, found[0].control.basis, z, weights=weights_of(design, u), max_terms=MOST_TERMS)
    return [replace(readout, control=fit(readout.coordinates(scores))) for readout in found]


def factors_used(expansion: Expansion, columns: BoolArray) -> BoolArray:
    """Return which factors each varying term uses. `columns` is (factors, columns)."""
    return (expansion.indices[1:] > 0).astype(float) @ columns.T > 0


def pair_shares(blend: Blend, redraws: Redraws, readouts: Sequence[Readout]) -> Array:
    """Return each pair's largest share of any output, going by the control variates. It is empty if none is wanted."""
    columns, found = redraws.factors.columns[:, blend.hierarchy.encoding.columns], []
    for control in (readout.control for readout in readouts):
        squares = np.square(control.coefficients[1:]).sum(axis=1, keepdims=True)
        parts = redraws.exact_parts(factors_used(control, columns), squares)
        found.append(parts.get("second_order", squares[:0])[:, 0] / (squares.sum() or 1))
    return np.max(found, axis=0)


class _Sets(NamedTuple):
    """Some sets of one Sobol sequence, for one fit. `origins` are where they start, if not at draws."""

    fit: Hierarchy
    redraws: Redraws
    readouts: Sequence[Readout]
    entropy: int
    rows: range
    origins: Array | None = None

    def values(self, u: Array) -> Iterator[tuple[Readout, Array, Array, BoolArray]]:
        """Yield each output's coordinates, those of its control variate, and the factors in that one's terms."""
        scores, z = _evaluated(self.fit, self.redraws.points(u, self.origins))
        shape, columns = (len(u), self.redraws.width, -1), self.redraws.factors.columns[:, self.fit.encoding.columns]
        for each in self.readouts:
            own, control = each.coordinates(scores).reshape(shape), each.control.fluctuation(z).reshape(shape)
            yield each, own, control, factors_used(each.control, columns)


def own_parts(
    blend: Blend, redraws: Redraws, readouts: Sequence[Readout], sets: int | None, entropy: int, map_sets: Map
) -> Iterator[list[dict[str, Array]]]:
    """Yield, from twice as many sets each time, each output's "mean" and the parts of its variance.

    The first axis counts independent blocks of sets, which the folds' fits share out.
    """
    folds = len(blend.folds)
    blocks = folds * math.ceil(SEQUENCE_BLOCKS / folds)
    numbers = redraws.width * (blend.inputs.dimension + sum(readout.axes.shape[1] for readout in readouts))
    most = max((sets or min(MOST_SETS, max(PREDICTION_WORK // numbers, FEWEST_SETS))) // blocks, 1)
    sums: list[dict[str, Array]] = [{} for _ in readouts]
    done, size, step = 0, most if sets else min(FIRST_SETS // blocks, most), max(NUMBERS_A_TASK // numbers, 1)
    while size <= most:
        pieces = list(product(range(blocks), (range(at, min(at + step, size)) for at in range(done, size, step))))
        tasks = [_Sets(blend.folds[block % folds], redraws, readouts, entropy + block, rows) for block, rows in pieces]
        for (block, rows), found in zip(pieces, map_sets(_parts_in, tasks)):
            for own, parts in zip(sums, found):
                for kind, mean in parts.items():
                    own.setdefault(kind, np.zeros((blocks, *mean.shape)))[block] += len(rows) * mean
        yield [{kind: total / size for kind, total in own.items()} for own in sums]
        done, size = size, 2 * size


def fold_parts(
    blend: Blend, redraws: Redraws, readouts: Sequence[Readout], entropy: int, map_sets: Map
) -> list[dict[str, Array]]:
    """Return each output's parts for each fold's fit. All are on the same sets, so they differ as the fits do.

    There are none if a set is so large that too few can be afforded.
    """
    numbers = redraws.width * (blend.inputs.dimension + sum(readout.axes.shape[1] for readout in readouts))
    rows = range(min(COMMON_SETS, PREDICTION_WORK // numbers // len(blend.folds)))
    if len(rows) < FEWEST_SETS:
        return []
    by_output = zip(*map_sets(_parts_in, [_Sets(fit, redraws, readouts, entropy, rows) for fit in blend.folds]))
    return [{kind: np.array([own[kind] for own in each]) for kind in each[0]} for each in by_output]


def _parts_in(sets: _Sets) -> list[dict[str, Array]]:
    redraws, found = sets.redraws, []
    design = redraws.into_the_tails(Sobol(), SURROGATE_REACH)
    u = design.points(sets.entropy, sets.rows.start, sets.rows.stop, redraws.dimension)
    weights = weights_of(design, u)
    for readout, own, control, uses in sets.values(u):
        # Each part is quadratic in a set's values.
        roots, axes = np.sqrt(weights)[:, None, None], readout.axes
        parts, rough = (redraws.parts(u, np.tensordot(roots * y, axes, 1)) for y in (own, control))
        exact = redraws.exact_parts(uses, np.square(readout.control.coefficients[1:] @ axes))
        mean = weights @ own[:, 0] @ axes / weights.sum()
        found.append({kind: parts[kind] - rough[kind] + exact[kind] for kind in parts} | {"mean": mean})
    return found


def projections(
    blend: Blend, redraws: Redraws, readouts: Sequence[Readout], points: HeldOutPoints, entropy: int, map_sets: Map
) -> list[dict[str, Array]]:
    """Return each output's M g, (runs, factors, coordinates), and its g as "value", at the first of a part's runs.

    Each run's is from the fit that left it out.
    """
    numbers = redraws.width * blend.inputs.dimension
    count = min(len(points.x), max(PREDICTION_WORK // numbers, FEWEST_SETS))
    fewest = 1 if blend.inputs.independent else PLAIN_DRAWS
    draws = int(np.clip(1 << (SETS_FROM_A_PART // count).bit_length(), fewest, MOST_DRAWS))
    order, step = np.argsort(points.folds[:count], kind="stable"), max(NUMBERS_A_TASK // (draws * numbers), 1)
    edges = sorted({*range(0, count, step), *np.flatnonzero(np.diff(points.folds[order])) + 1, count})
    tasks = []
    for start, stop in pairwise(edges):
        fit, origins = blend.folds[points.folds[order[start]]], np.repeat(points.x[order[start:stop]], draws, axis=0)
        tasks.append(_Sets(fit, redraws, readouts, entropy, range(draws * start, draws * stop), origins))

    def by_run(pieces: list[Array]) -> Array:
        return np.concatenate(pieces).reshape(count, draws, *pieces[0].shape[1:]).mean(axis=1)[np.argsort(order)]

    by_output = zip(*map_sets(_projections_in, tasks))
    return [{kind: by_run([piece[kind] for piece in pieces]) for kind in pieces[0]} for pieces in by_output]


def _projections_in(sets: _Sets) -> list[dict[str, Array]]:
    assert sets.origins is not None
    u = Sobol().points(sets.entropy, sets.rows.start, sets.rows.stop, sets.redraws.dimension)
    z, found = sets.fit.encoding.variables(sets.origins), []
    for readout, own, control, uses in sets.values(u):
        projected, coefficients = sets.redraws.projections(u, own - control), readout.control.coefficients
        for kind, factors in sets.redraws.eigenvalues(uses).items():
            scaled = np.pad(factors, [(1, 0), (0, 0)])[:, :, None] * coefficients[:, None]
            exact = replace(readout.control, coefficients=scaled.reshape(len(scaled), -1)).fluctuation(z)
            projected[kind] = projected[kind] + exact.reshape(projected[kind].shape)
        found.append(projected | {"value": own[:, 0]})
    return found


def _evaluated(fit: Hierarchy, x: Array) -> tuple[Array, Array]:
    """Return all the parts' scores side by side, and the variables of the polynomials."""
    features, scores = fit.evaluated(x)
    return np.hstack(scores), features["variables"]
