"""The same job as an Inspect AI evaluation, with its cache on and its display off."""

import csv
import json
import sys
from pathlib import Path

import inspect_ai
from inspect_ai.dataset import Sample
from inspect_ai.model import (
    ChatMessageUser,
    ContentImage,
    ContentText,
    GenerateConfig,
    ResponseSchema,
)
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import generate
from inspect_ai.util import JSONSchema


@scorer(metrics=[mean()])
def overall():
    async def read(state, target):
        return Score(value=json.loads(state.output.completion)["overall"]["score"])

    return read


def main(folder: Path, url: str) -> None:
    asked = json.loads((folder / "request.json").read_text())
    samples = []
    for row in csv.DictReader((folder / "manifest.csv").read_text().splitlines()):
        images = [ContentImage(image=str(folder / row[r])) for r in ("person", "garment", "result")]
        content = [ContentText(text=asked["instructions"]), *images]
        samples.append(Sample(id=row["input"], input=[ChatMessageUser(content=content)]))
    schema = ResponseSchema(name="grade", json_schema=JSONSchema.model_validate(asked["schema"]))
    task = inspect_ai.Task(
        samples,
        solver=generate(cache=True),
        scorer=overall(),
        config=GenerateConfig(response_schema=schema),
    )
    (log,) = inspect_ai.eval(
        task,
        model="openai-api/local/stand-in",
        model_base_url=f"{url}/v1",
        max_connections=64,
        display="none",
    )
    if log.status != "success":
        raise SystemExit(str(log.error))


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
