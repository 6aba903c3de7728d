"""What an archive holds for showing: each step's summary, and how the last run went."""

from dataclasses import dataclass

from neptune_uq.archive.reader import Archive
from neptune_uq.archive.recorder import Recorder
from neptune_uq.core.display import Table
from neptune_uq.report.cells import cell_text, duration_text
from neptune_uq.report.summary import Summary

# So that a failure's place fits in a cell.
MOST_INPUTS_NAMED = 6


@dataclass(frozen=True)
class StoredStep:
    """`summary` is None until the step has finished. It is `outdated` if the last run did not get that far."""

    name: str
    description: str
    summary: Summary | None
    outdated: bool


def keep_summary(recorder: Recorder, summary: Summary, run: float) -> None:
    """Keep what a step shows. `run` is the start of the run that it belongs to."""
    recorder.note("summary", summary.name, summary.to_json())
    recorder.note("summary_run", summary.name, run)


def stored_steps(archive: Archive) -> list[StoredStep]:
    start = archive.notes("study").get("start", {"steps": {}})
    summaries, runs = archive.notes("summary"), archive.notes("summary_run")
    return [
        StoredStep(name, description, Summary.from_json(summaries[name]), runs.get(name) != start["started"])
        if name in summaries
        else StoredStep(name, description, None, False)
        for name, description in start["steps"].items()
    ]


def state_of(archive: Archive) -> tuple[bool, str]:
    """Return whether the last run finished, and a sentence on how it went."""
    notes = archive.notes("study")
    match notes.get("outcome"):
        case _ if archive.running:
            return False, "The study is running."
        case {"state": "finished", "seconds": seconds}:
            return True, f"The last run finished in {duration_text(seconds)}."
        case {"state": "stopped", "reason": reason}:
            return False, f"The last run stopped before the end.\n{reason}"
        case _ if "start" in notes:
            return False, "The last run was interrupted. Repeat its command to resume."
    return True, "These runs were made from Python, so there are no steps to show."


def counts_table(archive: Archive) -> Table:
    return Table("Samples stored", ["fidelities", "succeeded", "failed"], archive.counts())


def failures_table(archive: Archive, limit: int) -> Table:
    rows = []
    for sample in archive.failures(limit):
        numbers = {name: sample.inputs[name] for name, d in sample.stream.inputs.uncertain.items() if not d.size}
        where = [f"{name}={cell_text(value)}" for name, value in numbers.items()]
        where[MOST_INPUTS_NAMED:] = ["..."] * (len(where) > MOST_INPUTS_NAMED)
        reason = sample.reason.strip().partition("\n")[0][:160]
        rows.append([str(sample.number), sample.label, sample.status, reason, " ".join(where), sample.folder])
    width = 5 + any(row[-1] for row in rows)
    columns = ["sample", "fidelities", "status", "reason", "inputs", "folder"][:width]
    return Table("The first failures", columns, [row[:width] for row in rows])
