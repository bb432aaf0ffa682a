import io

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

from tests.standins import StandIn

COLOURS = [
    (200, 30, 30),
    (30, 160, 40),
    (30, 50, 210),
    (220, 200, 20),
    (190, 30, 200),
    (0, 190, 200),
]


class Scenes:
    """Small items whose truth is known: a striped block worn off-centre, on a noisy ground."""

    colours = COLOURS

    @staticmethod
    def box(number):
        top, left = 25 + 12 * number, 6 + 10 * number
        return np.s_[top : top + 40, left : left + 30]

    @staticmethod
    def cloth(colour, striped=True):
        block = np.full((40, 30, 3), colour, np.uint8)
        if striped:
            block[::5] //= 3
        return block

    def row(self, number, colour=None, striped=True):
        noise = np.random.default_rng(number).integers(-12, 12, (128, 96, 1))
        person = np.repeat(noise + 90 + 12 * number, 3, axis=2).astype(np.uint8)
        person[self.box(number)] = (240, 235, 225)
        cloth = self.cloth(colour or COLOURS[number], striped)
        result, garment = person.copy(), np.full((60, 44, 3), 255, np.uint8)
        result[self.box(number)] = garment[10:50, 7:37] = cloth
        images = {"person": person, "garment": garment, "result": result}
        return {"input": str(number), "system": "a", "prompt": f"look {number}", **images}

    def rows(self, count=6):
        return [self.row(number) for number in range(count)]

    @staticmethod
    def look(call):
        """What a judge that compares pixels would say."""
        person, garment, result = (
            np.asarray(Image.open(io.BytesIO(image)).convert("RGB"), dtype=float)[:128]
            for image in call.images
        )
        colour = np.median(garment[10:50, 7:37], axis=(0, 1))
        worn = np.mean(np.abs(result - colour).max(axis=2) < 30) > 0.04
        same = abs(np.median(person) - np.median(result)) < 6
        detail = np.abs(ndimage.laplace(result.mean(axis=2))).mean()
        return {
            "fit": 5 if worn else 1,
            "body_compatibility": 5 if same else 1,
            "overall": 4 if detail > 10 else 2,
        }


@pytest.fixture
def scenes():
    return Scenes()


@pytest.fixture
def server():
    with StandIn() as standin:
        yield standin


@pytest.fixture
def judge(server):
    return {"judge": "compatible:m", "rubric": "vton_v1", "base_url": server.url_for("compatible")}
