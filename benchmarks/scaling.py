"""Strong and weak scaling of adaptive MLMC on real MPI ranks, with a sleeping model.

    mpiexec -n 33 python benchmarks/scaling.py weak     # once for each number of ranks; adds a line to scaling.jsonl
    mpiexec -n 33 python benchmarks/scaling.py strong
    python benchmarks/scaling.py plot                   # scaling.png

jobs/scaling.sbatch submits the whole study. Efficiency is the time that the rows of the answer slept, over workers
times elapsed time. Look-ahead that the answer did not use counts as waste. Start-up is left out; archiving is on.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

from neptune_uq.execution.launch import join_launcher

STRONG_WORKERS = 32


def measure(options):
    launched = join_launcher()
    if launched is None:
        raise SystemExit("Start this with mpiexec -n RANKS, with 2 ranks or more.")
    import neptune_uq as uq
    from sleeping import INPUTS, sleeping_model, timed_mlmc, warm_up

    workers = len(launched.hosts)
    samples = options.work * (workers if options.kind == "weak" else options.strong_workers)
    model = sleeping_model(options.finest)
    with tempfile.TemporaryDirectory(dir=".") as folder, uq.Ensemble(model, INPUTS, output=folder) as ensemble:
        warm_up(ensemble, workers)
        work, elapsed = timed_mlmc(ensemble, options.finest, samples, time.perf_counter)
    row = {"kind": options.kind, "workers": workers, "work": work, "elapsed": elapsed}
    print(
        f"{options.kind}: {workers} workers, {work / workers / options.finest:.1f} finest samples of work each, "
        f"{elapsed:.1f} s, efficiency {work / workers / elapsed:.1%}"
    )
    with options.file.open("a") as file:
        print(json.dumps(row), file=file)


def plot(options):
    from matplotlib.figure import Figure

    rows = sorted(map(json.loads, options.file.read_text().splitlines()), key=lambda row: row["workers"])
    figure = Figure(figsize=(8, 3.2), layout="constrained")
    strong, weak = figure.subplots(1, 2)
    for axes, kind in (strong, "strong"), (weak, "weak"):
        workers = [row["workers"] for row in rows if row["kind"] == kind]
        speedups = [row["work"] / row["elapsed"] for row in rows if row["kind"] == kind]
        axes.set(title=f"{kind.capitalize()} scaling", xlabel="workers", xscale="log")
        if kind == "strong":
            axes.plot(workers, speedups, "o-", workers, workers, "k:")
            axes.set(ylabel="speed-up", yscale="log")
        else:
            axes.plot(workers, [100 * speedup / count for speedup, count in zip(speedups, workers)], "o-")
            axes.set(ylabel="efficiency (%)", ylim=(0, 102))
        axes.set_xticks(workers, map(str, workers))
        axes.set_xticks([], minor=True)
    strong.legend(["measured", "ideal"])
    figure.savefig(options.file.with_suffix(".png"), dpi=100)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("kind", choices=["strong", "weak", "plot"])
    parser.add_argument("--finest", type=float, default=2.0, help="mean seconds of a finest sample")
    parser.add_argument("--work", type=float, default=20, help="finest-sample durations of work a worker")
    parser.add_argument("--strong-workers", type=int, default=STRONG_WORKERS, help="strong scaling does their work")
    parser.add_argument("--file", type=Path, default=Path("scaling.jsonl"))
    chosen = parser.parse_args()
    (plot if chosen.kind == "plot" else measure)(chosen)
