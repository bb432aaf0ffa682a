"""Score the drawn examples with the embedded judge, and read what it says of each system."""

from pathlib import Path

import judgekit

scores = judgekit.score(Path(__file__).parent / "tryon", judge="smolvlm", rubric="vton_v1")
print(scores.pivot_table(index="system", columns="dimension", values="score").round(2))

for row in scores.loc[scores.groupby("dimension")["score"].idxmin()].itertuples():
    print(f"\nLowest {row.dimension}: {row.input} by {row.system}, {row.score:.2f}")
    print(row.rationale)
