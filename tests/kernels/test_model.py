"""The scrape-off-layer model as users call it."""

import json

import numpy as np
import pytest

import neptune_uq as uq
from neptune_kernels import ScrapeOffLayer
from neptune_kernels.quantities import INPUTS
from neptune_uq.core.evaluation import model_inputs
from support import shown

MODEL = ScrapeOffLayer()
NAMES = [name for name in MODEL.outputs if name != "heat_flux_profile"]
FIELD = {"transport_field": np.cos(np.arange(1, 33))}

# From an independent implementation of the same discretisation, in the order of NAMES.
REGRESSION = [
    ((2, 16, 8), {}, (4.4581, 3.7688, 44.057, 111.339, 3.7030, 0.23995, 5.5216, 0.071442)),
    ((2, 32, 16), {}, (4.2991, 3.3728, 38.226, 109.779, 4.0656, 0.23759, 5.6271, 0.064346)),
    ((2, 64, 32), {}, (4.2501, 3.2829, 36.494, 109.284, 4.2632, 0.23906, 5.6960, 0.063196)),
    ((2, 128, 64), {}, (4.2337, 3.2586, 35.936, 109.050, 4.3020, 0.23986, 5.7227, 0.063061)),
    ((1, 32, 8), {}, (3.4875, 2.5428, 48.198, 96.738, 6.6612, 0.18152, 5.1647, 0.017571)),
    ((1, 256, 64), {}, (3.6370, 2.6091, 47.196, 95.795, 6.1294, 0.18537, 5.1282, 0.013773)),
    ((3, 16, 8, 4), {}, (5.6601, 3.7120, 42.679, 111.640, 3.8130, 0.21731, 6.0598, 0.075927)),
    ((3, 32, 16, 8), {}, (5.1791, 3.2942, 36.905, 109.957, 4.1914, 0.23412, 6.1379, 0.070997)),
    ((2, 32, 16), FIELD, (4.4763, 3.6348, 42.217, 112.418, 3.6119, 0.24710, 5.5216, 0.078415)),
    ((1, 32, 8), FIELD, (3.3564, 2.4340, 48.418, 99.301, 6.1197, 0.21048, 5.4204, 0.024351)),
    ((2, 32, 16), {"separatrix_density": 4e19}, (0.20143, 0.13195, 0.87063, 90.368, 10.275, 0.70984, 3.6695, 0.67090)),
]


def grid(*counts):
    return dict(zip(("dim", "ns", "nr", "ny"), counts))


def solve(x, *counts, model=MODEL):
    outputs = model(x, **grid(*counts))
    return np.array([outputs[name] for name in NAMES])


def draws(count, seed):
    return model_inputs(INPUTS, INPUTS.from_unit(np.random.default_rng(seed).random((count, INPUTS.dimension))))


@pytest.mark.parametrize(("counts", "x", "expected"), REGRESSION)
def test_outputs_match_the_regression_table(counts, x, expected):
    assert solve(x, *counts) == pytest.approx(expected, rel=1e-3)


def test_the_heat_flux_converges_at_nearly_second_order():
    changes = np.diff([solve({}, 2, 16 << level, 8 << level)[1] for level in range(4)])
    assert np.log2(changes[:-1] / changes[1:]) == pytest.approx([2, 2], abs=0.25)


def test_three_dimensions_equal_two_when_nothing_breaks_the_symmetry():
    x = FIELD | {"seeding_localisation": 0.0, "target_tilt": 0.0}
    assert solve(x, 3, 32, 16, 4) == pytest.approx(solve(x, 2, 32, 16), rel=1e-6)


def test_a_level_gives_one_value_whatever_was_solved_with_it_or_before_it():
    levels = [grid(2, 16 << level, 8 << level) for level in range(3)]
    for x in draws(5, 1):
        as_fine, as_coarse = MODEL.solve_group(x, levels[:2])[1], MODEL.solve_group(x, levels[1:])[0]
        assert [as_fine[name] for name in NAMES] == [as_coarse[name] for name in NAMES]


@pytest.mark.parametrize("counts", [(2, 32, 16), (1, 32, 8), (2, 24, 20), (3, 16, 8, 6)])
def test_prior_draws_converge_up_to_three_times_the_nominal_density(counts):
    for x, density in zip(draws(12, 2), np.linspace(1.5e19, 8e19, 12)):
        assert np.isfinite(solve(x | {"separatrix_density": density}, *counts)).all()


