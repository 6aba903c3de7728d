"""Continuation against known folds, and against folds that only a grid has."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_kernels import ScrapeOffLayer
from support import shown


class Bratu:
    """du/dt = u'' + rate exp(u) on (0, 1) with u = 0 at the ends, by Numerov's fourth-order scheme."""

    inputs = uq.Inputs(rate=1.0)

    def __call__(self, x, cells=120):
        raise NotImplementedError

    def steady_equations(self, cells=120):
        return BratuEquations(cells)


class BratuEquations:
    def __init__(self, cells):
        self.second = (np.eye(cells - 1, k=1) + np.eye(cells - 1, k=-1) - 2 * np.eye(cells - 1)) * cells**2
        self.average = np.eye(cells - 1) + self.second / cells**2 / 12

    def solve(self, x):
        return np.zeros(len(self.second))

    def linearised(self, u, x):
        residual = self.second @ u + x["rate"] * (1 + self.average @ np.expm1(u))
        return -residual, -self.second - x["rate"] * self.average * np.exp(u)

    def mass(self, u, x):
        return self.average

    def outputs(self, u, x):
        return {"peak": u.max()}


def test_bratus_fold_both_its_states_and_their_stability():
    model = uq.Model(Bratu(), fidelities=[{"cells": 10}, {"cells": 120}])
    branch = uq.continuation(uq.Ensemble(model), vary="rate", start=1.0, stop=4.0, step=0.5)
    (fold,) = branch.folds
    # The scheme's error is 1e-3 on 10 cells, and falls as the fourth power.
    assert fold.value == pytest.approx(3.513830719, abs=1e-7) and 1e-4 < abs(fold.other_grid - fold.value) < 2e-3
    assert branch.multiple_states == ((1.0, fold.value, 2),) and branch.converged and not branch.notes
    assert branch["peak"][[0, -1]] == pytest.approx([0.1405392, 4.0914672], rel=1e-6)  # the digits given
    assert np.array_equal(branch.stable, branch["peak"] < fold.outputs["peak"])
    assert "unstable on 1 of its 2 branches" in shown(branch)


class Rippled:
    """load = u^3 - bend u, plus a ripple that shrinks with the cells but is always steep enough to make folds."""

    inputs = uq.Inputs(load=0.0)

    def __init__(self, bend, ripple, cells=2):
        self.bend, self.ripple, self.cells = bend, ripple, cells

    def __call__(self, x):
        raise NotImplementedError

    def steady_equations(self):
        return self

    def solve(self, x):
        return np.array([np.roots([1, 0, -self.bend, -x["load"]]).real.min()])

    def linearised(self, u, x):
        phase = 2 * np.pi * self.cells * u
        residual = u**3 - self.bend * u - x["load"] + self.ripple * np.sin(phase) / (2 * np.pi * self.cells)
        return residual, np.diag(3 * u**2 - self.bend + self.ripple * np.cos(phase))

    def outputs(self, u, x):
        return {"u": u[0]}


class Refinable(Rippled):
    def finer(self):
        return Rippled(self.bend, self.ripple, 2 * self.cells)


def loaded(solver, **keys):
    return uq.continuation(uq.Ensemble(solver), vary="load", start=-6.0, stop=6.0, **keys)


def test_folds_that_shrink_with_the_cells_are_not_reported():
    branch = loaded(Refinable(bend=0.0, ripple=-1.0), step=0.02)
    assert len(branch.unconfirmed_folds) == 6 and branch.folds == branch.multiple_states == ()
    assert "no confirmed fold" in shown(branch) and "turns 6 times" in branch.notes[0]


def test_a_hysteresis_loop_that_survives_refinement_is_reported():
    branch = loaded(Refinable(bend=3.0, ripple=0.1))
    ripple = 0.1 / (4 * np.pi)
    assert [fold.value for fold in branch.folds] == pytest.approx([2, -2], abs=ripple)
    assert [fold.other_grid for fold in branch.folds] == pytest.approx([2, -2], abs=ripple / 2)
    assert [states for _, _, states in branch.multiple_states] == [3] and branch.stable is None


def test_with_one_grid_the_folds_are_reported_as_unchecked():
    branch = loaded(Rippled(bend=3.0, ripple=0.0))
    assert [(fold.value, fold.other_grid) for fold in branch.folds] == [(pytest.approx(at), None) for at in (2, -2)]
    assert "not checked" in branch.notes[0]


def test_a_curve_that_is_cut_short_has_not_converged():
    branch = loaded(Rippled(bend=3.0, ripple=0.0), max_points=5)
    assert not branch.converged and len(branch.values) == 5 and "Raise max_points" in branch.notes[0]


def test_detachment_agrees_with_direct_solves_and_its_grids_folds_are_not_reported():
    grid = {"dim": 2, "ns": 16, "nr": 8}
    ensemble = uq.Ensemble(uq.Model(ScrapeOffLayer, fidelities=[grid]))
    branch = uq.continuation(ensemble, vary="separatrix_density", start=2e19, stop=4.4e19, step=0.6)
    temperature, flux = branch["target_temperature"], branch["ion_flux"]
    assert branch.converged and temperature[0] > 50 and temperature[-1] < 1.5 and flux.max() > 1.5 * max(flux[[0, -1]])
    direct = ScrapeOffLayer()({"separatrix_density": branch.values[5]}, **grid)
    assert temperature[5] == pytest.approx(direct["target_temperature"], rel=1e-6)  # what Newton's method leaves
    assert branch.unconfirmed_folds and not branch.folds
    # The state is unstable just where the curve runs backwards.
    assert np.array_equal(branch.stable[:-1], np.diff(branch.values) > 0)


class TwoOutputs(Bratu):
    inputs = uq.Inputs(rate=1.0, pair=uq.Uniform(low=0, high=1, size=2))

    def steady_equations(self, cells=6):
        equations = BratuEquations(cells)
        equations.outputs = lambda u, x: {"peak": u.max(), "profile": u}
        return equations


@pytest.mark.parametrize(("outputs", "kept"), [(None, ["peak", "profile"]), ("peak", ["peak"])])
def test_only_the_outputs_that_are_named_are_kept(outputs, kept):
    branch = uq.continuation(uq.Ensemble(TwoOutputs()), vary="rate", start=1.0, stop=4.0, step=0.5, outputs=outputs)
    assert list(branch.outputs) == list(branch.folds[0].outputs) == kept


@pytest.mark.parametrize(
    ("solver", "keys", "error", "message"),
    [
        (TwoOutputs(), {"stop": 1.0}, uq.StudyError, "two different, finite numbers"),
        (TwoOutputs(), {"vary": "pair"}, uq.StudyError, "several components"),
        (TwoOutputs(), {"start": 9.0}, uq.ModelFailures, "does not converge at rate = 9"),
        (lambda x: {}, {}, uq.StudyError, "needs a model with a `steady_equations`"),
    ],
)
def test_a_curve_that_cannot_be_started_is_refused(solver, keys, error, message):
    with pytest.raises(error, match=message):
        uq.continuation(uq.Ensemble(solver, TwoOutputs.inputs), **{"vary": "rate", "start": 1.0, "stop": 2.0} | keys)
