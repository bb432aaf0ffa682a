"""Jinja for rubrics from strangers: sandboxed, bounded, and strict about undefined names."""

import json
import traceback
from collections.abc import Mapping
from typing import Any

import jinja2
from jinja2.exceptions import SecurityError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from judgekit.errors import InputError
from judgekit.io.limits import TEMPLATE_CHARACTERS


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
    """A rubric's templates. Items' texts are passed as values, so they are never run.

    Values must be plain data. The sandbox lets a template call any public method of an object,
    and a pydantic model has some that read files and unpickle.
    """

    def __init__(self, files: Mapping[str, str], places: Mapping[str, str]) -> None:
        self._files = files
        self._places = places
        self._inline: dict[str, jinja2.Template] = {}
        self._jinja = _Sandbox(
            loader=jinja2.FunctionLoader(self._source),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            lstrip_blocks=True,
        )
        # The same item must give the same prompt, or neither cache nor fingerprint would hold.
        del self._jinja.filters["random"], self._jinja.globals["lipsum"]

    def _source(self, name: str) -> tuple[str, str, None] | None:
        return (self._files[name], name, None) if name in self._files else None

    def file(self, name: str, values: Mapping[str, Any]) -> str:
        """Render a template file."""
        try:
            return _bounded(self._jinja.get_template(name), values)
        except Exception as error:  # a template can raise whatever its expressions can
            raise InputError(f"{self._place(error, name)}: {_cause(error)}") from None

    def inline(self, source: str, values: Mapping[str, Any]) -> str:
        """Render a template that stands in one of the TOML files."""
        try:
            if source not in self._inline:
                self._inline[source] = self._jinja.from_string(source)
            return _bounded(self._inline[source], values)
        except Exception as error:
            raise InputError(f"{self._place_of_text(source)}: {_cause(error)}") from None

    def _place_of_text(self, source: str) -> str:
        documents = [name for name in self._files if name.endswith(".toml")]
        for name in documents:
            for written in (source, json.dumps(source, ensure_ascii=False)):
                before, match, _ = self._files[name].partition(written)
                if match:
                    line = before.count("\n") + 1
                    return f"{self._places[name]}, line {line}"
        return f"{self._places[documents[0]]}, in {source!r}"

    def _place(self, error: Exception, name: str) -> str:
        """Jinja rewrites tracebacks so that template lines appear as frames."""
        frames = [f for f in traceback.extract_tb(error.__traceback__) if f.filename in self._files]
        if not frames:
            return self._places.get(name, name)
        return f"{self._places[frames[-1].filename]}, line {frames[-1].lineno}"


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
