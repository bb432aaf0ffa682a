"""The scores of a paper's table, and whether they are of the paired or the unpaired setting."""

from dataclasses import dataclass

from judgekit.analysis.loading.api import Reading, Sources, as_list, load
from judgekit.analysis.loading.scoreset import ScoreSet
from judgekit.datasets.items import RESULT
from judgekit.schema import ITEM, ItemKey
from judgekit.text import names

PAIRED, UNPAIRED = "Paired", "Unpaired"


@dataclass(frozen=True)
class Setting:
    name: str
    """Empty where nothing says which it is."""
    data: ScoreSet
    notes: tuple[str, ...] = ()


def load_paired(paired: Sources | None, reading: Reading) -> Setting:
    """By itself, since the two settings often use one input's name for different results."""
    shared: Reading = {
        "cluster": reading.get("cluster", "input"),
        "config": reading.get("config"),
        "where": reading.get("where", {}),
    }
    data = load(paired, **shared)
    known = {*data.scorers, *data.dimensions()}
    if lower := [name for name in names(reading.get("lower_is_better", ())) if name in known]:
        shared["lower_is_better"] = lower
        data = load(paired, **shared)
    return Setting(PAIRED, data)


def load_other(
    scores: Sources | None, human: Sources | None, reading: Reading, paired: Setting | None
) -> Setting:
    """Beside paired scores these are unpaired, unless the data say otherwise."""
    data = load(scores, human, **reading)
    if paired is None:
        return Setting("", data)
    results, paired_results = _results(data), _results(paired.data)
    if results and paired_results:
        # Not any one file, since a system that fails may save the same blank in both settings.
        alike = len(results & paired_results) > min(len(results), len(paired_results)) / 2
        return Setting(PAIRED if alike else UNPAIRED, data)
    if _items(data).isdisjoint(_items(paired.data)):
        return Setting(UNPAIRED, data)
    if as_list(scores):
        doubt = (
            "The scores outside --paired are called unpaired, though they name the same items. "
            "If they are of the same results, give all the scores without --paired."
        )
        return Setting(UNPAIRED, data, (doubt,))
    doubt = (
        "The ratings name the same items as the paired scores, so their setting is not stated. "
        "To state it, give a run of the rated results without --paired."
    )
    return Setting("", data, (doubt,))


def _results(data: ScoreSet) -> set[str]:
    """The hashes of the images that its runs scored. A table records none."""
    entries = (entry for run in data.source.runs for entry in run.items.values())
    return {image.sha256 for entry in entries for image in entry.images.get(RESULT, ())}


def _items(data: ScoreSet) -> set[ItemKey]:
    return set(data.items[ITEM].itertuples(index=False, name=None))
