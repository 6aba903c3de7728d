"""A multilayer perceptron, trained by scikit-learn and kept as plain arrays."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.kinds import storable
from neptune_uq.core.method import Count, Names, checks, method
from neptune_uq.designs import DesignName
from neptune_uq.sources.source import AnySource
from neptune_uq.surrogates.regressed import Regressed, regressed
from neptune_uq.surrogates.training import Transform, check_samples, training_data

# Beyond this many runs, minibatches reach a given error sooner than a quasi-Newton method.
MANY_RUNS = 10_000


@storable("perceptron")
@dataclass(frozen=True)
class Perceptron:
    weights: tuple[Array, ...]
    biases: tuple[Array, ...]

    def __call__(self, z: Array) -> Array:
        for weights, biases in zip(self.weights[:-1], self.biases):
            z = np.tanh(z @ weights + biases)
        return (z @ self.weights[-1] + self.biases[-1])[:, 0]


@method
def neural_network(
    source: AnySource,
    /,
    *,
    outputs: Names = None,
    samples: Count | None = None,
    design: DesignName = "sobol",
    layers: Sequence[Count] = (32, 32),
    iterations: Count = 600,
    transform: Transform = None,
    seed: int | None = None,
) -> Regressed:
    """Fit a neural network with tanh units. It suits thousands of runs of a model with sharp but smooth features.

    >>> model = uq.Model(lambda x: {"y": x["a"] * x["b"]}, vectorized=True)
    >>> inputs = uq.Inputs(a=uq.Uniform(low=0, high=2), b=uq.Uniform(low=0, high=4))
    >>> fit = uq.neural_network(uq.Ensemble(model, inputs), samples=60)
    >>> round(fit["y"].mean, 1)
    2.0

    Args:
        outputs: The outputs to fit. By default, all.
        samples: How many runs to fit. Stored runs count, and the model makes up the rest.
        design: How the inputs of new runs are drawn.
        layers: The width of each hidden layer.
        iterations: The most passes over the runs.
        transform: "log" fits the logarithm of each output; `{ NAME = "log" }`, of some.
        seed: The seed for the first weights, and for sampling a surrogate.
    """
    training = training_data(source, outputs=outputs, samples=samples, design=design, transform=transform, seed=seed)

    def regress(z: Array, y: Array) -> Perceptron:
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.neural_network import MLPRegressor

        solver = {"solver": "adam", "early_stopping": True} if len(z) > MANY_RUNS else {"solver": "lbfgs", "tol": 1e-7}
        # Inputs are shrunk so that the first layer starts in its linear range however many there are.
        shrink, penalty = 1 / np.sqrt(max(z.shape[1] / 4, 1)), 2e-3 * z.shape[1] ** 1.5
        network = MLPRegressor(hidden_layer_sizes=tuple(layers), activation="tanh", alpha=penalty, **solver)
        with warnings.catch_warnings():
            # The held-out error says whether it has trained enough.
            warnings.simplefilter("ignore", ConvergenceWarning)
            network.set_params(max_iter=iterations, random_state=(seed or 0) % 2**32).fit(z * shrink, y)
        return Perceptron((network.coefs_[0] * shrink, *network.coefs_[1:]), tuple(network.intercepts_))

    return Regressed(**regressed("neural_network", training, regress))


checks(neural_network)(check_samples)
