import numpy as np
import pytest

import neptune_uq as uq
from neptune_uq.core.meaning import translated
from support import UNIT

GAS, FIELD = uq.Categorical(values=["Ne", "Ar"]), uq.RandomField(length=0.3, std=1, size=1)
X = np.array([[0.0], [1.0]])


def test_labels_keep_their_meaning_when_the_list_changes():
    x, usable = translated(X, uq.Inputs(a=GAS), uq.Inputs(a=uq.Categorical(values=["N2", "Xe", "Ar"])))
    assert list(usable) == [False, True] and x[1, 0] == 2


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ({"a": UNIT}, {"b": UNIT}),
        ({"a": UNIT}, {"a": FIELD}),
        ({"a": UNIT}, {"a": uq.Uniform(low=0, high=1, size=2)}),
        ({"a": GAS}, {"a": UNIT}),
    ],
)
def test_runs_of_another_kind_of_input_mean_nothing_here(old, new):
    assert translated(X, uq.Inputs(**old), uq.Inputs(**new)) is None
