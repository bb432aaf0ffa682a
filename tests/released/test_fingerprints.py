"""A released rubric never changes. A change of meaning needs a new name."""

import json
from pathlib import Path

from judgekit import bundled_rubrics, load_rubric
from tests.tryon import ROOT

RELEASED = json.loads(Path(__file__).with_name("fingerprints.json").read_text())


def test_bundled_rubrics_keep_their_fingerprints():
    assert {name: load_rubric(name).fingerprint for name in bundled_rubrics()} == RELEASED


def test_a_rubric_with_example_images_keeps_its_fingerprint():
    assert load_rubric(ROOT / "examples/print_rubric").fingerprint == "5087344400ec"
