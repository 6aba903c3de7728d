"""The analytic problems' stated answers, against quasi-Monte Carlo on their own functions."""

import numpy as np
import pytest
from scipy.integrate import dblquad, quad
from scipy.stats import qmc, sobol_indices

from neptune_kernels import problems


def values(problem, unit, **settings):
    return problem(problem.inputs.unpack(problem.inputs.from_unit(unit)), **settings)["y"]


@pytest.mark.parametrize(
    ("problem", "settings"),
    [
        (problems.Ishigami(), {}),
        (problems.IshigamiEnsemble(), {"form": "true"}),
        (problems.GFunction(), {}),
        (problems.LogNormalDiffusion(modes=4), {"cells": 64}),
        (problems.ExponentialPlate(), {"ns": 16, "nt": 16}),
        (problems.Monomials(), {"power": 5}),
        (problems.EuropeanCall("milstein", levels=7), {"steps": 64}),
    ],
    ids=lambda value: type(value).__name__,
)
def test_the_stated_mean(problem, settings):
    unit = qmc.Sobol(problem.inputs.dimension, rng=0).random(2**15)
    # The points and the finest grids are good to about a part in a thousand.
    assert values(problem, unit, **settings).mean() == pytest.approx(problem.mean, rel=4e-3)


@pytest.mark.parametrize("problem", [problems.Ishigami(), problems.GFunction()], ids=lambda value: type(value).__name__)
def test_the_stated_sobol_indices(problem):
    from scipy.stats import uniform

    found = sobol_indices(func=lambda u: values(problem, u.T), n=2**13, dists=[uniform()] * len(problem.total), rng=0)
    # SciPy's estimates from this many points are good to about 0.003.
    assert np.array(list(problem.first_order.values())) == pytest.approx(found.first_order, abs=0.01)
    assert np.array(list(problem.total.values())) == pytest.approx(found.total_order, abs=0.01)


def test_the_borehole_at_its_medians_is_harper_and_guptas_formula():
    problem, log = problems.Borehole(), 7.71 - np.log(0.1)
    expected = 2 * np.pi * 89335 * 290 / (log * (1 + 2 * 1400 * 89335 / (log * 0.01 * 10950) + 89335 / 89.55))
    assert values(problem, np.full((1, 8), 0.5)) == pytest.approx(expected)


def test_the_stated_correlations_and_covariances():
    unit, ensemble, monomials = qmc.Sobol(3, rng=0).random(2**14), problems.IshigamiEnsemble(), problems.Monomials()
    forms = [values(ensemble, unit, form=fidelity["form"]) for fidelity in ensemble.fidelities]
    assert np.corrcoef(forms)[-1] == pytest.approx([0.9465, 0.9997, 1], abs=2e-4)
    powers = [values(monomials, unit[:, :1], power=fidelity["power"]) for fidelity in monomials.fidelities]
    assert np.cov(powers, bias=True) == pytest.approx(monomials.covariance, rel=1e-5)
    assert [fidelity["cost"] for fidelity in monomials.fidelities] == pytest.approx([1e-4, 1e-3, 0.01, 0.1, 1])


def test_diffusion_solves_its_equation_at_second_order():
    problem, xi = problems.LogNormalDiffusion(modes=2, levels=3, sigma=0.5), np.array([[0.7, -1.2]])
    amplitudes = 0.5 * np.array([2, 1]) / 5**0.5 * 2**0.5 * xi[0]
    exact = quad(lambda x: (1 - x) * np.exp(-amplitudes @ np.cos([np.pi * x, 2 * np.pi * x])), 0, 1)[0]
    assert problem.fidelities == [{"cells": 4, "cost": 1}, {"cells": 8, "cost": 4}, {"cells": 16, "cost": 16}]
    coarse, fine = (problem({"xi": xi}, cells=cells)["y"][0] - exact for cells in (16, 32))
    assert coarse / fine == pytest.approx(4, abs=0.05)


def test_the_plates_mean_is_the_integral_of_a_lognormal_mean():
    exact = dblquad(lambda s, t: np.exp(0.5 * s + 0.2 * t + (s**2 + (t / 2) ** 2 + (s * t / 2) ** 2) / 2), 0, 1, 0, 1)[
        0
    ]
    plate = problems.ExponentialPlate()
    assert plate.mean == pytest.approx(exact, rel=1e-9) and plate.cost(plate.fidelities[1:3]) == 8 + 64


@pytest.mark.parametrize(("scheme", "levels", "order"), [("euler", 4, 0.5), ("milstein", 7, 1)])
def test_the_calls_schemes_have_their_strong_orders(scheme, levels, order):
    problem, x = problems.EuropeanCall(scheme, levels), {"increments": np.random.default_rng(0).normal(size=(4000, 64))}
    exact = 100 * np.exp(-0.05) * np.maximum(np.exp(0.03 + 0.2 * x["increments"].sum(axis=1) / 8) - 1, 0)
    coarse, fine = (np.std(problem(x, steps=steps)["y"] - exact) for steps in (16, 64))
    assert np.log(coarse / fine) / np.log(4) == pytest.approx(order, abs=0.05)
    assert problem.mean == pytest.approx(10.450584) and problem.fidelities[-1] == {"steps": 64, "cost": 64}


def test_diffusions_mean_is_the_integral_of_a_lognormal_mean():
    def variance(x):
        return 2 / 5 * (4 * np.cos(np.pi * x) ** 2 + np.cos(2 * np.pi * x) ** 2)

    exact = quad(lambda x: (1 - x) * np.exp(variance(x) / 2), 0, 1)[0]
    assert problems.LogNormalDiffusion(modes=2).mean == pytest.approx(exact, rel=1e-9)
