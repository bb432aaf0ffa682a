"""Any server that speaks Chat Completions.

It is called over plain HTTP, so no vendor's key, headers or defaults can come along.
"""

import json
from typing import Any, Literal

from pydantic import Field

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError
from judgekit.judges.base import Reply, Request, Retry, Stop, Usage, read_options
from judgekit.judges.http import failures, schemas, wire
from judgekit.judges.http.addresses import Address, parse_address
from judgekit.judges.http.backend import NetworkBackend
from judgekit.judges.http.connection import FIXES
from judgekit.judges.http.wire import Json, read_count
from judgekit.judges.parameters import Sampling, gateway_sampling, maker_of
from judgekit.media.images import PreparedImage

ENDINGS: dict[str | None, Stop] = {
    "length": "truncated",
    "model_length": "truncated",
    "max_tokens": "truncated",
    "content_filter": "blocked",
    "refusal": "refused",
    "error": "invalid",
    "abort": "invalid",
    "repetition": "invalid",
    "tool_calls": "invalid",
}
"""Servers have many words for a normal ending, so the bad ones are listed."""
BOUNDS_BY_MODE: dict[str, schemas.Bounds] = {"schema": "again", "bounded": "always"}
THINKING_FIELDS = ("reasoning_content", "reasoning")
COMPACT_JSON = '{"backend": "xgrammar", "disable_any_whitespace": true}'


class ChatOptions(Settings):
    structured_output: Literal["schema", "bounded", "unbounded", "json", "prompt"] = "schema"
    top_logprobs: int = Field(default=wire.ALTERNATIVES, ge=0, le=20)
    system_role: bool = True
    extra_body: dict[str, Any] = Field(default_factory=dict)


def chat_address(url: str) -> Address:
    return parse_address(url).without("/chat/completions").versioned()


