"""Whether a method learns a surrogate at all, and how many runs it asks for at once."""

import math

from neptune_uq.core.inputs import Inputs
from neptune_uq.sampling.ensemble import Ensemble
from neptune_uq.sampling.filling import whole_waves

# A process finds a length for each input, which a few hundred runs cannot do for more than these.
MOST_INPUTS = 64
FEWEST_IN_A_ROUND = 8
# Each round adds this share of the runs so far. So the last one wastes at most a quarter, and ten make 200 runs.
GROWTH = 1 / 3
# A round that the user runs by hand costs days, and so there are only three or four.
FEWEST_OFFLINE, GROWTH_OFFLINE = 64, 1.0


def goes_direct(view: Ensemble, direct: bool | None) -> bool:
    """Whether to sample the model itself. By default, only a vectorised model is taken to be cheap enough."""
    return view.model.vectorized and not view.offline if direct is None else direct


def first_size(inputs: Inputs) -> int:
    """Return how many points a first fit takes: enough for a slope along each input, and to judge it by."""
    return 16 + 4 * min(inputs.dimension - len(inputs.unused), MOST_INPUTS)


def round_size(view: Ensemble, done: int, batch: int | None = None, runs_a_point: int = 1, least: int = 0) -> int:
    """Return how many points to run after `done`, in whole batches of runs.

    >>> ensemble = uq.Ensemble(lambda x: {"y": 1.0}, uq.Inputs())
    >>> round_size(ensemble, 12), round_size(ensemble, 300), round_size(ensemble, 12, batch=512)
    (8, 100, 512)
    """
    fewest, growth = (FEWEST_OFFLINE, GROWTH_OFFLINE) if view.offline else (0, GROWTH)
    count = max(FEWEST_IN_A_ROUND, least, math.ceil(fewest / runs_a_point), math.ceil(growth * done))
    return whole_waves(count, max((batch or 0) // runs_a_point, 1))
