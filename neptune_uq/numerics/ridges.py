"""A network with one hidden layer, of standard normal inputs.

Each unit sees one normal variable, so its mean is a one-dimensional integral, and the network's is known to round-off.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from neptune_uq.core.arrays import Array

UNITS = 24
STEPS = 1000
BATCH = 256
RATE = 0.02
DECAY = 0.6
OUTPUT_DECAY = 0.1
SCORES = np.linspace(-8.5, 8.5, 1001)


@dataclass(frozen=True, eq=False)
class Ridges:
    """`inner` is (inputs + 1, units), with the biases last, and `outer` is (units, columns)."""

    inner: Array
    outer: Array

    @cached_property
    def _means(self) -> Array:
        density = np.exp(-(SCORES**2) / 2)
        return (
            density
            @ np.tanh(np.outer(SCORES, np.linalg.norm(self.inner[:-1], axis=0)) + self.inner[-1])
            / density.sum()
        )

    def units(self, z: Array) -> Array:
        """Return the hidden units, each less its mean."""
        return np.tanh(z @ self.inner[:-1] + self.inner[-1]) - self._means

    def fluctuation(self, z: Array) -> Array:
        return self.units(z) @ self.outer

    def refitted(self, z: Array, y: Array) -> "Ridges":
        """Return the same units with the output weights that suit other values."""
        units = self.units(z)
        units -= units.mean(axis=0)
        gram = units.T @ units + OUTPUT_DECAY * np.eye(units.shape[1])
        return Ridges(self.inner, np.linalg.solve(gram, units.T @ (y - y.mean(axis=0))))


def fit_ridges(z: Array, y: Array) -> Ridges:
    """Train by Adam, in single precision. At this size, a library's overhead would be most of the time."""
    rng, (rows, dimension), scale = np.random.default_rng(0), z.shape, float(np.sqrt(y.var(axis=0).sum())) or 1.0
    inputs, targets = (
        np.column_stack([z, np.ones(rows)]).astype(np.float32),
        ((y - y.mean(axis=0)) / scale).astype(np.float32),
    )
    inner = np.vstack([rng.normal(0, 0.3 / np.sqrt(dimension), (dimension, UNITS)), rng.normal(0, 0.7, UNITS)])
    weights = [
        inner.astype(np.float32),
        rng.normal(0, 0.1 / np.sqrt(y.shape[1]), (UNITS, y.shape[1])).astype(np.float32),
    ]
    momenta, squares = ([np.zeros_like(w) for w in weights] for _ in range(2))
    for step, batch in enumerate(rng.integers(rows, size=(STEPS, BATCH)), 1):
        some = inputs[batch]
        hidden = np.tanh(some @ weights[0])
        errors = hidden @ weights[1] - targets[batch]
        errors = (errors - errors.mean(axis=0)) / BATCH
        by_inner = some.T @ ((1 - hidden * hidden) * (errors @ weights[1].T))
        by_inner[:-1] += DECAY / rows * weights[0][:-1]
        gradients = by_inner, hidden.T @ errors + OUTPUT_DECAY / rows * weights[1]
        rate = RATE * min(1, 2 - 2 * step / STEPS) * (1 - 0.99**step) ** 0.5 / (1 - 0.9**step)
        for w, gradient, momentum, square in zip(weights, gradients, momenta, squares):
            momentum += 0.1 * (gradient - momentum)
            square += 0.01 * (gradient * gradient - square)
            w -= rate * momentum / (np.sqrt(square) + 1e-8)
    return Ridges(weights[0].astype(float), scale * weights[1].astype(float))
