"""report.html, built from an archive alone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from neptune_uq.archive.reader import Archive
from neptune_uq.core.display import Chart, Series, Table, labelled, unit_text
from neptune_uq.report.cells import cell_text, counted
from neptune_uq.report.page import Allowance, Exhibits, exhibits, render
from neptune_uq.report.stored import counts_table, failures_table, state_of, stored_steps

REPORT_NAME = "report.html"
# In characters, so that a generated study file cannot swell the page.
MOST_STUDY_TEXT = 100_000
TIME_UNITS = {"h": 3600.0, "min": 60.0, "s": 1.0}


def report_of(archive: Archive) -> str:
    """Return the page: the answers, then each step's figures and tables, the runs, and provenance."""
    notes, steps = archive.notes("study"), stored_steps(archive)
    start = notes.get("start", {})
    inputs = start.get("inputs") or archive.notes("model").get("inputs", {})
    allowance, shown = Allowance(), {}
    # The smallest steps go first, so that what they leave of their share passes to the larger.
    done = sorted((step.summary for step in steps if step.summary), key=lambda summary: len(summary.charts))
    for position, summary in enumerate(done):
        with allowance.share(len(done) - position) as share:
            shown[summary.name] = exhibits(summary.tables, summary.charts, share)
    counts = counts_table(archive)
    failed = sum(row[2] for row in counts.rows)
    finished, state = state_of(archive)
    software = {"Software": notes["outcome"]["software"]} if "outcome" in notes else {}
    return render(
        "report.html",
        title=start.get("title", archive.folder.resolve().name),
        finished=finished,
        state=state,
        steps=steps,
        shown=shown,
        unconverged=[step.name for step in steps if step.summary and not step.summary.converged],
        failed=counted(failed, "sample") if failed else "",
        failures=_small([failures_table(archive, 20)], failure_charts(archive, inputs)) if failed else None,
        runs=_small([counts], worker_charts(archive)) if counts.rows else None,
        inputs=_small([_inputs_table(inputs)], []) if inputs else None,
        provenance=start.get("provenance", {}) | software,
        overrides=start.get("overrides", []),
        text=start.get("text", "")[:MOST_STUDY_TEXT],
    )


def _small(tables: list[Table], charts: list[Chart]) -> Exhibits:
    return exhibits(tables, charts, Allowance(table_bytes=150_000, figure_bytes=400_000))


def _unit(entry: Any) -> str:
    return entry.get("unit", "") if isinstance(entry, Mapping) else ""


def _inputs_table(inputs: Mapping[str, Any]) -> Table:
    rows = []
    for name, entry in inputs.items():
        given = dict(entry) if isinstance(entry, Mapping) else {"distribution": "fixed", "value": entry}
        kind, unit = given.pop("distribution", ""), given.pop("unit", "")
        rows.append(
            [name, unit_text(unit), kind, ", ".join(f"{key} = {cell_text(v, 6):.200}" for key, v in given.items())]
        )
    return Table("", ["input", "unit", "distribution", "parameters"], rows)


def failure_charts(archive: Archive, inputs: Mapping[str, Any]) -> list[Chart]:
    """Return where runs failed, against the inputs that best tell failures from successes."""
    columns, x, failed = archive.failure_scatter(1500)
    if not columns:
        return []
    ranks = x.argsort(axis=0).argsort(axis=0) / max(len(x) - 1, 1) - 0.5
    # Failures may lie to one side of an input's range, or at both of its ends.
    apart = np.abs(ranks[failed].mean(axis=0)) + np.abs(np.abs(ranks[failed]).mean(axis=0) - 0.25)
    first, *others = np.argsort(-apart, kind="stable")[:3]
    labels = [labelled(name, _unit(inputs.get(name.partition("[")[0]))) for name in columns]
    return [
        Chart(
            title="Where runs failed",
            x_label=labels[first],
            y_label="failed" if other is None else labels[other],
            series=[
                Series(
                    kind="points", x=x[rows, first], y=failed[rows] if other is None else x[rows, other], label=label
                )
                for rows, label in ((~failed, "succeeded"), (failed, "failed"))
            ],
        )
        for other in others or [None]
    ]


def worker_charts(archive: Archive) -> list[Chart]:
    """Return how many workers were inside the model, over time."""
    edges, busy = archive.worker_use(120)
    if not len(busy):
        return []
    unit = next((unit for unit, seconds in TIME_UNITS.items() if edges[-1] > 3 * seconds), "s")
    series = [Series(kind="histogram", x=edges / TIME_UNITS[unit], y=busy)]
    if (progress := archive.progress()) and progress.workers:
        series.append(Series(kind="hline", y=progress.workers, label="workers in the last run"))
    return [Chart(title="Worker use", x_label=f"time running ({unit})", y_label="workers in the model", series=series)]
