"""The outputs' distribution at any design, from the same random numbers each time, so that it changes smoothly."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.fidelity import Group
from neptune_uq.core.inputs import Inputs
from neptune_uq.decisions.goals import part_of
from neptune_uq.designs import design_named
from neptune_uq.estimators.distribution import GroupValues
from neptune_uq.numerics.basis import basis_of
from neptune_uq.numerics.nested_grids import NestedGrid, rules_of, smolyak_nodes
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.surrogates.true_model import scalar_output

# The draws that measure each level's variance. The best counts go only as its root, so a rough figure does.
PILOT = 16
# These are read from a grid's interpolant, and cost no runs.
GRID_SAMPLES = 2**13


def draws(view: Ensemble, random: Inputs, count: int, purpose: str) -> Array:
    """Return scrambled Sobol' draws of the random inputs; one row if there are none."""
    entropy, count = int(view.rng(purpose).integers(2**63)), count if random.dimension else 1
    return random.from_unit(design_named("sobol").points(entropy, 0, count, random.dimension))


@dataclass
class Propagation:
    """`groups` holds each group of fidelities with its draws. With a `grid`, the draws go through its interpolant.

    `masses` are the importance weights of draws that were aimed at a tail, over their number.
    """

    view: Ensemble
    random: Inputs
    outputs: Sequence[str]
    groups: Mapping[Group, Array]
    grid: NestedGrid | None = None
    masses: Array | None = None

    @classmethod
    def sampled(cls, view: Ensemble, random: Inputs, outputs: Sequence[str], count: int, purpose: str) -> "Propagation":
        return cls(view, random, outputs, {view.fidelities[-1:]: draws(view, random, count, purpose)})

    @classmethod
    def on_grid(cls, view: Ensemble, random: Inputs, outputs: Sequence[str], level: int, purpose: str) -> "Propagation":
        basis = basis_of(random)
        rules = rules_of(basis, "leja", level)
        grid = NestedGrid(basis, rules, smolyak_nodes(rules, level))
        return cls(view, random, outputs, {view.fidelities[-1:]: draws(view, random, GRID_SAMPLES, purpose)}, grid)

    def multilevel(self, design: Mapping[str, float], count: int, purpose: str) -> "Propagation":
        """Return a telescoping sum with `count` draws of the coarsest level, and the others by the square-root rule."""
        fidelities = self.view.fidelities
        groups = [fidelities[max(level - 1, 0) : level + 1] for level in range(len(fidelities))]
        drawn = {group: draws(self.view, self.random, count, f"{purpose} {k}") for k, group in enumerate(groups)}
        pilot = Propagation(self.view, self.random, self.outputs, {g: x[:PILOT] for g, x in drawn.items()}).at(design)
        variances = np.array([[part.combined.var() for part in parts] for parts in pilot.values()])
        shares = np.sqrt((variances / (variances[:, :1] + 1e-300)).max(axis=0) / [self.view.cost(g) for g in groups])
        counts = np.clip(count * shares / (shares[0] or 1), PILOT, count).astype(int)
        return Propagation(self.view, self.random, self.outputs, {g: drawn[g][:n] for g, n in zip(groups, counts)})

    def through(self, x: Array, masses: Array | None = None) -> "Propagation":
        """Return the same with other draws, at the last fidelity alone."""
        return replace(self, groups={self.view.fidelities[-1:]: x}, masses=masses)

    @property
    def drawn(self) -> Array:
        return next(iter(self.groups.values()))

    def points(self, design: Mapping[str, float], x: Array) -> Array:
        """Return the model's inputs for draws of the random ones."""
        inputs = self.view.inputs
        whole = np.empty((len(x), inputs.dimension))
        for name, where in inputs.slices.items():
            whole[:, where] = design[name] if name in design else x[:, self.random.slices[name]]
        return whole

    def at(self, design: Mapping[str, float]) -> dict[str, list[GroupValues]]:
        """Return each output's parts, without their failed runs."""
        return {name: [part_of(group, self.masses) for group in groups] for name, groups in self.values(design).items()}

    def values(self, design: Mapping[str, float]) -> dict[str, list[list[Array]]]:
        """Return each output's (draws, 1) values, for each member of each group."""
        run = {group: self.grid.points() if self.grid else x for group, x in self.groups.items()}
        by_fidelity = {f: [x for g, x in run.items() if f in g] for group in run for f in group}
        found = self.view.evaluate_many({f: self.points(design, np.concatenate(xs)) for f, xs in by_fidelity.items()})
        parts: dict[str, list[list[Array]]] = {name: [] for name in self.outputs}
        taken = dict.fromkeys(found, 0)
        for group, x in run.items():
            for name in self.outputs:
                members = [scalar_output(name, found[f][name])[taken[f] : taken[f] + len(x), None] for f in group]
                if grid := self.grid:
                    z = grid.basis.variables(self.groups[group])
                    members = [grid.expansion(grid.surpluses(members[0])).values(z)]
                parts[name].append(members)
            taken |= {fidelity: taken[fidelity] + len(x) for fidelity in group}
        return parts
