"""On inputs that are -1 or 1, every pair of points can be run, and the estimators must then be exact."""

import itertools

import numpy as np
import pytest

from neptune_uq.numerics.pick_freeze import PickFreeze, hybrids, picks
from neptune_uq.numerics.shares import Reference

PAIRS = np.array(list(itertools.product([-1.0, 1.0], repeat=6)))


def indices_of(second_order, spoil=lambda values: values):
    a, b, c = hybrids(PAIRS, picks(np.eye(3, dtype=bool), second_order)).transpose(2, 0, 1)
    values = np.stack([100 + 3 * a + 2 * b + a * c, 4 * c, 0 * a + 7], axis=-1)
    sums = PickFreeze(3, Reference.of(values[:5]))
    for block, rows in enumerate(np.array_split(spoil(values), 6)):
        sums.add(rows, block % 3)
    return {name: found.value for name, found in sums.indices().items()}


@pytest.mark.parametrize("second_order", [False, True])
def test_each_entry_and_all_of_them_pooled(second_order):
    found, nan = indices_of(second_order), np.nan
    expected = {
        "variance": [14, 16, 0, 30],
        "first_order": [[9 / 14, 0, nan, 9 / 30], [4 / 14, 0, nan, 4 / 30], [0, 1, nan, 16 / 30]],
        "total": [[10 / 14, 0, nan, 10 / 30], [4 / 14, 0, nan, 4 / 30], [1 / 14, 1, nan, 17 / 30]],
    } | ({"second_order": [[0, 0, nan, 0], [1 / 14, 0, nan, 1 / 30], [0, 0, nan, 0]]} if second_order else {})
    assert found.keys() == expected.keys()
    for name, value in expected.items():
        assert found[name] == pytest.approx(np.array(value), abs=1e-12, nan_ok=True)


@pytest.mark.parametrize("runs", [[0, 1], [2, 3, 4, 5, 6, 7]])
def test_failed_runs_enter_no_term(runs):
    def with_a_failed_copy(values):
        copy = values.copy()
        copy[:, runs] = np.nan
        return np.concatenate([values, copy])

    for name, value in indices_of(True, with_a_failed_copy).items():
        assert value == pytest.approx(indices_of(True)[name], abs=1e-12, nan_ok=True)


def test_a_reference_ignores_failed_rows_and_survives_having_no_others():
    centre, unit = Reference.of(np.array([[1.0, 5], [np.nan, 0], [4, 3]]))
    assert (list(centre), unit) == ([2.5, 4], 3) and Reference.of(np.full((2, 1), np.nan)) == (0, 1)
