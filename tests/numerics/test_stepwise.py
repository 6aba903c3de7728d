"""The compiled steps of a sparse fit against dense linear algebra."""

import numpy as np
import pytest

from neptune_uq.numerics import stepwise

pytestmark = pytest.mark.usefixtures("either_way")
RNG = np.random.default_rng(0)
# Slot 0 is for the residual, and slot 1 is the constant.
MATRIX = np.c_[np.zeros(24), np.ones(24), RNG.normal(size=(24, 9))]
Y = MATRIX[:, [1, 2, 6, 9]] @ [3, 2, -1, 0.5] + 0.01 * RNG.normal(size=24)


def in_blocks(matrix):
    return np.ascontiguousarray(matrix.reshape(2, 12, -1).transpose(0, 2, 1))


def fitted(slots):
    """Return the inverse Gram matrix, the coefficients and the residual."""
    inverse = np.linalg.inv(MATRIX[:, slots].T @ MATRIX[:, slots])
    coefficients = inverse @ MATRIX[:, slots].T @ Y
    return inverse, coefficients, Y - MATRIX[:, slots] @ coefficients


def swept_with(count):
    """Return the swept matrix and the pool's inner products, once the first `count` columns are chosen."""
    inverse, coefficients, residual = fitted(slice(1, count + 1))
    columns, order = in_blocks(np.c_[residual, MATRIX[:, 1:]]), np.arange(11)
    gram = stepwise.inner_products(columns, order[count + 1 :], columns, order, 12, count + 1)
    return stepwise.swept_matrix(gram, inverse, coefficients, residual @ residual, order), gram


@pytest.mark.parametrize(("count", "width"), [(1, 1), (2, 7), (7, 6), (8, 9)])
def test_inner_products(count, width):
    rows, columns, blocks = np.arange(count)[::-1] + 2, np.arange(width) + 1, in_blocks(MATRIX)
    found = stepwise.inner_products(blocks, rows, blocks, columns, 12, 11)[:count, :width]
    assert found == pytest.approx(MATRIX[:, rows].T @ MATRIX[:, columns])


def test_refining_turns_any_coefficients_into_those_of_least_squares():
    slots, columns, found = np.array([1, 6, 2]), in_blocks(MATRIX), np.array([9.0, 8, 7])
    inverse, coefficients, residual = fitted(slots)
    assert stepwise.refine(columns, slots, inverse, Y.reshape(2, 12), found) == pytest.approx(residual @ residual)
    assert found == pytest.approx(coefficients) and columns[:, 0].ravel() == pytest.approx(residual)


def test_sweeping_a_column_in_or_out_gives_the_fit_with_it_or_without():
    (swept, _), inside = swept_with(3), np.arange(11) <= 3
    for pivot, slots in (7, [1, 2, 3, 7]), (2, [1, 3, 7]), (10, [1, 3, 7, 10]), (2, [1, 2, 3, 7, 10]):
        stepwise.sweep(swept, pivot, inside, np.empty(11))
        inverse, coefficients, residual = fitted(slots)
        found = stepwise.chosen_part(swept, np.flatnonzero(inside)[1:])
        assert found[0] == pytest.approx(inverse) and found[1] == pytest.approx(coefficients)
        assert swept[0, 0] == pytest.approx(residual @ residual)


def settled(count, hurdles, most=20, forced=0):
    (swept, gram), inside = swept_with(count), np.arange(11) <= count
    stepwise.step_until_settled(swept, inside, gram, np.broadcast_to(hurdles, 11).astype(float), 24, most, 0.0, forced)
    return np.flatnonzero(inside)[1:].tolist()


def test_stepping_ends_at_the_true_columns_from_any_start():
    assert settled(1, 10) == settled(4, 10) == settled(1, 10, forced=9) == [1, 2, 6, 9]
    assert settled(1, 10, most=3) == [1, 2, 6]


@pytest.mark.parametrize(("count", "slot"), [(1, 2), (2, 2), (2, 6)])
def test_a_column_is_kept_if_its_squared_t_statistic_clears_its_hurdle(count, slot):
    slots = sorted({*range(1, count + 1), slot})
    inverse, coefficients, residual = fitted(slots)
    statistic = coefficients[-1] ** 2 / (inverse[-1, -1] * (residual @ residual) / (24 - len(slots)))
    # The hurdle rises by the root of the rows over the square that the other columns leave unexplained.
    hurdle = statistic / np.sqrt(max(24 * inverse[-1, -1], 1))
    for share in 0.999, 1.001:
        hurdles = np.where(np.arange(11) <= count, 1e-9, 1e9)
        hurdles[slot] = share * hurdle
        assert (slot in settled(count, hurdles)) == (share < 1)
