"""Results as text: styled on a terminal, and plain in a log or a string."""

import io
import os
import sys
from collections.abc import Mapping
from typing import IO, Any

import numpy as np
from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table as RichTable
from rich.text import Text

from neptune_uq.core.display import Table, unit_text
from neptune_uq.core.outputs import Output
from neptune_uq.report.cells import cell_text, counted, table_text
from neptune_uq.report.summary import Summary

# What a terminal is shown. results.json holds the rest.
MOST_ROWS = 30
MOST_TABLES = 12
MOST_SENTENCES = 40
# Wide enough that a log's lines are never folded, so that they can be searched.
LOG_WIDTH = 1000
RULED = box.Box("    \n    \n -- \n    \n    \n    \n    \n    \n", ascii=True)
# Unicode's overrides of direction would reverse the rest of a line, numbers and all.
REORDERING = {*range(0x202A, 0x202F), *range(0x2066, 0x206A)}
CONTROL_CHARACTERS = dict.fromkeys({*range(32), *range(127, 160), *REORDERING} - {ord("\n"), ord("\t")}, "?")


def console_for(stream: IO[str] | None = None) -> Console:
    """Return a console that prints users' text as it is, with no markup read from it."""
    stream = stream or sys.stdout
    # Open MPI gives its ranks a terminal even when its own output goes to a log.
    on_terminal = stream.isatty() and "OMPI_COMM_WORLD_SIZE" not in os.environ
    return Console(
        file=stream,
        width=None if on_terminal else LOG_WIDTH,
        force_terminal=on_terminal,
        force_jupyter=False,
        markup=False,
        emoji=False,
        highlight=False,
    )


def harmless(text: str, style: str = "") -> Text:
    """Return text that cannot move the cursor or recolour a terminal, whatever a model or a file put in it."""
    return Text(str(text).translate(CONTROL_CHARACTERS), style)


def say(console: Console, text: str = "", style: str = "") -> None:
    console.print(harmless(text, style), soft_wrap=True)


def _drawn_table(table: Table, most_rows: int) -> RichTable:
    rows, numeric = table_text(table, most_rows)
    drawn = RichTable(box=RULED, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, is_numeric in zip(table.columns, numeric):
        drawn.add_column(harmless(column), justify="right" if is_numeric else "left", overflow="fold")
    for row in rows:
        drawn.add_row(*map(harmless, row))
    return drawn


def print_table(console: Console, table: Table, most_rows: int = MOST_ROWS) -> None:
    say(console)
    if table.title:
        say(console, f"  {table.title}", "italic")
    console.print(Padding(_drawn_table(table, most_rows), (0, 0, 0, 2), expand=False))
    if len(table.rows) > most_rows:
        say(console, f"  ... and {counted(len(table.rows) - most_rows, 'more row')}", "dim")


def outputs_table(title: str, outputs: Mapping[str, Any], declared: Mapping[str, Output]) -> Table:
    """Return one sample's outputs. A field shows its shape and range."""
    rows = []
    for name, value in outputs.items():
        array = np.asarray(value)
        shown = cell_text(array.tolist(), 8) if array.ndim == 0 else " x ".join(map(str, array.shape)) + " values"
        if array.ndim and array.size and array.dtype.kind in "iuf":
            shown += f", from {cell_text(array.min().item())} to {cell_text(array.max().item())}"
        rows.append([name, shown, unit_text(declared[name].unit) if name in declared else ""])
    return Table(title, ["output", "value", "unit"], rows)


def print_answers(console: Console, summary: Summary) -> None:
    if not summary.converged:
        say(console, "  NOT CONVERGED", "bold red")
    for sentences, style in ((summary.headline, "bold"), (summary.notes, "yellow")):
        for sentence in sentences[:MOST_SENTENCES]:
            say(console, f"  {sentence}", style)
        if len(sentences) > MOST_SENTENCES:
            say(console, f"  ... and {len(sentences) - MOST_SENTENCES:,} more", "dim")


def print_summary(console: Console, summary: Summary) -> None:
    """Print a result's answers, notes and tables."""
    print_answers(console, summary)
    for table in summary.tables[:MOST_TABLES]:
        print_table(console, table)
    if len(summary.tables) > MOST_TABLES:
        say(console, f"  ... and {counted(len(summary.tables) - MOST_TABLES, 'more table')}", "dim")


def plain_text(summary: Summary) -> str:
    stream = io.StringIO()
    console = console_for(stream)
    say(console, f"{summary.method}: {summary.usage}" if summary.usage else summary.method)
    print_summary(console, summary)
    return "\n".join(line.rstrip() for line in stream.getvalue().splitlines())
