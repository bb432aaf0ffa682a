"""Boxes and heat maps in the gallery, by the pixels that a browser shows."""

import io
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from tests.browser import HOSTILE, watched
from tests.marked_run import BOX, write_marked_run
from tests.protocols.cases import one_item
from tests.standins import Answer


def marks_on(locator):
    """Where the blue and the red lie, as fractions of the white picture, or None."""
    locator.page.wait_for_function("[...document.images].every(image => image.complete)")
    shot = np.array(Image.open(io.BytesIO(locator.screenshot())).convert("RGB")).astype(int)
    red, _, blue = shot.transpose(2, 0, 1)
    white = red > 252
    rows, columns = np.flatnonzero(white[:, len(white.T) // 2]), np.flatnonzero(white[20])
    corner, size = np.array([columns.min(), rows.min()]), [np.ptp(columns), np.ptp(rows)]

    def extent(mask):
        points = (np.argwhere(mask)[:, ::-1] - corner) / size
        return (*points.min(axis=0), *points.max(axis=0)) if len(points) else None

    return extent(blue - red > 200), extent(red - blue > 90)


@pytest.mark.parametrize(("command", "flag"), [("report", "--to"), ("critique", "--html")])
def test_marks_lie_on_the_picture_whatever_its_frame(browser, score, server, cli, command, flag):
    cli(command, write_marked_run(score, server, prose=HOSTILE), flag, "report.html")
    box, heat = pytest.approx(BOX, abs=0.02), pytest.approx((0.5, 0, 1, 0.5), abs=0.03)
    with watched(browser, Path("report.html").resolve().as_uri()) as page:
        assert marks_on(page.locator(".card .frame > *")) == (box, heat)
        assert page.locator(".tags span").all_inner_texts() == ["1. wrong_cut"]
        page.select_option("#marks", "None")
        assert marks_on(page.locator(".card .frame > *")) == (None, None)
        page.click(".card .frame")
        pictures = page.locator("#zoom-pictures figure > :last-child")
        assert marks_on(pictures.nth(2)) == (None, heat)
        assert marks_on(pictures.nth(3)) == (box, None)
        page.uncheck("#zoom-marks")
        assert marks_on(pictures.nth(3)) == (None, None)
        said = page.inner_text("#zoom-text")
        assert HOSTILE in said and "what neither input explains" in said
        page.click("#zoom-close")
        page.fill("#search", "wrong cut")
        assert page.locator(".card").count() == 1


def test_a_failed_question_is_shown_as_a_possible_defect(browser, score, server, cli):
    server.respond = lambda call: Answer("no" if "yes or no" in call.text else "A red coat.")
    score("--protocol", "checklist", data=one_item("vton_v1"))
    cli("report", "run", "--to", "report.html")
    with watched(browser, Path("report.html").resolve().as_uri()) as page:
        assert page.locator(".tags span").first.inner_text() == "wrong_garment?"
        assert page.locator("#marks").count() == 0
        page.click(".card .frame")
        said = page.inner_text("#zoom-text")
        assert "Possible defect: wrong_garment" in said and "severe" not in said
