"""How `compare` grows with the systems, and `agree` with the judges.

python -m benchmarks.analysis.scale [compare] [agree]

Times are CPU seconds of the whole command. Each runs on complete scores, and with 2% missing.
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.harness import measure
from examples.simulated import Judge, simulate

MISSING_SHARES = (0, 0.02)


def command(folder, *arguments):
    line = [sys.executable, "-m", "judgekit", *arguments, "--json"]
    return measure(line, folder, OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1")


def write_scores(study, missing, folder):
    scores = study.score_table().sample(frac=1 - missing, random_state=0)
    scores.to_csv(folder / "scores.csv", index=False)


def compare(folder):
    study = simulate({f"s{at}": at / 25 for at in range(50)}, {"judge": Judge()}, inputs=2000)
    for missing in MISSING_SHARES:
        write_scores(study, missing, folder)
        ranked, compared = (command(folder, name, "scores.csv") for name in ("rank", "compare"))
        print(
            f"2,000 inputs by 50 systems, {missing:.0%} missing: rank {ranked.cpu:.1f} s, "
            f"{ranked.megabytes:.0f} MB; compare {compared.cpu:.1f} s, "
            f"{compared.megabytes:.0f} MB; {compared.cpu / ranked.cpu:.1f} times as long"
        )


def agree(folder):
    quality = {f"s{at}": at / 6 for at in range(11)}
    for missing in MISSING_SHARES:
        seconds = []
        for judges in (3, 30):
            study = simulate(quality, {f"j{at}": Judge() for at in range(judges)}, inputs=740)
            write_scores(study, missing, folder)
            study.rating_table().to_csv(folder / "ratings.csv", index=False)
            seconds.append(command(folder, "agree", "scores.csv", "--human", "ratings.csv").cpu)
        few, many = seconds
        print(
            f"agree on 8,140 images, {missing:.0%} missing: 3 judges {few:.1f} s, 30 judges "
            f"{many:.1f} s; {many / few:.1f} times as long"
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for benchmark in (compare, agree):
            if benchmark.__name__ in sys.argv[1:] or not sys.argv[1:]:
                benchmark(Path(scratch))
