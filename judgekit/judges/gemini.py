"""Gemini's `generateContent`, and its batch API.

Not the newer Interactions API: that has no batch form, finish reasons or served model version.
"""

import contextlib
import io
import itertools
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Literal

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError, Stopped
from judgekit.judges.base import ItemFailed, Reply, Request, Retry, Stop, Usage, read_options
from judgekit.judges.http import failures, schemas, wire
from judgekit.judges.http.addresses import Address, Vendor
from judgekit.judges.http.backend import NetworkBackend
from judgekit.judges.http.connection import NO_KEY
from judgekit.judges.http.uploads import BATCH_BYTES, RECENT_JOBS, start_job
from judgekit.judges.http.wire import Json, read_count
from judgekit.judges.parameters import GEMINI, choose_sampling, traits_of
from judgekit.media.images import PreparedImage

if TYPE_CHECKING:
    from google import genai

VENDOR = Vendor(
    "https://generativelanguage.googleapis.com",
    "GOOGLE_GEMINI_BASE_URL",
    ("GEMINI_API_KEY", "GOOGLE_API_KEY"),
    ("generativelanguage.googleapis.com", "*.generativelanguage.googleapis.com"),
)
ENDINGS: dict[str, Stop] = {"STOP": "done", "MAX_TOKENS": "truncated", "CONTINUATION": "truncated"}
FILTERS = r"SAFETY|PROHIBITED|RECITATION|SPII|BLOCKLIST|ESCALATION"
ENDED = r"SUCCEEDED|FAILED|CANCELLED|EXPIRED"
IMAGE_TOKENS = {"low": 280, "medium": 560, "high": 1120}
"""A budget for each image, whatever its size."""


class ContentOptions(Settings):
    media_resolution: Literal["low", "medium", "high"] | None = None


class GeminiOptions(ContentOptions):
    api_version: Literal["v1", "v1beta"] | None = None


class ContentBackend(NetworkBackend):
    """Direct calls, at the Gemini API or at Vertex AI. A subclass makes the SDK's client."""

    billed = True
    concurrency = 16
    _client: "genai.Client"

    def __init__(
        self, model: str, settings: JudgeSettings, address: Address, options: ContentOptions
    ) -> None:
        if not re.fullmatch(r"(\w+/)*\w[\w.-]*", model):
            raise InputError(f"{model!r} is not a Gemini model's name, such as gemini-4-hydrogen.")
        underlying = settings.underlying_model or model
        sampling = choose_sampling(underlying, settings, traits_of(underlying, GEMINI))
        super().__init__(model, settings, address, options, sampling)
        self.options = options

    def image_tokens(self, width: int, height: int) -> int:
        return IMAGE_TOKENS[self.options.media_resolution or "high"]

    def http_options(self, api_version: str) -> "genai.types.HttpOptions":
        from google import genai

        return genai.types.HttpOptions(
            base_url=self.url,
            api_version=api_version,
            timeout=max(1, round(self.timeout * 1000)),
            httpx_client=self.http,
        )

    def body(self, request: Request) -> Json:
        config: Json = {"maxOutputTokens": self.token_cap(request), "temperature": self.temperature}
        if self.sampling.effort:
            config["thinkingConfig"] = {"thinkingLevel": self.sampling.effort.upper()}
        if resolution := self.options.media_resolution:
            config["mediaResolution"] = f"MEDIA_RESOLUTION_{resolution.upper()}"
        if request.schema:
            # Gemini would ignore string lengths without a word; it keeps the other bounds.
            schema = schemas.loosen(request.schema, schemas.STRING_BOUNDS, ordered=True)
            config |= {"responseMimeType": "application/json", "responseJsonSchema": schema}
        parts = [_part(part) for part in wire.without_blanks(request.parts)]
        body = {
            "contents": [{"role": "user", "parts": parts}],
            "generationConfig": wire.without_nulls(config),
        }
        if request.instructions.strip():
            body["systemInstruction"] = {"parts": [_part(request.instructions)]}
        return body

    def send(self, request: Request) -> str:
        response = self._client.models.generate_content(
            model=self.model,
            # The body replaces this text, and spares the images two passes through pydantic.
            contents="-",
            config={
                "http_options": {"extra_body": self.body(request)},
                "should_return_http_response": True,
                # Each continuation would be a hidden request, billed for its input again.
                "automatic_continuation": False,
                "automatic_function_calling": {"disable": True},
            },
        ).sdk_http_response
        return (response and response.body) or ""

    def read(self, reply: Json) -> Reply:
        served = str(reply.get("modelVersion") or "")
        if reason := (reply.get("promptFeedback") or {}).get("blockReason"):
            return Reply("", "blocked", served, detail=f"blockReason {reason}")
        if reply.get("usageMetadata") and not reply.get("candidates"):
            return Reply("", "invalid", served, detail="no candidates")
        candidate = reply["candidates"][0]
        parts = (candidate.get("content") or {}).get("parts") or ()
        text = "".join(part.get("text", "") for part in parts if not part.get("thought"))
        ending = str(candidate.get("finishReason"))
        if ending == "PUP_LIMITED_DISABLED":
            raise failures.Hopeless(
                "Google has restricted this account under its Prohibited Use Policy."
            )
        stop = "blocked" if re.search(FILTERS, ending) else ENDINGS.get(ending, "invalid")
        detail = f"finishReason {ending} {candidate.get('finishMessage') or ''}".strip()
        return Reply(text, stop, served, detail="" if stop == "done" else detail)

    def read_usage(self, reply: Json) -> Usage | None:
        usage = reply["usageMetadata"]
        thoughts = read_count(usage, "thoughtsTokenCount")
        return Usage(
            input=read_count(usage, "promptTokenCount"),
            output=read_count(usage, "candidatesTokenCount") + thoughts,
            cache_read=read_count(usage, "cachedContentTokenCount"),
            reasoning=thoughts,
        )


