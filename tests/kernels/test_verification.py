"""The discrete equations against exact solutions, balances, and the continuous equations written out afresh in SI."""

import numpy as np
import pytest
from scipy.sparse.linalg import spsolve

from neptune_kernels.plasma import units
from neptune_kernels.plasma.grid import Grid, centres
from neptune_kernels.plasma.onion_skin import Upstream, tubes
from neptune_kernels.quantities import INPUTS, NOMINAL
from neptune_kernels.solver.equations import SteadyEquations
from neptune_kernels.solver.guesses import cold_state
from neptune_kernels.solver.newton import Pace, march
from neptune_kernels.solver.problem import Problem
from neptune_kernels.solver.sequencing import Solver

E, M, L = 1.602177e-19, 3.3437e-27, 25.0
X_POINT = (1 - (5 / 8) ** 3) * L
GIRTH, PITCH, PERIOD = 2 * np.pi * 2.15 * 0.2, 0.05, 2 * np.pi * 2.15 * 0.05 / 8
PATIENT = Pace(time_step=1e-3, step_size=0.3, iterations=3000)


def sound(T):
    return np.sqrt(2 * E * T / M)


def rates(n, T):
    U = 13.6 / T
    recombination = 5.2e-20 * U**0.5 * (0.43 + 0.5 * np.log(U) + 0.469 * U ** (-1 / 3)) + 8.75e-39 * n * T**-4.5
    return 2.91e-14 * U**0.39 * np.exp(-U) / (0.232 + U), 1e-14 * T ** (1 / 3), recombination


def volume_terms(x, impurity, n, T, N):
    """The net ionisation, the friction frequency and the cooling."""
    ionisation, exchange, recombination = rates(n, T)
    loss = x["charge_exchange_loss"] * N * exchange
    cooling = E * x["ionisation_energy"] * n * N * ionisation + E * (T - 1) * n * (1.5 * loss + 3 * n * recombination)
    cooling += impurity * n**2 * 2e-31 * (T / 10) ** 3 / (1 + (T / 10) ** 4.5)
    return n * N * ionisation - n**2 * recombination, loss + n * recombination, cooling


def in_si(state):
    n, u, T, N = np.moveaxis(state, -1, 0)
    return 1e19 * np.exp(n), 1e4 * u, np.exp(T), 1e19 * np.exp(N)


def tube(ns, sources=None, impurity=0.0, **physics):
    """One flux tube, with q = 1e8 and n_u = 5e19, and no viscosity or conduction by atoms."""
    x = NOMINAL | {"impurity_fraction": impurity, "ionisation_energy": 0.0, "charge_exchange_loss": 0.0}
    problem = Problem(Grid(1, ns, 4))
    problem.pose(x | {"sheath_transmission": 7.0})
    upstream = Upstream(np.full(3, 5.0), np.full(3, 1e8 / units.HEAT_FLUX_UNIT))
    problem.given = tubes(x, problem.grid, problem.layout, upstream, fuelling=200 * units.TIME_UNIT)
    problem.physics = problem.physics._replace(viscosity=0.0, atom_transport=0.0, recombination=0.0, **physics)
    if sources:
        problem.given.drain[:] = 0
        for equation, total in sources.items():
            problem.given.source[..., equation] = np.outer(problem.given.width, problem.grid.s_widths) * total
    problem.state[...] = cold_state(x, problem.grid)[0]
    assert march(problem, PATIENT)
    return problem.grid, *in_si(problem.state[0])


def test_isothermal_flow_driven_by_a_uniform_source():
    sources = {units.DENSITY: 1e23 / 1e23, units.TEMPERATURE: 5e6 / units.HEAT_FLUX_UNIT}
    errors = []
    for ns in (32, 128):
        _, n, _, T, _ = tube(ns, sources, conductivity=2e8 / units.HEAT_FLUX_UNIT, ionisation=0.0)
        assert T[-1] == pytest.approx(44.58220, rel=1e-6)
        errors.append(abs(n[0] / 3.05982e18 - 1))
    # Inviscid flow is fully upwinded, so the order lies between one and two.
    assert errors[1] < min(6e-4, errors[0] / 4)


RECYCLING = {"recycling": 1.0, "pumping": 0.0, "ionisation": 3.0}


