"""Fifty scripted raters at once against the real server, which is killed three times on the way.

python -m benchmarks.study_load

Each rater fetches every result picture, answers at random without a pause, and sends one answer
in five twice. After each kill, and at the end, all that was acknowledged is looked up on the disk.
"""

import random
import tempfile
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import groupby
from pathlib import Path

import httpx2

from judgekit.study.create import create_study
from tests.study.serving import client_for, screens_of, served

RATERS, KILLS, BETWEEN_KILLS = 50, 3, 250
DIMENSIONS = ("fit", "body_compatibility", "overall")


def rate(name, link, acknowledged, doubled, progress):
    with client_for(link) as client, suppress(httpx2.TransportError):
        state = client.post("consent").json()
        while screen := state["screen"]:
            client.get(screen["results"][0]).raise_for_status()
            rng = random.Random(f"{name} {state['position']}")
            answer = {dimension: rng.randint(1, 5) for dimension in DIMENSIONS}
            body = {"step": state["step"], "answer": answer, "seconds": 1}
            reply = client.post("answer", json=body).raise_for_status()
            acknowledged[name, state["position"]] = answer
            progress.release()
            if rng.random() < 0.2:
                reply = client.post("answer", json=body).raise_for_status()
                doubled.append(reply.json()["position"] - state["position"])
            state = reply.json()


def main():
    acknowledged, doubled, lost = {}, [], set()
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(RATERS) as pool:
        study, data = Path(scratch, "study"), Path(__file__).parents[1] / "examples/tryon"
        create_study(data, out=study, rubric="vton_v1", raters=RATERS, per_input=RATERS)
        for sitting in range(KILLS + 1):
            progress = threading.Semaphore(0)
            with served(study) as (server, links):
                shared = (acknowledged, doubled, progress)
                working = [pool.submit(rate, *each, *shared) for each in links.items()]
                if sitting < KILLS:
                    for _ in range(BETWEEN_KILLS):
                        progress.acquire(timeout=60)
                    server.kill()
                for each in working:
                    each.result()
            stored = {
                (rater, position): each.answer
                for rater, own in groupby(screens_of(study), lambda each: each.rater)
                for position, each in enumerate(own)
            }
            lost |= {key for key, answer in acknowledged.items() if stored[key] != answer}
    print(f"{RATERS} raters, {len(stored):,} screens, {KILLS} kills")
    print(f"answered: {sum(map(bool, stored.values())):,}; acknowledged: {len(acknowledged):,}")
    print(f"acknowledged and then lost or changed: {len(lost)}")
    print(f"sent twice: {len(doubled)}; counted once: {Counter(doubled)[1]}")


if __name__ == "__main__":
    main()
