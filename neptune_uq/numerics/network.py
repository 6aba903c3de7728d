"""A small neural network, trained in milliseconds.

A linear layer first reduces the inputs to a few directions, and a group lasso (Yuan and Lin, 2006) on it switches off
the inputs that do not matter. Two hidden layers follow. Half their units level off, which suits fronts and jumps, and
half go on rising, which suits kinks and tails. It is compiled because, on a few hundred runs, a library's overhead for
each step is ten times the arithmetic.

Arrays here have a row for each unit and a column for each run, so that the loops over runs are vectorised.
"""

from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.kinds import storable
from neptune_uq.numerics.terms import compiled, plain_array

# Sizes and penalties were chosen on the plasma model and 20 test functions. A factor of 3 in a penalty, or of 2 in a
# size, moves the error by about a tenth.
DIRECTIONS = 8
HIDDEN_UNITS = 16
WEIGHT_DECAY = 0.02
GROUP_LASSO = 0.07
FIRST_LAYER_SPREAD = 0.5
# More runs can tell finer detail, which takes more steps to find.
FEWEST_STEPS, MOST_STEPS = 250, 600
# The textbook settings of L-BFGS and of its line search (Nocedal and Wright, 2006, chapter 3 and section 7.2).
REMEMBERED_STEPS = 10
SUFFICIENT_DECREASE = 1e-4
BACKTRACKING = 0.3
# The group lasso's norm is rounded off below this, since it has no slope at zero.
SMOOTHING = 0.01
ROWS_A_BLOCK = 2048


@storable("shallow_network")
@dataclass(frozen=True, eq=False)
class ShallowNetwork:
    """`sizes` are the layers' widths, inputs first. `parameters` holds each layer's weights and then its biases."""

    sizes: IntArray
    parameters: Array
    centre: Array
    spread: Array

    def __call__(self, z: Array) -> Array:
        """Return the outputs, (rows, columns), at inputs of about unit spread."""
        return self.centre + self.spread * self._layer(z, len(self.sizes) - 1)

    def hidden_units(self, z: Array) -> Array:
        """Return the last hidden layer, of which the outputs are linear combinations."""
        return self._layer(z, len(self.sizes) - 2)

    @property
    def directions(self) -> Array:
        """The (directions, inputs) combinations of the inputs on which the outputs depend."""
        return self.parameters[: self.sizes[0] * self.sizes[1]].reshape(self.sizes[1], self.sizes[0])

    def _layer(self, z: Array, layer: int) -> Array:
        found, sizes = np.empty((len(z), self.sizes[layer])), plain_array(self.sizes, np.int64)
        first = sizes[:layer].sum()
        for start in range(0, len(z), ROWS_A_BLOCK):
            units = _with_room(z[start : start + ROWS_A_BLOCK], sizes, np.float64)
            _forward(plain_array(self.parameters), sizes, units, np.empty_like(units))
            found[start : start + ROWS_A_BLOCK] = units[first : first + sizes[layer]].T
        return found


