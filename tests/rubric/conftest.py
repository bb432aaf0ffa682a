from pathlib import Path

import pytest

from judgekit.rubric import start_rubric


@pytest.fixture
def mine():
    """The starter rubric, in a folder of its own."""
    start_rubric("mine")
    return Path("mine")


@pytest.fixture
def edit():
    def replace(path, old, new):
        """Returns the line on which the new text starts."""
        text = path.read_text()
        assert old in text
        path.write_text(text.replace(old, new, 1))
        return text[: text.index(old)].count("\n") + 1

    return replace
