"""A run in which a fifth of the calls fail and the process is killed again and again.

python -m benchmarks.soak [ITEMS] [KILLS]
"""

import json
import os
import random
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

import judgekit
from benchmarks.harness import score_command, write_items
from tests.standins import DROP, HTML, Answer, Fault, StandIn
from tests.tryon import by_result, level_of

FAULTS = {
    "rate limit": Fault(429, wait=0.01),
    "server error": Fault(500),
    "overloaded": Fault(503, wait=0.01),
    "dropped connection": DROP,
    "HTML": HTML,
    "prose": Answer("I would say about four."),
    "score off the scale": Answer({"fit": {"evidence": "Superb.", "score": 99}}),
    "cut off": Answer('{"fit": {"evid', stop="truncated"),
    "refusal": Answer("I cannot help.", stop="refused"),
    "bad image": Fault(400, "Could not process image"),
}
MOST_SITTINGS = 40


def soak(folder: Path, count: int, kills: int) -> dict:
    data = write_items(folder / "data", count, (48, 64))
    chance, served = random.Random(0), Counter()
    kill_at = {count * n // (kills + 1) for n in range(1, kills + 1)}
    endings: list[int] = []
    with StandIn(record=False) as server:

        def respond(call):
            if call.number in kill_at:
                process.kill()
            kind = chance.choice(list(FAULTS)) if chance.random() < 0.2 else "good"
            served[kind] += 1
            return FAULTS.get(kind) or by_result(call)

        server.respond = respond
        command = list(map(str, [*score_command(data, server.url, "run"), "--retry-refusals"]))
        environment = os.environ | {"JUDGEKIT_CACHE": str(folder / "cache")}
        while endings[-1:] != [0] and len(endings) < MOST_SITTINGS:
            process = subprocess.Popen(
                command,
                cwd=folder,
                env=environment,
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
            )
            endings.append(process.wait())
    return {"exit codes": endings, "replies": dict(served), **_verify(folder / "run", data)}


def _verify(folder: Path, data: Path) -> dict:
    run = judgekit.open_run(folder)
    scored = [record for record in run.history() if record.status == "ok"]
    right = 0
    for record in scored:
        result = data / f"{int(record.input) // 1000}/{record.input}-result.jpg"
        right += {score.score for score in record.scores.values()} == {
            level_of(result.read_bytes())
        }
    return {
        "scored records": len(scored),
        "distinct items": len({record.key for record in scored}),
        "correct": right,
        "notes": run.notes,
    }


if __name__ == "__main__":
    items, killings = [*map(int, sys.argv[1:]), *(5000, 10)[len(sys.argv) - 1 :]]
    with tempfile.TemporaryDirectory() as scratch:
        print(json.dumps(soak(Path(scratch), items, killings), indent=2))
