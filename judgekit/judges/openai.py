"""OpenAI's Responses API, and its Batch API."""

import contextlib
import itertools
import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Literal

from pydantic import Field

from judgekit.config import JudgeSettings, Settings
from judgekit.judges.base import ItemFailed, QueueFull, Reply, Request, Stop, Usage, read_options
from judgekit.judges.http import failures, schemas, wire
from judgekit.judges.http.addresses import AZURE_HOSTS, Address, Vendor
from judgekit.judges.http.backend import NetworkBackend
from judgekit.judges.http.connection import NO_KEY
from judgekit.judges.http.uploads import BATCH_BYTES, RECENT_JOBS, start_job
from judgekit.judges.http.wire import Json, read_count
from judgekit.judges.parameters import OPENAI, choose_sampling, traits_of
from judgekit.media.images import PreparedImage

if TYPE_CHECKING:
    import openai

VENDOR = Vendor(
    "https://api.openai.com/v1",
    "OPENAI_BASE_URL",
    ("OPENAI_API_KEY",),
    ("api.openai.com", "*.api.openai.com"),
    "OPENAI_CUSTOM_HEADERS",
    ("openai-organization", "openai-project"),
)
AZURE = replace(
    VENDOR,
    url="",
    url_variable="AZURE_OPENAI_ENDPOINT",
    key_variables=("AZURE_OPENAI_API_KEY",),
    hosts=AZURE_HOSTS,
)
INCOMPLETE: dict[str, Stop] = {"max_output_tokens": "truncated", "content_filter": "blocked"}
ENDED = ("completed", "failed", "expired", "cancelled")
SMALLEST_CAP = 16
PATCH_FACTORS = {"nano": 2.46, "luna": 2.46, "mini": 1.72}
"""Tokens a patch, which small models count for more. Luna's factor is not published."""
QUEUE_FULL = "token_limit_exceeded"
"""The code of a job that was accepted, and then failed because too many tokens were queued."""


class OpenAIOptions(Settings):
    detail: Literal["low", "high", "original"] = "high"
    """Always sent: on recent models `auto` never shrinks an image."""
    top_logprobs: int = Field(default=wire.ALTERNATIVES, ge=0, le=20)


