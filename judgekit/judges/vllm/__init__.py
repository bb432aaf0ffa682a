"""vLLM: a running server at `base_url`, or one that is started for the run and sized to it."""

import json
import math
import os
import re
import shutil
import sys
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from pydantic import Field, NonNegativeInt

from judgekit.config import JudgeSettings
from judgekit.errors import InputError, Stopped
from judgekit.judges import machine
from judgekit.judges.base import Notify, Reply, Request, Retry, Workload, read_options
from judgekit.judges.compatible import COMPACT_JSON, ChatBackend, ChatOptions, chat_address
from judgekit.judges.http.wire import Json
from judgekit.judges.parameters import OPEN_MODELS, Sampling, open_sampling, traits_of
from judgekit.judges.vllm.cards import USUAL_SEQUENCES, card_ids, sequences_for
from judgekit.judges.vllm.server import CONTEXT_TOO_LONG, Server

QWEN_MOST_PIXELS = 16_777_216
TILED_IMAGE_TOKENS = 3500
"""Models other than Qwen cut an image into tiles, whatever its size."""
RESERVED_FLAGS = ("--host", "--port", "--uds", "--api-key", "--served-model-name")
PLACEMENT = {"executable", "gpu_memory", "devices", "max_model_len", "start_timeout"}
"""Options that say where a model runs, and leave its answers alone."""


class VllmOptions(ChatOptions):
    executable: str | None = None
    gpu_memory: float | None = Field(default=None, gt=0, le=1)
    devices: tuple[NonNegativeInt, ...] = ()
    quantization: str | None = None
    dtype: str | None = None
    revision: str | None = None
    max_model_len: int | None = Field(default=None, ge=256)
    args: tuple[str, ...] = ()
    start_timeout: float = Field(default=3600, gt=0)


def can_start(settings: JudgeSettings) -> bool:
    """Whether this machine has vLLM and a GPU for it. Nothing is run or imported."""
    options = read_options(VllmOptions, settings, "vllm")
    hidden = not options.devices and os.environ.get("CUDA_VISIBLE_DEVICES") in ("", "-1")
    return os.name == "posix" and bool(_executable(options)) and not hidden and machine.has_gpu()


