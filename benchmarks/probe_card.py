"""Remake the figures of results/probes.md: smolvlm's spoiled twins and its report card.

python -m benchmarks.probe_card $JUDGEKIT_REFERENCE_DATA/tryon

It rewrites the page from its "Spoiled twins" heading down.
"""

import sys
from pathlib import Path

from judgekit.output.formats import markdown_table, render
from judgekit.output.results import EstimateCell, Table
from judgekit.probes.card import ReportCard
from judgekit.probes.running import probe

PAGE = Path(__file__).parents[1] / "results" / "probes.md"
HEADING = "## Spoiled twins"
GOALS = {"swapped_garment": 0.9, "unchanged": 0.9, "swapped_person": 0.85, "blur_heavy": 0.9}


def against_goals(card: ReportCard) -> Table:
    rows = [
        [
            *(fault.probe, fault.dimension, f"{fault.lower} of {fault.pairs}", fault.inputs),
            *(EstimateCell(fault.noticed, style="percent"), EstimateCell(fault.drop, 2)),
            f"{GOALS[fault.probe]:.0%}, "
            + ("met" if fault.noticed.value >= GOALS[fault.probe] else "missed"),
        ]
        for fault in card.faults
    ]
    header = ["probe", "dimension", "pairs", "inputs", "share", "mean drop", "goal"]
    return Table("goals", f"The true item outscores its twin, under {card.rubric}", header, rows)


def main(data: str) -> None:
    options = {"judge": "smolvlm", "rubric": "vton_v1"}
    twins = probe(data, probes=list(GOALS), **options)
    card = probe(data, one_per_input=True, **options)
    parts = [HEADING, markdown_table(against_goals(twins)), "## Report card"]
    figures = "\n\n".join([*parts, render(card, "markdown")])
    PAGE.write_text(PAGE.read_text("utf-8").partition(HEADING)[0] + figures, "utf-8")
    print(figures)


if __name__ == "__main__":
    main(sys.argv[1])
