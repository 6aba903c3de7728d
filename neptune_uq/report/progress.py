"""The progress display: redrawn in place on a terminal, and plain lines, ever less often, in a log."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.progress_bar import ProgressBar
from rich.table import Table

from neptune_uq.core.display import Progress
from neptune_uq.report.cells import duration_text, estimate_text
from neptune_uq.report.terminal import harmless, say

# So that the display fits a terminal of 24 lines.
MOST_GROUPS = 12
MOST_ESTIMATES = 4
# The seconds between the lines of a log. They lengthen with the run, so that a long one writes little.
SHORTEST_WAIT, LONGEST_WAIT = 3.0, 300.0


def _estimates(progress: Progress) -> list[str]:
    shown = list(progress.estimates.items())[:MOST_ESTIMATES]
    return [f"{label} = {estimate_text(*estimate)}" for label, estimate in shown]


def _outlook(progress: Progress) -> list[str]:
    failed = [f"{progress.failed:,} failed"] if progress.failed else []
    left = progress.seconds_left or 0
    return failed + [f"about {duration_text(left)} left"] * (left >= 1)


def _oldest(progress: Progress) -> list[str]:
    return [
        f"{number} ({duration_text(progress.time - started)}{f' on {hosts}' if hosts else ''})"
        for number, hosts, started in progress.oldest
    ]


def _groups(progress: Progress) -> list[tuple[str, int, int]]:
    """Return the groups, with those past the limit as one."""
    groups = [(label, done, max(done, expected)) for label, done, expected in progress.groups]
    if len(groups) > MOST_GROUPS:
        rest = groups[MOST_GROUPS - 1 :]
        groups[MOST_GROUPS - 1 :] = [(f"{len(rest)} others", sum(g[1] for g in rest), sum(g[2] for g in rest))]
    return groups


def progress_line(progress: Progress) -> str:
    """Return "[12 s] samples 900/3,000 40/120; peak = 2.98 +/- 0.1; about 30 s left"."""
    counts = " ".join(f"{done:,}/{expected:,}" for _, done, expected in _groups(progress))
    parts = [f"samples {counts}" if counts else "working", *_estimates(progress), *_outlook(progress)]
    parts += [f"oldest running: {', '.join(_oldest(progress))}"] * bool(progress.oldest)
    return f"[{duration_text(progress.seconds)}] {'; '.join(parts)}"


def progress_panel(progress: Progress) -> RenderableType:
    bars = Table.grid(padding=(0, 2))
    for justify in ("left", "left", "right"):
        bars.add_column(justify=justify, no_wrap=True)
    for label, done, expected in _groups(progress):
        bars.add_row(harmless(label), ProgressBar(max(expected, 1), done, width=24), f"{done:,} of {expected:,}")
    estimates = [harmless(estimate, "bold") for estimate in _estimates(progress)]
    footer = harmless(", ".join([f"{duration_text(progress.seconds)} so far", *_outlook(progress)]), "dim")
    oldest = [harmless(f"Oldest running samples: {', '.join(_oldest(progress))}", "dim")] * bool(progress.oldest)
    return Padding(Group(bars, *estimates, footer, *oldest), (0, 0, 0, 2), expand=False)


class ProgressDisplay:
    """Call it with each Progress, from any thread. It shows those that arrive inside `showing`."""

    def __init__(self, console: Console) -> None:
        self._console, self._lock = console, threading.Lock()
        self._live: Live | None = None
        self._begun: float | None = None
        self._next_line = 0.0
        self._labels: list[str] = []

    @contextmanager
    def showing(self) -> Iterator[None]:
        with self._lock:
            self._begun, self._next_line, self._labels = time.monotonic(), SHORTEST_WAIT, []
            if self._console.is_terminal and not self._console.is_dumb_terminal:
                self._live = Live(console=self._console, auto_refresh=False, transient=True)
                self._live.start()
        try:
            yield
        finally:
            with self._lock:
                if self._live:
                    self._live.stop()
                self._begun = self._live = None

    def __call__(self, progress: Progress) -> None:
        with self._lock:
            if self._live:
                self._live.update(progress_panel(progress), refresh=True)
            elif self._begun is not None and (elapsed := time.monotonic() - self._begun) >= self._next_line:
                self._next_line = elapsed + min(max(elapsed / 5, SHORTEST_WAIT), LONGEST_WAIT)
                labels = [label for label, _, _ in _groups(progress)]
                if labels != self._labels and len(labels) > 1:
                    say(self._console, f"  Samples done/expected, at {'; '.join(labels)}")
                self._labels = labels
                say(self._console, f"  {progress_line(progress)}")
