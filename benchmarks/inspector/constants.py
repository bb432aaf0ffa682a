"""What the inspector's gauges read on real photographs and on their spoiled twins.

python -m benchmarks.inspector.constants $JUDGEKIT_REFERENCE_DATA/viton_hd

VITON-HD pairs a garment with a photograph of someone really wearing it, which is what a perfect
try-on would give. The photograph from before it is made by dyeing and smearing that garment.
No try-on result and no label is read.
"""

import sys
from collections import defaultdict
from contextlib import suppress
from pathlib import Path

import numpy as np

from judgekit import plan_probes
from judgekit.media.images import open_image
from judgekit.metrics.inspector.gauges import GAUGES
from judgekit.metrics.inspector.inspection import Bench
from judgekit.metrics.inspector.models import Models
from judgekit.probes import edits
from judgekit.probes.spoilers import Unsuited

TWINS = {
    "swapped_garment": ["likeness"],
    "changed_neckline": ["cut"],
    "garbled_lettering": ["design"],
}
"""For each spoiler, the gauges that it sets."""


def real_pairs(folder, bench):
    for path in sorted(Path(folder, "test/image").glob("*.jpg")):
        worn, garment = open_image(path), open_image(path.parents[1] / "cloth" / path.name)
        region, rng = bench.inspect(worn, [garment], worn).dressed, np.random.default_rng(0)
        before = edits.smear(edits.recolour(worn.view(1024).pil(), region, rng), region, rng)
        images = {"person": before, "garment": garment.source, "result": worn.source}
        yield {"input": path.stem, "system": "photograph", **images}


def read_gauges(folder, bench):
    """Each gauge's worst reading on each item, by the spoiler's name, or `real`."""
    rows = list(real_pairs(folder, bench))
    design = plan_probes(rows, judge="inspector", rubric="vton_v1", probes=list(TWINS)).design
    values = defaultdict(list)
    for checked in design.items:
        items = {"real": checked}
        for probe in design.probes:
            with suppress(Unsuited):
                items[probe.name] = design.twin(checked, probe)
        for name, item in items.items():
            (person,), garments, (result,) = map(item.images.get, ("person", "garment", "result"))
            readings = bench.inspect(person, garments, result).readings
            worst = {each.gauge: each.value for each in sorted(readings, key=lambda r: r.harm)}
            for gauge, value in worst.items():
                values[name, gauge].append(value)
    return values


def spread(values):
    low, middle, high = np.quantile(values, [0, 0.5, 1])
    return f"{middle:.2f} ({low:.2f} to {high:.2f}, n={len(values)})"


def main(folder, bench):
    values = read_gauges(folder, bench)
    print("| gauge | real photographs | twin | its reading | sound | faulty |\n" + "|---" * 6 + "|")
    for name, gauge in GAUGES.items():
        twin = next((spoiler for spoiler, gauges in TWINS.items() if name in gauges), "")
        if real := values["real", name]:
            spoiled = spread(values[twin, name]) if values[twin, name] else ""
            cells = [name, spread(real), twin, spoiled, f"{gauge.sound:g}", f"{gauge.faulty:g}"]
            print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main(sys.argv[1], Bench(Models()))
