"""Remake VIEScore's table of agreement with people, and set the true Fisher-z values beside it.

python examples/viescore_table.py $JUDGEKIT_REFERENCE_DATA/imagenhub

The published figure is SROCC within each task and system, averaged over systems and then over
tasks, each time as tanh(mean(r)). Fisher's z would be tanh(mean(atanh(r))).
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from judgekit import agree


def remake(folder: Path, draws: int = 2000) -> pd.DataFrame:
    result = agree(
        folder / "scores.csv", folder / "ratings.csv", by=("task", "system"), draws=draws
    )
    key = ["dimension", "judge"]
    cells = pd.DataFrame(
        {"dimension": row.dimension, "judge": row.judge, **row.slice, "r": row.srocc.value}
        for row in result.slices
        if row.srocc
    )
    by_task = np.tanh(cells.groupby([*key, "task"])["r"].mean())
    remade = np.tanh(by_task.groupby(key).mean()).rename("remade")
    fisher = pd.DataFrame(
        {"dimension": row.dimension, "judge": row.judge, **vars(row.srocc)}
        for row in result.averages
    )
    published = pd.read_csv(folder / "expected_published.csv")[[*key, "published"]]
    return published.join(remade, on=key).merge(fisher, on=key)


if __name__ == "__main__":
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    table = remake(Path(sys.argv[1]))
    print("| Dimension | Judge | Published | Remade | Fisher's z [95% interval] |")
    print("|---|---|--:|--:|--:|")
    for row in table.itertuples():
        figures = f"{row.published:.4f} | {row.remade:.4f}"
        fisher = f"{row.value:.3f} [{row.low:.3f}, {row.high:.3f}]"
        print(f"| {row.dimension} | {row.judge} | {figures} | {fisher} |")
    print(f"\nLargest gap to the paper: {(table.remade - table.published).abs().max():.4f}")
