"""Intervals for the shares of a surrogate that keeps no fit for each fold, such as a `pce`.

Its held-out runs correct them as in corrected.py, with the final fit g in the place of the fits that left them out.
That one has moved towards each run by at most the run's miss r. So the mean of 2 r M g may be too high by up to
2 Var r, as may the variance, and the interval allows for both.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.designs.sequences import Sobol
from neptune_uq.numerics.jackknife import Bracketed
from neptune_uq.numerics.shares import Reference
from neptune_uq.sensitivity.blend_sums import MOST_DRAWS, PLAIN_DRAWS
from neptune_uq.sensitivity.corrected import HeldOutRuns, shares_from
from neptune_uq.sensitivity.indices import allowing_for
from neptune_uq.sensitivity.redraws import Redraws
from neptune_uq.surrogates.stand_in import StandIn
from neptune_uq.surrogates.validation import HeldOut

# A few runs hold most of a fit's squared error, so fewer than these give a mean no interval.
FEWEST_HELD_OUT = 32
# The predictions are held all at once, and take about a tenth of a second.
MOST_NUMBERS = 10**7


@dataclass
class FitError:
    """Adds a surrogate's error to the intervals of its shares. A model has none."""

    stand_in: StandIn
    redraws: Redraws
    _known: dict[tuple[bytes, tuple[int, ...]], dict[str, dict[str, Array]]] = field(default_factory=dict)

    def added(self, name: str, shares: Mapping[str, Bracketed], variance: Array) -> dict[str, Bracketed]:
        """Return an output's shares, pooled, with intervals that hold for the model. `variance` is the fit's."""
        bounded = {kind: allowing_for(self.stand_in.error(name), each) for kind, each in shares.items()}
        pairs = shares["second_order"].value[:, -1] if "second_order" in shares else np.zeros(0)
        redraws = self.redraws.with_largest(pairs)
        if not (held_out := self._held_out(name, redraws)) or not variance[-1] > 0:
            return bounded
        projected = [self._projections(held.x, redraws)[name] for held in held_out]  # type: ignore[arg-type]
        centre = np.average(projected[0]["value"], axis=0, weights=held_out[0].weights)
        reference, logged = Reference(centre, float(np.sqrt(variance[-1]))), self.stand_in.logs(name)
        runs = {}
        for k, (held, each) in enumerate(zip(held_out, projected)):
            measured = {kind: y / reference.unit for kind, y in each.items()} | {
                "value": reference.measure(each["value"])
            }
            runs[k] = HeldOutRuns.of(held, measured, reference, None, np.zeros(1), logged and len(held_out) == 1)
        own = {
            kind: np.nan_to_num(each.value[None, :, :-1]) * variance[:-1] / variance[-1]
            for kind, each in shares.items()
        }
        own["variance"] = variance[None, :-1] / variance[-1]
        corrected = shares_from(own, runs, reference, len(runs), redraws, seen=True).measures
        return {kind: _narrower(bounded[kind], corrected[kind], each) for kind, each in shares.items()}  # type: ignore[arg-type]

    def _held_out(self, name: str, redraws: Redraws) -> tuple[HeldOut, ...]:
        """Return each part's held-out runs, if they are enough, are draws from these inputs, and suit this scale."""
        fit, logs = self.stand_in.surrogate, self.stand_in.logs(name)
        if fit is None or self.stand_in.inputs != fit.inputs or not self.stand_in.error(name):
            return ()
        parts: tuple[HeldOut, ...] = getattr(fit[name], "held_out", ())
        if any(
            part.x is None or len(part.x) < FEWEST_HELD_OUT or self._draws(part.x, redraws) < PLAIN_DRAWS
            for part in parts
        ):
            return ()
        if len(parts) == 1:
            return parts if not logs or min(parts[0].actual.min(), parts[0].predicted.min()) > 0 else ()
        return parts if logs == (name in getattr(fit, "logged", ())) else ()

    def _draws(self, x: Array, redraws: Redraws) -> int:
        fit = self.stand_in.surrogate
        assert fit is not None
        entries = sum(np.size(fit[name].mean) for name in fit.outputs)
        return min(MOST_NUMBERS // (len(x) * redraws.width * (x.shape[1] + entries)), MOST_DRAWS)

    def _projections(self, x: Array, redraws: Redraws) -> dict[str, dict[str, Array]]:
        """Return each output's M g at some points, and its g as "value". Outputs mostly share their held-out runs."""
        if (key := (x.tobytes(), redraws.largest)) not in self._known:
            fit, draws = self.stand_in.surrogate, self._draws(x, redraws)
            assert fit is not None
            entropy = int(self.stand_in.ensemble.rng("held-out sets").integers(2**62))
            u = Sobol().points(entropy, 0, draws * len(x), redraws.dimension)
            self._known[key] = {}
            for name, y in self.stand_in.chosen(fit.predict(redraws.points(u, np.repeat(x, draws, axis=0)))).items():
                y = y.reshape(len(u), redraws.width, -1)
                found = redraws.projections(u, y) | {"value": y[:, 0]}
                self._known[key][name] = {k: v.reshape(len(x), draws, *v.shape[1:]).mean(1) for k, v in found.items()}
        return self._known[key]


def _narrower(bounded: Bracketed, corrected: Bracketed, own: Bracketed) -> Bracketed:
    """Return the fit's own shares, within both intervals. The corrected one lacks the error of sampling the fit."""
    low = np.fmax(bounded.low, corrected.low - (own.value - own.low))
    high = np.fmin(bounded.high, corrected.high + (own.high - own.value))
    return Bracketed(bounded.value, np.minimum(low, bounded.value), np.maximum(high, bounded.value))
