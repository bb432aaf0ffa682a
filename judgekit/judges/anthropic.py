"""Anthropic's Messages API, and its Message Batches."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError
from judgekit.judges.base import ItemFailed, Reply, Request, Retry, Usage, read_options
from judgekit.judges.http import failures, wire
from judgekit.judges.http.backend import NO_KEY, NetworkBackend, Vendor
from judgekit.judges.http.uploads import BATCH_BYTES
from judgekit.judges.http.wire import Json, Stop, count
from judgekit.judges.parameters import ANTHROPIC, choose_sampling, traits_of
from judgekit.media.images import PreparedImage

if TYPE_CHECKING:
    import anthropic

VENDOR = Vendor(
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    "ANTHROPIC_CUSTOM_HEADERS",
)
ENDINGS: dict[str, Stop] = {
    "end_turn": "done",
    "max_tokens": "truncated",
    "model_context_window_exceeded": "truncated",
    "refusal": "refused",
}
LARGEST_IMAGE_TOKENS = 4784
SMALLEST_BUDGET = 1024


class AnthropicBackend(NetworkBackend):
    billed = True
    concurrency = 16
    vendor = VENDOR
    prompt_overhead = 400  # Structured output adds a system prompt of its own.
    batch_bytes = BATCH_BYTES
    batch_rows = 100_000
    _client: "anthropic.Anthropic"

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(Settings, settings, "anthropic")
        self.traits = traits_of(model, ANTHROPIC)
        sampling = choose_sampling(model, settings, self.traits)
        budgeted = sampling.reasoning_room and self.traits.thinking == "enabled"
        if budgeted and settings.max_tokens and settings.max_tokens < 2 * SMALLEST_BUDGET:
            raise InputError(
                f"{model} needs max_tokens of at least {2 * SMALLEST_BUDGET} to reason. "
                "Raise it, or remove reasoning_effort."
            )
        address = VENDOR.address(settings.base_url).without("/messages", "/v1")
        super().__init__(model, settings, address, options, sampling)

    def image_tokens(self, width: int, height: int) -> int:
        return min(super().image_tokens(width, height), LARGEST_IMAGE_TOKENS)

    def connect(self, key: str) -> None:
        import anthropic

        super().connect(key)
        self._client = anthropic.Anthropic(
            api_key=key or NO_KEY,
            base_url=self.url,
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
            open_telemetry=False,
        )

    def body(self, request: Request) -> Json:
        content = [_block(part) for part in wire.filled(request.parts)]
        cap = self.token_cap(request)
        body: Json = {
            "model": self.model,
            "max_tokens": cap,
            "messages": [{"role": "user", "content": content}],
            "temperature": self.temperature,
            "thinking": self._thinking(cap),
        }
        if request.instructions.strip():
            marker = {"cache_control": {"type": "ephemeral"}} if self.sampling.marks_cache else {}
            body["system"] = [_block(request.instructions) | marker]
        output: Json = {}
        if request.schema:
            schema = wire.loosen(request.schema) if self.traits.hosted else dict(request.schema)
            output["format"] = {"type": "json_schema", "schema": schema}
        if self.sampling.effort not in (None, "none") and self.traits.thinking == "adaptive":
            output["effort"] = self.sampling.effort
        return wire.present({**body, "output_config": output or None})

    def send(self, request: Request) -> bytes:
        import httpx2

        # The typed call has no `temperature`, which older models still take.
        content = wire.encode(self.body(request))
        return self._client.post("/v1/messages", content=content, cast_to=httpx2.Response).content

    def read(self, reply: Json) -> Reply:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        ending, details = reply["stop_reason"], reply.get("stop_details") or {}
        stop = ENDINGS.get(ending, "invalid")
        words = (ending, details.get("category"), details.get("explanation"))
        detail = "" if stop == "done" else ": ".join(filter(None, words))
        served = str(reply.get("model") or "")
        return Reply(text, stop, served, _usage(reply.get("usage")), detail=detail)

    def batch_row(self, row_id: str, request: Request) -> bytes:
        return wire.encode({"custom_id": row_id, "params": self.body(request)})

    def submit(self, rows: list[bytes], tag: str) -> dict[str, str]:
        from anthropic.types.messages import MessageBatch

        content = b'{"requests":[%b]}' % b",".join(rows)
        with self.calling():
            batch = self._client.post("/v1/messages/batches", content=content, cast_to=MessageBatch)
            return {"id": batch.id}

    def find(self, tag: str) -> dict[str, str] | None:
        """Always None: a Message Batch carries no label."""
        return None

    def collect(self, job: Mapping[str, str]) -> Iterator[tuple[str, Reply | ItemFailed]] | None:
        import httpx2

        with self.calling(job):
            if self._client.messages.batches.retrieve(job["id"]).processing_status != "ended":
                return None
            # Not by `results_url`, which names the vendor's host even behind a gateway.
            path = f"/v1/messages/batches/{job['id']}/results"
            rows = wire.json_lines(self._client.get(path, cast_to=httpx2.Response).content)
        return self._results(rows)

    def discard(self, job: Mapping[str, str]) -> None:
        batches = self._client.messages.batches
        with contextlib.suppress(failures.NotFound), self.calling():
            status = batches.retrieve(job["id"]).processing_status
            if status == "in_progress":
                status = batches.cancel(job["id"]).processing_status
            if status != "ended":
                raise Retry(f"batch {job['id']} can be deleted once it is cancelled.", wait=5)
            batches.delete(job["id"])

    def _results(self, rows: list[Json]) -> Iterator[tuple[str, Reply | ItemFailed]]:
        for row in rows:
            result = row["result"]
            if result["type"] == "succeeded":
                yield row["custom_id"], self.row_result(result["message"])
            elif result["type"] == "errored":
                yield row["custom_id"], self.row_result(result["error"], 500)

    def _thinking(self, cap: int) -> Json | None:
        if self.sampling.effort is None:
            return None
        if self.sampling.effort == "none":
            return {"type": self.traits.no_thinking} if self.traits.no_thinking else None
        if self.traits.thinking == "adaptive":
            return {"type": "adaptive"}
        budget = cap // 2 if self.settings.max_tokens else self.sampling.reasoning_room
        return {"type": "enabled", "budget_tokens": budget}


def _block(part: str | PreparedImage) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.mime, "data": wire.base64_image(part)}
    return {"type": "image", "source": source}


def _usage(usage: Json | None) -> Usage | None:
    if not usage or usage.get("input_tokens") is None:
        return None
    read = count(usage, "cache_read_input_tokens")
    written = count(usage, "cache_creation_input_tokens")
    return Usage(
        input=count(usage, "input_tokens") + read + written,
        output=count(usage, "output_tokens"),
        cache_read=read,
        cache_write=written,
        reasoning=count(usage.get("output_tokens_details"), "thinking_tokens"),
    )
