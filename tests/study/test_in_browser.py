from urllib.parse import urlsplit

import pytest

from judgekit.study.export import export_study
from judgekit.study.status import study_status
from tests.browser import HOSTILE, chromium, watched
from tests.study.serving import screens_of, served

pytest.importorskip("uvicorn", reason="pip install starlette uvicorn")


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def begin(page):
    page.click("#agree")
    page.click("#start")


def at(page, position):
    page.wait_for_selector(f'#screen[data-position="{position}"]')


def test_keys_zoom_undo_and_coming_back_after_an_outage(browser, make):
    study = make(raters=[HOSTILE], title=HOSTILE, consent=HOSTILE, instructions=HOSTILE)
    with (
        served(study) as (server, links),
        watched(browser, links[HOSTILE], allow=["ERR_CONNECTION", "409"]) as page,
    ):
        assert page.inner_text("#consent-text p") == page.inner_text("#rater") == HOSTILE
        page.click("#decline")
        assert study_status(study).raters[0].consented is None
        page.reload()
        begin(page)
        at(page, 0)
        for key in ("4", "Enter", "z", "ArrowRight", "5"):
            page.keyboard.press(key)
        assert page.get_attribute("#zoom-image", "alt") == "Person"
        for key in ("Escape", "2", "2", "ArrowRight", "Enter"):
            page.keyboard.press(key)
        at(page, 1)
        assert list(screens_of(study)[0].answer.values()) == [2, 4, 3]

        page.keyboard.press("u")
        at(page, 0)
        assert page.locator('.options [aria-pressed="true"]').all_inner_texts() == ["4", "2", "3"]
        server.kill()
        server.wait()
        page.keyboard.press("1")
        page.keyboard.press("Enter")
        page.get_by_text("The server cannot be reached").wait_for()
        with served(study, urlsplit(links[HOSTILE]).port):
            at(page, 1)
            with watched(browser, links[HOSTILE]) as other:
                at(other, 1)
                other.keyboard.type("555\n")
                at(other, 2)
            page.keyboard.type("111\n")
            at(page, 2)
            assert "another window" in page.inner_text("#notice")
    assert [each.answer["fit"] for each in screens_of(study) if each.answer] == [1, 5]


def test_preferences_on_a_phone(browser, make):
    study = make(design="preference", dimensions=["fit"], raters=1, inputs=1, checks=0, repeats=0)
    phone = {"viewport": {"width": 375, "height": 700}, "has_touch": True, "is_mobile": True}
    with served(study) as (_, links), watched(browser, links["rater1"], **phone) as page:
        begin(page)
        for position in range(3):
            at(page, position)
            assert page.evaluate("document.documentElement.scrollWidth") == 375
            page.get_by_role("button", name="Left").tap()
            page.tap("#next")
        page.wait_for_selector("#done")
    lefts = sorted(each.screen.systems[0] for each in screens_of(study))
    assert sorted(export_study(study)["winner"]) == lefts
