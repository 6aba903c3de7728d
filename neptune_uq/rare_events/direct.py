"""Plain sampling, for an event that turns out to be likelier than not.

Weighted samples gain nothing there, and their estimate can pass 1.
"""

import numpy as np

from neptune_uq.rare_events.limit_state import FailureProbability, Margin

# Failure that is likelier than this is no rare event, and is counted directly.
LIKELY = 0.5


def direct_sampling(
    margin: Margin, dimension: int, size: int, rtol: float, most: int, rng: np.random.Generator
) -> FailureProbability:
    """Sample until Clopper and Pearson's (1934) interval is within `rtol`. A failed run may lie on either side."""
    from scipy.special import betaincinv

    z, g, count = np.zeros((0, dimension)), np.zeros(0), size
    while True:
        new = rng.standard_normal((max(min(count, most - len(z)), 2), dimension))
        z, g = np.concatenate([z, new]), np.concatenate([g, margin(new)])
        events, safe = int(np.count_nonzero(g < 0)), int(np.count_nonzero(g >= 0))
        low = float(betaincinv(events, len(g) - events + 1, 0.025)) if events else 0.0
        high = float(betaincinv(len(g) - safe + 1, safe, 0.975)) if safe else 1.0
        value, unknown = events / len(g), 1 - (events + safe) / len(g)
        reach = max(value - low, high - value)
        # More runs cannot narrow the part that failures leave.
        room = max(rtol * value - unknown, rtol * value / 3)
        if reach - unknown <= room or len(z) >= most or not events:
            weights = np.full(len(z), 1 / len(z))
            return FailureProbability(value, (low, high), reach <= rtol * value, None, z, g, weights)
        count = int(np.clip(len(z) * (((reach - unknown) / room) ** 2 - 1), size / 4, 2 * len(z)))
