"""Anthropic's Messages API, and its Message Batches."""

import contextlib
import itertools
from collections.abc import Collection, Iterator, Mapping
from typing import TYPE_CHECKING, Any

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError
from judgekit.judges.base import (
    ItemFailed,
    Reply,
    Request,
    Retry,
    Stop,
    Undecided,
    Usage,
    read_options,
)
from judgekit.judges.http import failures, schemas, wire
from judgekit.judges.http.addresses import Address, Vendor
from judgekit.judges.http.backend import NetworkBackend
from judgekit.judges.http.connection import NO_KEY
from judgekit.judges.http.uploads import BATCH_BYTES, RECENT_JOBS
from judgekit.judges.http.wire import Json, read_count
from judgekit.judges.parameters import ANTHROPIC, choose_sampling, traits_of
from judgekit.media.images import PreparedImage

if TYPE_CHECKING:
    import anthropic

VENDOR = Vendor(
    "https://api.anthropic.com",
    "ANTHROPIC_BASE_URL",
    ("ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"),
    ("api.anthropic.com", "*.api.anthropic.com"),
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


class MessagesBackend(NetworkBackend):
    """Direct calls, at Anthropic or at a cloud. A subclass makes the SDK's client."""

    billed = True
    concurrency = 16
    prompt_overhead = 400  # Structured output adds a system prompt of its own.
    _client: Any

    def __init__(
        self, model: str, settings: JudgeSettings, address: Address, options: Settings
    ) -> None:
        underlying = settings.underlying_model or model
        self.traits = traits_of(underlying, ANTHROPIC)
        sampling = choose_sampling(underlying, settings, self.traits)
        budgeted = sampling.reasoning_room and self.traits.thinking == "enabled"
        if budgeted and settings.max_tokens and settings.max_tokens < 2 * SMALLEST_BUDGET:
            raise InputError(
                f"{model} needs max_tokens of at least {2 * SMALLEST_BUDGET} to reason. "
                "Raise it, or remove reasoning_effort."
            )
        super().__init__(model, settings, address, options, sampling)
        self.bounds = "never" if self.traits.hosted else "again"

    def image_tokens(self, width: int, height: int) -> int:
        return min(super().image_tokens(width, height), LARGEST_IMAGE_TOKENS)

    @property
    def client_settings(self) -> Json:
        return {
            "base_url": self.url,
            "max_retries": 0,
            "timeout": self.http.timeout,
            "http_client": self.http,
            "open_telemetry": False,
        }

    def body(self, request: Request) -> Json:
        content = [_block(part) for part in wire.without_blanks(request.parts)]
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
            schema = schemas.for_wire(request, self.bounds)
            output["format"] = {"type": "json_schema", "schema": schema}
        if self.sampling.effort not in (None, "none") and self.traits.thinking == "adaptive":
            output["effort"] = self.sampling.effort
        return wire.without_nulls({**body, "output_config": output or None})

    def send(self, request: Request) -> bytes:
        import httpx2

        # The typed call has no `temperature`, which older models still take.
        reply = self._client.post("/v1/messages", cast_to=httpx2.Response, **self.payload(request))
        return bytes(reply.content)

    def payload(self, request: Request) -> Json:
        """A cloud's client moves the model from the body into the path, so it needs a mapping."""
        return {"body": self.body(request)}

    def read(self, reply: Json) -> Reply:
        text = "".join(block["text"] for block in reply["content"] if block["type"] == "text")
        ending, details = reply["stop_reason"], reply.get("stop_details") or {}
        stop = ENDINGS.get(ending, "invalid")
        words = (ending, details.get("category"), details.get("explanation"))
        detail = "" if stop == "done" else ": ".join(filter(None, words))
        return Reply(text, stop, str(reply.get("model") or ""), detail=detail)

    def read_usage(self, reply: Json) -> Usage | None:
        usage = reply["usage"]
        cache_read = read_count(usage, "cache_read_input_tokens")
        cache_write = read_count(usage, "cache_creation_input_tokens")
        return Usage(
            input=read_count(usage, "input_tokens") + cache_read + cache_write,
            output=read_count(usage, "output_tokens"),
            cache_read=cache_read,
            cache_write=cache_write,
            reasoning=read_count(usage.get("output_tokens_details"), "thinking_tokens"),
        )

    def _thinking(self, cap: int) -> Json | None:
        if self.sampling.effort is None:
            return None
        if self.sampling.effort == "none":
            return {"type": self.traits.no_thinking} if self.traits.no_thinking else None
        if self.traits.thinking == "adaptive":
            return {"type": "adaptive"}
        budget = cap // 2 if self.settings.max_tokens else self.sampling.reasoning_room
        return {"type": "enabled", "budget_tokens": budget}


class AnthropicBackend(MessagesBackend):
    vendor = VENDOR
    batch_bytes = BATCH_BYTES
    batch_rows = 100_000
    _client: "anthropic.Anthropic"

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(Settings, settings, "anthropic")
        address = VENDOR.address(settings.base_url).without("/messages", "/v1")
        super().__init__(model, settings, address, options)

    def connect(self, key: str) -> None:
        import anthropic

        super().connect(key)
        self._client = anthropic.Anthropic(api_key=key or NO_KEY, **self.client_settings)

    def payload(self, request: Request) -> Json:
        return {"content": wire.encode(self.body(request))}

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

    def recognise(self, row_ids: Collection[str]) -> dict[str, str] | None:
        undecided = False
        with self.calling():
            for batch in itertools.islice(self._client.messages.batches.list(), RECENT_JOBS):
                counts = batch.request_counts.to_dict() if batch.request_counts else {}
                size = sum(read_count(counts, name) for name in counts)
                if batch.archived_at or size not in (0, len(row_ids)):
                    continue
                if batch.processing_status != "ended":
                    undecided = True
                elif {row["custom_id"] for row in self._rows(batch.id)} == set(row_ids):
                    return {"id": batch.id}
        if undecided:
            raise Undecided
        return None

    def collect(self, job: Mapping[str, str]) -> Iterator[tuple[str, Reply | ItemFailed]] | None:
        with self.calling(job):
            if self._client.messages.batches.retrieve(job["id"]).processing_status != "ended":
                return None
            rows = self._rows(job["id"])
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

    def _rows(self, batch: str) -> list[Json]:
        import httpx2

        # Not by `results_url`, which names the vendor's host even behind a gateway.
        path = f"/v1/messages/batches/{batch}/results"
        return wire.json_lines(self._client.get(path, cast_to=httpx2.Response).content)

    def _results(self, rows: list[Json]) -> Iterator[tuple[str, Reply | ItemFailed]]:
        for row in rows:
            result = row["result"]
            if result["type"] == "succeeded":
                yield row["custom_id"], self.row_result(result["message"])
            elif result["type"] == "errored":
                yield row["custom_id"], self.row_result(result["error"], None)


def _block(part: str | PreparedImage) -> Json:
    if isinstance(part, str):
        return {"type": "text", "text": part}
    source = {"type": "base64", "media_type": part.mime, "data": wire.base64_image(part)}
    return {"type": "image", "source": source}
