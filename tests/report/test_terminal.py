import io
from dataclasses import replace

from rich.console import Console

import neptune_uq as uq
from neptune_uq.core.display import Progress, Table
from neptune_uq.report import progress, terminal
from neptune_uq.report.summary import Summary
from support import linear

GROUPS = [(f"level = {level}", 3, 10) for level in range(40)]
RUNNING = Progress(groups=GROUPS, estimates={}, failed=0, workers=2, seconds=12.0, seconds_left=30.0)


def test_what_is_cut_from_a_long_result_is_counted():
    long = Table("", ["k"], [[k] for k in range(terminal.MOST_ROWS + 2)])
    summary = replace(
        Summary.of(uq.scan(linear(), points=2)),
        notes=["a note"] * (terminal.MOST_SENTENCES + 3),
        tables=[long] * (terminal.MOST_TABLES + 1),
    )
    text = terminal.plain_text(summary)
    assert "... and 3 more\n" in text and "... and 2 more rows" in text and text.endswith("... and 1 more table")


def test_groups_past_the_limit_are_shown_as_one():
    rest = 41 - progress.MOST_GROUPS
    assert f"3/10 {3 * rest}/{10 * rest}; about 30 s left" in progress.progress_line(RUNNING)


def test_a_terminal_gets_bars_that_are_wiped_when_the_step_ends():
    console = Console(file=io.StringIO(), force_terminal=True, width=100, _environ={"TERM": "xterm"})
    display = progress.ProgressDisplay(console)
    with display.showing():
        display(RUNNING)
        assert "3 of 10" in console.file.getvalue()
    display(RUNNING)
    assert console.file.getvalue().endswith("\x1b[2K")


def test_a_notebook_gets_html_and_svg():
    result = uq.scan(linear(), points=2)
    assert "<table" in result._repr_html_() and "<svg" in result.figures()[0]._repr_svg_()
