"""Markov chains by emcee, with moves that jump to a fitted mixture as well as differential evolution."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import emcee
import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.numerics.mixture import Mixture

# Heavier tails than the posterior's keep a chain from sticking where the mixture is too thin.
PROPOSAL_DOF = 10


def heavy_tailed(mixture: Mixture) -> Mixture:
    return replace(mixture, dof=PROPOSAL_DOF + mixture.means.shape[1])


class Jump(emcee.moves.Move):
    """An independence move. Its proposals do not depend on the chains, so all of them are run as one batch."""

    def __init__(self, log_density: Callable[[Array], Array], mixture: Mixture, count: int, rng: np.random.Generator):
        self.mixture = mixture
        self.points = mixture.draw(count, rng)
        self.log_density = log_density(self.points)
        self.log_ratios = self.log_density - mixture.log_density(self.points)
        self.hurdles = self.log_ratios + rng.standard_exponential(count)
        self.used = self.accepted = 0

    def propose(self, model: Any, state: Any) -> tuple[Any, Array]:
        rows = slice(self.used, self.used + len(state.coords))
        accepted = self.hurdles[rows] > state.log_prob - self.mixture.log_density(state.coords)
        np.copyto(state.coords, self.points[rows], where=accepted[:, None])
        np.copyto(state.log_prob, self.log_density[rows], where=accepted)
        self.used, self.accepted = rows.stop, self.accepted + int(np.count_nonzero(accepted))
        return state, accepted


class Cycle(emcee.moves.Move):
    """Jumps, with a move of differential evolution after every `period` of them."""

    def __init__(self, jump: Jump, period: int) -> None:
        self.jump, self.period, self.turn = jump, period, 0
        # Steps of several sizes: a curved ridge rejects those that suit its overall width.
        # The scale itself is ter Braak's (2006).
        scale = 2.38 / np.sqrt(2 * jump.points.shape[1])
        self.strides = [emcee.moves.DEMove(gamma0=share * scale, sigma=0.2) for share in (0.8, 0.25, 0.8, 0.05)]

    def propose(self, model: Any, state: Any) -> tuple[Any, Array]:
        rounds, place = divmod(self.turn, self.period + 1)
        self.turn += 1
        return (self.jump if place < self.period else self.strides[rounds % len(self.strides)]).propose(model, state)


def advance(
    log_density: Callable[[Array], Array],
    points: Array,
    values: Array,
    mixture: Mixture,
    *,
    steps: int,
    period: int,
    rng: np.random.Generator,
) -> tuple[Array, Array, Jump]:
    """Return the next states of walkers at `points`, (walkers, steps, columns), their log densities, and the jumps."""
    walkers, dimension = points.shape
    jump = Jump(log_density, heavy_tailed(mixture), walkers * (steps - steps // (period + 1)), rng)
    sampler = emcee.EnsembleSampler(walkers, dimension, log_density, moves=Cycle(jump, period), vectorize=True)
    # emcee copies the global random state unless it is handed one.
    seeded = np.random.RandomState(rng.integers(2**32)).get_state()
    start = emcee.State(points, log_prob=values, random_state=seeded)
    states, densities = np.empty((walkers, steps, dimension)), np.empty((walkers, steps))
    for step, state in enumerate(sampler.sample(start, iterations=steps, store=False, skip_initial_state_check=True)):
        states[:, step], densities[:, step] = state.coords, state.log_prob
    return states, densities, jump
