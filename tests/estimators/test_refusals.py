import pytest

import neptune_uq as uq
from support import LEVELS, UNIT, ensemble_of, linear


def levels():
    return ensemble_of(lambda a, level: a + 4.0**-level, fidelities=LEVELS, a=UNIT)


@pytest.mark.parametrize(
    ("method", "source", "keys", "message"),
    [
        (uq.mc, linear, {"samples": 9, "budget": 9}, "not both"),
        (uq.mc, linear, {"samples": 9, "statistics": ["cdf 1", "cdf 2"]}, "listed twice"),
        (uq.mc, lambda: linear().sample(9), {"budget": 9}, "cannot apply to rows"),
        (uq.mlmc, levels, {"budget": 1}, "budget"),
        (uq.mimc, linear, {"atol": 1}, "needs a grid of fidelities"),
        (uq.mfmc, levels, {"budget": 1189}, "the pilot costs 595"),
        (uq.mfmc, levels, {"budget": 1000, "pilot": 10}, "the pilot costs 850"),
    ],
)
def test_a_request_that_cannot_be_met_is_refused(method, source, keys, message):
    with pytest.raises(uq.StudyError, match=message):
        method(source(), **keys)
