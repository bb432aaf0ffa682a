"""A small dataset whose results can be told by their colour, a real server, and scripted raters."""

import csv
import io
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path

import httpx2
from PIL import Image

from judgekit.study.store import Store

GREYS = {"sys_alpha": 40, "sys_beta": 120, "sys_gamma": 200}
"""By system; the lighter, the better."""


def write_data(folder, inputs=6, systems=GREYS, sizes=None):
    folder = Path(folder)
    folder.mkdir()
    Image.new("RGB", (60, 80), "red").save(folder / "person.png")
    Image.new("RGB", (40, 40), "blue").save(folder / "garment.png")
    rows = [["input", "system", "person", "garment", "result"]]
    for at, (system, grey) in enumerate(systems.items()):
        exif = Image.Exif()
        exif[0x0131] = system
        size, name = (sizes or {}).get(system, (72, 96)), f"{at}.{('jpg', 'png')[at % 2]}"
        Image.new("RGB", size, (grey,) * 3).save(folder / name, exif=exif)
        rows += [[f"00{n}", system, "person.png", "garment.png", name] for n in range(inputs)]
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    return folder


def grey_of(data):
    return Image.open(io.BytesIO(data)).convert("L").getpixel((1, 1))


@contextmanager
def served(study, port=0):
    """The real command in a process of its own, and the links that it printed."""
    command = [sys.executable, "-m", "judgekit", "study", "serve", study, "--port", str(port)]
    with closing(Store(study)) as store:
        raters = 1 if store.setup.crowd else len(store.raters())
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        try:
            lines = [server.stdout.readline().rsplit(None, 1) for _ in range(raters)]
            yield server, {rater.strip(): link for rater, link in lines}
        finally:
            server.kill()


def client_for(link):
    # Loopback has no certificates, and loading the system's costs more than a rater's requests.
    return httpx2.Client(base_url=link, trust_env=False, verify=False, timeout=60)


def fill_in(study, choose, *, upto=None, seconds=6.0):
    """Answer without a server. `choose(rater, screen)` gives the value for every question."""
    with closing(Store(study)) as store:
        for rater in store.raters():
            for position in range(rater.screens)[:upto]:
                value = choose(rater.name, store.screen(rater, position))
                answer = {question.dimension: value for question in store.setup.questions}
                store.record(rater, position, answer, seconds)


def careful(rater, screen):
    if screen.kind == "check":
        return screen.expected
    quality = [GREYS.get(system, 240) // 50 + 1 for system in screen.systems]
    return quality[0] if len(quality) == 1 else 1 if quality[1] > quality[0] else -1


def screens_of(study):
    with closing(Store(study)) as store:
        return store.responses()
