"""Text with {{ placeholders }}, in which a number reads back exactly and an integer stays whole."""

import re
from collections.abc import Mapping
from functools import cache, cached_property
from typing import Any

import numpy as np

from neptune_uq.core.errors import StudyError

BUILT_IN_NAMES = {"range": range}


def text_of(value: Any) -> str:
    """Return a value as a code's input has it. An array's entries are separated by spaces."""
    if isinstance(value, float):
        return repr(float(value))
    if isinstance(value, bool | np.bool_):
        return str(bool(value)).lower()
    return " ".join(map(text_of, np.ravel(value).tolist())) if np.ndim(value) else str(value)


@cache
def _environment() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    # Jinja's own comments start with {#, which shell scripts use for a length.
    comments = {"comment_start_string": "{{!", "comment_end_string": "!}}"}
    environment = SandboxedEnvironment(
        undefined=StrictUndefined, finalize=text_of, keep_trailing_newline=True, **comments
    )
    environment.globals.clear()
    return environment


class Template:
    """`names` are those that its placeholders use. `place` says where it was written, for errors."""

    def __init__(self, text: str, place: str) -> None:
        from jinja2 import TemplateSyntaxError, meta

        self.text, self.place = text, place
        try:
            self.names = meta.find_undeclared_variables(_environment().parse(text))
        except TemplateSyntaxError as error:
            raise StudyError(f"{place}, line {error.lineno}: {error.message}. Write {{{{ name }}}}.") from None
        except RecursionError:
            raise StudyError(f"{place}: a placeholder is nested too deeply.") from None

    def __reduce__(self) -> tuple[Any, ...]:
        return Template, (self.text, self.place)

    def render(self, values: Mapping[str, Any]) -> str:
        return self._filled(lambda: self._compiled.render(BUILT_IN_NAMES, **values)) if "{" in self.text else self.text

    def value(self, values: Mapping[str, Any]) -> Any:
        """Return the value itself, with its type, if the text is one placeholder and nothing else."""
        if self._expression is None:
            return self.render(values)
        return self._filled(lambda: self._expression(BUILT_IN_NAMES, **values))

    def _filled(self, fill: Any) -> Any:
        from jinja2 import TemplateError

        try:
            return fill()
        except TemplateError as error:
            raise StudyError(f"{self.place}: {error.message}.") from None

    @cached_property
    def _compiled(self) -> Any:
        return _environment().from_string(self.text)

    @cached_property
    def _expression(self) -> Any:
        alone = re.fullmatch(r"\s*\{\{([^{}]*)\}\}\s*", self.text)
        return _environment().compile_expression(alone[1], undefined_to_none=False) if alone else None
