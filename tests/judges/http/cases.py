"""The backends, and the requests that the tests send them."""

import socket

from PIL import Image

from judgekit.config import JudgeSettings
from judgekit.judges.anthropic import AnthropicBackend
from judgekit.judges.base import Request, Workload
from judgekit.judges.bedrock import BedrockBackend
from judgekit.judges.compatible import CompatibleBackend
from judgekit.judges.gemini import GeminiBackend
from judgekit.judges.openai import AzureBackend, OpenAIBackend
from judgekit.judges.vertex import vertex_backend
from judgekit.judges.vllm import VllmBackend
from judgekit.media.images import open_image

BACKENDS = {
    "compatible": (CompatibleBackend, "some-model"),
    "vllm": (VllmBackend, "Qwen/Qwen3-VL-8B-Instruct"),
    "openai": (OpenAIBackend, "gpt-6-luna"),
    "anthropic": (AnthropicBackend, "claude-sonnet-5-5"),
    "gemini": (GeminiBackend, "gemini-4-hydrogen"),
}
CLOUDS = {
    "azure": (AzureBackend, "my-judge"),
    "bedrock": (BedrockBackend, "global.anthropic.claude-sonnet-5-5"),
    "vertex": (vertex_backend, "gemini-4-hydrogen"),
}
VENDORS = ["openai", "anthropic", "gemini"]
KEY = "sk-test-0123456789abcdef"


def strict(**properties):
    closed = {"required": list(properties), "additionalProperties": False}
    return {"type": "object", "properties": properties, **closed}


SCHEMA = strict(
    evidence={"type": "string", "maxLength": 200},
    defects={"type": "array", "maxItems": 3, "items": strict(tag={"enum": ["blur", "seam"]})},
    score={"type": "integer", "enum": [1, 2, 3, 4, 5]},
)
IMAGES = [open_image(Image.new("RGB", (96, 128), c)).view(1024) for c in ("red", "blue")]
REQUEST = Request(
    ("Garment:", IMAGES[0], "Result: 白", IMAGES[1], ""), "The rubric.", SCHEMA, 300, True
)
QUESTION = Request((IMAGES[0], "Is it red?"), answer_tokens=4, probabilities=True)
WORKLOAD = Workload(images=3, image_pixels=768 * 1024, text_tokens=2000)


def make(name, model=None, **settings):
    kind, usual = (BACKENDS | CLOUDS)[name]
    return kind(model or usual, JudgeSettings(**settings))


def said(result):
    return " ".join(result.output.split())


def unused_port():
    """A socket that holds a loopback port and accepts nothing."""
    holder = socket.socket()
    holder.bind(("127.0.0.1", 0))
    return holder
