"""A critique claims no more than the judge said."""

from pathlib import Path

import pandas as pd

import judgekit
from tests.protocols.cases import one_item
from tests.standins import Answer, fill


def checklist_critique(score, server, *, no=(), silent=()):
    """From a judge that finds nothing wrong, except where a question has one of these words."""

    def respond(call):
        if "yes or no" not in call.text:
            return Answer("A red coat.")
        if any(word in call.text for word in silent):
            return Answer("...")
        denied = any(word in call.text for word in ("blurry", "glitches", "extra limbs", *no))
        return Answer("no" if denied else "yes", top=None)

    server.respond = respond
    score("--protocol", "checklist", rubric="vton_v2", data=one_item("vton_v2"))
    return judgekit.critique("run")


def test_a_checklist_that_found_nothing_says_what_it_asked(score, server):
    critiques = checklist_critique(score, server)
    text = critiques.images[0].text
    assert text.startswith(
        "No question clearly failed. The defects asked about are wrong_garment, "
    )
    assert "old_clothing" not in text and "No defect" not in text and "What is right" not in text
    assert critiques.summary == ("s: no question clearly failed in 1 image.",)


def test_a_failed_question_is_quoted_and_not_stated_as_a_fact(score, server):
    critiques = checklist_critique(score, server, no=["wearing this"])
    assert critiques.images[0].text.splitlines()[:2] == [
        "Questions that failed:",
        "- Is the person wearing this: A red coat? No. Possible defect: wrong garment.",
    ]
    assert "Severe" not in critiques.images[0].text
    assert "100% fail a question" in critiques.summary[0]


def test_what_was_not_answered_or_scored_is_said_to_be_so(score, server):
    critiques = checklist_critique(score, server, silent=["blurry", "sharp", "glitches"])
    [image] = critiques.images
    assert 'The judge gave no answer to "Is this image blurry?"' in image.text
    assert "- Realism: not assessed. The judge left 3 of 4 questions open." in image.text
    assert set(image.unscored) == {"realism", "overall"} and "realism" not in image.scores
    assert any(note.startswith("realism was not assessed in 1 image") for note in critiques.notes)
    assert judgekit.filter_manifest(critiques, "parts", threshold={"fit": 3}).kept == 1
    assert judgekit.filter_manifest(critiques, "parts", threshold=3).unscored == 1
    assert pd.read_csv(Path("parts/unscored.csv"))["why"][0].startswith("realism was not assessed")


def test_the_judges_prose_opens_the_critique_and_a_defect_has_its_box(score, server):
    def respond(call):
        reply = fill(call.schema) | {"critique": "The hem is short"}
        reply["defects"][0]["box"] = [100, 200, 500, 1000]
        return Answer(reply)

    server.respond = respond
    score(rubric="vton_v2", data=one_item("vton_v2"))
    [image] = judgekit.critique("run").images
    prose, heading, defect = image.text.splitlines()[:3]
    assert (prose, heading) == ("The hem is short.", "What is wrong:")
    assert defect.endswith("Box: [0.10, 0.20, 0.50, 1.00].")
    assert image.defects[0].box == (0.1, 0.2, 0.5, 1)