def test_the_two_point_model():
    _, n, _, T, _ = tube(256, **RECYCLING)
    target = (2 * 1e8 / (7 * E * n[0] * T[0])) ** 2 * M / (2 * E)
    upstream = (target**3.5 + 3.5 * 1e8 * (L - X_POINT * (0.5 - 2 / np.pi**2)) / 2000) ** (2 / 7)
    # The formulas leave out convection, which is worth about 0.1% upstream.
    assert T[0] == pytest.approx(upstream, rel=2e-3) and T[-1] == pytest.approx(target, rel=4e-3)
    assert 2 * n[-1] * T[-1] == pytest.approx(n[0] * T[0], rel=4e-3)


def test_the_lengyel_integral():
    errors = []
    for ns in (32, 128):
        grid, n, _, T, _ = tube(ns, impurity=0.002, **RECYCLING)
        faces, s = np.array([3 * ns // 8, 5 * ns // 8]), L * centres(grid.s_faces)
        q = 2 / 7 * 2000 * (T[faces - 1] ** 3.5 - T[faces] ** 3.5) / (s[faces] - s[faces - 1])
        on_faces = np.interp(L * grid.s_faces[faces], s, T**3.5) ** (2 / 7)
        integral = -np.diff(2e-31 * 10**1.5 / 4.5 * np.log1p((on_faces / 10) ** 4.5))[0]
        pressure = (n * T)[faces[0] : faces[1]].mean()
        errors.append(abs((q[0] ** 2 - q[1] ** 2) / (2 * 2000 * 0.002 * pressure**2 * integral) - 1))
    assert errors[1] < min(1e-3, errors[0] / 4)


def test_particles_and_power_balance():
    grid, solver, x = Grid(2, 32, 16), Solver(), NOMINAL
    n, u, T, N = in_si(solver.solve(x, [grid])[grid][0])
    given, live = solver.problem(grid).given, np.arange(32) >= solver.problem(grid).layout.lines.first[:, None]
    volume = np.outer(grid.r_widths, L * grid.s_widths) * live
    wall, target = given.wall * n * 1e4 * live, grid.r_widths * n[:, -1] * sound(T[:, -1])
    inflow = (given.source[..., units.DENSITY] * 1e23 - given.drain * n * 1e4).sum()
    pumped = (1 - x["recycling"]) * (wall.sum() + target.sum()) + ((N / 1e-3 - 1e18) * volume).sum()
    assert inflow == pytest.approx(pumped, rel=1e-6)
    _, collisions, cooling = volume_terms(x, x["impurity_fraction"], n, T, N)
    speed = (u + np.pad(u * live, ((0, 0), (1, 0)))[:, :-1]) / 2
    lost = ((cooling + M * n * collisions * speed**2 / 2) * volume).sum() + (5 * E * T * wall).sum()
    lost += x["sheath_transmission"] * E * T[:, -1] @ target
    # The rest is the work of cross-field viscosity, which the model does not return as heat.
    assert 1 - GIRTH * lost / x["power"] == pytest.approx(0.005, abs=0.005)


@pytest.mark.parametrize("grid", [Grid(1, 32, 8), Grid(2, 16, 8), Grid(3, 16, 8, 4)])
def test_the_jacobian_is_that_of_the_residual(grid):
    equations, x = SteadyEquations(grid), NOMINAL | {"flux_limit": 0.2}
    state = equations.solve(x)
    direction = np.random.default_rng(0).standard_normal(len(state))
    jacobian = equations.linearised(state, x)[1]
    change = equations.linearised(state + 1e-7 * direction, x)[0] - equations.linearised(state - 1e-7 * direction, x)[0]
    # Cross-field entries are stored in single precision.
    assert (np.abs(change / 2e-7 - jacobian @ direction) < 1e-5 * (abs(jacobian) @ np.abs(direction))).all()


class Manufactured:
    """Smooth fields that keep the conditions at the walls, and the sources that make them a steady state."""

    x = NOMINAL | {"divertor_transport": 1.0, "seeding_localisation": 0.0, "recycling": 0.1}
    D, chi = x["particle_diffusivity"], x["heat_diffusivity"]

    def __init__(self, grid):
        self.grid, self.inner, self.atoms = grid, grid.r_faces[0], 3e17
        if grid.ny > 1:
            # Against fixed sources, radiation and ionisation make binormal modes grow. The 2-D case checks both.
            self.x, self.atoms = self.x | {"impurity_fraction": 1e-6}, 3e15
        self.s_faces, self.dy = L * grid.s_faces, PERIOD / grid.ny

    def fields(self, s, r, y):
        span, wave = 0.03 - self.inner, np.cos(2 * np.pi * y / PERIOD) * (self.grid.ny > 1)
        across, along = (r - self.inner) / span, np.cos(np.pi * s / L)
        n = 2e19 * np.exp(span / 0.01 * across * (1 - across) - 0.2 * along + 0.1 * wave)
        T = 20 * np.exp(0.3 * np.cos(np.pi * across) + 0.3 * along - 0.1 * wave)
        N = self.atoms * np.exp(0.4 * np.sin(3 * across) - 0.5 * along + 0.1 * wave)
        return n, sound(T) * (np.maximum(s - X_POINT, 0) / (L - X_POINT)) ** 3, T, N

    def slopes(self, point, axis):
        step = np.eye(3)[axis] * (1e-4, 1e-7, 1e-6)[axis]
        ahead, behind = (self.fields(*(p + sign * h for p, h in zip(point, step))) for sign in (1, -1))
        return [(a - b) / (2 * step[axis]) for a, b in zip(ahead, behind)]

    def fluxes(self, point, axis):
        (n, u, T, N), (dn, du, dT, dN) = self.fields(*point), self.slopes(point, axis)
        ionisation, exchange, _ = rates(n, T)
        diffusivity = E * T / M / (n * (exchange + ionisation) + np.sqrt(E * T / M) / 0.1)
        atoms = -diffusivity / T * (dN * T + N * dT) / (PITCH, 4, 1)[axis] ** 2
        if axis:
            flow = -self.D * dn
            return np.array(
                [flow, -M * self.D * (dn * u + n * du), 5 * E * T * flow - 2 * E * n * self.chi * dT, atoms]
            )
        conductivity = 2000 * T**2.5 + 2.5 * E * N * diffusivity / PITCH**2
        viscosity = 1 / (1 / (3.797e-7 * T**2.5 + M * N * diffusivity / PITCH**2) + 1 / (M * n * sound(T) * 0.04))
        stress = 2 * E * n * T + M * n * u**2 - viscosity * du
        return np.array([n * u, stress, (3 * E * T - M * u**2 / 2) * n * u - conductivity * dT, atoms])

    def balance(self, s_faces, s):
        """Outflow minus sources over the boxes between these faces, with the boundaries' own laws for their fluxes."""
        grid, x = self.grid, self.x
        y, r, ds = self.dy * np.arange(grid.ny)[:, None, None], centres(grid.r_faces)[:, None], np.diff(s_faces)
        dr, shape = grid.r_widths[:, None], np.zeros((grid.ny, 1, 1))
        along, radial = self.fluxes((s_faces, r, y), 0), self.fluxes((s, grid.r_faces[:, None], y), 1)
        radial[3][:, [0, -1]] = -x["recycling"] * radial[0][:, [0, -1]]
        radial[[1, 3], :, grid.private, : grid.x_point] = 0
        along[[0, 2, 3], :, :, 0] = along[[0, 2, 3], :, : grid.private, grid.x_point] = 0
        n, u, T, _ = self.fields(L, r, y)
        along[2][..., -1:] = x["sheath_transmission"] * E * T * n * u - u * along[1][..., -1:]
        along[3][..., -1:] = -x["recycling"] * n * u
        inflow = radial[:, :, grid.private, : grid.x_point].copy()
        radial[2, :, grid.private, : grid.x_point] = 0
        binormal = (self.fluxes((s, r, y + self.dy / 2), 2) - self.fluxes((s, r, y - self.dy / 2), 2)) / self.dy
        n, u, T, N = self.fields(s, r, y + shape)
        ionisation, collisions, cooling = volume_terms(x, x["impurity_fraction"], n, T, N)
        work = self.fluxes((s, r, y), 0)[1] * np.diff(self.fields(s_faces, r, y)[1]) / ds
        energy = cooling + work - M * n * collisions * u**2 / 2
        inside = np.array([-ionisation, M * n * collisions * u, energy, ionisation + N / 1e-3 - 1e18])
        return np.diff(along, axis=-1) * dr + np.diff(radial, axis=-2) * ds + (binormal + inside) * dr * ds, inflow[0]

    def problem(self):
        """Return the discrete problem at the exact fields, with the sources that those call for."""
        grid, s = self.grid, centres(self.s_faces)
        y, r = self.dy * np.arange(grid.ny)[:, None, None], centres(grid.r_faces)[:, None]
        needed, inflow = self.balance(self.s_faces, s)
        needed[1] = np.pad(self.balance(s, self.s_faces[1:-1])[0][1], ((0, 0), (0, 0), (0, 1)))
        needed /= np.array([1e23, 1e19 * E, 1e23 * E, 1e23])[:, None, None, None]
        problem = Problem(grid)
        problem.pose(self.x)
        source = problem.given.source.reshape(*grid.shape, 4)
        source[..., :3] = 0
        source += np.moveaxis(needed, 0, -1)
        # The core's density is whatever makes the exchange with it equal the exact flux.
        above = slice(grid.x_point)
        core = self.fields(s[above], 0.0, y[:, 0])[0] + inflow / (500 * grid.ballooning[above])
        source[:, grid.private, above, 0] += problem.given.drain[grid.private, above] * core / 1e19
        n, _, T, N = self.fields(s, r, y)
        exact = np.stack(
            [np.log(n / 1e19), self.fields(self.s_faces[1:], r, y)[1] / 1e4, np.log(T), np.log(N / 1e19)], -1
        )
        problem.state[...] = exact.reshape(problem.state.shape)
        return problem


@pytest.mark.parametrize("grids", [[Grid(2, 64, 32), Grid(2, 128, 64)], [Grid(3, 64, 32, 8), Grid(3, 128, 64, 16)]])
def test_a_manufactured_solution_with_walls_separatrix_and_sheath(grids):
    errors = []
    for grid in grids:
        problem = Manufactured(grid).problem()
        exact, live = problem.state.copy(), np.arange(grid.ns) >= problem.layout.lines.first[:, None]
        problem.linearise()
        imbalance = np.linalg.norm(problem.residual)
        assert march(problem, Pace(time_step=1e8, step_size=0.5, iterations=60))
        problem.linearise()
        assert np.linalg.norm(problem.residual) < 1e-3 * imbalance
        errors.append(np.sqrt(np.square(problem.state - exact)[live].mean(axis=0)))
    orders = np.log(errors[0] / errors[1]) / np.log(grids[1].ns / grids[0].ns)
    print(errors, orders)
    assert orders.min() > 1.8 and errors[1].max() < 0.02


def test_the_truncation_error_in_three_dimensions():
    errors = []
    for grid in Grid(3, 64, 32, 8), Grid(3, 128, 64, 16):
        problem = Manufactured(grid).problem()
        problem.linearise()
        inside = np.s_[:, grid.private + grid.nr // 8 : -grid.nr // 8, grid.ns // 8 : -grid.ns // 8]
        residual, source = (part.reshape(*grid.shape, 4)[inside] for part in (problem.residual, problem.given.source))
        errors.append(np.abs(residual).sum(axis=(0, 1, 2)) / np.abs(source).sum(axis=(0, 1, 2)))
    print(errors, np.log2(errors[0] / errors[1]))
    assert (np.log2(errors[0] / errors[1]) > [1.8, 1.3, 1.8, 1.8]).all() and errors[1].max() < 0.01


def test_every_3d_state_that_is_called_converged_is_steady():
    # In about one draw in a hundred, the multigrid cycle amplifies some mode ten thousand times or more.
    equations = SteadyEquations(Grid(3, 16, 8, 4))
    draws = INPUTS.unpack(INPUTS.from_unit(np.random.default_rng(0).random((150, INPUTS.dimension))))
    for row in range(150):
        x = NOMINAL | {name: values[row] for name, values in draws.items()}
        residual, jacobian = equations.linearised(equations.solve(x), x)
        assert np.abs(spsolve(jacobian.tocsc(), residual)).max() < 1e-3, row
