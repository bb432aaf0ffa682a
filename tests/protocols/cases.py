"""One item for any rubric, a judge that grades it, and what the run then holds."""

from pathlib import Path

import pandas as pd

import judgekit
from judgekit.rubric import load_rubric
from tests.standins import Answer, fill
from tests.tryon import paint


def one_item(rubric, **counts):
    needs = load_rubric(rubric).needs
    row = {"input": "1", "system": "s", "result": paint(Path("d/result.png")).name}
    for role, wanted in needs.images.items():
        paths = (Path(f"d/{role}{n}.png") for n in range(counts.get(role, wanted.least)))
        row[role] = ";".join(paint(path).name for path in paths)
    pd.DataFrame([row | dict.fromkeys(needs.texts, "a cat")]).to_csv("d/manifest.csv", index=False)
    return "d"


def record():
    return list(judgekit.open_run("run").records())[-1]


def rows():
    return judgekit.open_run("run").scores().set_index("dimension")


def grading(**levels):
    def respond(call):
        reply = fill(call.schema)
        for key in reply.keys() & levels.keys():
            reply[key] = {"evidence": f"About {key}.", "score": levels[key]}
        return Answer(reply)

    return respond
