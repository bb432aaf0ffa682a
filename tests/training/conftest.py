"""A judge whose scores can be read off the picture: red is fit, green the body, blue overall."""

import io

import pytest
from PIL import Image

import judgekit
from tests.standins import Answer, fill

DIMENSIONS = ("fit", "body_compatibility", "overall")


@pytest.fixture
def painted():
    def paint(fit, body=None, overall=None, shade=0):
        levels = (fit, body or fit, overall or fit)
        return Image.new("RGB", (24, 32), tuple(40 * level + shade for level in levels))

    return paint


@pytest.fixture
def given(painted):
    return {"person": painted(1, shade=1), "garment": painted(1, shade=2)}


@pytest.fixture
def by_colour(server):
    def respond(call, delay=0):
        colour = Image.open(io.BytesIO(call.images[-1])).getpixel((0, 0))
        if colour == (0, 0, 0):
            return Answer(stop="refused")
        answer = fill(call.schema)
        for name, value in zip(DIMENSIONS, colour, strict=True):
            answer[name]["score"] = value // 40
        return Answer(answer, delay=delay)

    server.respond = respond
    return respond


@pytest.fixture
def make(server, by_colour):
    made = []

    def make(judge="compatible:m", rubric="vton_v1", **options):
        made.append(judgekit.Reward(judge, rubric, base_url=server.url, **options))
        return made[-1]

    yield make
    for reward in made:
        reward.close()
