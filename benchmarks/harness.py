"""What the scoring benchmarks share: made-up images, a stand-in server, and measuring a command."""

import io
import json
import os
import subprocess
import sys
import time
import urllib.request
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from PIL import Image, ImageFilter

ROOT = Path(__file__).parents[1]
JUDGEKIT = str(Path(sys.executable).with_name("judgekit"))


@dataclass(frozen=True)
class Measured:
    cpu: float
    wall: float
    megabytes: float


def measure(command: list, cwd: Path, **environment: str) -> Measured:
    """CPU seconds and peak memory of one command, start-up included."""
    started = time.perf_counter()
    with (cwd / "output.log").open("wb") as log:
        process = subprocess.Popen(
            list(map(str, command)), cwd=cwd, env=os.environ | environment, stdout=log, stderr=log
        )
        _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed:\n{(cwd / 'output.log').read_text()[-3000:]}")
    megabytes = usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)
    return Measured(usage.ru_utime + usage.ru_stime, time.perf_counter() - started, megabytes)


@contextmanager
def stand_in(delay: float = 0, *flags: str) -> Iterator[str]:
    """The address of a server in a process of its own, so that its work is not the client's."""
    command = [sys.executable, "-m", "tests.standins", "--delay", str(delay), *flags]
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.PIPE, text=True) as server:
        try:
            yield server.stdout.readline().strip()
        finally:
            server.kill()


def calls_to(url: str) -> int:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"{url}/stats") as reply:
        return json.load(reply)["count"]


def distinct_jpegs(size: tuple[int, int]) -> Iterator[bytes]:
    """Endless valid JPEGs that weigh what photographs do. They differ in a quantisation table."""
    grain = [Image.effect_noise(size, 60).filter(ImageFilter.GaussianBlur(1)) for _ in range(3)]
    buffer = io.BytesIO()
    Image.merge("RGB", grain).save(buffer, "JPEG", quality=75)
    content = buffer.getvalue()
    at = content.index(b"\xff\xdb") + 60
    for n in range(255**3):
        steps = bytes([n % 255 + 1, n // 255 % 255 + 1, n // 255**2 + 1])
        yield content[:at] + steps + content[at + 3 :]


def write_items(folder: Path, count: int, size: tuple[int, int]) -> Path:
    """A manifest of items that share no image."""
    images, rows = distinct_jpegs(size), ["input,system,person,garment,result"]
    for n in range(count):
        names = [f"{n // 1000}/{n}-{role}.jpg" for role in ("person", "garment", "result")]
        (folder / str(n // 1000)).mkdir(parents=True, exist_ok=True)
        for name in names:
            (folder / name).write_bytes(next(images))
        rows.append(f"{n},system{n % 4},{','.join(names)}")
    (folder / "manifest.csv").write_text("\n".join(rows) + "\n")
    return folder


def score_command(data: Path, url: str, out: str) -> list:
    judge = ["--judge", "compatible:stand-in", "--base-url", f"{url}/v1", "--rubric", "vton_v1"]
    return [JUDGEKIT, "score", data, *judge, "--concurrency", 64, "--out", out]
