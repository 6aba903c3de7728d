"""A better value for the mean of few runs than the held-out one. The interval stays that of the held-out runs.

A fit misses runs that were held out of an even design by more than it misses a typical point, so their correction
overshoots. The folds' mean fit, which has seen the runs, does not: the plain mean is then corrected by how far the same
points miss that fit's known mean. On 14 test functions this cut the error at 32 runs by a third.
"""

import math
from collections.abc import Sequence

import numpy as np

from neptune_uq.core.arrays import Array
from neptune_uq.estimators.correction import COMMON_POINTS, Correction, TermRuns

# A fit that has seen the runs makes a correction with noise of its own, of about this share of the held-out variance
# of the mean. Shares from 0.01 to 0.1 did equally well. With none, a nearly linear function of 100 inputs had 1.8 times
# the plain mean's error.
NOISE_SHARE = 0.03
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
            shift = shift + (unseen - whole) + _trust(correction, runs, held_out, output, whole - seen) * (whole - seen)
    return shift


def _trust(correction: Correction, runs: TermRuns, held_out: Sequence[Array], output: str, change: Array) -> float:
    """Return the share of a change to the plain mean that is signal, and not the fit's own noise."""
    entries = slice(None, None, max(len(change) // ENTRIES, 1))
    missed = runs.values(output, entries).combined - correction.control.predicted(held_out, runs.term, output, entries)
    noise = NOISE_SHARE * np.square(runs.masses[:, None] * (missed - runs.masses @ missed)).sum()
    if runs.blocks is None:
        # Nothing is known of how evenly these runs are spread, so the change must speak for itself.
        signal = max(np.square(change[entries]).sum() - noise, 0)
    else:
        signal = _sobol_variance(correction, runs, output, entries)
    return float(signal / (signal + noise)) if noise else 1.0


def _sobol_variance(correction: Correction, runs: TermRuns, output: str, entries: slice) -> float:
    """Return the variance of the fit's own mean over so many Sobol points."""
    scores = correction.sample.mean_of_folds
    size = min(1 << round(math.log2(len(runs.masses))), COMMON_POINTS // 4)
    weights = correction.sample.weights[:COMMON_POINTS].reshape(-1, size, 1)
    fit = correction.control.predicted(scores, runs.term, output, entries).reshape(*weights.shape[:2], -1)
    return float(((weights * fit).sum(axis=1) / weights.sum(axis=1)).var(axis=0, ddof=1).sum())