class GeminiBackend(ContentBackend):
    vendor = VENDOR
    key_header = ("x-goog-api-key", "{}")
    batch_bytes = BATCH_BYTES
    batch_rows = 50_000

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(GeminiOptions, settings, "gemini")
        address = VENDOR.address(settings.base_url)
        beta = address.path.endswith("/v1beta") or re.search("-latest|-preview|-exp", model)
        self._api_version = options.api_version or ("v1beta" if beta else "v1")
        super().__init__(model, settings, address.without("/v1", "/v1beta"), options)

    def connect(self, key: str) -> None:
        from google import genai

        super().connect(key)
        options = self.http_options(self._api_version)
        self._client = genai.Client(vertexai=False, api_key=key or NO_KEY, http_options=options)

    def body(self, request: Request) -> Json:
        return super().body(request) | {"store": False}

    def batch_row(self, row_id: str, request: Request) -> bytes:
        return wire.encode({"key": row_id, "request": self.body(request)}) + b"\n"

    def submit(self, rows: list[bytes], tag: str) -> dict[str, str]:
        with self.calling():
            try:
                file = self._client.files.upload(
                    file=io.BytesIO(b"".join(rows)),
                    config={"mime_type": "application/jsonl", "display_name": tag},
                )
            except (KeyError, ValueError) as error:
                raise Retry(f"the upload did not finish ({error}).") from None
        upload = str(file.name)

        def create() -> dict[str, str]:
            with self.calling():
                # A job does not say which file it read, and `find` must be able to delete it.
                batch = self._client.batches.create(
                    model=self.model, src=upload, config={"display_name": f"{tag} {upload}"}
                )
            if not batch.name:
                raise Retry("the new batch has no name.")
            return {"id": batch.name, "upload": upload}

        return start_job(create, lambda: self.find(tag), lambda: self._delete(upload))

    def find(self, tag: str) -> dict[str, str] | None:
        with self.calling():
            batches = self._client.batches.list(config={"page_size": 100})
            for batch in itertools.islice(batches, RECENT_JOBS):
                label, _, upload = (batch.display_name or "").rpartition(" ")
                if label == tag:
                    return {"id": str(batch.name), "upload": upload}
        return None

    def collect(self, job: Mapping[str, str]) -> Iterator[tuple[str, Reply | ItemFailed]] | None:
        with self.calling(job):
            batch = self._client.batches.get(name=job["id"])
            state = batch.state.value if batch.state else ""
            if not re.search(ENDED, state):
                return None
            name = batch.dest and batch.dest.file_name
            rows = wire.json_lines(self._client.files.download(file=name)) if name else []
        if "SUCCEEDED" not in state:
            self.report_job(job, f"{state.rpartition('_')[2].lower()}.")
        return self._results(rows)

    def discard(self, job: Mapping[str, str]) -> None:
        self._delete(job["upload"])
        with contextlib.suppress(failures.NotFound), self.calling():
            batch = self._client.batches.get(name=job["id"])
            if not re.search(ENDED, batch.state.value if batch.state else ""):
                self._client.batches.cancel(name=job["id"])
            if batch.dest and batch.dest.file_name:
                # Results hold no images, and the Files API may refuse to delete what it generated.
                with contextlib.suppress(ItemFailed, Stopped):
                    self._delete(batch.dest.file_name)
            self._client.batches.delete(name=job["id"])

    def _results(self, rows: list[Json]) -> Iterator[tuple[str, Reply | ItemFailed]]:
        for row in rows:
            if response := row.get("response"):
                yield row["key"], self.row_result(response)
            else:
                error = row.get("error") or row.get("status") or row
                yield row["key"], self.row_result(error, None)

    def _delete(self, name: str) -> None:
        try:
            with self.calling():
                self._client.files.delete(name=name)
        except Stopped as error:
            # A file that is gone answers 403: "You do not have permission ... or it may not exist".
            if not isinstance(error, failures.NotFound) and "may not exist" not in str(error):
                raise


def _part(part: str | PreparedImage) -> Json:
    if isinstance(part, str):
        return {"text": part}
    return {"inlineData": {"mimeType": part.mime, "data": wire.base64_image(part)}}
