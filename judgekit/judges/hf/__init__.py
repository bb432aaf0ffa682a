"""Backend `hf`: a transformers model in this process, on CUDA, Apple silicon or the CPU."""

import gc
import os
import re
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from judgekit.config import JudgeSettings
from judgekit.errors import InputError, Stopped, missing_extra
from judgekit.judges import machine
from judgekit.judges.base import Backend, Choice, Notify, Reply, Request, Workload, read_options
from judgekit.judges.hf.options import TransformersOptions

if TYPE_CHECKING:
    from judgekit.judges.hf.prefixes import Reader

LIBRARIES = ("torch", "torchvision", "transformers", "llguidance", "num2words")
THINKING_TOKENS = 8192


class TransformersBackend(Backend):
    concurrency = 1

    def __init__(self, model: str, settings: JudgeSettings) -> None:
        super().__init__(model, settings)
        if settings.base_url:
            raise InputError(
                f"{model} runs in this process and takes no address. "
                f"For a server, use --judge compatible:{model}."
            )
        self.options = read_options(TransformersOptions, settings, "hf")
        self.reader: Reader | None = None
        self._lock = threading.Lock()

    @property
    def thinks(self) -> bool:
        return self.settings.reasoning_effort not in (None, "none")

    def identity(self) -> Mapping[str, Any]:
        chosen = self.options.model_dump(exclude={"device"}, exclude_defaults=True)
        return {**super().identity(), **chosen}

    def missing(self) -> str | None:
        absent = [name for name in LIBRARIES if find_spec(name) is None]
        if absent:
            return str(missing_extra(self.model, "local", " ".join(absent)))
        if machine.has_gpu():  # only torch knows its size, so that is checked on loading
            return None
        dtype = self.options.dtype or machine.cpu_dtype()
        return machine.lack_of_memory(self.model, dtype, machine.ram_gb(), "this machine")

    def token_cap(self, request: Request) -> int:
        return self.settings.max_tokens or request.answer_tokens + THINKING_TOKENS * self.thinks

    def start(self, workload: Workload, notify: Notify) -> None:
        if lacking := self.missing():
            raise Stopped(lacking)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from judgekit.judges.hf.loading import load_model
        from judgekit.judges.hf.prefixes import Reader

        self.reader = Reader(*load_model(self.model, self.options, notify))

    def generate(self, request: Request) -> Reply:
        from judgekit.judges.hf.decoding import write_reply

        with self._using_model() as reader:
            temperature = self.settings.temperature or 0.0
            return write_reply(reader, request, self.token_cap(request), temperature, self.thinks)

    def choose(self, choice: Choice) -> Reply:
        from judgekit.judges.hf.decoding import weigh_options

        with self._using_model() as reader:
            return weigh_options(reader, choice)

    def close(self) -> None:
        on_gpu = self.reader is not None and self.reader.model.device.type == "cuda"
        self.reader = None
        if on_gpu:
            import torch

            # torch keeps freed memory, and the next judge may be a vLLM process that needs it.
            gc.collect()
            torch.cuda.empty_cache()

    @contextmanager
    def _using_model(self) -> Iterator["Reader"]:
        import torch

        if self.reader is None:
            raise Stopped(f"{self.model} is not loaded.")
        with self._lock, torch.inference_mode():
            try:
                yield self.reader
            except RuntimeError as error:
                # Only CUDA has an error class for it.
                if not re.search("out of memory|allocate memory", str(error)):
                    raise
                raise Stopped(
                    f"{self.model} ran out of memory. Lower image_size for this judge in "
                    "judgekit.toml, or use a smaller judge such as smolvlm."
                ) from None
