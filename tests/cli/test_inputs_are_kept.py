import shutil
from pathlib import Path

import pytest

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.mark.parametrize(
    "command",
    [
        "rank scores.csv --to scores.csv",
        "agree scores.csv --human ratings.csv --to ./ratings.csv",
        "audit scores.csv --system vendor-a --to scores.csv",
        "compare scores.csv --to link.csv",
        "table --paired scores.csv --to scores.csv",
        "calibrate scores.csv --apply c.json --to scores.csv",
        "watch scores.csv --scalars scores.csv",
        "distance scores.csv --to scores.csv",
    ],
)
def test_no_command_writes_over_a_file_that_it_reads(cli, command):
    for name in ("scores.csv", "ratings.csv"):
        shutil.copy(EXAMPLES / "buyer" / name, name)
    Path("link.csv").symlink_to("scores.csv")

    result = cli(*command.split())

    assert result.exit_code == 2 and "one of the files to read" in result.stderr
    for name in ("scores.csv", "ratings.csv"):
        assert Path(name).read_bytes() == (EXAMPLES / "buyer" / name).read_bytes()
