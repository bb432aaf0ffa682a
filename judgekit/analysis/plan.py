"""`plan`: how many inputs and ratings a margin needs, and which inputs to take."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np

from judgekit.analysis.audit.published import TYPICAL_SDS
from judgekit.analysis.loading.api import Reading, Sources, as_list, load
from judgekit.analysis.loading.items import read_ids
from judgekit.analysis.loading.options import ReadingOptions
from judgekit.analysis.loading.plans import Plan, draw_plan
from judgekit.analysis.loading.scoreset import Ratings, ScoreSet
from judgekit.analysis.margins import grid_of
from judgekit.errors import InputError
from judgekit.output.results import EstimateCell, Result, Table
from judgekit.schema import ItemKey
from judgekit.stats import means
from judgekit.stats import power as sizing
from judgekit.stats.base import FEWEST_CLUSTERS, FEWEST_DECISIVE, ROUGH_CLUSTERS, Estimate
from judgekit.text import count, names, require_known

_RATER_CHOICES = (1, 2, 3, 5, 10)
SdSource = Literal["given", "pilot", "assumed"]


@dataclass(frozen=True)
class StudySize:
    """One way to run the study."""

    raters: int
    """For each item."""
    sd: float
    """Of paired differences in MOS, with that many raters."""
    inputs: int
    ratings: int
    detectable_margin: float


@dataclass(frozen=True, kw_only=True)
class PlanResult(Result):
    heading = "Study plan"
    margin: float | None
    power: float
    systems: int
    sd_source: SdSource
    chosen: StudySize | None
    """`None` where the SD is only assumed."""
    options: tuple[StudySize, ...]
    plan: Plan | None
    """The random subset, where there are inputs to draw from."""

    def to_dict(self) -> dict[str, Any]:
        return super().to_dict() | {"plan": self.plan.to_dict() if self.plan else None}

    def tables(self) -> list[Table]:
        rows = [
            (
                o.raters,
                EstimateCell(Estimate(o.sd)),
                o.inputs,
                o.ratings,
                EstimateCell(Estimate(o.detectable_margin)),
            )
            for o in self.options
        ]
        return [
            Table(
                "options",
                f"Study sizes for {count(self.systems, 'system')}",
                [
                    "Raters an item",
                    f"SD ({self.sd_source})",
                    "Inputs",
                    "Ratings",
                    "Detectable margin",
                ],
                rows,
                f"SD of paired differences. At {self.power:.0%} power and 5% error, for "
                f"{count(self.systems - 1, 'baseline')}.",
            )
        ]


def plan(
    data: Sources | None = None,
    pilot: Sources | None = None,
    *,
    margin: float | None = None,
    inputs: int | None = None,
    sd: float | None = None,
    system: str | None = None,
    baselines: str | Iterable[str] = (),
    dimension: str | None = None,
    raters: int = 3,
    power: float = sizing.POWER,
    seed: int = 0,
    pairs: str | None = None,
    results: Sequence[Path] = (),
    **reading: Unpack[Reading],
) -> PlanResult:
    """Size a study for a `margin`, or find the margin that so many `inputs` can show.

    Args:
        data: What inputs are drawn from: runs, tables, manifests or data folders.
        pilot: Ratings to measure the SD on. With neither this nor `sd`, a range is assumed.
        margin: The smallest lead worth showing.
        inputs: How many inputs to take, whatever the margin needs.
        sd: The SD of paired differences between two systems.
        system: The system that is claimed to lead.
        baselines: The systems that it is to beat. By default, all the others.
        dimension: What is rated. By default, the overall score.
        raters: How many people rate each item.
        power: The chance of showing a true margin.
        seed: Fixes which inputs are drawn.
        pairs, results: How a data folder is read, as for `score`.
        **reading: How to read the files; see `Reading`.
    """
    _check(margin, inputs, sd, raters, power)
    notes: list[str] = []
    items = read_ids(as_list(data), ReadingOptions(**reading), notes, pairs=pairs, results=results)
    rated = load(None, pilot, **reading) if as_list(pilot) else None
    present = sorted({name for _, name in items}) or (rated.systems if rated else [])
    named = list(dict.fromkeys([*names(system or ()), *names(baselines)]))
    require_known("system", named if present else (), present)
    compared = named if names(baselines) else sorted(present, key=lambda name: name != system)
    systems = max(len(compared) + bool(names(baselines) and not system), 2)

    def option(raters: int, sd: float) -> StudySize:
        how: dict[str, Any] = {"comparisons": systems - 1, "power": power}
        n = inputs or max(sizing.inputs_needed(margin or 0, sd, **how), ROUGH_CLUSTERS)
        return StudySize(
            raters, sd, n, n * systems * raters, sizing.detectable_margin(sd, n, **how)
        )

    source: SdSource
    if sd:
        source, sds = "given", [(raters, sd)]
    elif rated:
        source, sds = "pilot", _pilot_sds(rated, compared, system, dimension, raters, notes)
    else:
        source, sds = "assumed", [(raters, each) for each in TYPICAL_SDS]

    too_few = inputs is not None and inputs < FEWEST_CLUSTERS
    options = () if too_few else tuple(option(*each) for each in sds)
    if options and source == "assumed":
        notes.append(
            "These SDs are assumed, for a scale of 1 to 5. Give --sd, or a pilot with --human."
        )
    if inputs and FEWEST_CLUSTERS <= inputs < ROUGH_CLUSTERS:
        notes.append(
            f"With under {ROUGH_CLUSTERS} inputs the margin is rough, and under {FEWEST_DECISIVE} "
            "not even a clean sweep shows a lead."
        )
    chosen = next((o for o in options if o.raters == raters and source != "assumed"), None)
    design: dict[str, Any] = {"system": system, "systems": compared, "dimension": dimension}
    design |= {"margin": margin, "raters": raters, "power": power}
    size = inputs or (chosen.inputs if chosen else 0)
    drawn = (
        draw_plan((name for name, _ in items), size, seed=seed, design=design)
        if items and size
        else None
    )
    if drawn:
        notes += _shortfalls(drawn, size, compared, items)
    return PlanResult(
        conclusion=_conclude(options, chosen, None if inputs else margin, drawn),
        notes=tuple(notes),
        margin=margin,
        power=power,
        systems=systems,
        sd_source=source,
        chosen=chosen,
        options=options,
        plan=drawn,
    )


def _check(
    margin: float | None, inputs: int | None, sd: float | None, raters: int, power: float
) -> None:
    if margin is None and inputs is None:
        raise InputError(
            "Give the --margin to be shown, or the number of --inputs that you can afford."
        )
    for flag, value in {"margin": margin, "inputs": inputs, "sd": sd, "raters": raters}.items():
        if value is not None and not 1e-9 <= value <= 1e9:
            raise InputError(f"--{flag} takes a positive number of a usual size, not {value:g}.")
    if not 0.5 <= power < 1:
        raise InputError("--power is a share from 0.5 up to, but not including, 1.")


def _shortfalls(
    drawn: Plan, size: int, systems: Sequence[str], items: Container[ItemKey]
) -> Iterator[str]:
    """Where the data hold less than the study was sized for."""
    if size > drawn.population:
        yield (
            f"The data have only {drawn.population:,} of the {size:,} inputs, so the plan takes "
            "them all and falls short."
        )
    listed = [key in items for key in product(drawn.inputs, systems)]
    if not all(listed):
        yield (
            f"The sizes take every system to have every input, but the data list only "
            f"{sum(listed):,} of the plan's {len(listed):,} items. Make the others, or choose "
            "systems with --system and --baseline."
        )


def _pilot_sds(
    pilot: ScoreSet,
    compared: Sequence[str],
    system: str | None,
    dimension: str | None,
    raters: int,
    notes: list[str],
) -> list[tuple[int, float]]:
    """The SD for several numbers of raters, from the pair of systems that varies most.

    A difference in MOS varies because inputs differ and because raters do. More raters shrink
    only the second part.
    """
    ratings = pilot.ratings[pilot.dimensions([dimension] if dimension else ())[0]]
    columns = [pilot.systems.index(name) for name in compared if name in pilot.systems]
    pairs = [p for p in combinations(columns, 2) if not system or pilot.systems[p[0]] == system]
    gaps = grid_of(pilot, ratings.mos, draws=0, seed=0).differences(pairs)
    enough = means.cluster_counts(gaps, pilot.input_cluster) >= FEWEST_CLUSTERS
    sds = means.effective_sd(gaps, pilot.input_cluster) * enough
    if not sds.any():
        raise InputError(
            f"The pilot needs {FEWEST_CLUSTERS} inputs on which two of the systems are rated, with "
            "some variation. Rate more, or give --sd."
        )
    widest, total = pairs[sds.argmax()], float(sds.max())
    a, b = (pilot.systems[at] for at in widest)
    size = count(int(np.isfinite(gaps[:, sds.argmax()]).sum()), "input")
    notes += pilot.notes
    notes.append(
        f"The SD is that of {a} against {b} on {ratings.mos.dimension}, "
        f"the largest in the pilot, from {size}."
    )
    noise = _rater_noise(pilot, ratings, widest)
    if noise is None:
        notes.append(
            "The pilot has one rating or one mean for each item, so it does not show how raters "
            "differ. These sizes hold only for as many raters an item as the pilot had."
        )
        return [(raters, total)]
    one_rater, in_pilot = noise
    steady = max(total**2 - in_pilot, 0)
    return [(k, math.sqrt(steady + one_rater / k)) for k in sorted({*_RATER_CHOICES, raters})]


def _rater_noise(
    pilot: ScoreSet, ratings: Ratings, pair: tuple[int, int]
) -> tuple[float, float] | None:
    """The variance that raters add to a paired difference: with one rater, and in the pilot."""
    item = ratings.each["item"].to_numpy()
    each = ratings.each.assign(input=pilot.place[0][item], system=pilot.place[1][item])
    sides = [each[each["system"] == system] for system in pair]
    parts = [side.groupby("input")["score"] for side in sides]
    if ratings.raters:
        # Where a rater rated both systems, that rater's leniency cancels.
        first, second = (side.set_index(["input", "rater"])["score"] for side in sides)
        paired = (first - second).dropna().groupby("input")
        if paired.size().max() > 1:
            parts = [paired]
    variances = [float(part.var().mean()) for part in parts]
    if not np.isfinite(variances).all():
        return None
    shares = [float((1 / part.size()).mean()) for part in parts]
    return sum(variances), float(np.dot(variances, shares))


def _conclude(
    options: Sequence[StudySize], chosen: StudySize | None, margin: float | None, drawn: Plan | None
) -> str:
    if not options:
        text = f"No margin can be shown with fewer than {FEWEST_CLUSTERS} inputs"
    elif chosen:
        effort = f"{count(chosen.inputs, 'input')} and {count(chosen.ratings, 'rating')}"
        effort += f" ({count(chosen.raters, 'rater')} an item)"
        text = (
            f"A margin of {margin:g} needs {effort}"
            if margin
            else f"{effort} can show a margin of {chosen.detectable_margin:.3g}"
        )
    elif margin:
        ends = f"{options[0].inputs:,} to {options[-1].inputs:,}"
        text = f"A margin of {margin:g} needs {ends} inputs, depending on the SD"
    else:
        first, last = options[0], options[-1]
        ends = f"{first.detectable_margin:.3g} to {last.detectable_margin:.3g}"
        text = f"{count(first.inputs, 'input')} can show a margin of {ends}, depending on the SD"
    if drawn:
        text += f"; the plan takes {len(drawn.inputs):,} of {drawn.population:,} inputs"
        text += f", and its hash is {drawn.hash}"
    return text + "."
