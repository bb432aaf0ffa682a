"""Write a report on the simulated `gamed` example: its audit, ranking, agreement and plots."""

from pathlib import Path

import judgekit

claim = Path(__file__).parent / "gamed/claim.toml"
report = judgekit.write_report(
    claim=claim, to="runs/gamed.html", plots="runs/gamed-plots", title="Simulated example"
)
print(*report.conclusions, f"Open {report.path.resolve().as_uri()}", sep="\n")