def test_the_flux_limiter_heats_the_midplane_and_vanishes_when_loose():
    off, loose, tight = (solve({"flux_limit": limit}, 2, 32, 16)[3] for limit in (0.0, 1e4, 0.1))
    assert loose == pytest.approx(off, rel=1e-6) and tight > 1.02 * off


def test_petsc_options_reach_the_solver(capfd):
    pytest.importorskip("petsc4py")
    watched = ScrapeOffLayer(petsc_options="-ksp_type fgmres -ksp_converged_reason")
    assert solve({}, 2, 32, 16, model=watched) == pytest.approx(solve({}, 2, 32, 16), rel=1e-6)
    assert "CONVERGED_RTOL" in capfd.readouterr().out


@pytest.mark.parametrize(
    ("counts", "message"),
    [((2, 20, 8), "multiple of 8"), ((2, 16, 6), "multiple of 4"), ((3, 16, 8), "needs ny"), ((2, 4096, 8), "limit")],
)
def test_a_grid_that_the_geometry_forbids_is_refused(counts, message):
    with pytest.raises(uq.StudyError, match=message):
        uq.Model(ScrapeOffLayer, fidelities=[grid(*counts)])


def test_the_fields_are_those_behind_the_outputs():
    fields = MODEL.fields({}, **grid(2, 32, 16))
    outside = fields.r > 0
    assert fields.T.shape == (32, 16) and np.isnan(fields.n[0, ~outside]).all()
    assert fields.T[0, outside][0] == pytest.approx(fields.outputs["upstream_temperature"], rel=0.1)
    assert len(fields.charts()) == 6


def test_one_two_and_four_ranks_agree(folder):
    pytest.importorskip("petsc4py")
    folder.write(
        solve_py="""
        import json
        from mpi4py import MPI
        from neptune_kernels import ScrapeOffLayer

        grids = [dict(dim=2, ns=64, nr=32), dict(dim=3, ns=32, nr=16, ny=4), dict(dim=3, ns=32, nr=24, ny=2)]
        found = ScrapeOffLayer().solve_group({"power": 2.3e6}, grids, comm=MPI.COMM_WORLD)
        if MPI.COMM_WORLD.rank == 0:
            print(json.dumps([value for outputs in found for value in outputs.values() if isinstance(value, float)]))
        """
    )
    sharing_cores = {"MPIR_CVAR_ENABLE_HEAVY_YIELD": "1"}
    one, two, four = (json.loads(folder.run(program=["solve.py"], ranks=n, env=sharing_cores)) for n in (1, 2, 4))
    assert two == pytest.approx(one, rel=1e-6) and four == pytest.approx(one, rel=1e-6)


def test_continuation_traces_detachment_and_agrees_with_direct_solves():
    ensemble = uq.Ensemble(uq.Model(ScrapeOffLayer, fidelities=[grid(2, 16, 8)]))
    branch = uq.continuation(ensemble, vary="separatrix_density", start=2e19, stop=5e19)
    temperature, flux = branch["target_temperature"], branch["ion_flux"]
    assert branch.converged and temperature[0] > 50 and temperature[-1] < 1.5
    assert flux.max() > 1.5 * max(flux[0], flux[-1])
    assert temperature[5] == pytest.approx(solve({"separatrix_density": branch.values[5]}, 2, 16, 8)[2], rel=1e-5)
    assert "steady state" in shown(branch)


class Bratu:
    """u'' + rate exp(u) = 0 on (0, 1) with u = 0 at the ends, by Numerov's fourth-order scheme."""

    inputs = uq.Inputs(rate=1.0)
    second = (np.eye(199, k=1) + np.eye(199, k=-1) - 2 * np.eye(199)) * 200**2
    average = np.eye(199) + second / 200**2 / 12

    def __call__(self, x):
        raise NotImplementedError

    def steady_equations(self):
        return self

    def solve(self, x):
        return np.zeros(199)

    def linearised(self, u, x):
        residual = self.second @ u + x["rate"] * (1 + self.average @ np.expm1(u))
        return residual, self.second + x["rate"] * self.average * np.exp(u)

    def outputs(self, u, x):
        return {"peak": u.max()}


def test_continuation_finds_bratus_fold_and_both_its_states():
    branch = uq.continuation(uq.Ensemble(Bratu()), vary="rate", start=1.0, stop=4.0, step=0.2)
    assert [fold.value for fold in branch.folds] == pytest.approx([3.513830719], abs=1e-7)
    assert branch.multiple_states == ((1.0, branch.folds[0].value, 2),)
    assert branch["peak"][[0, -1]] == pytest.approx([0.1405392, 4.0914672], rel=1e-5)
