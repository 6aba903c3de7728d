"""Compiled steps of stepwise regression by the sweep operator.

The *swept matrix* starts as the Gram matrix of the residual (row 0) and some columns. Sweeping a column in leaves
minus the inverse Gram matrix among the chosen, their coefficients beside the residual, and among the rest what the
chosen do not explain. So the gain from adding any column, and the loss from dropping one, can be read off.
"""

import numpy as np

from neptune_uq.core.arrays import Array, BoolArray, IntArray
from neptune_uq.numerics.terms import compiled, multiply_factors, same_prefix

# A column with less than this share of its square outside the chosen ones' span would spoil the inverse.
COLLINEAR = 1e-7
# Subtraction leaves no digits in a sum of squares that has fallen by more than this.
CANCELLATION = 1e-11


@compiled
def correlate(table: Array, factors: IntArray, weights: Array, sums: Array) -> None:
    """Add to `sums` each term's inner product with `weights`, in single precision and without storing the terms."""
    product, last = np.empty(table.shape[2], np.float32), factors.shape[1] - 1
    for block in range(len(table)):
        rows = table[block]
        for term in range(len(factors)):
            if term == 0 or not same_prefix(factors, term, term - 1):
                multiply_factors(rows, factors, term, last, weights[block], product)
            factor, total = factors[term, last], np.float32(0)
            for n in range(len(product)):
                total += product[n] * rows[factor, n]
            sums[term] += total


