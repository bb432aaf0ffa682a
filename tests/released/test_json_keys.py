"""`--json` keeps every key that it has had."""

import json
from pathlib import Path

import pytest

from tests.encoders import use_thumbnails
from tests.tryon import ROOT

RELEASED = json.loads(Path(__file__).with_name("json_keys.json").read_text())


def key_paths(value, path=""):
    if isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}/{key}"
            yield from key_paths(inner, f"{path}/{key}")
    elif isinstance(value, list):
        for inner in value:
            yield from key_paths(inner, path)


@pytest.mark.parametrize("command", RELEASED)
def test_no_key_is_gone(cli, server, monkeypatch, command):
    use_thumbnails(monkeypatch)
    for line in command.split(" && "):
        words = line.format(url=server.url_for("compatible"), examples=ROOT / "examples").split()
        output = cli(*words).stdout
    assert set(RELEASED[command].split()) - set(key_paths(json.loads(output))) == set()
