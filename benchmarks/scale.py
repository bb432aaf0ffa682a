"""How time and memory grow with the number of items, from files and from Parquet.

python -m benchmarks.scale [ITEMS...]
"""

import multiprocessing
import sys
import tempfile
from pathlib import Path

from benchmarks.harness import (
    calls_to,
    distinct_jpegs,
    measure,
    score_command,
    stand_in,
    write_items,
)

SIZE = (96, 128)
"""Small, so that 300,000 images fit any disk. client_overhead.py measures full-size ones."""
SHARD_ROWS = 5000


def write_shards(folder: Path, count: int, size: tuple[int, int]) -> None:
    import pyarrow
    import pyarrow.parquet

    images = distinct_jpegs(size)
    folder.mkdir()
    starts = range(0, count, SHARD_ROWS)
    for shard, start in enumerate(starts):
        rows = [
            {"input": str(n), "system": f"system{n % 4}"}
            | {
                role: {"bytes": next(images), "path": None}
                for role in ("person", "garment", "result")
            }
            for n in range(start, min(count, start + SHARD_ROWS))
        ]
        name = f"test-{shard:05}-of-{len(starts):05}.parquet"
        pyarrow.parquet.write_table(
            pyarrow.Table.from_pylist(rows), folder / name, row_group_size=100
        )


def trial(write, count: int, folder: Path, url: str) -> str:
    # In another process: a child's peak memory is never reported below its parent's.
    writer = multiprocessing.Process(target=write, args=(folder / "data", count, SIZE))
    writer.start()
    writer.join()
    before, command = calls_to(url), score_command(folder / "data", url, "run")
    first, resumed = (
        measure(command, folder, JUDGEKIT_CACHE=str(folder / "cache")) for _ in range(2)
    )
    return (
        f"{calls_to(url) - before:,} | {1000 * first.cpu / count:.2f} | {first.megabytes:.0f} "
        f"| {resumed.cpu / first.cpu:.0%} ({resumed.cpu:.0f} s) | {resumed.megabytes:.0f}"
    )


def main(counts: list[int]) -> None:
    print("| Source | Items | Calls | CPU, ms an item | Peak MB | CPU to resume | Peak MB |")
    with stand_in() as url:
        for source, write in (("files", write_items), ("Parquet", write_shards)):
            for count in counts:
                with tempfile.TemporaryDirectory() as folder:
                    print(
                        f"| {source} | {count:,} | {trial(write, count, Path(folder), url)} |",
                        flush=True,
                    )


if __name__ == "__main__":
    main(list(map(int, sys.argv[1:])) or [10_000, 100_000])