def fit_network(z: Array, y: Array, weights: Array, seed: int = 0, odds: bool = False) -> ShallowNetwork:
    """Return the network that fits (rows, columns) `y` by weighted least squares. `seed` gives its first weights.

    With `odds`, `y` lies between 0 and 1, and the network gives its most likely log odds (logistic regression).

    >>> z = np.random.default_rng(0).normal(size=(200, 10))
    >>> front = np.tanh(3 * (z[:, :1] + z[:, 1:2]))
    >>> bool(np.std(fit_network(z[:150], front[:150], np.ones(150))(z[150:]) - front[150:]) < 0.05)
    True
    """
    (rows, dimension), shares, rng = z.shape, weights / weights.sum(), np.random.default_rng(seed)
    centre = shares @ y
    spread = np.sqrt(shares @ np.square(y - centre)) + np.finfo(float).tiny
    if odds:
        centre, spread = np.zeros_like(centre), np.ones_like(spread)
    sizes = np.array([dimension, min(dimension, DIRECTIONS), HIDDEN_UNITS, HIDDEN_UNITS, y.shape[1]])
    start = []
    for layer in range(len(sizes) - 1):
        scale = (1 if layer else FIRST_LAYER_SPREAD) / np.sqrt(sizes[layer])
        hidden = 0 < layer < len(sizes) - 2
        start += [rng.normal(0, scale, sizes[layer] * sizes[layer + 1]), rng.normal(0, hidden, sizes[layer + 1])]
    # Single precision halves the time, and the fit's own error is far above its round-off.
    parameters = _train(
        np.concatenate(start).astype(np.float32),
        sizes,
        _with_room(z, sizes, np.float32),
        plain_array(((y - centre) / spread).T, np.float32),
        shares.astype(np.float32),
        min(FEWEST_STEPS + rows // 2, MOST_STEPS),
        odds,
    )
    return ShallowNetwork(sizes, parameters.astype(float), centre, spread)


def _with_room(z: Array, sizes: IntArray, dtype: type) -> Array:
    """Return the inputs as the first rows of an array that has a row for every unit."""
    units: Array = np.empty((sizes.sum(), len(z)), dtype)
    units[: z.shape[1]] = z.T
    return units


@compiled
def _forward(parameters: Array, sizes: IntArray, units: Array, slopes: Array) -> None:
    """Fill in each layer's units from the one before, and the slope of each one's activation."""
    at = row = 0
    one, half = np.float32(1), np.float32(0.5)
    for layer in range(len(sizes) - 1):
        width, count = sizes[layer], sizes[layer + 1]
        matrix, first = parameters[at : at + width * count].reshape(count, width), row + width
        np.dot(matrix, units[row:first], units[first : first + count])
        at, row = at + (width + 1) * count, first
        for unit in range(count):
            bias, values, own_slopes = parameters[at - count + unit], units[row + unit], slopes[row + unit]
            if layer == 0 or layer == len(sizes) - 2:
                for n in range(len(values)):
                    values[n], own_slopes[n] = values[n] + bias, one
            elif unit % 2:
                for n in range(len(values)):
                    a = values[n] + bias
                    root = np.sqrt(one + a * a)
                    values[n], own_slopes[n] = half * (a + root - one), half * (one + a / root)
            else:
                for n in range(len(values)):
                    a = values[n] + bias
                    inverse = one / np.sqrt(one + a * a)
                    values[n], own_slopes[n] = a * inverse, inverse * inverse * inverse


@compiled
def _loss(parameters: Array, sizes: IntArray, work: tuple[Array, ...], odds: bool, gradient: Array) -> float:
    """Return the penalised mean square error or cross-entropy, and write its gradient, found by back-propagation."""
    units, slopes, pulls, y, shares = work
    _forward(parameters, sizes, units, slopes)
    rows, row, at, loss = len(shares), len(units) - len(y), len(parameters), 0.0
    for column in range(len(y)):
        found, wanted, own = units[row + column], y[column], pulls[row + column]
        if odds:
            for n in range(rows):
                softplus = max(found[n], 0) + np.log1p(np.exp(-abs(found[n])))
                own[n] = shares[n] * (np.exp(found[n] - softplus) - wanted[n])
                loss += shares[n] * (softplus - wanted[n] * found[n])
        else:
            for n in range(rows):
                error = found[n] - wanted[n]
                own[n] = shares[n] * error
                loss += 0.5 * shares[n] * error * error
    for layer in range(len(sizes) - 2, -1, -1):
        width, count = sizes[layer], sizes[layer + 1]
        own, at, row = pulls[row : row + count], at - (width + 1) * count, row - width
        for unit in range(count):
            total = np.float32(0)
            for n in range(rows):
                own[unit, n] *= slopes[row + width + unit, n]
                total += own[unit, n]
            gradient[at + width * count + unit] = total
        matrix = parameters[at : at + width * count].reshape(count, width)
        by_weight = gradient[at : at + width * count].reshape(count, width)
        np.dot(own, units[row : row + width].T, by_weight)
        if layer:
            np.dot(matrix.T, own, pulls[row : row + width])
        loss += _penalty(matrix, by_weight, WEIGHT_DECAY / rows, 0.0 if layer else GROUP_LASSO / rows)
    return loss


@compiled
def _penalty(matrix: Array, gradient: Array, decay: float, lasso: float) -> float:
    """Return the penalty on a layer's weights, and add its gradient."""
    total = 0.0
    for source in range(matrix.shape[1]):
        squares = 0.0
        for unit in range(len(matrix)):
            squares += matrix[unit, source] * matrix[unit, source]
        norm = np.sqrt(squares + SMOOTHING * SMOOTHING)
        total += decay * squares / 2 + lasso * norm
        for unit in range(len(matrix)):
            gradient[unit, source] += (decay + lasso / norm) * matrix[unit, source]
    return total


@compiled
def _combine(out: Array, first: Array, factor: float, second: Array) -> None:
    single = np.float32(factor)
    for k in range(len(out)):
        out[k] = first[k] + single * second[k]


@compiled
def _train(parameters: Array, sizes: IntArray, units: Array, y: Array, shares: Array, steps: int, odds: bool) -> Array:
    """Minimise the loss by L-BFGS with a backtracking line search (Nocedal and Wright, 2006, algorithm 7.5)."""
    work, memory = (units, np.empty_like(units), np.empty_like(units), y, shares), REMEMBERED_STEPS
    vectors = np.empty((2 * memory + 4, len(parameters)), np.float32)
    moves, changes, trial, direction = vectors[:memory], vectors[memory:], vectors[-1], vectors[-2]
    gradient, trial_gradient = vectors[-3], vectors[-4]
    curvatures, pulls = np.empty(memory), np.empty(memory)
    loss, known, scale, length = _loss(parameters, sizes, work, odds, gradient), 0, BACKTRACKING, 1.0
    for _ in range(steps):
        if length == 1:
            # The two-loop recursion. The oldest slot is left out, since the next step is written over it.
            oldest = known - memory + 1 if known >= memory else 0
            _combine(direction, gradient, 0.0, gradient)
            for k in range(known - 1, oldest - 1, -1):
                pulls[k % memory] = np.dot(moves[k % memory], direction) / curvatures[k % memory]
                _combine(direction, direction, -pulls[k % memory], changes[k % memory])
            _combine(direction, direction, scale - 1, direction)
            for k in range(oldest, known):
                back = np.dot(changes[k % memory], direction) / curvatures[k % memory]
                _combine(direction, direction, pulls[k % memory] - back, moves[k % memory])
        _combine(trial, parameters, -length, direction)
        trial_loss = _loss(trial, sizes, work, odds, trial_gradient)
        if not trial_loss <= loss - SUFFICIENT_DECREASE * length * np.dot(gradient, direction):
            length *= BACKTRACKING
            if length < SUFFICIENT_DECREASE:
                break
            continue
        move, change = moves[known % memory], changes[known % memory]
        _combine(move, trial, -1.0, parameters)
        _combine(change, trial_gradient, -1.0, gradient)
        curvature, squares = np.dot(move, change), np.dot(change, change)
        if curvature > 0 and squares > 0:
            curvatures[known % memory], scale, known = curvature, curvature / squares, known + 1
        parameters, trial, gradient, trial_gradient = trial, parameters, trial_gradient, gradient
        loss, length = trial_loss, 1.0
    return parameters
