"""Dakota's parameters file and results file, so that an analysis driver written for Dakota runs unchanged."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from neptune_uq.models.readers import Unreadable
from neptune_uq.models.templates import text_of
from neptune_uq.tables import number_in

PARAMETERS = "params.in"
RESULTS = "results.out"
APREPRO_TAGS = {
    "variables": "DAKOTA_VARS",
    "functions": "DAKOTA_FNS",
    "derivative_variables": "DAKOTA_DER_VARS",
    "analysis_components": "DAKOTA_AN_COMPS",
    "eval_id": "DAKOTA_EVAL_ID",
    "metadata": "DAKOTA_METADATA",
}


def parameters_text(values: Mapping[str, Any], outputs: Sequence[str], number: int, aprepro: bool) -> str:
    """Return the file that asks for each output's value. Components of an array are NAME_1, NAME_2 and so on."""
    variables: list[tuple[str, Any]] = []
    for name, value in values.items():
        components = [(f"{name}_{k}", entry) for k, entry in enumerate(np.ravel(value).tolist(), 1)]
        variables += components if np.ndim(value) else [(name, value)]
    real = [name for name, value in variables if isinstance(value, float)]
    sections: dict[str, list[tuple[str, Any]]] = {
        "variables": variables,
        "functions": [(f"ASV_{k}:{name}", 1) for k, name in enumerate(outputs, 1)],
        "derivative_variables": [(f"DVV_{k}:{name}", k) for k, name in enumerate(real, 1)],
        "analysis_components": [],
        "eval_id": [],
        "metadata": [],
    }
    entries = []
    for title, rows in sections.items():
        entries += [(APREPRO_TAGS[title] if aprepro else title, number if title == "eval_id" else len(rows)), *rows]
    if not aprepro:
        return "".join(f"{text_of(value):>43} {tag}\n" for tag, value in entries)
    quoted = [(tag, f'"{value}"' if isinstance(value, str) else text_of(value)) for tag, value in entries]
    return "".join(f"{'':20}{{ {tag:15} = {text:>23} }}\n" for tag, text in quoted)


def results_in(folder: Path, outputs: Sequence[str]) -> dict[str, float]:
    """Return the function values: by their labels if those are the outputs' names, and otherwise in order."""
    try:
        text = (folder / RESULTS).read_text("utf-8", "replace")
    except OSError as error:
        raise Unreadable(error.strerror) from None
    if text.lstrip().lower().startswith("fail"):
        raise Unreadable("the driver reported a failure")
    values, labelled = list[float](), {}
    # Gradients and Hessians stand in brackets.
    for word in re.sub(r"\[[^\[\]]*\]|[\[\]]", " ", text).split():
        if (number := number_in(word)) is not None:
            values.append(number)
        elif values:
            labelled[word] = values[-1]
    if set(outputs) <= set(labelled):
        return {name: labelled[name] for name in outputs}
    if len(values) != len(outputs):
        raise Unreadable(f"it holds {len(values)} values, and the study has {len(outputs)} outputs")
    return dict(zip(outputs, values))
