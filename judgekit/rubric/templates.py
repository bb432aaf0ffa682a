"""Jinja for rubrics from strangers: sandboxed, bounded, and strict about undefined names."""

import traceback
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from judgekit.data.limits import TEMPLATE_CHARACTERS
from judgekit.errors import InputError


class _Sandbox(ImmutableSandboxedEnvironment):
    intercepted_binops = frozenset({"*", "**"})

    def call_binop(self, context: Any, operator: str, left: Any, right: Any) -> Any:
        # `"x" * 10**12` would fill the memory before any output could be counted.
        for one, other in ((left, right), (right, left)):
            if isinstance(one, int):
                size = len(other) if isinstance(other, str | list | tuple) else 1
                if abs(one) * size > (100 if operator == "**" else TEMPLATE_CHARACTERS):
                    raise SecurityError(f"the result of {operator} is too large")
        return super().call_binop(context, operator, left, right)


class Templates:
    """A rubric's templates. Items' texts are passed as values, so they are never run."""

    def __init__(self, files: Mapping[str, str], origin: str) -> None:
        self._files = files
        self._origin = origin
        self._inline: dict[str, jinja2.Template] = {}
        self._jinja = _Sandbox(
            loader=jinja2.FunctionLoader(self._source),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )

    def _source(self, name: str) -> tuple[str, str, None] | None:
        return (self._files[name], name, None) if name in self._files else None

    def file(self, name: str, values: Mapping[str, Any]) -> str:
        """Render a template file."""
        try:
            return _bounded(self._jinja.get_template(name), values)
        except Exception as error:  # a template can raise whatever its expressions can
            raise InputError(
                f"{self._origin}/{self._place(error, name)}: {_cause(error)}"
            ) from None

    def inline(self, source: str, values: Mapping[str, Any]) -> str:
        """Render a template that stands in `rubric.toml`."""
        try:
            if source not in self._inline:
                self._inline[source] = self._jinja.from_string(source)
            return _bounded(self._inline[source], values)
        except Exception as error:
            before, found, _ = self._files["rubric.toml"].partition(source)
            line = f", line {before.count(chr(10)) + 1}" if found else f", in {source!r}"
            raise InputError(f"{self._origin}/rubric.toml{line}: {_cause(error)}") from None

    def _place(self, error: Exception, name: str) -> str:
        """Jinja rewrites tracebacks so that template lines appear as frames."""
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self._files]
        return f"{frames[-1].filename}, line {frames[-1].lineno}" if frames else name


def _bounded(template: jinja2.Template, values: Mapping[str, Any]) -> str:
    pieces, length = [], 0
    for piece in template.generate(values):
        pieces.append(piece)
        length += len(piece)
        if length > TEMPLATE_CHARACTERS:
            raise SecurityError(f"the output is longer than {TEMPLATE_CHARACTERS:,} characters")
    return "".join(pieces).strip()


def _cause(error: Exception) -> str:
    if isinstance(error, jinja2.TemplateNotFound):
        return f"there is no template {error.name} in the rubric's folder"
    return str(getattr(error, "message", None) or error)
