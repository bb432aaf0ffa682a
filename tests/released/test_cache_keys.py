"""A cache key that changed would have users pay again for every reply."""

from dataclasses import fields

import pytest

from judgekit.calls.cache import KEYED_FIELDS, request_key
from judgekit.judges.base import Choice, Request
from judgekit.media.images import CheckedImage

JUDGE = {"backend": "openai", "model": "m", "url": None}
IMAGE = CheckedImage(b"", "0" * 64, (800, 600)).view(400, (0, 0, 0.5, 1))


def test_the_key_of_a_request_is_as_released():
    request = Request(("Rate", IMAGE), "Be fair.", {"type": "object"}, 99, probabilities=True)
    assert (
        request_key(JUDGE, request, 2, 1)
        == "a39b147a4a6b0462bd0f48c12f50573d3e9fd5cf22a2d9a1ccb90e42e94d759a"
    )


def test_the_key_of_a_choice_is_as_released():
    assert (
        request_key(JUDGE, Choice((IMAGE,), ("Red?", "Long?")), 0, 0)
        == "d68573d1069ba7f416b18c295d24a92ddc75e2349bac51ca716f768b2729169f"
    )


@pytest.mark.parametrize("kind", [Request, Choice])
def test_no_field_is_left_out_of_the_key(kind):
    assert {field.name for field in fields(kind)} - {"again"} == {"parts", *KEYED_FIELDS[kind]}
