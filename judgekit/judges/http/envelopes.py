"""Reading a server's error out of the JSON that it and its gateways wrap it in."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any


@dataclass(frozen=True)
class ServerError:
    message: str
    codes: str = ""
    """Its types and codes, in lower case."""
    parameter: str = ""
    details: str = ""
    """As JSON."""
    status: int | None = None
    """An HTTP status that the body itself names."""
    passed_on: bool = False
    """Whether a gateway had wrapped it in an error of its own."""

    @property
    def words(self) -> str:
        return f"{self.codes} {self.parameter} {self.message}".lower()


def read_error(body: Any) -> ServerError:
    if isinstance(body, list) and body:
        return read_error(body[0])
    if not isinstance(body, dict):
        return _from_text(str(body or "no message"))
    inner = body.get("error") or body.get("detail")
    if inner and ("message" not in body or isinstance(inner, dict)):
        return read_error(inner)
    stated = _from_text(str(body["message"])) if body.get("message") else ServerError(str(body))
    if stated.passed_on:
        return stated
    error = ServerError(
        stated.message,
        _codes(body),
        str(body.get("param") or ""),
        json.dumps(body.get("details")),
        _status(body),
    )
    return _with_cause(error, body.get("metadata"))


def _from_text(text: str) -> ServerError:
    """Gateways quote the provider's whole body as their message."""
    try:
        quoted = json.loads(text)
    except (ValueError, RecursionError):
        quoted = None
    if quoted and isinstance(quoted, dict | list):
        return replace(read_error(quoted), passed_on=True)
    return ServerError(" ".join(text.split()))


def _with_cause(error: ServerError, metadata: Any) -> ServerError:
    """OpenRouter says "Provider returned error", and keeps the provider's reply in `raw`."""
    if not isinstance(metadata, dict) or not metadata.get("raw"):
        return error
    cause = read_error(metadata["raw"])
    provider = metadata.get("provider_name") or error.message.rstrip(".")
    return replace(
        cause,
        message=f"{provider}: {cause.message}",
        status=cause.status or error.status,
        passed_on=True,
    )


def _codes(error: Mapping[str, Any]) -> str:
    details = error.get("details")
    codes = [error.get("type"), error.get("code"), error.get("status")]
    for detail in details if isinstance(details, list) else [details]:
        if isinstance(detail, dict):
            codes += [detail.get("error_code"), detail.get("reason")]
    return " ".join(code for code in codes if isinstance(code, str)).lower()


def _status(error: Mapping[str, Any]) -> int | None:
    codes = (str(error.get(name)) for name in ("code", "status", "status_code"))
    return next((int(code) for code in codes if re.fullmatch("[45][0-9][0-9]", code)), None)
