"""What a surrogate cannot do is refused, with the remedy."""

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.surrogates.true_model import scalar_output, varying
from support import UNIT, ensemble_of, linear

FIXED = uq.Ensemble(lambda x: {"y": 1.0}, uq.Inputs(a=1.0, gas="Ne"))


@pytest.mark.parametrize(
    ("method", "keys", "message"),
    [
        (uq.pce, {"solver": "quadrature", "samples": 9}, "chooses its own points"),
        (uq.pce, {"samples": 9, "q_norm": 0.5}, "q_norm and interactions shape"),
        (uq.pce, {"samples": 9, "solver": "least_squares", "degree": 3}, "10"),
        (uq.pce, {"solver": "quadrature", "samples": 9, "degree": 2}, "chooses its own points"),
        (uq.pce, {"solver": "quadrature"}, "chooses its own points"),
        (uq.pce, {"samples": 1}, "1"),
        (uq.sparse_grid, {"grid": "smolyak"}, "takes a level"),
        (uq.sparse_grid, {"level": 2, "rule": "gauss"}, 'goes with grid = "tensor"'),
        (uq.kriging, {"add": 4}, "needs the model as its source"),
    ],
)
def test_keys_that_do_not_go_together(method, keys, message):
    with pytest.raises(uq.StudyError, match=message):
        method(linear().sample(9) if "add" in keys else linear(), **keys)


def test_fixed_inputs_leave_nothing_to_fit_or_to_rank():
    with pytest.raises(uq.StudyError, match="nothing to fit"):
        uq.pce(FIXED, samples=9)
    with pytest.raises(uq.StudyError, match="nothing to rank"):
        uq.local(FIXED)


def test_a_surrogate_is_varied_only_where_it_was_fitted():
    view = uq.Ensemble(uq.pce(ensemble_of(lambda a, b: a + b, a=uq.Uniform(low=2, high=12), b=3.0), samples=9))
    assert varying(view, {"a": (2, 12)}).inputs == view.inputs and varying(view, {"b": (3, 3)})
    for ranges, message in [
        ({"a": (1.9, 5)}, "wider range"),
        ({"a": (5, 12.1)}, "wider range"),
        ({"b": (3, 4)}, "did not vary"),
        ({"b": (4, 4)}, "did not vary"),
    ]:
        with pytest.raises(uq.StudyError, match=message):
            varying(view, ranges)


def test_only_numbers_are_varied_and_only_numbers_are_goals():
    assert varying(FIXED, {"a": (-2, 5)}).inputs.uncertain["a"] == uq.Uniform(low=-2, high=5)
    with pytest.raises(uq.StudyError, match="which is no number"):
        varying(FIXED, {"gas": (0, 1)})
    with pytest.raises(uq.StudyError, match="y is a field"):
        scalar_output("y", np.ones((3, 2)))


def test_an_input_that_a_linear_system_does_not_use():
    with pytest.raises(uq.StudyError, match="no terms for b"):
        uq.neumann(
            uq.Ensemble(
                uq.LinearSystem(np.eye(2), np.ones(2), matrices={"a": np.eye(2) / 9}), uq.Inputs(a=UNIT, b=UNIT)
            )
        )
