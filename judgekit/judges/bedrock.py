"""Claude on Amazon Bedrock, through the clients that Anthropic's SDK has for it."""

import os
from dataclasses import replace
from importlib.util import find_spec
from typing import Literal

from pydantic import Field

from judgekit.config import JudgeSettings, Settings
from judgekit.errors import InputError, Stopped, missing_extra
from judgekit.judges.anthropic import MessagesBackend
from judgekit.judges.base import read_options
from judgekit.judges.http.addresses import Vendor, parse_address
from judgekit.judges.http.connection import FIXES, NO_KEY

RUNTIME = Vendor(
    "https://bedrock-runtime.{}.amazonaws.com",
    "ANTHROPIC_BEDROCK_BASE_URL",
    ("AWS_BEARER_TOKEN_BEDROCK",),
    (),
    "ANTHROPIC_CUSTOM_HEADERS",
)
MANTLE = replace(
    RUNTIME,
    url="https://bedrock-mantle.{}.api.aws/anthropic",
    url_variable="ANTHROPIC_BEDROCK_MANTLE_BASE_URL",
)


class BedrockOptions(Settings):
    region: str | None = Field(default=None, pattern=r"^[a-z0-9-]+$")
    endpoint: Literal["runtime", "mantle"] = "runtime"


class BedrockBackend(MessagesBackend):
    vendor: Vendor
    fixes = FIXES | {
        "sign_in": "Check AWS_PROFILE or your other AWS credentials, and that they may use this "
        "model. Or set AWS_BEARER_TOKEN_BEDROCK to an API key."
    }

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        self.options = read_options(BedrockOptions, settings, "bedrock")
        named = os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION")
        self._region = self.options.region or named
        if not self._region:
            raise InputError(f"bedrock:{model} needs a region. Set options.region or AWS_REGION.")
        vendor = MANTLE if self.options.endpoint == "mantle" else RUNTIME
        url = vendor.url.format(self._region)
        self.vendor = replace(vendor, url=url, hosts=(parse_address(url).host,))
        super().__init__(model, settings, self.vendor.address(settings.base_url), self.options)

    @property
    def signs_in(self) -> bool:
        return self.at_vendor and not (self.settings.api_key_env or self.read_key())

    def missing(self) -> str | None:
        if self.signs_in and not find_spec("boto3"):
            lacking = missing_extra("Signing in to AWS", "bedrock", "boto3")
            return f"{lacking} Or set AWS_BEARER_TOKEN_BEDROCK to an API key."
        return super().missing()

    def connect(self, key: str) -> None:
        import anthropic

        super().connect(key)
        if self.signs_in:
            self._require_credentials()
        mantle = self.options.endpoint == "mantle"
        client = anthropic.AnthropicBedrockMantle if mantle else anthropic.AnthropicBedrock
        self._client = client(
            api_key=None if self.signs_in else key or NO_KEY,
            aws_region=self._region,
            **self.client_settings,
        )

    def _require_credentials(self) -> None:
        """The SDK would raise a bare RuntimeError at each call."""
        import boto3

        with self.calling():
            if boto3.Session().get_credentials() is None:
                raise Stopped(f"there are no AWS credentials. {self.fixes['sign_in']}")
