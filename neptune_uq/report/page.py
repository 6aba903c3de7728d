"""HTML: the self-contained report, and the fragment that a notebook shows. The templates escape everything."""

import base64
import functools
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import jinja2

from neptune_uq.core.display import Chart, Table
from neptune_uq.report.cells import table_text
from neptune_uq.report.summary import Summary

# Bounds on a table's rows and on a cell, so that the page stays quick to open.
MOST_ROWS = 200
MOST_CHARACTERS = 2000
# As CSS defines it.
PIXELS_PER_INCH = 96


@dataclass
class Allowance:
    """What is left of the bytes and charts that keep a page small, and quick to make."""

    table_bytes: int = 1_500_000
    figure_bytes: int = 6_000_000
    charts: int = 200

    @contextmanager
    def share(self, parts: int) -> Iterator["Allowance"]:
        """Lend one of several equal parts, and take back what is not spent."""
        lent = {name: left // parts for name, left in asdict(self).items()}
        share = Allowance(**lent)
        yield share
        for name, left in asdict(share).items():
            setattr(self, name, getattr(self, name) - lent[name] + max(left, 0))


@dataclass
class Exhibits:
    """Tables and figures, ready for a template."""

    tables: list[dict[str, Any]] = field(default_factory=list)
    figures: list[dict[str, Any]] = field(default_factory=list)
    tables_left_out: int = 0
    charts_left_out: int = 0


def exhibits(tables: Sequence[Table], charts: Sequence[Chart], allowance: Allowance) -> Exhibits:
    """Return as many tables and figures as the allowance covers, and count the rest."""
    shown = Exhibits()
    for table in tables:
        rows, numeric = table_text(table, MOST_ROWS) if allowance.table_bytes > 0 else ([], [])
        rows = [[cell[:MOST_CHARACTERS] for cell in row] for row in rows]
        allowance.table_bytes -= 200 + sum(len(cell) + 24 for row in rows for cell in row)
        if allowance.table_bytes < 0:
            shown.tables_left_out += 1
        else:
            more = len(table.rows) - len(rows)
            shown.tables.append({"table": table, "rows": rows, "numeric": numeric, "more": more})
    if charts:
        from neptune_uq.report.figures import panels_of

        for panel in panels_of(charts):
            drawn = panel[: allowance.charts] if allowance.figure_bytes > 0 else []
            allowance.charts -= len(drawn)
            figure = _embedded(drawn) if drawn else {"source": ""}
            allowance.figure_bytes -= len(figure["source"])
            fits = drawn and allowance.figure_bytes >= 0
            shown.figures += [figure] if fits else []
            shown.charts_left_out += len(panel) - (len(drawn) if fits else 0)
    return shown


def _embedded(charts: Sequence[Chart]) -> dict[str, Any]:
    from neptune_uq.report.figures import figure_of, svg_of

    figure = figure_of(charts)
    return {
        "source": f"data:image/svg+xml;base64,{base64.b64encode(svg_of(figure)).decode()}",
        "title": charts[0].panel or charts[0].title,
        "width": round(figure.get_figwidth() * PIXELS_PER_INCH),
    }


@functools.cache
def _templates() -> jinja2.Environment:
    return jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).with_name("templates")),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )


def render(template: str, **values: Any) -> str:
    return _templates().get_template(template).render(**values)


def fragment(summary: Summary) -> str:
    shown = exhibits(summary.tables, summary.charts, Allowance(charts=24))
    return render("result.html", summary=summary, exhibits=shown)