class ChatBackend(NetworkBackend):
    fixes = FIXES | {
        "schema": 'Set options.structured_output to "unbounded" (the schema without length '
        'limits), "json" (any JSON object) or "prompt" (the schema as text only).',
        "system": "Set options.system_role = false to send the rubric as part of the user's turn.",
    }

    def __init__(
        self,
        model: str,
        settings: JudgeSettings,
        address: Address | None,
        options: ChatOptions,
        sampling: Sampling,
    ) -> None:
        if reserved := {"model", "messages", "stream", "n"} & set(options.extra_body):
            raise InputError(f"options.extra_body cannot set {', '.join(sorted(reserved))}.")
        super().__init__(model, settings, address, options, sampling)
        self.options = options
        self.most_alternatives = options.top_logprobs
        hosted = maker_of(self.underlying_model) is not None
        if not hosted or options.structured_output == "bounded":
            self.bounds = BOUNDS_BY_MODE.get(options.structured_output, "never")
        if address:
            has_key = settings.api_key_env or address.secrets
            is_gateway = settings.underlying_model and hosted
            self.billed = bool(has_key or is_gateway or not address.loopback)

    def body(self, request: Request) -> Json:
        cap = "max_tokens" if self.takes("max_tokens") else "max_completion_tokens"
        body = {
            "model": self.model,
            "messages": self._messages(request),
            cap: self.token_cap(request),
            "temperature": self.temperature,
            "reasoning_effort": self.sampling.effort,
            "response_format": self._response_format(request),
        }
        if alternatives := self.alternatives(request):
            body |= {"logprobs": True, "top_logprobs": alternatives}
        return wire.without_nulls(body) | self.options.extra_body

    def send(self, request: Request) -> bytes:
        response = self.http.post(
            f"{self.address}/chat/completions",
            content=wire.encode(self.body(request)),
            headers={"content-type": "application/json"},
        )
        if response.is_success:
            return response.content
        failure = failures.from_response(response.status_code, response.text, response.headers)
        if isinstance(failure, failures.NotFound) and (served := self._served_models()):
            raise failures.NotFound(f"{failure} It serves: {', '.join(served[:8])}.")
        raise failure

    def read(self, reply: Json) -> Reply:
        choice = reply["choices"][0]
        if choice.get("error"):
            raise failures.from_body(choice["error"])
        message, ending = choice["message"], choice.get("finish_reason")
        text = message.get("content") or ""
        if isinstance(text, list):
            text = "".join(part["text"] for part in text if part["type"] == "text")
        stop = ENDINGS.get(ending, "done")
        detail = "" if stop == "done" else f"finish_reason {ending}"
        if message.get("refusal"):
            stop, detail = "refused", str(message["refusal"])
        elif stop == "truncated" and text[-20:].isspace():
            detail += (
                ": the model looped on whitespace. A vLLM server prevents that when started "
                f"with `--structured-outputs-config '{COMPACT_JSON}'`"
            )
        elif stop == "done" and not text.strip() and (field := _thinking_field(message)):
            stop = "invalid"
            detail = (
                f"`content` is empty: the server's reasoning parser put all that the model wrote "
                f"in `{field}`, and thinking is not an answer. Start the server without that "
                'parser, or set reasoning_effort = "none" for this judge'
            )
        tokens = wire.read_tokens(text, (choice.get("logprobs") or {}).get("content"))
        return Reply(text, stop, str(reply.get("model") or ""), tokens=tokens, detail=detail)

    def read_usage(self, reply: Json) -> Usage | None:
        usage = reply["usage"]
        prompt, details = read_count(usage, "prompt_tokens"), usage.get("prompt_tokens_details")
        # Some servers count reasoning in the total only.
        beyond_prompt = read_count(usage, "total_tokens") - prompt
        return Usage(
            input=prompt,
            output=max(read_count(usage, "completion_tokens"), beyond_prompt),
            cache_read=read_count(details, "cached_tokens"),
            cache_write=read_count(details, "cache_write_tokens"),
            reasoning=read_count(usage.get("completion_tokens_details"), "reasoning_tokens"),
        )

    def _messages(self, request: Request) -> list[Json]:
        instructions = request.instructions
        if request.schema and self.options.structured_output in ("json", "prompt"):
            schema = json.dumps(request.schema)
            instructions += f"\n\nReply with one JSON object that follows this schema:\n{schema}"
        if instructions and self.options.system_role:
            system = {"role": "system", "content": instructions}
            return [system, _user(request.parts)]
        return [_user((instructions, *request.parts))]

    def _response_format(self, request: Request) -> Json | None:
        mode = self.options.structured_output
        if not request.schema or mode == "prompt":
            return None
        if mode == "json":
            return {"type": "json_object"}
        schema = schemas.for_wire(request, self.bounds)
        named = {"name": "answer", "strict": True, "schema": schema}
        return {"type": "json_schema", "json_schema": named}

    def _served_models(self) -> list[str]:
        import httpx2

        try:
            listing = self.http.get(f"{self.address}/models", timeout=3).json()
            return [str(model["id"]) for model in listing["data"]]
        except (httpx2.HTTPError, Retry, ValueError, KeyError, TypeError):
            return []


class CompatibleBackend(ChatBackend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(ChatOptions, settings, "compatible")
        if not settings.base_url:
            raise InputError(
                f"compatible:{model} needs the server's address. Add "
                "`--base-url http://localhost:8000/v1`, or base_url in judgekit.toml."
            )
        sampling = gateway_sampling(settings.underlying_model or model, settings)
        super().__init__(model, settings, chat_address(settings.base_url), options, sampling)

    def image_tokens(self, width: int, height: int) -> int:
        """The model is unknown, and many charge a flat 1,000 or so for even a small image."""
        return max(super().image_tokens(width, height), 1500)


def _thinking_field(message: Json) -> str | None:
    return next((field for field in THINKING_FIELDS if message.get(field)), None)


def _user(parts: tuple[str | PreparedImage, ...]) -> Json:
    return {"role": "user", "content": [_part(part) for part in wire.without_blanks(parts)]}


def _part(part: str | PreparedImage) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    return {"type": "image_url", "image_url": {"url": wire.data_url(part)}}
