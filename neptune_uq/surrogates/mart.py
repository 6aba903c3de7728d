"""Multiple additive regression trees (Friedman, 2001), boosted by scikit-learn and kept as plain arrays."""

from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array, IntArray
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, Probability, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.numerics.terms import compiled, plain_array
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.insight import Explained, explained
from neptune_uq.surrogates.training import Transform, check_samples, training_data

# With fewer runs, none can be spared to tell when to stop.
ENOUGH_TO_STOP_EARLY = 100


@storable("trees")
@dataclass(frozen=True)
class Trees:
    """All the trees' nodes, end to end. A node's children are (left, right); a leaf's are itself."""

    start: float
    roots: IntArray
    children: IntArray
    columns: IntArray
    thresholds: Array
    values: Array
    depth: int
    influence: Array

    def __call__(self, z: Array) -> Array:
        arrays = self.roots, self.children, self.columns, self.thresholds, self.values
        return self.start + _summed(plain_array(z, np.float32), self.depth, *arrays)


@compiled
def _summed(
    z: Array, depth: int, roots: IntArray, children: IntArray, columns: IntArray, thresholds: Array, values: Array
) -> Array:
    total, nodes = np.zeros(len(z)), np.empty(256, np.int64)
    # A block of rows descends together, so that no step waits for the one before.
    for start in range(0, len(z), 256):
        block = z[start : start + 256]
        for root in roots:
            nodes[:] = root
            for _ in range(depth):
                for row in range(len(block)):
                    node = nodes[row]
                    nodes[row] = children[node, int(block[row, columns[node]] > thresholds[node])]
            for row in range(len(block)):
                total[start + row] += values[nodes[row]]
    return total


@method
def mart(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    trees: Count = 400,
    depth: Count = 4,
    learning_rate: Probability = 0.08,
    transform: Transform = None,
    seed: int | None = None,
) -> Explained:
    """Fit boosted regression trees, which follow jumps, and say which inputs matter and how.

    An input's influence is its share of the squared error that the splits remove.

    >>> model = uq.Model(lambda x: {"y": (x["a"] > 1) + x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.mart(uq.Ensemble(model, inputs), samples=100)
    >>> round(fit["y"].mean, 1)
    2.5

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        trees: The most trees. Boosting stops sooner once held-out runs gain nothing.
        depth: The depth of each tree, which bounds the order of interactions.
        learning_rate: The share of each tree that is kept.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for subsampling, and for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)

    def regress(z: Array, y: Array) -> Trees:
        from sklearn.ensemble import GradientBoostingRegressor

        boosted = GradientBoostingRegressor(
            n_estimators=trees,
            max_depth=depth,
            learning_rate=learning_rate,
            subsample=min(0.5, 5000 / len(z)),
            min_samples_leaf=min(5, 1 + len(z) // 50),
            n_iter_no_change=20 if len(z) >= ENOUGH_TO_STOP_EARLY else None,
            random_state=(seed or 0) % 2**32,
        ).fit(z, y)
        grown = [stage.tree_ for stage in boosted.estimators_[:, 0]]
        roots = np.cumsum([0, *(tree.node_count for tree in grown[:-1])])
        children = [np.column_stack([tree.children_left, tree.children_right]) for tree in grown]
        children = [root + np.where(own < 0, np.arange(len(own))[:, None], own) for root, own in zip(roots, children)]
        return Trees(
            start=float(boosted.init_.predict(z[:1])[0]),
            roots=roots,
            children=np.concatenate(children),
            columns=np.concatenate([np.maximum(tree.feature, 0) for tree in grown]),
            thresholds=np.concatenate([tree.threshold for tree in grown]),
            values=learning_rate * np.concatenate([tree.value.ravel() for tree in grown]),
            depth=max(tree.max_depth for tree in grown),
            influence=np.nan_to_num(boosted.feature_importances_),
        )

    return explained("mart", training, regress)


checks(mart)(check_samples)