@compiled
def inner_products(left: Array, rows: IntArray, right: Array, columns: IntArray, length: int, skip: int) -> Array:
    """Return the inner products of slots of two (blocks, slots, length) arrays, up to column `skip` + row at least."""
    count, width = len(rows), len(columns)
    products = np.empty((count + 3, width + 3))
    for i in range(count + 3):
        for j in range(width + 3):
            products[i, j] = 0.0
    # Four by four, so that each number loaded into a register is used four times.
    for block in range(len(left)):
        for j in range(0, width, 4):
            b0, b1 = columns[j], columns[j + 1 if j + 1 < width else j]
            b2, b3 = columns[j + 2 if j + 2 < width else j], columns[j + 3 if j + 3 < width else j]
            for i in range((j - skip) // 4 * 4 if j > skip else 0, count, 4):
                a0, a1 = rows[i], rows[i + 1 if i + 1 < count else i]
                a2, a3 = rows[i + 2 if i + 2 < count else i], rows[i + 3 if i + 3 < count else i]
                s00 = s01 = s02 = s03 = s10 = s11 = s12 = s13 = s20 = s21 = s22 = s23 = s30 = s31 = s32 = s33 = 0.0
                for n in range(length):
                    x0, x1, x2, x3 = left[block, a0, n], left[block, a1, n], left[block, a2, n], left[block, a3, n]
                    y0, y1, y2, y3 = right[block, b0, n], right[block, b1, n], right[block, b2, n], right[block, b3, n]
                    s00, s01, s02, s03 = s00 + x0 * y0, s01 + x0 * y1, s02 + x0 * y2, s03 + x0 * y3
                    s10, s11, s12, s13 = s10 + x1 * y0, s11 + x1 * y1, s12 + x1 * y2, s13 + x1 * y3
                    s20, s21, s22, s23 = s20 + x2 * y0, s21 + x2 * y1, s22 + x2 * y2, s23 + x2 * y3
                    s30, s31, s32, s33 = s30 + x3 * y0, s31 + x3 * y1, s32 + x3 * y2, s33 + x3 * y3
                sums = (s00, s01, s02, s03, s10, s11, s12, s13, s20, s21, s22, s23, s30, s31, s32, s33)
                for k in range(16):
                    products[i + k // 4, j + k % 4] += sums[k]
    return products


@compiled
def refine(columns: Array, slots: IntArray, inverse: Array, y: Array, coefficients: Array) -> float:
    """Correct the coefficients against the true residual, leave that in slot 0, and return its sum of squares.

    This gives back the digits that forming the Gram matrix loses.
    """
    count, length = len(slots), columns.shape[2]
    correlations, squares = np.empty(count), 0.0
    for k in range(count):
        correlations[k] = 0.0
    for block in range(len(columns)):
        residual = columns[block, 0]
        for n in range(length):
            residual[n] = y[block, n]
        for k in range(count):
            weight, column = coefficients[k], columns[block, slots[k]]
            for n in range(length):
                residual[n] -= weight * column[n]
        for k in range(count):
            total, column = 0.0, columns[block, slots[k]]
            for n in range(length):
                total += residual[n] * column[n]
            correlations[k] += total
    for k in range(count):
        step = 0.0
        for j in range(count):
            step += inverse[k, j] * correlations[j]
        coefficients[k] += step
        for block in range(len(columns)):
            residual, column = columns[block, 0], columns[block, slots[k]]
            for n in range(length):
                residual[n] -= step * column[n]
    for block in range(len(columns)):
        for n in range(length):
            squares += columns[block, 0, n] ** 2
    return squares


@compiled
def swept_matrix(gram: Array, inverse: Array, coefficients: Array, squares: float, order: IntArray) -> Array:
    """Return the lower triangle for the residual, the chosen and a pool, from the pool's inner products with all three.

    `order` is 0, 1, 2, ... and its length is the matrix's size.
    """
    size, chosen = len(order), len(inverse)
    pool, first = size - chosen - 1, chosen + 1
    crossed, square = np.empty((1, pool, chosen)), np.empty((1, chosen, chosen))
    swept = np.empty((size, size))
    swept[0, 0] = squares
    for i in range(chosen):
        swept[i + 1, 0] = coefficients[i]
        for j in range(chosen):
            square[0, i, j] = inverse[i, j]
            swept[i + 1, j + 1] = -inverse[i, j]
    for i in range(pool):
        for j in range(chosen):
            crossed[0, i, j] = gram[i, j + 1]
    solved = inner_products(crossed, order[:pool], square, order[:chosen], chosen, size)
    explained = inner_products(
        solved.reshape((1, pool + 3, chosen + 3)), order[:pool], crossed, order[:pool], chosen, size - size
    )
    for i in range(pool):
        swept[first + i, 0] = gram[i, 0]
        for j in range(chosen):
            swept[first + i, j + 1] = solved[i, j]
        for j in range(i + 1):
            swept[first + i, first + j] = gram[i, first + j] - explained[i, j]
    return swept


@compiled
def sweep(swept: Array, pivot: int, inside: BoolArray, column: Array) -> None:
    """Move one column into the chosen, or out of them. `column` is scratch space."""
    size, inverse = len(swept), 1 / swept[pivot, pivot]
    for i in range(size):
        column[i] = swept[pivot, i] if i < pivot else swept[i, pivot]
    for i in range(size):
        weight = column[i] * inverse
        for j in range(i + 1):
            swept[i, j] -= weight * column[j]
    sign = -inverse if inside[pivot] else inverse
    for i in range(pivot):
        swept[pivot, i] = sign * column[i]
    for i in range(pivot, size):
        swept[i, pivot] = sign * column[i]
    swept[pivot, pivot] = -inverse
    inside[pivot] = not inside[pivot]


@compiled
def step_until_settled(
    swept: Array,
    inside: BoolArray,
    gram: Array,
    hurdles: Array,
    rows: int,
    most: int,
    negligible: float,
    forced: int,
) -> None:
    """Add the best column that clears its hurdle and drop any that no longer does, until nothing changes.

    A hurdle is a gain in units of the residual's variance. It rises for a column that the rows barely tell from the
    chosen ones, whose coefficient is so much less sure. The first `forced` steps add a column whatever its gain.
    """
    size, first = len(swept), len(swept) - len(gram) + 3
    column, count, floor = np.empty(size), first - 1, CANCELLATION * swept[0, 0]
    for step in range(4 * size):
        squares = swept[0, 0] if swept[0, 0] > floor else floor
        best, highest, worst, lowest = 0, 1.0 if step >= forced else 0.0, 0, 1.0
        # Row 1 is the constant, which always stays.
        for k in range(2, size):
            if inside[k]:
                outside = -1 / swept[k, k]
                gain = swept[k, 0] ** 2 * outside
                noise = squares / (rows - count)
            else:
                outside = swept[k, k]
                if k < first or count >= most or outside < COLLINEAR * gram[k - first, k]:
                    continue
                gain = swept[k, 0] ** 2 / outside
                remaining = squares - gain
                noise = (remaining if remaining > floor else floor) / (rows - count - 1)
            merit = gain / (hurdles[k] * noise * (np.sqrt(rows / outside) if outside < rows else 1.0) + negligible)
            if inside[k] and merit < lowest:
                worst, lowest = k, merit
            elif not inside[k] and merit > highest:
                best, highest = k, merit
        pivot = best if best and (step < forced or lowest > 0.9) else worst
        if pivot == 0:
            return
        count += -1 if inside[pivot] else 1
        sweep(swept, pivot, inside, column)


@compiled
def chosen_part(swept: Array, kept: IntArray) -> tuple[Array, Array]:
    """Return the inverse Gram matrix and the coefficients of the rows `kept`, which rise."""
    inverse, coefficients = np.empty((len(kept), len(kept))), np.empty(len(kept))
    for i in range(len(kept)):
        coefficients[i] = swept[kept[i], 0]
        for j in range(i + 1):
            inverse[i, j] = inverse[j, i] = -swept[kept[i], kept[j]]
    return inverse, coefficients
