"""Nodes in one variable, ordered so that the first few of them always make a good rule."""

from dataclasses import dataclass
from functools import lru_cache
from typing import Literal, TypeAlias

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.distributions import Distribution
from neptune_uq.core.errors import StudyError
from neptune_uq.numerics.basis import Variable

RuleName: TypeAlias = Literal["leja", "clenshaw_curtis", "gauss"]

# Where each input's rule ends: Leja's at level 16, and Clenshaw and Curtis's at level 7.
MOST_NODES = 33
MOST_CURTIS_NODES = 129
# Leja nodes are chosen from a table. Its length is odd, so that it holds the centre.
CANDIDATES = 2001
# About 1e-12 of the probability lies beyond this normal score.
WIDEST_SCORE = 7.0


@dataclass(frozen=True, eq=False)
class Rule:
    """`sizes` counts the nodes in each level. Lower-triangular `to_surpluses` takes values at the first nodes to the
    coefficients of Newton's polynomials, scaled to unit norm; upper-triangular `to_chaos` takes those on."""

    nodes: Array
    sizes: tuple[int, ...]
    to_surpluses: Array
    to_chaos: Array

    @classmethod
    def through(cls, variable: Variable, nodes: Array, sizes: list[int]) -> "Rule":
        count = len(nodes)
        jacobi, newton, values = variable.polynomials.jacobi_matrix(count), np.eye(count), np.ones((count, count))
        for k in range(1, count):
            following = jacobi @ newton[:, k - 1] - nodes[k - 1] * newton[:, k - 1]
            norm = np.linalg.norm(following)
            newton[:, k], values[:, k] = following / norm, values[:, k - 1] * (nodes - nodes[k - 1]) / norm
        from scipy.linalg import solve_triangular

        inverse = solve_triangular(values, np.eye(count), lower=True)
        return cls(nodes, tuple(dict.fromkeys(min(size, count) for size in sizes)), inverse, newton)


def fidelity_rule(count: int) -> Rule:
    """Return the rule along the fidelities, whose surpluses are the differences between neighbours."""
    return Rule(np.arange(count), tuple(range(1, count + 1)), np.eye(count) - np.eye(count, k=-1), np.eye(count))


@lru_cache(maxsize=256)
def rule_for(variable: Variable, distribution: Distribution, name: str, level: int | None) -> Rule:
    """Return a column's rule, up to a level. Gauss's is not nested, so it has that one level alone."""
    if name == "gauss":
        assert level is not None
        nodes = variable.polynomials.gauss(level + 1)[0]
        if variable.discrete and len(nodes) < len(distribution.atoms()[0]):
            return rule_for(variable, distribution, "leja", level)
        nodes = _candidates(variable, distribution)[0] if variable.discrete else nodes
        return Rule.through(variable, _leja_order(nodes, np.ones(len(nodes)), len(nodes), nodes[:0]), [len(nodes)])
    if name == "clenshaw_curtis":
        return _clenshaw_curtis(variable, MOST_CURTIS_NODES if level is None else min(2**level + 1, MOST_CURTIS_NODES))
    points, weights = _candidates(variable, distribution)
    count = min(MOST_NODES if level is None else min(2 * level + 1, MOST_NODES), variable.polynomials.highest + 1)
    middle = points[[np.abs(points - variable.polynomials.centres[0]).argmin()]]
    nodes = _leja_order(points, weights, min(count, len(points)), middle)
    return Rule.through(variable, nodes, list(range(1, count + 2, 2)))


def _candidates(variable: Variable, distribution: Distribution) -> tuple[Array, Array]:
    """Return the points that a node may take, and the square root of the density at each."""
    if variable.discrete:
        values, probabilities = distribution.atoms()
        return (values - variable.shift) / variable.scale, np.sqrt(probabilities)
    if variable.polynomials.family == "Legendre":
        return np.sin(np.linspace(-np.pi / 2, np.pi / 2, CANDIDATES)), np.ones(CANDIDATES)
    scores = np.linspace(-WIDEST_SCORE, WIDEST_SCORE, CANDIDATES)
    z = scores if variable.mapping == "score" else distribution.from_normal(scores)
    t = ((np.log(z) if variable.mapping == "log" else z) - variable.shift) / variable.scale
    density = np.exp(-(scores**2) / 2) / np.maximum(np.gradient(t), 1e-6 * np.gradient(t).max())
    # A density that is infinite at an end would draw every node there.
    return t, np.sqrt(np.minimum(density, 4 * density[CANDIDATES // 2]))


def _leja_order(points: Array, weights: Array, count: int, first: Array) -> Array:
    """Return nodes, each of which is where the weighted product of distances to those before is largest."""
    nodes = list(first)
    with np.errstate(divide="ignore"):
        merit = np.log(weights) + np.log(np.abs(points[:, None] - first)).sum(axis=1)
        while len(nodes) < count:
            # Rounded, so that a tie between symmetric points is broken alike on every machine.
            nodes.append(points[merit.round(9).argmax()])
            merit += np.log(np.abs(points - nodes[-1]))
    return np.array(nodes)


def _clenshaw_curtis(variable: Variable, count: int) -> Rule:
    if variable.polynomials.family not in ("Legendre", "Jacobi"):
        raise StudyError('rule = "clenshaw_curtis" suits only uniform, log-uniform and beta inputs. Use "leja".')
    nodes, sizes = np.zeros(1), [1]
    while len(nodes) < count:
        sizes.append(max(2 * len(nodes) - 1, 3))
        level = np.sin(np.linspace(-np.pi / 2, np.pi / 2, sizes[-1]))
        new = level[1::2] if sizes[-1] > 3 else level[::2]
        nodes = _leja_order(new, np.ones(len(new)), sizes[-1], nodes)
    return Rule.through(variable, nodes if variable.polynomials.family == "Legendre" else (nodes + 1) / 2, sizes)
