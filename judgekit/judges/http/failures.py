"""What a failed call means: try again, give up on the item, or stop the run.

Providers word their errors alike, and gateways pass on each other's, so one reading serves all.
"""

import json
import math
import re
import time
from collections.abc import Iterator, Mapping
from email.utils import parsedate_to_datetime
from typing import Any

from judgekit.errors import Stopped
from judgekit.judges.base import ItemFailed, Retry


class Blocked(ItemFailed):
    """A safety filter turned the request away."""


class Rejected(Stopped):
    """The server does not take a parameter, so every request would fail alike."""

    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class NotFound(Stopped):
    """No such model, path, file or job."""


Failure = Retry | ItemFailed | Stopped

# Matched against error codes only: the text of an ordinary rate limit mentions billing too.
NO_CREDIT_CODE = r"insufficient_quota|billing_|credit_balance|spend_limit"
NO_CREDIT_TEXT = r"credit balance|credits are depleted|api usage limit|spend(ing)? (limit|cap)"
IMAGE_LIMIT = (
    r"at most \d+ image|limit.mm.per.(prompt|request)|too many images|"
    r"(only|more than) (supports? |allows? )?(one|1|a single) image|multiple images"
)
NO_VISION = (
    r"not a multi-?modal model|not support (image|vision|multi-?modal)( input|s)?\b(?! format)|"
    r"image(_url| input)?s? (is|are) (not|only) supported|image input modality is not enabled"
)
SAFETY = r"content.(policy|filter|management)|moderation|usage polic|invalid_prompt|bio_policy"
BAD_KEY = r"api.key.(not.valid|invalid|expired)|(invalid|incorrect).api.key"
BAD_MODEL = (
    r"model_not_found|(invalid|unknown|not a valid) model|"
    r"model \S+ (does not exist|(is |was )?not found)"
)
BAD_ACCOUNT = r"failed_precondition|organization_on_hold|unsupported_region|billing_"
TOO_LONG = r"context.(length|window|size)|maximum model length|(prompt|input) is too long"
PARAMETERS = {
    "logprobs": r"log.?prob",
    "schema": r"schema|response_format|text\.format|output_config\.format|grammar|structured.out",
    "max_tokens": r"use .?max_completion_tokens",
    "temperature": r"temperature",
    "reasoning_effort": r"reasoning|thinking|effort",
    "token_cap": r"max_?(output_?|completion_)?tokens",
    "system": r"system (role|message|prompt)|roles must alternate|developer instruction",
    "other": r"(unsupported|unknown|unrecognized).(parameter|name|field|request)|extra inputs",
}


