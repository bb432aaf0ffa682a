"""Gemini and Claude on Google's Vertex AI, each through its maker's SDK."""

import os
from typing import Any

from pydantic import Field

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError
from judgekit.judges.anthropic import MessagesBackend
from judgekit.judges.base import read_options
from judgekit.judges.gemini import ContentBackend, ContentOptions
from judgekit.judges.http.addresses import Address, Vendor
from judgekit.judges.http.backend import NetworkBackend
from judgekit.judges.http.connection import FIXES, NO_KEY
from judgekit.judges.parameters import maker_of

HOSTS = ("*aiplatform.googleapis.com", "aiplatform.*.rep.googleapis.com")
SCOPE = "https://www.googleapis.com/auth/cloud-platform"


class VertexOptions(Settings):
    project: str | None = None
    location: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")


class VertexGeminiOptions(VertexOptions, ContentOptions):
    pass


def vertex_backend(model: str, settings: JudgeSettings) -> NetworkBackend:
    claude = maker_of(settings.underlying_model or model) == "anthropic"
    return VertexClaude(model, settings) if claude else VertexGemini(model, settings)


class _OnVertex(NetworkBackend):
    vendor: Vendor
    fixes = FIXES | {
        "sign_in": "Run `gcloud auth application-default login`, or set "
        "GOOGLE_APPLICATION_CREDENTIALS, and check that the project may use this model."
    }

    def locate(self, options: VertexOptions, base_url: str | None) -> Address:
        """Set the project, the location and the vendor, and return the address to call."""
        self.project = options.project or os.environ.get("GOOGLE_CLOUD_PROJECT", "")
        self.location = options.location or os.environ.get("GOOGLE_CLOUD_LOCATION") or "global"
        if not self.project:
            raise InputError(
                "Vertex AI needs a project. Set options.project or GOOGLE_CLOUD_PROJECT."
            )
        hosts = {"global": "aiplatform", "us": "aiplatform.us.rep", "eu": "aiplatform.eu.rep"}
        host = hosts.get(self.location, f"{self.location}-aiplatform")
        url = f"https://{host}.googleapis.com"
        self.vendor = Vendor(url, "GOOGLE_VERTEX_BASE_URL", (), HOSTS, "ANTHROPIC_CUSTOM_HEADERS")
        return self.vendor.address(base_url).without("/v1")

    @property
    def signs_in(self) -> bool:
        return self.at_vendor and not self.settings.api_key_env

    def credentials(self, token: str) -> Any:
        """The SDKs renew Google's default credentials, whose tokens last an hour."""
        import google.auth
        from google.oauth2.credentials import Credentials

        if not self.signs_in:
            return Credentials(token or NO_KEY)  # type: ignore[no-untyped-call]
        with self.calling():
            return google.auth.default(scopes=[SCOPE])[0]


class VertexGemini(_OnVertex, ContentBackend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(VertexGeminiOptions, settings, "vertex")
        super().__init__(model, settings, self.locate(options, settings.base_url), options)

    def connect(self, key: str) -> None:
        from google import genai

        super().connect(key)
        self._client = genai.Client(
            vertexai=True,
            project=self.project,
            location=self.location,
            credentials=self.credentials(key),
            http_options=self.http_options("v1"),
        )


class VertexClaude(_OnVertex, MessagesBackend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(VertexOptions, settings, "vertex")
        super().__init__(model, settings, self.locate(options, settings.base_url), options)

    def connect(self, key: str) -> None:
        import anthropic

        super().connect(key)
        settings = self.client_settings
        settings["base_url"] += "/v1"
        self._client = anthropic.AnthropicVertex(
            project_id=self.project,
            region=self.location,
            credentials=self.credentials(key),
            **settings,
        )
