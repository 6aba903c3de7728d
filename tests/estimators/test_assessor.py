"""How many points a surrogate is integrated on."""

import math
from types import SimpleNamespace as Stub

import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.estimators.assessor import Assessor
from neptune_uq.estimators.goal import Goal
from support import UNIT


def standing(integration, runs=100, entries=1, met=False, points=2**12):
    errors = {"run_error": 0.3, "bias": 0.2, "failure_error": 0.3, "integration_error": integration}
    quantity = Stub(corrected=True, **{name: np.array([error]) for name, error in errors.items()})
    return Stub(
        **{"drivers": [quantity], "runs": [Stub(pool=range(runs))], "outputs": ["y"], "plan": Stub(size=None)},
        **{"is_met": lambda _: met, "is_zero": lambda _: False, "tolerance": lambda _: 1.0},
        correction=Stub(sample=range(points)),
        shape_of=lambda _: (entries,),
    )


def assessor(cheap=False, **keys):
    return Assessor(Goal(**keys), uq.Inputs(a=UNIT), True, cheap)


@pytest.mark.parametrize(
    ("keys", "met", "error", "excess"),
    # A third of the runs' error; a third of the room; or what the runs leave of the room, in quadrature.
    [({}, False, 0.8, 8), ({"atol": 1}, True, 0.5, 3), ({"atol": 1}, False, 1.2, 3), ({"atol": 1}, False, 0.1, 1.1)],
)
def test_the_integration_error_that_is_allowed(keys, met, error, excess):
    own, given = assessor(**keys), standing(error, met=met)
    assert own._excess(given, given.drivers[0]) == pytest.approx(excess)
    assert own.refine(given) and own._points == 2 ** (12 + math.ceil(math.log2(excess * 0.999999) * 4 / 3 + 1e-5))
    assert not assessor().refine(standing(0.099))


def test_the_most_points_grow_with_the_runs_and_shrink_with_a_fields_length():
    assert [math.log2(assessor()._most_points(standing(0, runs))) for runs in (100, 1024, 4095, 10**6)] == [
        16,
        17,
        18,
        21,
    ]
    most = [math.log2(assessor(atol=1)._most_points(standing(0, entries=entries))) for entries in (1, 1000, 10**6)]
    assert most == [21, 17, 10] and assessor(True, atol=1)._most_points(standing(0)) == 2**16


def test_a_cheap_model_gives_up_a_surrogate_that_cannot_pay():
    dear, cheap, many = assessor(atol=1), assessor(True, atol=1), assessor(True)
    assert not dear.refine(standing(1, points=2**21)) and cheap.refine(standing(1, points=2**16))
    many.expect(16_384), dear.expect(10**6)
    assert dear.fitted and many.fitted and not cheap.fitted
    many.expect(16_385)
    assert not many.fitted