def from_exception(error: BaseException) -> Failure | None:
    """The meaning of what an SDK raised, or None if it is not about the call at all."""
    import httpx2

    for cause in _causes(error):
        response = getattr(cause, "response", None)
        if isinstance(cause, Retry | ItemFailed | Stopped):
            return cause
        if isinstance(response, httpx2.Response):
            return from_response(response.status_code, response.text, response.headers)
        if isinstance(cause, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
            return Retry(f"cannot connect ({cause}).", kind="unreachable")
        if isinstance(cause, httpx2.TimeoutException):
            return Retry("no reply in time. The `timeout` setting allows longer.")
        if isinstance(cause, httpx2.TooManyRedirects):
            return Stopped("it redirects in a circle. Check base_url.")
        if isinstance(cause, httpx2.RequestError):
            return Retry(f"the connection broke ({str(cause) or type(cause).__name__}).")
        if isinstance(cause, json.JSONDecodeError):
            return Retry(f"the reply is not JSON: {cause.doc}")
        if isinstance(cause, UnicodeDecodeError):
            return Retry("the reply is not text.")
    return None


def from_response(status: int, text: str, headers: Mapping[str, str]) -> Failure:
    try:
        body = json.loads(text)
    except ValueError:
        body = text
    return from_error(status, body, _header_wait(headers))


def from_body(body: Any, status: int = 500) -> Failure:
    """An error that came with status 200 or in a batch row. Its code may hold the true status."""
    error = _error_of(body)
    code = error.get("code")
    if isinstance(code, int) and 400 <= code < 600:
        status = code
    elif re.search("rate_limit|resource_exhausted", _codes(error)):
        status = 429
    elif re.search(f"invalid|image|{SAFETY}|{NO_CREDIT_CODE}", _codes(error)):
        status = 400
    return from_error(status, body)


def from_error(status: int, body: Any, wait: float | None = None) -> Failure:
    error = _error_of(body)
    message = " ".join(str(error.get("message") or body or "no message").split())
    said, codes = f"HTTP {status}: {message.rstrip('.')}.", _codes(error)
    words = f"{codes} {error.get('param') or ''} {message}".lower()

    if status == 402 or re.search(NO_CREDIT_CODE, codes) or re.search(NO_CREDIT_TEXT, words):
        return Stopped(f"{said} Add credit or raise the account's spending limit.")
    if re.search(IMAGE_LIMIT, words):
        return Stopped(
            f"{said} The rubric sends more images in one request than the server allows. Restart "
            """it with a higher limit: for vLLM, `--limit-mm-per-prompt '{"image": 16}'`."""
        )
    if re.search(NO_VISION, words):
        return Stopped(f"{said} Choose a model that reads images.")
    if status == 429:
        return _limited(said, words, error, wait)
    if status in (408, 409, 425, 499) or (status >= 500 and status != 501):
        return Retry(said, wait, "rate_limit" if status == 529 else "fault")
    return _refused(status, said, words)


def _limited(said: str, words: str, error: Mapping[str, Any], wait: float | None) -> Failure:
    details = json.dumps(error.get("details"))
    if "PerDay" in details:
        return Stopped(f"{said} The daily quota is used up. Run again tomorrow, or raise it.")
    if "request too large" in words:
        return ItemFailed(f"{said} Lower `image_size` or `max_tokens`.")
    if delay := re.search(r'"retryDelay": "(\d+\.?\d*)s"', details):
        wait = float(delay[1])
    return Retry(said, wait, "rate_limit")


def _refused(status: int, said: str, words: str) -> Failure:
    if status in (400, 403, 422) and re.search(SAFETY, words):
        return Blocked(said)
    if status in (401, 403, 407) or re.search(BAD_KEY, words):
        return Rejected(said, "key")
    if status == 404 or re.search(BAD_MODEL, words):
        return NotFound(f"{said} Check the model's name and the address.")
    if status not in (400, 413, 415, 422) or re.search(BAD_ACCOUNT, words):
        return Stopped(f"{said} Check the address and the account.")
    if status == 413 or re.search(TOO_LONG, words):
        return ItemFailed(
            f"{said} Lower `image_size`, or allow longer requests (vLLM: `--max-model-len`)."
        )
    for parameter, pattern in PARAMETERS.items():
        if re.search(pattern, words):
            return Rejected(said, parameter)
    return ItemFailed(said)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


def _error_of(body: Any) -> Mapping[str, Any]:
    """The innermost error object, out of whichever envelope it came in."""
    if isinstance(body, list) and body:
        return _error_of(body[0])
    if not isinstance(body, dict):
        return {"message": body}
    inner = body.get("error") or body.get("detail")
    return _error_of(inner) if inner and "message" not in body else body


def _codes(error: Mapping[str, Any]) -> str:
    details = error.get("details")
    codes = [error.get("type"), error.get("code"), error.get("status")]
    for detail in details if isinstance(details, list) else [details]:
        if isinstance(detail, dict):
            codes += [detail.get("error_code"), detail.get("reason")]
    return " ".join(code for code in codes if isinstance(code, str)).lower()


def _header_wait(headers: Mapping[str, str]) -> float | None:
    for name, scale in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        value = headers.get(name, "")
        try:
            seconds = float(value) * scale
        except ValueError:
            try:
                seconds = parsedate_to_datetime(value).timestamp() - time.time()
            except ValueError:
                continue
        if math.isfinite(seconds):
            return max(seconds, 0.0)
    return None
