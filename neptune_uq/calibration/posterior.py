"""A posterior as the inputs of a later step."""

from collections.abc import Mapping

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.core.copulas import Copula, GaussianCopula, within
from neptune_uq.core.distributions import Distribution, Quantiles
from neptune_uq.core.inputs import Inputs
from neptune_uq.core.mixture_copula import MixtureCopula
from neptune_uq.numerics.mixture import fit_mixture

# The draws are thinned to this many for the copula's fit, whose time grows with their number.
MOST_FITTED = 2000


def posterior_inputs(prior: Inputs, draws: Mapping[str, Array]) -> Inputs:
    """Return inputs that follow the draws, (draws, components) by name.

    An input with components keeps its prior's map from normal scores, and the mixture moves those scores instead.
    """
    entries: dict[str, Distribution] = {}
    for name, x in draws.items():
        own = prior.uncertain[name]
        entries[name] = own if own.size else Quantiles.of(x[:, 0], unit=own.unit)
    columns = [column for name in draws for column in prior.columns[prior.slices[name]]]
    copulas: list[Copula] = list(within(prior.copulas, [column for column in prior.columns if column not in columns]))
    if len(columns) > 1:
        scores = np.hstack([entries[name].to_normal(x).clip(-4, 4) for name, x in draws.items()])
        some = scores[:: 1 + len(scores) // MOST_FITTED]
        mixture = fit_mixture(some, np.ones(len(some)), np.random.default_rng(0), most=8)
        if len(mixture.weights) == 1 and len(columns) == len(draws):
            copulas.append(GaussianCopula(inputs=columns, matrix=np.corrcoef(scores.T)))
        else:
            covariances = mixture.factors @ mixture.factors.transpose(0, 2, 1)
            parts = {"weights": mixture.weights, "means": mixture.means, "covariances": covariances}
            copulas.append(MixtureCopula(inputs=columns, **{key: part.tolist() for key, part in parts.items()}))
    return prior.replace(**entries, correlation=copulas)
