"""Every run that a method can count, whether stored or its own, and the requests that make up what is lacking."""

import math
from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.errors import StudyError
from neptune_uq.core.fidelity import Group
from neptune_uq.core.matching import match_of, matched
from neptune_uq.core.samples import GroupSamples, MultiSamples
from neptune_uq.core.streams import Design, Stream
from neptune_uq.designs import design_named
from neptune_uq.designs.placement import DEFENSIVE_SHARE, MOST_PLACED, placed
from neptune_uq.designs.tails import widened
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.sampling.reuse import StoredRuns
from neptune_uq.sources.strata import FOCUSED, TOP_UP, Pool, Stratum, density_ratio, worth_of

# Top-up runs are less evenly spread than a design's, so they must save at least a third of the runs.
TOP_UP_SAVING = 1.5


class Focus(NamedTuple):
    """Where runs are needed, as a function of the inputs, and how many plain runs each one placed so is worth."""

    need: Callable[[Array], Array]
    worth: float


class Inventory:
    """Runs are asked for by their worth: the number of plain runs of a group that they should be as good as.

    Args:
        design: How plain runs are drawn.
        replicates: How many independent copies of the design share them.
        purposeful: Whether Sobol points have their tails widened, and all stored runs count. If not, only random ones
            count, for a random design.
        sized: Whether the one request to be made is all, so that a design may be built for its size.
        question: What tells runs that were focused on this method's question from others.
    """

    def __init__(
        self,
        ensemble: Ensemble,
        design: str,
        *,
        replicates: int = 1,
        purposeful: bool = True,
        sized: bool = False,
        question: str = "",
    ) -> None:
        self.ensemble, self.design, self.replicates = ensemble, design, replicates
        self.purposeful, self.sized, self.question = purposeful, sized, question
        self._own: dict[Stream, Stratum] = {}
        self._stored: list[Stratum] = []
        self._already: dict[Stream, int] = {}
        for runs in ensemble.stored():
            stream = Stream(runs.fidelities, self._design(None), runs.replicate)
            own = runs.key == ensemble.key(stream) and runs.replicate < replicates
            plain = runs.design == design == "random" and runs.drawn and runs.drawn_for == ensemble.inputs
            if own and purposeful:
                self._already[stream] = len(runs.members[0])
            if purposeful or (plain and not own):
                self._stored.append(self._stratum_of(runs, stream if own else None))

    @property
    def own(self) -> list[Stratum]:
        return list(self._own.values())

    @property
    def strata(self) -> list[Stratum]:
        return [*(stratum for stratum in self._stored if stratum.rows.stream not in self._own), *self.own]

    def pools(self, groups: Sequence[Group]) -> list[Pool]:
        """Return each group's runs. A run counts once, for the largest group whose fidelities it has."""
        counted: list[list[Stratum]] = [[] for _ in groups]
        for stratum in self.strata:
            within = [(len(group), k) for k, group in enumerate(groups) if set(group) <= set(stratum.fidelities)]
            if within and stratum.worth and len(stratum):
                counted[max(within)[1]].append(stratum)
        return [Pool(self.ensemble.inputs, group, tuple(strata)) for group, strata in zip(groups, counted)]

    def holding(self, group: Group) -> Pool:
        """Return every run that has these fidelities, to be fitted."""
        found = (stratum for stratum in self.strata if set(group) <= set(stratum.fidelities) and len(stratum))
        return Pool(self.ensemble.inputs, group, tuple(found))

    def stored_in(self, pool: Pool) -> list[Stratum]:
        """Return the strata of a pool that this method did not ask for."""
        return [stratum for stratum in pool.strata if stratum in self._stored]

    def output_names(self, groups: Sequence[Group]) -> list[str]:
        """Return the outputs that the groups' latest runs have at every fidelity."""
        each = [replace(pool, strata=pool.strata[-1:]).output_names for pool in self.pools(groups)]
        return [name for name in each[-1] if all(name in names for names in each)]

    def keep_only(self, outputs: Sequence[str]) -> None:
        """Set aside the stored runs that lack some of these outputs, as an imported table may."""
        self._stored = [s for s in self._stored if all(set(outputs) <= set(member) for member in s.rows.members)]

    def draw(
        self,
        worths: Mapping[Group, float],
        forecast: Mapping[Group, float] | None = None,
        focus: Mapping[Group, Focus] | None = None,
    ) -> None:
        """Bring the groups up to these worths, while idle workers run ahead on the forecast."""
        demand: dict[Stream, int] = {}
        ahead: dict[Stream, int] = {}
        for pool in self.pools(list(worths)):
            group = pool.fidelities
            if focus and group in focus:
                demand |= self._focused(pool, worths[group], focus[group])
            else:
                demand |= self._top_up(pool, worths[group]) or self._plain(pool, worths[group])
                ahead |= self._plain(pool, forecast[group]) if forecast and not pool.has_focused_runs else {}
        for stream, rows in self.ensemble.run(demand, ahead).items():
            worth = focus[stream.fidelities].worth if focus and stream.design.key == FOCUSED else 1.0
            self._own[stream] = Stratum(rows, worth=worth)

    def _design(self, size: int | None) -> Design:
        design = design_named(self.design, size)
        return widened(design, self.ensemble.inputs) if self.purposeful and self.design == "sobol" else design

    def _plain(self, pool: Pool, worth: float) -> dict[Stream, int]:
        """Return the streams of a group's plain runs, and how long each must be."""
        group = pool.fidelities
        streams = [Stream(group, self._design(None), replicate) for replicate in range(self.replicates)]
        held = sum(len(self._own[s]) if s in self._own else self._already.get(s, 0) for s in streams)
        if self.sized and self._design(1) != self._design(None):
            # A set that is built for its size cannot grow, so another is added.
            count, purpose = _runs_to_reach(pool, worth), f"after {len(pool)}" if len(pool) else ""
            sizes = _shared_out(count, self.replicates)
            return {Stream(group, self._design(size), k, purpose): size for k, size in enumerate(sizes) if size}
        count = held + _runs_to_reach(pool, worth)
        if self.sized and held > worth:
            count = math.ceil(worth)
        return {stream: size for stream, size in zip(streams, _shared_out(count, self.replicates)) if size}

    def _top_up(self, pool: Pool, worth: float) -> dict[Stream, int]:
        """Return a stream that fills in where stored runs are thin, if that takes clearly fewer runs."""
        if all(stratum.origin is None for stratum in pool.strata) or pool.worth >= worth:
            return {}
        count = _runs_to_reach(pool, worth, pool.top_up_density(pool.probes))
        if TOP_UP_SAVING * count > _runs_to_reach(pool, worth) or count > MOST_PLACED:
            return {}
        return self._placed(pool, TOP_UP, f"after {len(pool)}", Focus(pool.shortfall, math.inf), count)

    def _focused(self, pool: Pool, worth: float, focus: Focus) -> dict[Stream, int]:
        count = min(math.ceil((worth - pool.worth) / focus.worth - 1e-6), MOST_PLACED)
        purpose = f"{self.question} worth {focus.worth:.4g} after {len(pool)}"
        return self._placed(pool, FOCUSED, purpose, focus, count) if count > 0 else {}

    def _placed(self, pool: Pool, key: str, purpose: str, focus: Focus, count: int) -> dict[Stream, int]:
        rng = self.ensemble.rng(f"{key} {purpose} {[fidelity.key for fidelity in pool.fidelities]}")
        design = placed(key, pool.inputs, focus.need, count, rng, focus.worth)
        return {Stream(pool.fidelities, design, purpose=f"{purpose} count {count}"): count}

    def _stratum_of(self, runs: StoredRuns, own: Stream | None) -> Stratum:
        """Return stored runs with the worth that they have for the present inputs."""
        inputs, origin = self.ensemble.inputs, runs.drawn_for
        stratum = Stratum.of(runs.members, runs.fidelities, runs.design, runs.replicate)
        if own:
            return replace(stratum, rows=replace(stratum.rows, stream=own))
        only_to_fit = replace(stratum, worth=0.0)
        if runs.design == FOCUSED:
            question, _, worth, *_ = runs.purpose.split()
            stratum = replace(stratum, worth=float(worth) if question == self.question else DEFENSIVE_SHARE)
        if not runs.drawn or origin == inputs:
            return stratum if runs.drawn else only_to_fit
        try:
            if origin is None:
                found = matched(MultiSamples((GroupSamples(runs.fidelities, runs.members, {}),)))
                return Stratum.of(found.groups[0].members, runs.fidelities) if match_of(found).sound else only_to_fit
            density_ratio(origin, inputs, runs.members[0].x[:1])
        except StudyError:
            return only_to_fit
        if any(origin.uncertain[name].discrete != now.discrete for name, now in inputs.uncertain.items()):
            return only_to_fit
        # Runs that were placed for other inputs are sure of nothing but their defensive share.
        return replace(stratum, origin=origin, worth=DEFENSIVE_SHARE if runs.design in (FOCUSED, TOP_UP) else 1.0)


def _runs_to_reach(pool: Pool, worth: float, spread: Array | float = 1.0) -> int:
    """Return the fewest further runs, with this density at the pool's probes, that bring it to a worth."""
    worth -= 1e-6
    if all(stratum.origin is None for stratum in pool.strata):
        return max(math.ceil(worth - pool.worth), 0)
    reached = partial(_worth_with, pool.density(pool.probes), spread)
    return bisect_left(range(math.ceil(worth / DEFENSIVE_SHARE) + 1), worth, key=reached)


def _worth_with(density: Array, spread: Array | float, count: int) -> float:
    return worth_of(density + count * np.asarray(spread))


def _shared_out(count: int, replicates: int) -> list[int]:
    return [(count + replicates - 1 - replicate) // replicates for replicate in range(replicates)]
