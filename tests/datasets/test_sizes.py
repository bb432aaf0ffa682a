from pathlib import Path

import pytest

import judgekit
from tests.tryon import paint


def scored(cli, sizes, out="run", judge="metric:psnr"):
    """What `score` tells about results of these sizes, by system, for a reference of 96x128."""
    rows = [
        f"1,{name},{paint(Path('ref/1.png'), (96, 128))},{paint(Path(name, '1.png'), size)}"
        for name, size in sizes.items()
    ]
    Path("m.csv").write_text("\n".join(["input,system,reference,result", *rows]))
    return " ".join(cli("score", "m.csv", "--judge", judge, "--out", out).stderr.split())


@pytest.mark.parametrize(
    ("size", "shape"), [((288, 128), "3 times as wide"), ((96, 256), "2 times as tall")]
)
def test_a_grid_is_noticed(cli, size, shape):
    said = scored(cli, {"plain": (96, 128), "grid": size})
    assert "1 result of grid may be several pictures" in said and shape in said
    assert "resolution" not in said


def test_a_square_or_rounded_result_is_no_grid_and_no_other_resolution(cli):
    said = scored(cli, {"square": (128, 128), "rounded": (88, 120)})
    assert "grid" not in said and "resolution" not in said


def test_unequal_resolutions_are_noted_across_runs_until_the_judge_sees_one_size(cli):
    sizes = {"full": (96, 128), "half": (48, 64)}
    assert "smaller for half (48x64 against 96x128)" in scored(cli, sizes)
    for name, size in sizes.items():
        scored(cli, {name: size}, out=f"run-{name}")
    assert any("image_size = 64" in note for note in judgekit.rank(["run-full", "run-half"]).notes)
    Path("judgekit.toml").write_text('[judges.small]\nmodel = "metric:psnr"\nimage_size = 64')
    assert scored(cli, sizes, "small", judge="small") == ""


def test_one_file_under_two_systems_is_pointed_out(cli, tryon):
    arguments = ("score", tryon, "--judge", "gpt", "--rubric", "vton_v1", "--dry-run")
    assert "very same file" not in cli(*arguments).stderr

    (tryon / "beta/1.png").write_bytes((tryon / "alpha/1.png").read_bytes())

    assert "very same file, such as alpha and beta for input '001'" in cli(*arguments).stderr
