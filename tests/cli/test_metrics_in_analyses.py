"""Metrics beside judges, through the commands, with a lower-is-better one among them."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image

ERRORS = {"good": 4, "middling": 20, "gamed": 45}
METRICS = ("--judge", "metric:psnr", "--judge", "metric:delta-e")


@pytest.fixture(autouse=True)
def study(isolated, cli):
    """People and metrics prefer `good`. The judge that `gamed` was trained against does not."""
    rng, items = np.random.default_rng(0), []
    for n in range(8):
        reference = rng.integers(60, 190, (16, 16, 3))
        Image.fromarray(reference.astype(np.uint8)).save(f"{n}.png")
        for system, error in ERRORS.items():
            result = reference + rng.integers(-error - n, error + n, reference.shape)
            Image.fromarray(result.astype(np.uint8)).save(f"{system}{n}.png")
            items.append((n, system, f"{n}.png", f"{system}{n}.png", error + n))
    table = pd.DataFrame(items, columns=["input", "system", "reference", "result", "error"])
    table.drop(columns="error").to_csv("manifest.csv", index=False)
    ids = table[["input", "system"]]
    ids.assign(dimension="fit", score=5 - table["error"] / 15).to_csv("people.csv", index=False)
    judged = ids.assign(judge="gpt-5", dimension="fit", score=table["error"] / 6)
    judged.to_csv("judge.csv", index=False)
    assert cli("score", "manifest.csv", *METRICS, "--out", "run").exit_code == 0


@pytest.fixture(params=["run", "exported.csv"])
def metrics(request, study, cli):
    cli("export", "run", "--to", "exported.csv")
    return request.param


def found(cli, *arguments):
    result = cli(*arguments, "--json", "--draws", 200)
    assert result.exit_code == 0, result.stderr
    return json.loads(result.stdout)


def test_agree_sets_metrics_against_whatever_was_rated(cli, metrics):
    for scores in ([metrics], [metrics, "judge.csv"]):
        rows = found(cli, "agree", *scores, "--human", "people.csv")["agreement"]
        srocc = {row["judge"]: row["srocc"]["value"] for row in rows}
        assert {row["dimension"] for row in rows} == {"fit"}
        assert srocc["metric:psnr"] > 0.9 and srocc["metric:delta-e"] > 0.9


def test_lower_is_better_does_not_flip_a_rank(cli, metrics):
    rankings = found(cli, "rank", metrics)["rankings"]
    assert [(r["dimension"], [s["system"] for s in r["standings"]]) for r in rankings] == [
        ("overall", list(ERRORS))
    ] * 2


def test_metrics_are_independent_witnesses_in_an_audit(cli, metrics):
    claim = ("--system", "gamed", "--judge", "gpt-5", "--trained-against", "gpt-5")
    audit = found(cli, "audit", metrics, "judge.csv", *claim)
    assert sorted(audit["panel"]) == ["metric:delta-e", "metric:psnr"]
    assert (audit["circular"], audit["evidence"]) == (True, "panel")
    assert all(m["margin"]["high"] < 0 for m in audit["margins"] if m["scorer"] != "gpt-5")


def test_a_system_trained_on_one_pixel_error_is_not_cleared_by_another(cli, metrics):
    claim = ("--system", "good", "--judge", "metric:psnr", "--trained-against", "ssim")
    assert found(cli, "audit", metrics, *claim)["circular"] is True


def test_a_metric_can_be_kept_to_one_dimension(cli):
    Path("judgekit.toml").write_text(
        '[judges.colour]\nmodel = "metric:delta-e"\noptions = { dimension = "colour" }'
    )
    cli("score", "manifest.csv", "--judge", "colour", "--out", "own")
    rankings = found(cli, "rank", "own", "judge.csv")["rankings"]
    assert {(r["scorer"], r["dimension"]) for r in rankings} == {
        ("colour", "colour"),
        ("gpt-5", "fit"),
    }


def test_another_tools_scores_come_in_as_a_table(cli):
    table = pd.read_csv("judge.csv").assign(judge="lpips", dimension="any", higher_is_better=False)
    table.to_csv("lpips.csv", index=False)
    (row,) = found(cli, "agree", "lpips.csv", "--human", "people.csv")["agreement"]
    assert row["srocc"]["value"] == pytest.approx(1)
