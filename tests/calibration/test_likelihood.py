"""The likelihood of a linear model, against SciPy's normal density."""

import numpy as np
import pytest
from scipy import stats

import neptune_uq as uq
from neptune_uq.calibration.measurements import measurements_in
from neptune_uq.calibration.problem import likelihood_of
from support import NORMAL, UNIT, ensemble_of

T, SEEN = np.array([0.1, 0.4, 0.7, 0.9]), np.array([1.0, 0.5, 2.0, -1.0])
POWERS = T ** np.arange(3)[:, None]
LINKED = 0.04 * np.exp(-np.abs(T[:, None] - T))


def likelihood(noise=None, discrepancy=None, embedded=()):
    view = ensemble_of(lambda a, b, c, t: a + b * t + c * t**2, a=NORMAL, b=NORMAL, c=NORMAL, t=UNIT)
    keys = {"noise": noise, "discrepancy": discrepancy, "embedded": embedded, "error_priors": {}, "floors": {"y": 0.01}}
    return likelihood_of(view, measurements_in({"t": T, "y": SEEN}, view.inputs, {}), parameters="abc", **keys)


@pytest.mark.parametrize(
    "keys",
    [
        {},
        {"noise": 0.2},
        {"noise": {"y": LINKED.tolist()}},
        {"discrepancy": "bayesian"},
        {"noise": {"y": LINKED.tolist()}, "embedded": ("b",)},
    ]
    + [{"noise": 0.2, "embedded": tuple("abc"[:count])} for count in (2, 3)],
)
def test_the_density_the_residuals_and_the_information(keys):
    own = likelihood(**keys)
    points = np.random.default_rng(0).normal(size=(3, own.dimension))
    for w, *found in zip(points, own(points), own.whitened_residuals(points), own.information(points)):
        errors = own.error_values(w[None])
        scatter = sum(errors[f"{name}.spread"] ** 2 * POWERS["abc".index(name)] ** 2 for name in own.embedded)
        noise = LINKED if isinstance(keys.get("noise"), dict) else errors["y.noise"] ** 2 * np.eye(4)
        covariance = (
            noise + np.eye(4) * (0.01 + scatter) + sum(d.covariance(errors)[0] for d in own.discrepancies.values())
        )
        assert found[0] == pytest.approx(stats.multivariate_normal(w[:3] @ POWERS, covariance).logpdf(SEEN))
        assert found[1] == pytest.approx(np.linalg.solve(np.linalg.cholesky(covariance), SEEN - w[:3] @ POWERS))
        assert found[2] == pytest.approx(POWERS @ np.linalg.solve(covariance, POWERS.T))
        assert own.with_errors_fixed(w)(w[None, :3]) == pytest.approx(found[0])
    assert own.runs_a_point == 4 * {0: 1, 1: 3, 2: 9, 3: 6}[len(own.embedded)]


def test_the_most_probable_point_is_that_of_the_input_itself_and_the_most_likely_may_lie_on_a_bound():
    ensemble = ensemble_of(lambda a, b: {"y": np.log(a), "z": b}, a=uq.LogNormal(median=1, log_std=1), b=UNIT)
    found = uq.calibrate(ensemble, measurements={"y": [2.0], "z": [1.2]}, noise=1.0, algorithm="laplace").parameters
    # The posterior of log a is N(1, 1/2), and a log-normal's mode is exp(mean - variance).
    assert (found["a"].map, found["a"].maximum_likelihood) == pytest.approx((np.exp(0.5), np.exp(2)), rel=1e-3)
    assert found["b"].maximum_likelihood == pytest.approx(1, abs=1e-3)
