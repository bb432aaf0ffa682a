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
from judgekit.judges.base import UNKNOWN_USAGE, CallFailed, ItemFailed, Retry
from judgekit.judges.http.envelopes import ServerError, read_error


class Blocked(ItemFailed):
    """A safety filter turned the request away."""


class TooLong(ItemFailed):
    """The request and its token cap do not fit in the model's context."""


class Hopeless(Stopped, CallFailed):
    """Every request would fail in the same way, so the run stops."""


class Rejected(Hopeless):
    """The server does not take a parameter."""

    def __init__(self, message: str, parameter: str) -> None:
        super().__init__(message)
        self.parameter = parameter


class NotFound(Hopeless):
    """No such model, path, file or job."""


Failure = Retry | ItemFailed | Stopped

# Matched against error codes only: the text of an ordinary rate limit mentions billing too.
NO_CREDIT_CODE = r"insufficient_quota|billing_|credit_balance|spend_limit|arrearage"
NO_CREDIT_TEXT = (
    r"credit balance|credits are depleted|api usage limit|spend(ing)? (limit|cap)|"
    r"free allocated quota"
)
THROTTLE = r"#token-limit|(?<!free )allocated quota exceeded"
"""DashScope's limit on tokens a minute, which has the code of an empty account."""
IMAGE_LIMIT = (
    r"at most \d+ image|limit.mm.per.(prompt|request)|too many images|"
    r"(only|more than) (supports? |allows? )?(one|1|a single) image|multiple images"
)
NO_VISION = (
    r"not a multi-?modal model|not support (image|vision|multi-?modal)( input|s)?\b(?! format)|"
    r"image(_url| input)?s? (is|are) (not|only) supported|image input modality is not enabled|"
    r"no endpoints found that support image|missing data required for image"
)
SAFETY = (
    r"content.(policy|filter|management)|moderation|usage polic|invalid_prompt|bio_policy|"
    r"data_?inspection_?failed"
)
BAD_KEY = r"api.key.(not.valid|invalid|expired)|(invalid|incorrect).api.key"
BAD_MODEL = (
    r"model_not_found|(invalid|unknown|not a valid) model|"
    r"model \S+ (does not exist|(is |was )?not found)|no models? (is |are )?loaded|"
    r"failed to load model|model identifier is invalid|on-demand throughput|unexpected endpoint"
)
BAD_ACCOUNT = (
    r"failed_precondition|organization_(on_hold|not_)|unsupported_region|region_not_supported|"
    r"billing_|inference_geo_required|cmek_|workspace_policy_violation"
)
TOO_LONG = r"context.(length|window|size)|maximum model length|(prompt|input) is too long"
PARAMETERS = {
    "top_logprobs": r"^(?=.*log.?prob).*(range|at most|than|between|exceed|too (large|many)|\b5\b)",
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
        if isinstance(cause, Failure):
            return cause
        if isinstance(response, httpx2.Response):
            return from_response(response.status_code, response.text, response.headers)
        if isinstance(cause, httpx2.RequestError):
            return _from_transport(cause)
        if isinstance(cause, json.JSONDecodeError):
            return Retry(f"the reply is not JSON: {cause.doc}", usage=UNKNOWN_USAGE)
        if isinstance(cause, UnicodeDecodeError):
            return Retry("the reply is not text.", usage=UNKNOWN_USAGE)
        if type(cause).__module__.startswith(("botocore.", "google.auth.")):
            return Rejected(f"the cloud's credentials cannot be used: {cause}", "key")
    return None


def _from_transport(error: Exception) -> Failure:
    """A request that was sent whole may have been run and billed, whatever became of its reply."""
    import httpx2

    if isinstance(error, httpx2.ConnectError | httpx2.ConnectTimeout | httpx2.ProxyError):
        return Retry(f"cannot connect ({error}).", kind="unreachable")
    if isinstance(error, httpx2.TooManyRedirects):
        return Hopeless("it redirects in a circle. Check base_url.")
    usage = None if isinstance(error, httpx2.WriteError | httpx2.WriteTimeout) else UNKNOWN_USAGE
    if isinstance(error, httpx2.TimeoutException):
        return Retry("no reply in time. The `timeout` setting allows longer.", usage=usage)
    return Retry(f"the connection broke ({str(error) or type(error).__name__}).", usage=usage)


def from_response(status: int, text: str, headers: Mapping[str, str]) -> Failure:
    try:
        body = json.loads(text)
    except ValueError:
        body = text
    error = read_error(body)
    # A gateway answers 502, say, for the provider's 429.
    status_inside = error.status if error.passed_on else None
    heading = f"HTTP {status}"
    if status_inside and status_inside != status:
        heading += f" with error {status_inside}"
    return _meaning(status_inside or status, heading, error, _header_wait(headers))


def from_body(body: Any, status: int | None = 200) -> Failure:
    """An error inside a reply, or in a batch row, which may have no status at all."""
    error = read_error(body)
    heading = f"HTTP {status}" if status else "The batch row failed"
    if status not in (200, None):
        return _meaning(status, heading, error)
    heading += f" with error {error.status}" if error.status else " with an error"
    return _meaning(error.status or _likely_status(error), heading, error)


def _likely_status(error: ServerError) -> int:
    if re.search("rate_limit|resource_exhausted", error.codes):
        return 429
    if re.search(f"invalid|image|{SAFETY}|{NO_CREDIT_CODE}", error.codes):
        return 400
    return 400 if re.search(f"{BAD_MODEL}|{BAD_KEY}|{TOO_LONG}", error.words) else 500


def _meaning(status: int, heading: str, error: ServerError, wait: float | None = None) -> Failure:
    message, words = f"{heading}: {error.message.rstrip('.')}.", error.words
    if status == 429 and re.search(THROTTLE, words):
        return Retry(message, wait, "rate_limit")
    if status == 402 or re.search(NO_CREDIT_CODE, error.codes) or re.search(NO_CREDIT_TEXT, words):
        return Hopeless(f"{message} Add credit or raise the account's spending limit.")
    if re.search(IMAGE_LIMIT, words):
        return Hopeless(
            f"{message} The rubric sends more images in one request than the server allows. Use a "
            "model that takes more, or restart the server with a higher limit: for vLLM, "
            """`--limit-mm-per-prompt '{"image": 16}'`."""
        )
    if re.search(NO_VISION, words):
        return Hopeless(f"{message} Choose a model that reads images.")
    if status == 429:
        return _rate_limited(message, error, wait)
    if status in (408, 409, 425, 499) or (status >= 500 and status != 501):
        return Retry(message, wait, "rate_limit" if status == 529 else "fault")
    return _refused(status, message, words)


def _rate_limited(message: str, error: ServerError, wait: float | None) -> Failure:
    if "PerDay" in error.details:
        return Hopeless(f"{message} The daily quota is used up. Run again tomorrow, or raise it.")
    if "request too large" in error.words:
        return ItemFailed(f"{message} Lower `image_size` or `max_tokens`.")
    if delay := re.search(r'"retryDelay": "(\d+\.?\d*)s"', error.details):
        wait = float(delay[1])
    return Retry(message, wait, "rate_limit")


def _refused(status: int, message: str, words: str) -> Failure:
    if status in (400, 403, 422) and re.search(SAFETY, words):
        return Blocked(message)
    if status in (401, 403, 407) or re.search(BAD_KEY, words):
        return Rejected(message, "key")
    if status == 404 or re.search(BAD_MODEL, words):
        return NotFound(f"{message} Check the model's name and the address.")
    if status not in (400, 413, 415, 422) or re.search(BAD_ACCOUNT, words):
        return Hopeless(f"{message} Check the address and the account.")
    if status == 413 or re.search(TOO_LONG, words):
        return TooLong(
            f"{message} Lower `image_size`, or allow longer requests (vLLM: `--max-model-len`)."
        )
    for parameter, pattern in PARAMETERS.items():
        if re.search(pattern, words):
            return Rejected(message, parameter)
    return ItemFailed(message)


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    while error is not None:
        yield error
        error = error.__cause__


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