class OpenAIBackend(NetworkBackend):
    billed = True
    concurrency = 16
    vendor: Vendor = VENDOR
    upload_days = 3
    """An upload expires by itself, in case nobody comes back for its job."""
    batch_bytes = BATCH_BYTES
    batch_rows = 50_000
    _client: "openai.OpenAI"

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.options = read_options(OpenAIOptions, settings, "openai")
        underlying = settings.underlying_model or model
        traits = traits_of(underlying, OPENAI)
        sampling = choose_sampling(underlying, settings, traits)
        address = self.api_address(self.vendor.address(settings.base_url).without("/responses"))
        super().__init__(model, settings, address, self.options, sampling)
        self.bounds = "never" if traits.hosted else "again"
        self.most_alternatives = 0 if sampling.reasoning_room else self.options.top_logprobs

    def api_address(self, given: Address) -> Address:
        return given.versioned()

    def token_cap(self, request: Request) -> int:
        return max(super().token_cap(request), SMALLEST_CAP)

    def image_tokens(self, width: int, height: int) -> int:
        name = self.underlying_model.lower()
        patches = math.ceil(width / 32) * math.ceil(height / 32)
        if self.options.detail != "original":
            patches = min(patches, 2500)
        # Older models count tiles of 512 px, after shrinking to at most 2048 by 768.
        tiles = min(math.ceil(width / 512) * math.ceil(height / 512), 8)
        if "gpt-4o-mini" in name:
            return 2833 + 5667 * tiles
        factor = next((PATCH_FACTORS[size] for size in PATCH_FACTORS if size in name), 1.2)
        return max(int(patches * factor) + 1, 85 + 170 * tiles)

    def connect(self, key: str) -> None:
        import openai

        super().connect(key)
        self._client = openai.OpenAI(
            api_key=key or NO_KEY,
            base_url=self.url,
            max_retries=0,
            timeout=self.http.timeout,
            http_client=self.http,
        )

    def body(self, request: Request) -> Json:
        content = [self._part(part) for part in wire.without_blanks(request.parts)]
        body: Json = {
            "model": self.model,
            "input": [*self._system(request), _message("user", content)],
            "max_output_tokens": self.token_cap(request),
            "temperature": self.temperature,
            "store": False,
        }
        if self.sampling.effort:
            body["reasoning"] = {"effort": self.sampling.effort}
        if self.sampling.marks_cache:
            # The automatic breakpoint would pay to store images that are never sent again.
            body["prompt_cache_options"] = {"mode": "explicit"}
        if request.schema:
            schema = schemas.for_wire(request, self.bounds)
            form = {"type": "json_schema", "name": "answer", "strict": True, "schema": schema}
            body["text"] = {"format": form}
        if alternatives := self.alternatives(request):
            body |= {"include": ["message.output_text.logprobs"], "top_logprobs": alternatives}
        return wire.without_nulls(body)

    def send(self, request: Request) -> bytes:
        import httpx2

        # Typed calls spend more time checking and building models than the request itself takes.
        content = wire.encode(self.body(request))
        return self._client.post("/responses", content=content, cast_to=httpx2.Response).content

    def read(self, reply: Json) -> Reply:
        messages = [item for item in reply["output"] if item["type"] == "message"]
        # What a model says on the way to its answer is thinking too.
        messages = [message for message in messages if message.get("phase") != "commentary"]
        parts = [part for message in messages for part in message["content"]]
        said = [part for part in parts if part["type"] == "output_text"]
        text = "".join(part["text"] for part in said)
        stop, detail = _ending(reply, [p["refusal"] for p in parts if p["type"] == "refusal"])
        tokens = wire.read_tokens(text, [e for part in said for e in part.get("logprobs") or ()])
        return Reply(text, stop, str(reply.get("model") or ""), tokens=tokens, detail=detail)

    def read_usage(self, reply: Json) -> Usage | None:
        usage = reply["usage"]
        details = usage.get("input_tokens_details")
        return Usage(
            input=read_count(usage, "input_tokens"),
            output=read_count(usage, "output_tokens"),
            cache_read=read_count(details, "cached_tokens"),
            cache_write=read_count(details, "cache_write_tokens"),
            reasoning=read_count(usage.get("output_tokens_details"), "reasoning_tokens"),
        )

    def batch_row(self, row_id: str, request: Request) -> bytes:
        row = {"custom_id": row_id, "method": "POST", "url": "/v1/responses"}
        return wire.encode({**row, "body": self.body(request)}) + b"\n"

    def submit(self, rows: list[bytes], tag: str) -> dict[str, str]:
        with self.calling():
            upload = self._client.files.create(
                file=("judgekit.jsonl", b"".join(rows)),
                purpose="batch",
                expires_after={"anchor": "created_at", "seconds": self.upload_days * 24 * 3600},
            ).id

        def create() -> dict[str, str]:
            with self.calling():
                batch = self._client.batches.create(
                    input_file_id=upload,
                    endpoint="/v1/responses",
                    completion_window="24h",
                    metadata={"judgekit": tag},
                )
                return {"id": batch.id, "upload": upload}

        return start_job(create, lambda: self.find(tag), lambda: self._delete(upload))

    def find(self, tag: str) -> dict[str, str] | None:
        with self.calling():
            for batch in itertools.islice(self._client.batches.list(limit=100), RECENT_JOBS):
                if (batch.metadata or {}).get("judgekit") == tag:
                    return {"id": batch.id, "upload": batch.input_file_id}
        return None

    def collect(self, job: Mapping[str, str]) -> Iterator[tuple[str, Reply | ItemFailed]] | None:
        with self.calling(job):
            batch = self._client.batches.retrieve(job["id"])
            if batch.status not in ENDED:
                return None
            names = filter(None, (batch.output_file_id, batch.error_file_id))
            content = b"\n".join(self._client.files.content(name).content for name in names)
            rows = wire.json_lines(content)
        if batch.status != "completed":
            errors = (batch.errors and batch.errors.data) or []
            reasons = [error.message or "" for error in errors]
            if not rows and any(error.code == QUEUE_FULL for error in errors):
                raise self.explain(QueueFull(reasons[0]))
            self.report_job(job, " ".join([f"{batch.status}.", *reasons[:3]]))
        return self._results(rows)

    def discard(self, job: Mapping[str, str]) -> None:
        names: list[str | None] = [job["upload"]]
        with contextlib.suppress(failures.NotFound), self.calling():
            batch = self._client.batches.retrieve(job["id"])
            if batch.status not in (*ENDED, "cancelling"):
                self._client.batches.cancel(job["id"])
            names += [batch.output_file_id, batch.error_file_id]
        for name in filter(None, names):
            self._delete(name)

    def _results(self, rows: list[Json]) -> Iterator[tuple[str, Reply | ItemFailed]]:
        for row in rows:
            if response := row.get("response"):
                yield row["custom_id"], self.row_result(response["body"], response["status_code"])
            elif (row.get("error") or {}).get("code") not in ("batch_expired", "batch_cancelled"):
                yield row["custom_id"], self.row_result(row, None)

    def _delete(self, name: str) -> None:
        with contextlib.suppress(failures.NotFound), self.calling():
            self._client.files.delete(name)

    def _system(self, request: Request) -> list[Json]:
        if not request.instructions.strip():
            return []
        part = self._part(request.instructions)
        if self.sampling.marks_cache:
            part["prompt_cache_breakpoint"] = {"mode": "explicit"}
        return [_message("system", [part])]

    def _part(self, part: str | PreparedImage) -> Json:
        if isinstance(part, str):
            return {"type": "input_text", "text": part}
        url = wire.data_url(part)
        return {"type": "input_image", "image_url": url, "detail": self.options.detail}


class AzureBackend(OpenAIBackend):
    """Azure OpenAI's v1 API, which the same client speaks. The model is a deployment's name."""

    vendor = AZURE
    upload_days = 14  # the least that Azure takes

    def api_address(self, given: Address) -> Address:
        """The portal's addresses have various paths, and an `api-version` that v1 refuses."""
        query = tuple(pair for pair in given.query if pair[0] != "api-version")
        resource = given.without("/v1").path.partition("/openai")[0]
        return replace(given, path=f"{resource}/openai/v1", query=query)

    def headers(self, key: str) -> dict[str, str | None]:
        """Drop the headers that the SDK takes from the environment: they are meant for OpenAI."""
        ambient: dict[str, str | None] = dict.fromkeys(self.vendor.ambient_headers())
        return ambient | super().headers(key) | {"api-key": key or None}


def _message(role: str, content: list[Json]) -> Json:
    return {"type": "message", "role": role, "content": content}


def _ending(reply: Json, refusals: list[str]) -> tuple[Stop, str]:
    if reply["status"] == "failed":
        failure = failures.from_body(reply.get("error"))
        if isinstance(failure, failures.Blocked):
            return "blocked", str(failure)
        if isinstance(failure, ItemFailed):
            return "invalid", str(failure)
        raise failure
    if refusals:
        return "refused", " ".join(refusals)
    if reply["status"] == "completed":
        return "done", ""
    reason = (reply.get("incomplete_details") or {}).get("reason") or reply["status"]
    return INCOMPLETE.get(reason, "invalid"), reason
