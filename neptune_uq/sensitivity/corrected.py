"""Shares of a model's variance: those of its automatic surrogate, corrected by the runs that each fit never saw.

With f = g + r, for a fit g and what it misses, and M as in redraws.py, exactly

    E[f M f] = E[g M g] + 2 E[r M g] + E[r M r],    where 0 <= E[r M r] <= Var r.

The first term takes no runs, and the second is a mean over the held-out ones. Only the third is bounded, and it is of
the order of the fit's error squared. The variance itself has M g = g - E g, and its third term is Var r. This is the
one-step estimator with cross-fitting (Chernozhukov and others, 2018). Over levels, r is the sum of each part's misses.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.method import chosen_names
from neptune_uq.numerics.intervals import MeanUncertainty, half_width
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.blend_sums import fold_parts, own_parts, pair_shares, projections, readouts_of
from neptune_uq.sensitivity.indices import allowing_for
from neptune_uq.sensitivity.redraws import Redraws
from neptune_uq.surrogates.automatic import Blend
from neptune_uq.surrogates.blend import Map
from neptune_uq.surrogates.hierarchy import MANY_RUNS
from neptune_uq.surrogates.stand_in import StandIn
from neptune_uq.surrogates.validation import HeldOut

# The blend is sampled until its own error is this share of the widest half-width, to which it then adds a twentieth,
# or is below the last digit shown.
OWN_SHARE, RESOLUTION = 0.3, 5e-5


class Shares(NamedTuple):
    """One output's measures, as `ranked` takes them.

    `half_width` is the furthest that an interval of the whole output reaches from its estimate, and `blame` says how
    much of that each part's runs leave. `own_error` is the largest half-width that sampling the blend leaves.
    """

    measures: Mapping[str, Bracketed | Array]
    half_width: float
    blame: Array
    own_error: float = 0.0


def correctable(stand_in: StandIn) -> list[str]:
    """Return the outputs whose held-out runs are a blend's, of the very quantity and under the very inputs."""
    blend = stand_in.surrogate
    if not isinstance(blend, Blend) or stand_in.inputs != blend.inputs or not len(blend.points[0].x):
        return []
    return [n for n in chosen_names(stand_in.outputs, blend.outputs) if stand_in.logs(n) == (n in blend.logged)]


def corrected_shares(
    stand_in: StandIn, redraws: Redraws, sets: int | None = None, map_sets: Map = map
) -> dict[str, Shares]:
    """Return the shares of each `correctable` output. `sets` is how many the blend is sampled on."""
    if not (names := correctable(stand_in)):
        return {}
    blend, rng = stand_in.surrogate, stand_in.ensemble.rng("indices")
    assert isinstance(blend, Blend)
    entropies = rng.integers(2**62, size=2 + len(blend.points)).tolist()
    readouts, found = readouts_of(blend, names, entropies.pop()), {}
    with_pairs = redraws.with_largest(pair_shares(blend, redraws, readouts))
    projected = {
        k: dict(zip(names, projections(blend, with_pairs, readouts, points, entropies.pop(), map_sets)))
        for k, points in enumerate(blend.points)
        if len(points.x)
    }
    few = len(blend.points[0].x) <= MANY_RUNS
    by_fold = dict(zip(names, fold_parts(blend, redraws, readouts, int(rng.integers(2**62)), map_sets) if few else ()))
    for parts in own_parts(blend, redraws, readouts, sets, entropies.pop(), map_sets):
        for name, readout, own in zip(names, readouts, parts):
            held_out, mean = blend[name].held_out, own.pop("mean").mean(axis=0)
            logged = name in blend.logged and len(held_out) == 1
            runs = {
                k: HeldOutRuns.of(held_out[k], each[name], readout.reference, readout.axes, mean, logged)
                for k, each in projected.items()
            }
            found[name] = shares_from(own, runs, readout.reference, len(held_out), with_pairs, folds=by_fold.get(name))
        if all(each.own_error <= max(OWN_SHARE * each.half_width, RESOLUTION) for each in found.values()):
            break
    return found


@dataclass(frozen=True)
class HeldOutRuns:
    """One part's held-out runs. Each array has a row for each run.

    Over all parts, the means of `squares` add up to E[r^2] if they are `telescoping`, and those of `cross` to
    2 E[r (g - E g)]. `projected` holds g and each M g in coordinates along the `axes`, or with none, as they are.
    """

    masses: Array
    misses: Array
    squares: Array
    cross: Array
    telescoping: bool
    projected: Mapping[str, Array]
    axes: Array | None

    @classmethod
    def of(
        cls,
        held: HeldOut,
        projected: Mapping[str, Array],
        reference: Reference,
        axes: Array | None,
        mean: Array,
        logged: bool,
    ) -> "HeldOutRuns":
        assert held.weights is not None
        rows, unit = slice(min(len(held.actual), len(projected["value"]))), reference.unit
        actual, predicted = held.actual[rows], held.predicted[rows]
        misses = (np.log(actual / predicted) if logged else actual - predicted) / unit
        coarser = 0 if held.coarser_miss is None else held.coarser_miss[rows] / unit
        return cls(
            held.weights[rows] / held.weights[rows].sum(),
            misses,
            misses * (misses + 2 * coarser),
            2 * misses * (_along(projected["value"][rows], axes) - mean),
            held.coarser_miss is not None,
            {kind: each[rows] for kind, each in projected.items()},
            axes,
        )

    def products(self, kind: str, factor: int) -> Array:
        """Return 2 r M g."""
        return 2 * self.misses * _along(self.projected[kind][:, factor], self.axes)


