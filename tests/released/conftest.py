import shutil
from pathlib import Path

import pytest


@pytest.fixture(autouse=True)
def released_project(isolated, tmp_path):
    """The working folder, and the cache in it, are as release 0.1.0 left them."""
    shutil.copytree(Path(__file__).with_name("version_1"), tmp_path, dirs_exist_ok=True)
