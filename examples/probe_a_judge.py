"""Find a judge's blind spots on the drawn examples, with no ratings.

python examples/probe_a_judge.py [JUDGE]

The default judge, smolvlm, needs no key. The spoiled twins are drawn in runs/twins.png.
"""

import sys
from pathlib import Path

from judgekit import plan_probes

EXAMPLES = Path(__file__).parent / "tryon"


def main(judge: str = "smolvlm") -> None:
    # A fault shows best against a result that has none.
    rows = [
        {
            "input": result.stem,
            "person": EXAMPLES / "person" / result.name,
            "garment": EXAMPLES / "garment" / result.name,
            "result": result,
        }
        for result in sorted((EXAMPLES / "results" / "sound").glob("*.jpg"))
    ]
    plan = plan_probes(
        rows,
        judge=judge,
        rubric="vton_v1",
        probes=["swapped_garment", "swapped_person", "unchanged"],
    )
    plan.save_sheet("runs/twins.png")
    print(f"{plan.preview().calls} calls to make.")
    card = plan.run()
    print(card.conclusion)
    for fault in card.faults:
        print(f"{fault.probe}: {fault.dimension} fell in {fault.lower} of {fault.pairs} pairs")


if __name__ == "__main__":
    main(*sys.argv[1:2])