def _along(coordinates: Array, axes: Array | None) -> Array:
    return coordinates if axes is None else coordinates @ axes


def shares_from(
    own: dict[str, Array],
    by_part: Mapping[int, HeldOutRuns],
    reference: Reference,
    parts: int,
    redraws: Redraws,
    seen: bool = False,
    folds: Mapping[str, Array] | None = None,
) -> Shares:
    """Return an output's shares from the blocks of its surrogate's own parts, and from its runs.

    If the fit behind their M g had `seen` those runs, the intervals allow for that: see other_fits.py. `folds` has
    the same parts for each fold's fit, if the intervals are to allow for how far those disagree.
    """
    runs, fit_variances = list(by_part.values()), own.pop("variance")
    missed = _missed_variance(runs)
    variance = np.maximum(fit_variances.mean(axis=0) + sum(r.masses @ r.cross for r in runs) + missed, missed)

    def relative(values: Array) -> Array:
        return reference.shares(values, variance)

    gap, blocks = relative(missed), len(fit_variances)
    masses = [np.full(blocks, 1 / blocks), *(r.masses for r in runs)]
    of_variance = [relative(fit_variances), *(relative(r.cross + r.squares) for r in runs)]
    of_gap = [0.0, *(relative(r.squares) for r in runs)]
    measures: dict[str, Bracketed | Array] = {"variance": reference.variance(variance)}
    worst, own_error, blame = 0.0, 0.0, np.zeros(parts)
    for kind, blockwise in own.items():
        fit_shares = relative(blockwise)
        if of_pairs := kind == "second_order":
            fitted = np.nan_to_num(fit_shares / of_variance[0].mean(axis=0), nan=0) + 0 * gap
            spread = half_width([_uncertainty(masses[0], fitted)])
            measures[kind] = allowing_for(np.sqrt(gap), Bracketed.about(fitted.mean(axis=0), spread))
        found = np.array(measures[kind]) if of_pairs else np.empty((3, *fit_shares.shape[1:]))
        for place, factor in enumerate(redraws.largest if of_pairs else range(blockwise.shape[1])):
            terms = [fit_shares[:, factor], *(relative(r.products(kind, place)) for r in runs)]
            least = sum(mass @ each for mass, each in zip(masses, terms))
            # The error of a ratio, to first order, at each end of the range that the third term leaves.
            below = [_uncertainty(m, t - least * v) for m, t, v in zip(masses, terms, of_variance)]
            above = [
                _uncertainty(m, t + g - (least + gap) * v) for m, t, g, v in zip(masses, terms, of_gap, of_variance)
            ]
            # What the fit misses is taken to be shared out as what it explains is.
            with np.errstate(divide="ignore", invalid="ignore"):
                share = np.nan_to_num(terms[0].mean(axis=0) / of_variance[0].mean(axis=0)).clip(0, 1)
            unseen = []
            if folds:
                of_folds = relative(folds[kind][:, factor]) - least * relative(folds["variance"])
                unseen = [_beyond_the_runs(of_folds, below[1:])]
            low, high = least - half_width(below + unseen), least + gap + half_width(above + unseen)
            value = Bracketed(least + share * gap, low - 2 * seen * gap, high + 2 * seen * share * gap).clipped()
            found[:, factor] = value
            if of_pairs:
                continue
            own_error = max(own_error, half_width(below[:1])[-1])
            if (reach := max(value.high[-1] - value.value[-1], value.value[-1] - value.low[-1])) > worst:
                worst, blame[list(by_part)] = reach, _blame(runs, gap[-1], reach)
        measures[kind] = Bracketed(*found)
    return Shares(measures, worst, blame, own_error)


def _missed_variance(runs: Sequence[HeldOutRuns]) -> Array:
    """Return Var r. Where no run shows how the parts' misses go together they add up, which widens both ends."""
    each = [r.masses @ r.squares for r in runs]
    square = sum(each) if all(r.telescoping for r in runs[1:]) else np.square(sum(map(np.sqrt, each)))
    return np.maximum(square - np.square(sum(r.masses @ r.misses for r in runs)), 0)


def _uncertainty(masses: Array, terms: Array) -> MeanUncertainty:
    deviations = np.nan_to_num(terms - np.tensordot(masses, terms, 1)).T * masses
    squares = deviations * deviations
    sums = (powers.sum(axis=-1).T for powers in (squares, squares * deviations, squares * squares))
    return MeanUncertainty.of_sums(len(masses), *sums)


def _beyond_the_runs(of_folds: Array, seen: Sequence[MeanUncertainty]) -> MeanUncertainty:
    """Return what the jackknife over the folds' fits adds to the variance that their held-out runs show.

    A peak that few runs have met may hold most of the variance. The misses there are seldom seen, but the fits disagree
    about it.
    """
    spare = len(of_folds) - 1
    variance = spare * np.nan_to_num(of_folds).var(axis=0)
    return MeanUncertainty(np.maximum(variance - sum(each.variance for each in seen), 0), spare)


def _blame(runs: Sequence[HeldOutRuns], gap: float, reach: float) -> Array:
    """Share out an interval's reach among the parts, by what they add to the bounded term and to the sampling error.

    Both are judged by the mean square of their misses, which is far steadier than the variance of any one index.
    """
    squares = np.array([(r.masses @ np.square(r.misses)).sum() for r in runs])
    variances, bounded = squares * [r.masses @ r.masses for r in runs], min(gap, reach)
    return bounded * squares / (squares.sum() or 1) + (reach - bounded) * variances / (variances.sum() or 1)
