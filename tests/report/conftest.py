import json
import re
from pathlib import Path

import pandas as pd
import pytest

from tests.study.serving import GREYS, write_data


@pytest.fixture
def examples():
    return Path(__file__).parents[2] / "examples"


@pytest.fixture
def data(tmp_path):
    return write_data(tmp_path / "data", inputs=12)


@pytest.fixture
def scores():
    """Scores that rise with the system and the input. Input 003 of sys_alpha is blurred."""
    blur = json.dumps([{"tag": "blur", "region": "torso", "severity": "minor"}])
    return pd.DataFrame(
        {
            "input": f"00{number}",
            "system": system,
            "kind": ("top", "dress")[number % 2],
            "judge": "critic",
            "score": grey / 40 + number / 20,
            "rationale": f"Seen in {system} number {number}.",
            "defects": blur if (number, system) == (3, "sys_alpha") else "[]",
        }
        for number in range(12)
        for system, grey in GREYS.items()
    )


@pytest.fixture
def gallery_of():
    def read(path):
        found = re.search(r'id="gallery-data">(.*?)</script>', Path(path).read_text("utf-8"))
        return json.loads(found[1])

    return read
