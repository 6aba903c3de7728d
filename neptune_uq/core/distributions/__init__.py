"""The distributions of inputs, and the names that study files and archives give them."""

from collections.abc import Mapping
from typing import Any

from neptune_uq.core.distributions.base import Distribution
from neptune_uq.core.distributions.continuous import LogNormal, LogUniform, Normal, Uniform
from neptune_uq.core.errors import StudyError, unknown
from neptune_uq.core.method import checked_arguments

__all__ = ["DISTRIBUTIONS", "Distribution", "LogNormal", "LogUniform", "Normal", "Uniform", "distribution_from"]

DISTRIBUTIONS: dict[str, type[Distribution]] = {kind.name: kind for kind in (Normal, Uniform, LogNormal, LogUniform)}


def distribution_from(spec: Mapping[str, Any]) -> Distribution:
    """Return the distribution that a study file's entry, or `Distribution.spec`, describes."""
    arguments = dict(spec)
    name = arguments.pop("distribution", None)
    if name is None:
        raise StudyError('"distribution" must be given, as in { distribution = "uniform", low = 0, high = 1 }.')
    if name not in DISTRIBUTIONS:
        raise unknown("distribution", name, DISTRIBUTIONS)
    return DISTRIBUTIONS[name](**checked_arguments(DISTRIBUTIONS[name], arguments))
