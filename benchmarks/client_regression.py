"""`client_overhead`'s work by this checkout and by an earlier commit, turn about, in one run.

python -m benchmarks.client_regression COMMIT [ITEMS...]
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.client_overhead import SERVER_SECONDS
from benchmarks.harness import ROOT, Measured, measure, score_command, stand_in, write_items

ROUNDS = 3


def install(commit: str, folder: Path) -> Path:
    source = f"git+file://{ROOT}@{commit}"
    pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--target", folder]
    subprocess.run([*pip, source], check=True, capture_output=True)
    return folder


def fresh_and_cached(data: Path, url: str, **environment: str) -> list[Measured]:
    with tempfile.TemporaryDirectory() as folder:
        commands = (score_command(data, url, out) for out in ("first", "second"))
        return [measure(c, Path(folder), JUDGEKIT_CACHE=folder, **environment) for c in commands]


def compare(earlier: Path, count: int, folder: Path, url: str) -> None:
    data = write_items(folder / str(count), count, (768, 1024))
    before, now = [], []
    for _ in range(ROUNDS):
        before.append(fresh_and_cached(data, url, PYTHONPATH=str(earlier)))
        now.append(fresh_and_cached(data, url))
    for at, name in enumerate(("fresh", "cached")):
        old, new = (min((run[at] for run in runs), key=lambda m: m.cpu) for runs in (before, now))
        print(
            f"| {count:,} | {name} | {1000 * old.cpu / count:.1f} | {1000 * new.cpu / count:.1f} "
            f"| {new.cpu / old.cpu:.2f} | {old.megabytes:.0f} | {new.megabytes:.0f} |",
            flush=True,
        )


def main(commit: str, counts: list[int]) -> None:
    print("| Items | Run | CPU then, ms an item | Now | Ratio | Peak MB then | Now |")
    with tempfile.TemporaryDirectory() as scratch, stand_in(SERVER_SECONDS) as url:
        earlier = install(commit, Path(scratch, "earlier"))
        for count in counts:
            compare(earlier, count, Path(scratch), url)


if __name__ == "__main__":
    main(sys.argv[1], list(map(int, sys.argv[2:])) or [300, 3000])
