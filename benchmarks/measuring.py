"""What the benchmarks share. Each runs on one thread, and names the parts to run as its arguments."""

import os
import sys
import time

for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "OPENTURNS_NUM_THREADS"):
    os.environ.setdefault(name, "1")

STATISTICS = ("mean", "std", "probability", "quantile", "cvar")


def timed(function, seconds=0.5):
    """Return a call's result and median CPU time. A first call that is quick is taken for a warm-up."""
    times, result = [], None
    while sum(times[1:]) < seconds and not (times and times[0] > 10 * seconds) and len(times) < 200:
        begun = time.process_time()
        result = function()
        times.append(time.process_time() - begun)
    times = sorted(times[1:] or times)
    return result, times[len(times) // 2]


def seeds(usual):
    """Return how many seeds to take: `SEEDS=20` in the environment gives a quicker, rougher run."""
    return int(os.environ.get("SEEDS", usual))


def over_seeds(label, function, usual):
    """Return `function(seed)` for each seed, as an array. `label` names the case in a terminal's count of them."""
    import numpy as np
    from rich.console import Console
    from rich.progress import track

    shown = {"console": Console(stderr=True), "transient": True, "disable": not sys.stderr.isatty()}
    return np.array([function(seed) for seed in track(range(seeds(usual)), label, **shown)])


def statistics_of(y):
    """Return five statistics of a large sample, by the names that ask for them."""
    import numpy as np

    limit, quantile = float(f"{np.quantile(y, 0.9):.4g}"), np.quantile(y, 0.8)
    tail = {f"probability > {limit}": np.mean(y > limit), "quantile 0.8": quantile}
    return {"mean": y.mean(), "std": y.std(), **tail, "cvar 0.8": quantile + np.maximum(y - quantile, 0).mean() / 0.2}


def misses_of(output, exact):
    """Return each statistic's (value, low, high), less its exact value."""
    return [[end - value for end in (output[name].value, *output[name].interval)] for name, value in exact.items()]


def judged(value, low, high):
    """Return the coverage, and the median half-width over the RMS error, from estimates less the exact value."""
    import numpy as np

    return np.mean((low <= 0) & (high >= 0)), np.median(high - low) / 2 / np.sqrt(np.mean(value**2))


def coverage_table(cases):
    """Print the coverage / median half-width in RMS errors of each (label, misses by statistic), and of them all."""
    import numpy as np

    row("", *STATISTICS)
    table = []
    for label, misses in cases:
        table.append([judged(*own) for own in misses])
        row(label, *(f"{held:.1%} /{width:4.1f}" for held, width in table[-1]))
    held, widths = np.transpose(table)
    row("mean coverage / median width", *(f"{h.mean():.1%} /{np.median(w):4.1f}" for h, w in zip(held, widths)))
    row("least coverage, median width", f"{held.min():.1%}", np.median(widths))


def row(label, *cells):
    texts = [f"{cell:.3g}" if isinstance(cell, float) else str(cell) for cell in cells]
    print(f"{label:34}" + "".join(f"{text:>13}" for text in texts), flush=True)


def run(*parts):
    for part in parts:
        if part.__name__ in sys.argv[1:] or not sys.argv[1:]:
            print(f"\n## {part.__name__}: {part.__doc__}", flush=True)
            part()
