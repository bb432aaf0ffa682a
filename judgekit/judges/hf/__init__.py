"""Backend `hf`: a transformers model in this process, on CUDA, Apple silicon or the CPU."""

import gc
import os
import re
import threading
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from judgekit.config import JudgeSettings
from judgekit.errors import InputError, Stopped, missing_extra
from judgekit.judges import machine
from judgekit.judges.base import (
    Backend,
    Choice,
    ItemFailed,
    Notify,
    Reply,
    Request,
    Workload,
    read_options,
)
from judgekit.judges.hf.options import TransformersOptions
from judgekit.judges.parameters import open_sampling
from judgekit.media.images import BadImage

if TYPE_CHECKING:
    from judgekit.judges.hf.prefixes import Reader

LIBRARIES = ("torch", "torchvision", "transformers", "llguidance", "num2words")
THINKING_TOKENS = 8192
"""The least room for thinking, at any effort."""
BATCH = 8


@dataclass(eq=False)
class _Waiting:
    request: Request
    result: Reply | Exception | None = None


class TransformersBackend(Backend):
    def __init__(self, model: str, settings: JudgeSettings) -> None:
        super().__init__(model, settings)
        if settings.base_url:
            raise InputError(
                f"{model} runs in this process and takes no address. "
                f"For a server, use --judge compatible:{model}."
            )
        self.options = read_options(TransformersOptions, settings, "hf")
        self.sampling = open_sampling(self.underlying_model, settings)
        self.reader: Reader | None = None
        # A checklist asks about one image after another, and has its questions batched already.
        self.concurrency = 1 if settings.protocol == "checklist" else BATCH
        self._batch = settings.concurrency or BATCH
        self._queue: deque[_Waiting] = deque()
        self._busy = False
        self._freed = threading.Condition()
        self._notify: Notify = lambda message: None

    @property
    def effort(self) -> str | None:
        """None where thinking is off."""
        return self.sampling.effort if self.sampling.effort != "none" else None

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
        room = self.sampling.reasoning_room
        if room:
            room = max(room, THINKING_TOKENS)
        return self.settings.max_tokens or request.answer_tokens + room

    def start(self, workload: Workload, notify: Notify) -> None:
        if lacking := self.missing():
            raise Stopped(lacking)
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        from judgekit.judges.hf.loading import load_model
        from judgekit.judges.hf.prefixes import Reader

        self._notify = notify
        self.reader = Reader(*load_model(self.model, self.options, notify))

    def generate(self, request: Request) -> Reply:
        """Queue the request. The thread that gets the model answers a batch of queued requests."""
        waiting = _Waiting(request)
        self._queue.append(waiting)
        try:
            # A thread that has its reply must go on at once, to be in time for the next batch.
            with self._turn(unless=lambda: waiting.result is not None):
                while waiting.result is None:
                    with self._using_model() as reader:
                        self._write_batch(reader)
        except BaseException:
            with suppress(ValueError):  # or the next call would write a reply for nobody
                self._queue.remove(waiting)
            raise
        if isinstance(waiting.result, Exception):
            raise waiting.result
        return waiting.result

    def choose(self, choice: Choice) -> Reply:
        from judgekit.judges.hf.decoding import weigh_options

        with self._turn(), self._using_model() as reader:
            return weigh_options(reader, choice)

    def close(self) -> None:
        on_gpu = self.reader is not None and self.reader.model.device.type == "cuda"
        self.reader = None
        with self._turn():  # a thread that Ctrl-C left writing stops at its next token
            self._queue.clear()
        if on_gpu:
            import torch

            # torch keeps freed memory, and the next judge may be a vLLM process that needs it.
            gc.collect()
            torch.cuda.empty_cache()

    def _write_batch(self, reader: "Reader") -> None:
        """Answer the first in the queue and those behind it. Out of memory, halve the batch."""
        taken: list[_Waiting] = []
        try:
            self._answer(reader, taken)
        except BaseException as error:
            self._queue.extendleft(reversed([one for one in taken if one.result is None]))
            if len(taken) < 2 or not _is_out_of_memory(error):
                raise
            self._batch = len(taken) // 2
            self._notify(f"{self.model} ran out of memory, so it writes {self._batch} at a time.")

    def _answer(self, reader: "Reader", taken: list[_Waiting]) -> None:
        from judgekit.judges.hf.stacking import can_stack
        from judgekit.judges.hf.writing import begin, write

        drafts = []
        # Reading a prompt takes long enough for the other threads to join the queue.
        while self._queue and len(taken) < self._batch and self.reader is reader:
            taken.append(waiting := self._queue.popleft())
            try:
                draft = begin(reader, waiting.request, self.token_cap(waiting.request), self.effort)
            except (BadImage, ItemFailed) as error:
                waiting.result = error
                continue
            drafts.append((waiting, draft))
            if not can_stack(draft.state):
                break
        temperature = self.sampling.temperature or 0.0
        write([draft for _, draft in drafts], temperature, lambda: self.reader is reader)
        if self.reader is not reader:
            raise Stopped(f"{self.model} was closed.")
        for waiting, draft in drafts:
            waiting.result = draft.result()

    @contextmanager
    def _turn(self, unless: Callable[[], bool] = lambda: False) -> Iterator[None]:
        """Wait for sole use of the model, or go on without it as soon as `unless` is true."""
        with self._freed:
            self._freed.wait_for(lambda: unless() or not self._busy)
            acquired = not self._busy
            self._busy = True
        try:
            yield
        finally:
            with self._freed:
                if acquired:
                    self._busy = False
                self._freed.notify_all()

    @contextmanager
    def _using_model(self) -> Iterator["Reader"]:
        import torch

        with torch.inference_mode():
            if self.reader is None:
                raise Stopped(f"{self.model} is not loaded.")
            try:
                yield self.reader
            except RuntimeError as error:
                if not _is_out_of_memory(error):
                    raise
                raise Stopped(
                    f"{self.model} ran out of memory. Lower image_size for this judge in "
                    "judgekit.toml, or use a smaller judge such as inspector."
                ) from None


def _is_out_of_memory(error: BaseException) -> bool:
    """Judged by the message, since only CUDA has an error class for it."""
    mentioned = re.search("out of memory|allocate memory", str(error))
    return isinstance(error, RuntimeError) and mentioned is not None