class VllmBackend(ChatBackend):
    options: VllmOptions

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        options = read_options(VllmOptions, settings, "vllm")
        address = chat_address(settings.base_url) if settings.base_url else None
        sampling = _sampling(settings.underlying_model or model, settings)
        super().__init__(model, settings, address, options, sampling)
        self._server: Server | None = None
        self._attached = address is not None
        self._flags_given = {arg.partition("=")[0].replace("_", "-") for arg in options.args}
        if taken := [flag for flag in RESERVED_FLAGS if flag in self._flags_given]:
            raise InputError(
                f"options.args cannot hold {taken[0]}: judgekit sets it. To choose it, start vLLM "
                "yourself and pass --base-url."
            )
        if model.startswith("-"):
            raise InputError(f"{model!r} is not a model's name or folder.")

    @cached_property
    def concurrency(self) -> int:  # type: ignore[override]
        """For a server of our own, as many requests as its cards have the memory for."""
        if self._attached:
            return USUAL_SEQUENCES
        options = self.options
        return sequences_for(
            self.underlying_model, options.devices, options.gpu_memory, options.quantization
        )

    @property
    def url(self) -> str | None:
        return super().url if self._attached else None

    def identity(self) -> Mapping[str, Any]:
        launch_options = set(VllmOptions.model_fields) - set(ChatOptions.model_fields)
        left_out = launch_options if self._attached else PLACEMENT
        return {name: value for name, value in super().identity().items() if name not in left_out}

    def missing(self) -> str | None:
        if self._attached:
            return super().missing()
        if os.name != "posix":
            return "vLLM does not run on Windows. Use WSL, or --base-url for a server elsewhere."
        if _executable(self.options):
            return None
        if named := _named_executable(self.options):
            return f"{named} is not a program. Correct options.executable or JUDGEKIT_VLLM."
        return (
            "There is no `vllm` program on PATH. Run `pip install vllm` (it pins its own torch, so "
            "a separate environment is best; then set JUDGEKIT_VLLM to the program's path), or "
            "pass --base-url for a running server."
        )

    def start(self, workload: Workload, notify: Notify) -> None:
        if self._attached:
            super().start(workload, notify)
            return
        if problem := self.missing():
            raise Stopped(problem)
        self.notify = notify
        try:
            server = self._launch(workload)
            self.address = server.address
            self.connect(server.key)
        except BaseException:
            self.close()
            raise

    def body(self, request: Request) -> Json:
        defaults = {
            "chat_template_kwargs": {"enable_thinking": self.sampling.reasoning_room > 0},
            # A model's own defaults may penalise repeats, such as a second score of 4.
            "repetition_penalty": 1.0,
        }
        body = defaults | super().body(request)
        if body.get("reasoning_effort") == "none":
            # Some chat templates refuse this level. `enable_thinking` has said the same.
            del body["reasoning_effort"]
        return body

    def generate(self, request: Request) -> Reply:
        try:
            return super().generate(request)
        except Retry:
            if (server := self._server) and not server.running:
                raise server.failure() from None
            raise

    def close(self) -> None:
        super().close()
        server, self._server = self._server, None
        if server:
            server.stop()

    def command(self, workload: Workload, context: int | str) -> list[str]:
        """The `vllm serve` command line, less the address. `options.args` overrule the rest."""
        options, qwen = self.options, "qwen" in self.underlying_model.lower()
        flags = {
            "--max-model-len": context,
            "--limit-mm-per-prompt": json.dumps({"image": max(workload.images, 1), "video": 0}),
            "--max-num-seqs": self.settings.concurrency or self.concurrency,
            "--generation-config": "vllm",
            "--structured-outputs-config": COMPACT_JSON,
            "--gpu-memory-utilization": options.gpu_memory,
            "--tensor-parallel-size": len(options.devices) or None,
            "--quantization": options.quantization,
            "--dtype": options.dtype,
            "--revision": options.revision,
        }
        if qwen:
            # vLLM reserves memory for the largest image that the processor would let through.
            pixels = min((self.settings.image_size + 32) ** 2, QWEN_MOST_PIXELS)
            flags["--mm-processor-kwargs"] = json.dumps({"max_pixels": pixels})
        if qwen and self.sampling.reasoning_room:
            flags["--reasoning-parser"] = "qwen3"
        command = [str(_executable(options)), "serve", self.model]
        for flag, value in flags.items():
            if value is not None and flag not in self._flags_given:
                command += [flag, str(value)]
        return [*command, "--enable-prompt-tokens-details", *options.args]

    def context_length(self, workload: Workload) -> int:
        """Just enough for the largest request: a model's full context does not fit in 24 GB."""
        # One token per 28 px square, with each side rounded up.
        image = workload.image_pixels // 28**2 + 2 * (self.settings.image_size // 28 + 2)
        if "qwen" not in self.underlying_model.lower():
            image = max(image, TILED_IMAGE_TOKENS)
        reply = self.settings.max_tokens or self.sampling.reasoning_room
        needed = workload.images * image + workload.text_tokens + reply + self.prompt_overhead
        return max(math.ceil(needed / 1024) * 1024, 2048)

    def _launch(self, workload: Workload) -> Server:
        devices = card_ids(self.options.devices)
        environment = {"CUDA_VISIBLE_DEVICES": devices} if devices else {}
        chosen = self.options.max_model_len
        for context in (chosen or self.context_length(workload), "auto"):
            self._server = server = Server(self.model, self.command(workload, context), environment)
            if server.wait_until_ready(self.options.start_timeout, self.notify):
                return server
            if chosen or context == "auto" or not server.logged(CONTEXT_TOO_LONG):
                break
            self.notify(f"{self.model} has less than {context} tokens of context; using it all.")
        raise server.failure()


def _sampling(model: str, settings: JudgeSettings) -> Sampling:
    effort = settings.reasoning_effort
    if traits_of(model, OPEN_MODELS).thinks and effort == "none":
        raise InputError(f"{model} always thinks. Use its Instruct model, or another effort.")
    if re.search("qwen.*instruct", model.lower()) and effort not in (None, "none"):
        raise InputError(f"{model} cannot think. Remove reasoning_effort, or use `qwen-small`.")
    return open_sampling(model, settings)


def _named_executable(options: VllmOptions) -> str | None:
    return options.executable or os.environ.get("JUDGEKIT_VLLM")


def _executable(options: VllmOptions) -> Path | None:
    if named := _named_executable(options):
        # A Path would drop the "./" that tells a file here from a name on PATH.
        path = shutil.which(Path(named).expanduser() if named.startswith("~") else named)
    else:
        # judgekit may have been run by its full path, from an environment that is not active.
        path = shutil.which("vllm") or shutil.which("vllm", path=Path(sys.executable).parent)
    return Path(path).absolute() if path else None
