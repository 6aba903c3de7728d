"""Showing results: as text, in a notebook, as figures and as report.html.

Each function imports what it needs when called, so that printing a result does not load matplotlib.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from neptune_uq.core.display import Chart
from neptune_uq.core.results import Result
from neptune_uq.report.summary import Summary

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def as_text(result: Result) -> str:
    """Return a result's answers, notes and tables as plain text."""
    from neptune_uq.report.terminal import plain_text

    return plain_text(Summary.of(result, charts=False))


def as_html(result: Result) -> str:
    """Return a result, with its figures, as a fragment of HTML for a notebook."""
    from neptune_uq.report.page import fragment

    return fragment(Summary.of(result))


def figures_of(charts: Sequence[Chart]) -> list["Figure"]:
    """Return a matplotlib figure for each chart, or for each panel of charts."""
    from neptune_uq.report.figures import figure_of, panels_of

    return [figure_of(panel) for panel in panels_of(charts)]
