"""A better value for the mean of few runs than the held-out one. The interval stays that of the held-out runs.

A fit misses runs that were held out of an even design by more than it misses a typical point, so their correction
overshoots. The folds' mean fit, which has seen the runs, does not: the plain mean is then corrected by how far the same
points miss that fit's known mean. On 14 test functions this cut the error at 32 runs by a third.
"""

import math

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.correction import COMMON_POINTS, Correction, TermRuns

# A field is judged on about this many of its entries.
ENTRIES = 64


def refitting_shift(correction: Correction, output: str) -> Array | float:
    """Return what to add to the held-out estimate of an output's mean."""
    shift: Array | float = 0.0
    sample = correction.sample
    for runs, held_out, refitted in zip(correction.runs, correction.held_out, correction.refitted):
        if refitted:
            # The output is linear in the scores, so those are averaged, and a long field is made only once.
            at = [(runs.masses, held_out), (runs.masses, refitted), (sample.weights, sample.scores)]
            means = [np.array([np.average(s[k], axis=0, weights=w) for w, s in at]) for k in range(len(held_out))]
            unseen, seen, whole = correction.control.predicted(means, runs.term, output, slice(None))
            shift = shift + (unseen - whole) + _trust(correction, runs, output, whole - seen) * (whole - seen)
    return shift


def _trust(correction: Correction, runs: TermRuns, output: str, change: Array) -> float:
    """Return the share of a change to the plain mean that is signal, and not the fit's own noise.

    The noise is the variance of the mean among the folds' fits. The signal is the variance of the fit's mean over so
    many Sobol points, which is what the plain mean is expected to miss.
    """
    entries, sample = slice(None, None, max(len(change) // ENTRIES, 1)), correction.sample
    fits = np.array([correction.control.predicted(scores, runs.term, output, entries) for scores in sample.by_fold])
    weights = sample.weights[:COMMON_POINTS]
    noise = np.average(fits, axis=1, weights=weights).var(axis=0, ddof=1).sum()
    first, *others = runs.pool.strata
    if runs.blocks is None or others or first.origin is not None:
        # Nothing is known of how evenly these runs are spread, so the change must speak for itself.
        signal = max(np.square(change[entries]).sum() - noise, 0)
    else:
        weights = weights.reshape(-1, min(1 << round(math.log2(len(runs.masses))), COMMON_POINTS // 4), 1)
        sums = (weights * fits.mean(axis=0).reshape(*weights.shape[:2], -1)).sum(axis=1)
        signal = (sums / weights.sum(axis=1)).var(axis=0, ddof=1).sum()
    return float(signal / (signal + noise)) if noise else 1.0
