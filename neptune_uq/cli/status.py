"""`neptune-uq status`."""

import shlex
import time
from dataclasses import replace
from pathlib import Path

from neptune_uq.archive.reader import Archive
from neptune_uq.report.cells import duration_text
from neptune_uq.report.progress import progress_panel
from neptune_uq.report.stored import counts_table, failures_table, state_of, stored_steps
from neptune_uq.report.terminal import console_for, print_answers, print_table, say

# So that the status fits on a screen.
MOST_FAILURES = 10


def status(folder: Path) -> None:
    console = console_for()
    with Archive(folder) as archive:
        finished, state = state_of(archive)
        say(console, f"{archive.folder}: {state}", "bold")
        for step in stored_steps(archive):
            done = step.summary is not None and not step.outdated
            say(console, f"\n{step.name}: {step.description}{'' if done else ' (not finished)'}", "bold cyan")
            if step.summary and done:
                print_answers(console, step.summary)
        if not finished and (progress := archive.progress()):
            say(console, "\nProgress" if archive.running else "\nProgress when it stopped", "bold cyan")
            # Nothing is recorded while the same samples run, which may be for hours.
            waited = time.time() - progress.time if archive.running and progress.time else 0.0
            moment = replace(progress, time=progress.time + waited, seconds=progress.seconds + waited)
            console.print(progress_panel(moment))
        for host, note in archive.notes("host").items():
            when = time.strftime("%Y-%m-%d %H:%M", time.localtime(note["time"]))
            say(console, f"\n  Host {host} was set aside on {when}: {note['reason']}.")
        if (counts := counts_table(archive)).rows:
            print_table(console, counts)
            if seconds := archive.core_seconds():
                say(console, f"\n  They took {duration_text(seconds)} of one core.")
        if pending := archive.pending():
            say(console, f"\n  {pending:,} samples are waiting to be imported, or to be run again.")
        for change in archive.changes():
            say(console, f"\n  {change}")
        if (failures := failures_table(archive, MOST_FAILURES)).rows:
            print_table(console, failures)
            command = f"neptune-uq replay {shlex.quote(str(folder))} {failures.rows[0][0]}"
            say(console, f"\n  Run one alone with: {command}")
            say(console, "  To try them all again, repeat the run with --retry-failed.")
