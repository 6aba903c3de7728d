import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates.training import training_data
from support import LEVELS, TEXTBOOK, UNIT, ensemble_of


@pytest.mark.parametrize(
    ("failed", "named"),
    [([3], "run 3,"), ([3, 5], "runs 3 and 5,"), (range(8), "6 and 7,"), (range(11), "6, 7 and 3 more,")],
)
def test_failed_runs_are_named(failed, named):
    x = np.linspace(0, 1, 20)
    found = training_data(uq.Samples(uq.Inputs(a=UNIT), x, {"y": np.where(np.isin(range(20), failed), np.nan, x)}))
    assert f"Left out {len(failed)} of 20 runs" in found.notes[0] and f"{named} counting from 0" in found.notes[0]
    assert found.left_out == len(failed) and np.array_equal(found.parts[0].y["y"][:, 0], x[found.parts[0].rows])


def test_levels_give_differences_of_logarithms_beside_their_coarser_values():
    ensemble = ensemble_of(lambda a, level: np.exp(a * (2 + level)), 0, LEVELS[:3], a=UNIT)
    runs = uq.mlmc(ensemble, budget=900, drop=False, extrapolate=False, **TEXTBOOK).samples
    first, *steps = training_data(runs, transform="log").parts
    assert first.y["y"] == pytest.approx(2 * first.x) and not first.coarser
    for level, part in enumerate(steps, 1):
        assert part.y["y"] == pytest.approx(part.x) and part.coarser["y"] == pytest.approx((1 + level) * part.x)


@pytest.mark.parametrize("solver", ["ridge", "threshold", "lasso"])
def test_a_dense_solvers_search_for_its_degree_keeps_to_the_interactions(solver):
    ensemble = ensemble_of(lambda a, b: a**3 + a * b, a=UNIT, b=UNIT)
    both, alone = (uq.pce(ensemble, samples=40, solver=solver, interactions=order)["y"] for order in (2, 1))
    # The interaction has a variance of 1/144, which 40 runs measure to about a quarter.
    assert both.validation_error < 1e-5 and alone.validation_error * both.std == pytest.approx(1 / 12, rel=0.4)


def test_a_series_with_too_many_numbers_for_its_system_is_refused():
    from scipy import sparse

    unit, names = sparse.identity(2**17, format="csr"), "abcd"
    system = uq.LinearSystem(unit, np.ones(2**17), matrices=dict.fromkeys(names, unit))
    with pytest.raises(uq.StudyError, match="has 1,365 terms, and the limit is 1,024"):
        uq.neumann(uq.Ensemble(system, uq.Inputs(**dict.fromkeys(names, UNIT))), order=11)
