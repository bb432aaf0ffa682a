"""The tables of results/inspector.md. Runs are kept in OUT and resume, so a second call is quick.

python -m benchmarks.inspector.checks labels $JUDGEKIT_REFERENCE_DATA OUT
python -m benchmarks.inspector.checks twins $JUDGEKIT_REFERENCE_DATA [PROBE,PROBE]
python -m benchmarks.inspector.checks speed $JUDGEKIT_REFERENCE_DATA
"""

import sys
import tempfile
from pathlib import Path

import pandas as pd
from scipy.stats import spearmanr

import judgekit
from benchmarks.harness import measure

SETS = ("tryon", "survey")
RUBRICS = {"inspector": "vton_v2", "smolvlm": "vton_v1"}


def show(header, rows):
    for cells in (header, ["---"] * len(header), *rows):
        print(f"| {' | '.join(map(str, cells))} |", flush=True)
    print()


def share(hits):
    hits = list(hits)
    return f"{sum(hits)} of {len(hits)} ({sum(hits) / len(hits):.0%})"


def judged(data, name, judge, out):
    """A row an item, with its `overall` and the tags of its defects."""
    run = out / judge / name
    judgekit.score(data / name, judge=judge, rubric=RUBRICS[judge], out=run)
    latest = {(record.input, record.system): record for record in judgekit.open_run(run).records()}
    rows = [
        (*key, getattr(r.scores.get("overall"), "score", None), {d.tag for d in r.defects or ()})
        for key, r in latest.items()
    ]
    return pd.DataFrame(rows, columns=["input", "system", "score", "tags"]).astype({"score": float})


def against_labels(items):
    """An unscored item counts as a miss in every pair that it is in."""
    pairs = items.merge(items, on=["set", "input"], suffixes=("", "_other"))
    pairs = pairs[pairs.overall - pairs.overall_other >= 1]
    faulty, sound = items[items.faults.notna()], items[items.sound]
    return [
        share(pairs.score > pairs.score_other),
        f"{spearmanr(items.score, items.overall, nan_policy='omit').statistic:.2f}",
        share(bool(item.tags & set(item.faults.split(";"))) for item in faulty.itertuples()),
        share(map(bool, sound.tags)),
    ]


def labels(data, out):
    rows = []
    for judge in RUBRICS:
        sets = {
            name: pd.read_csv(data / name / "model_labels.csv", dtype={"input": str})
            .merge(judged(data, name, judge, out), how="left")
            .assign(set=name)
            for name in SETS
        }
        sets["both"] = pd.concat(sets.values())
        rows += [[judge, name, *against_labels(items)] for name, items in sets.items()]
    show(["judge", "set", "pairs ordered", "SROCC", "fault named", "sound accused"], rows)
    wild = judged(data, "wild", "inspector", out)
    print(f"Called a wrong garment in wild: {share('wrong_garment' in tags for tags in wild.tags)}")


def twins(data, probes="swapped,unchanged,blur_medium,pasted"):
    """One result of each input, drawn at random, against each of its twins."""
    options = {"judge": "inspector", "rubric": "vton_v2", "one_per_input": True}
    cards = [judgekit.probe(data / name, probes=probes.split(","), **options) for name in SETS]
    targets = {fault.probe: fault.dimension for card in cards for fault in card.faults}
    pairs = pd.DataFrame([vars(pair) for card in cards for pair in card.pairs])
    lower = (pairs.twin < pairs.true).groupby([pairs.probe, pairs.dimension]).agg(share)
    rows = [[name, d, lower[name, d], lower[name, "overall"]] for name, d in targets.items()]
    show(["twin", "dimension", "lower on it", "lower on overall"], rows)


def speed(data, inputs="3"):
    """Both judges on the same items, each in a new process with an empty cache."""
    costs = {}
    for judge, rubric in RUBRICS.items():
        with tempfile.TemporaryDirectory() as scratch:
            options = ["--judge", judge, "--rubric", rubric, "--sample", inputs]
            command = [sys.executable, "-m", "judgekit", "score", data / "tryon", *options]
            costs[judge] = measure(command, Path(scratch), JUDGEKIT_CACHE=scratch)
    rows = [[judge, f"{cost.cpu:.0f}", f"{cost.megabytes:.0f}"] for judge, cost in costs.items()]
    show(["judge", "CPU seconds, with start-up", "peak memory, MB"], rows)
    print(f"inspector takes {costs['inspector'].cpu / costs['smolvlm'].cpu:.2f} of the CPU time.")


if __name__ == "__main__":
    check, data, *rest = sys.argv[1:]
    if check == "labels":
        labels(Path(data), Path(*rest))
    else:
        {"twins": twins, "speed": speed}[check](Path(data), *rest)
