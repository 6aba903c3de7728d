import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators import unseen
from neptune_uq.estimators.distribution import EmpiricalDistribution, GroupValues
from neptune_uq.estimators.scores import Score
from support import UNIT, covered, ensemble_of


def column(values):
    return np.array(values, float)[:, None]


def corrected(foreseen, shown, error, **keys):
    """The mean's score on a surrogate whose sample is `foreseen`, and a group whose errors alternate in sign."""
    errors = error * (-1.0) ** np.arange(len(shown))
    masses = np.full(len(shown), 1 / len(shown))
    group = GroupValues([column(shown - errors), column(shown)], (-1.0, 1.0), masses, **keys)
    return Score(EmpiricalDistribution([GroupValues.of([column(foreseen)], [1.0]), group])), group


@pytest.mark.parametrize(("shapes_the_fit", "growth"), [(True, unseen.FIT_GROWTH), (False, unseen.DIFFERENCE_GROWTH)])
def test_each_tail_beyond_the_rows_adds_its_squared_mean_error(shapes_the_fit, growth):
    score, group = corrected(
        [-2] + [0] * 96 + [3] * 3, np.linspace(-1, 1, 401)[1:], 0.01, shapes_the_fit=shapes_the_fit
    )
    below, above = 0.01 * (1 + growth * np.array([0.995, 1.99]) / score.distribution.std)
    assert unseen.beyond_the_rows(score, group) == pytest.approx((0.01 * below) ** 2 + (0.03 * above) ** 2)


def test_a_flags_finer_levels_each_change_it_half_as_often():
    first = GroupValues.of([column([0, 1] * 50)], [1.0])
    same = [column([0, 1] * 5)] * 2
    finer = [GroupValues(same, (-1.0, 1.0), np.full(10, 0.1), refines=k > 0) for k in range(4)]
    missed = unseen.rare_events(Score(EmpiricalDistribution([first, *finer], step=1.0)))
    # Chances of 0.2, 0.1, 0.05 and 0.025. Below one event in ten rows, the error is the chance itself.
    assert np.hstack(missed[1:]) == pytest.approx([0.2 / 10, 0.1 / 10, 0.05**2, 0.025**2])


def test_a_tail_that_curves_beyond_the_runs_is_covered_in_many_inputs():
    slopes = 0.6 / np.arange(1, 21)
    spread = slopes @ slopes
    exact = np.sqrt(np.exp(spread) * np.expm1(spread) + 0.09 + 2 * 0.3 * slopes[3] * np.exp(spread / 2))
    inputs = {"x": uq.Normal(mean=0, std=1, size=20)}
    ensembles = (ensemble_of(lambda x: np.exp(x @ slopes) + 0.3 * x[:, 3], seed, **inputs) for seed in range(30))
    runs = [uq.mc(ensemble, samples=128, statistics="std")["y"]["std"] for ensemble in ensembles]
    # With errors that only grow as the output does, 75% hold. A plain sample's interval is about 0.55 either way.
    assert covered([run.interval for run in runs], exact) >= 0.9
    assert np.median([run.error for run in runs]) < 0.3


def test_a_jump_that_no_held_out_run_straddles_is_covered():
    def valve(a, b):
        return np.where(2 * a > 0.8 + 0.4 * b, np.sqrt(2 * a) + 0.5, 0.8 * a**2)

    grid = (np.arange(2000) + 0.5) / 2000
    runs = [uq.mc(ensemble_of(valve, seed, a=UNIT, b=UNIT), samples=128)["y"] for seed in (16, 24, 31, 39)]
    assert covered([run.interval for run in runs], valve(grid[:, None], grid).mean()) == 1
    # Independent runs would give 0.14.
    assert max(run.sampling_error for run in runs) < 0.14 / 2
