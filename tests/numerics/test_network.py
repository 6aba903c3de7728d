from itertools import pairwise

import numpy as np
import pytest
from scipy import optimize

from neptune_uq.numerics import network


@pytest.mark.parametrize("odds", [False, True])
def test_back_propagation_gives_the_slope_of_the_loss(either_way, odds):
    rng, sizes = np.random.default_rng(0), np.array([3, 2, 4, 4, 2])
    parameters = rng.normal(size=(sizes[:-1] + 1) @ sizes[1:]).astype(np.float32)
    units = network._with_room(rng.normal(size=(9, 3)), sizes, np.float32)
    work = units, units.copy(), units.copy(), rng.normal(size=(2, 9)).astype(np.float32), np.full(9, 1 / 9, np.float32)
    gradient, unused = np.empty_like(parameters), np.empty_like(parameters)
    network._loss(parameters, sizes, work, odds, gradient)
    steps = 0.01 * np.eye(len(parameters), dtype=np.float32)
    ends = np.array(
        [[network._loss(parameters + sign * step, sizes, work, odds, unused) for step in steps] for sign in (1, -1)]
    )
    # Central differences of 0.01 in single precision are good to about 1e-3.
    assert gradient == pytest.approx((ends[0] - ends[1]) / 0.02, rel=0.01, abs=0.005)


def test_it_finds_the_one_direction_that_matters_among_thirty_inputs():
    z, direction = np.random.default_rng(0).normal(size=(400, 30)), np.r_[0.6, 0.8, np.zeros(28)]
    fit = network.fit_network(z, np.abs(z @ direction)[:, None], np.ones(400))
    assert abs(np.linalg.svd(fit.directions)[2][0] @ direction) > 0.999


def test_runs_count_by_their_weights():
    z, y = np.zeros((40, 1)), np.repeat([[0.0], [1.0]], 20, axis=0)
    assert network.fit_network(z, y, np.repeat([3.0, 1.0], 20))(z[:1]) == pytest.approx(0.25, abs=1e-3)


def test_a_networks_values_are_those_of_its_layers(either_way):
    rng, sizes = np.random.default_rng(0), np.array([3, 2, 4, 4, 2])
    layers = [(rng.normal(size=(after, before)), rng.normal(size=after)) for before, after in pairwise(sizes)]
    parameters = np.concatenate([part.ravel() for layer in layers for part in layer])
    units = [z := rng.normal(size=(5, 3))]
    for layer, (weights, biases) in enumerate(layers):
        a = units[-1] @ weights.T + biases
        root = np.sqrt(1 + a**2)
        units.append(np.where(np.arange(4) % 2, (a + root - 1) / 2, a / root) if layer in (1, 2) else a)
    fit = network.ShallowNetwork(sizes, parameters, np.array([1.0, 2]), np.array([3.0, 4]))
    assert fit(z) == pytest.approx([1, 2] + [3, 4] * units[-1]) and fit.hidden_units(z) == pytest.approx(units[-2])


@pytest.mark.parametrize("odds", [False, True])
def test_training_reaches_the_least_loss_of_a_linear_layer(either_way, odds):
    rng, sizes = np.random.default_rng(0), np.array([6, 1])
    z = rng.normal(size=(12, 6)) * np.geomspace(0.2, 3, 6)
    y = z @ rng.normal(size=6) + 2
    y = 1.0 * (y > 2) if odds else y

    def loss(p):
        penalty = network.WEIGHT_DECAY * p[:6] ** 2 / 2 + network.GROUP_LASSO * np.hypot(p[:6], network.SMOOTHING)
        found = z @ p[:6] + p[6]
        return np.mean(np.logaddexp(0, found) - y * found if odds else (found - y) ** 2 / 2) + penalty.sum() / 12

    units, single = network._with_room(z, sizes, np.float32), np.float32
    # The condition number is about 1,000, so that steepest descent would need thousands of steps.
    found = network._train(np.zeros(7, single), sizes, units, single(y[None]), np.full(12, 1 / 12, single), 70, odds)
    assert loss(found) == pytest.approx(optimize.minimize(loss, np.zeros(7)).fun, rel=1e-3)
