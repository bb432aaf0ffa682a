"""The sentences of a paper's methods paragraph. They state only what the sources record."""

from collections.abc import Iterator, Mapping, Sequence

from judgekit.analysis.loading.scoreset import SCORER, ScoreSet
from judgekit.analysis.loading.sources import MODEL
from judgekit.analysis.rank.result import Ranking
from judgekit.errors import InputError
from judgekit.metrics.distance_result import ENOUGH_IMAGES, DistanceResult
from judgekit.metrics.registry import BACKEND
from judgekit.runs.records import JudgeInfo
from judgekit.schema import ANY_DIMENSION, MODEL_LABELLED
from judgekit.stats.base import FEWEST_DECISIVE, ROUGH_CLUSTERS
from judgekit.text import count, listing
from judgekit.version import __version__

SOFTWARE = f"The table was made with judgekit {__version__}."
_ACRONYMS = ("ssim", "psnr", "lpips")


def _stated(scorer: str, data: ScoreSet, column: str) -> list[str]:
    rows = data.source.rows
    return sorted(set(rows.loc[rows[SCORER] == scorer, column].unique()) - {""})


def _recorded(scorer: str, data: ScoreSet) -> list[JudgeInfo]:
    """What each run says of a scorer. Nothing, for people and for a table's judge."""
    if scorer not in data.scorers:
        return []
    label, models = data.scorers[scorer].judge, _stated(scorer, data, MODEL)
    judges = [run.judges[label] for run in data.source.runs if label in run.judges]
    return [judge for judge in judges if judge.model in models]


def has_dimensions(scorer: str, data: ScoreSet) -> bool:
    return scorer not in data.scorers or _stated(scorer, data, "dimension") != [ANY_DIMENSION]


def printed_name(scorer: str, data: ScoreSet) -> str:
    """A metric whose name holds its convention goes by that name, whatever it was labelled."""
    if scorer not in data.scorers:
        return "Model labels" if data.rated_by_model else scorer.capitalize()
    name = scorer.removeprefix(f"{BACKEND}:")
    for judge in _recorded(scorer, data):
        if judge.backend == BACKEND and judge.model.startswith(("lpips-", "face-sface")):
            name = judge.model
    first, dash, rest = name.partition("-")
    return f"{first.upper()}{dash}{rest}" if first in _ACRONYMS else name


def of_scores(
    by_scorer: Mapping[str, Sequence[Ranking]], data: ScoreSet, setting: str
) -> Iterator[str]:
    where = f" in the {setting.lower()} setting" if setting else ""
    for scorer, rankings in by_scorer.items():
        sizes = sorted({each.inputs for each in rankings})
        inputs = count(len(data.inputs), "input")
        if sizes != [len(data.inputs)]:
            inputs = f"{listing((f'{size:,}' for size in sizes), joint='or')} of {inputs}"
        if scorer in data.scorers:
            name = printed_name(scorer, data)
            yield f"Scores by {name} ({_judge(scorer, data)}) cover {inputs}{where}."
        else:
            yield _people(rankings, data, where)
        coverages = [each.coverage for ranking in rankings for each in ranking.standings]
        # A system that the judge was never given is no failure of the judge's.
        tried = [each for each in coverages if each.unexplained < each.inputs]
        asked = sum(each.inputs for each in tried)
        missing = asked - sum(each.scored for each in tried)
        if missing and scorer in data.scorers:
            yield f"Of its {asked:,} scores, {missing:,} could not be had."
        if not all(each.shared for each in rankings):
            yield "Where a system lacks inputs, its mean is adjusted for how hard those are."
    yield from data.mixed


def _judge(scorer: str, data: ScoreSet) -> str:
    judges = _recorded(scorer, data)
    is_metric = any(judge.backend == BACKEND for judge in judges)
    if is_metric and any(judge.identity != judges[0].identity for judge in judges):
        raise InputError(
            f"The runs computed {scorer} with different settings, so its figures do not compare. "
            "Score every system with the same ones."
        )
    titles = {MODEL: "metric" if is_metric else "model", "served_model": "version"}
    titles |= {"rubric": "rubric"} if is_metric else {"rubric": "rubric", "protocol": "protocol"}
    stated = {title: _stated(scorer, data, column) for column, title in titles.items()}
    if not is_metric and not stated["version"]:
        stated["version"] = ["not recorded"]
    elif stated["version"] == stated.get("model"):
        del stated["version"]
    facts = [f"{title} {listing(values)}" for title, values in stated.items() if values]
    if is_metric:
        # "inspector (metric inspector" would say nothing.
        facts = [f for f in facts if f != f"metric {scorer}"] + list(_of_metric(judges[0]))
    bounds = {each.bounds for each in data.measures if each.scorer == scorer}
    if len(bounds) == 1 and len(ends := bounds.pop()) == 2:
        facts.append(f"on a scale of {ends[0]:g} to {ends[1]:g}")
    if sizes := sorted({j.identity["image_size"] for j in judges if "image_size" in j.identity}):
        facts.append(f"images of at most {listing(sizes, joint='or')} pixels a side")
    if (repeats := max((judge.repeats for judge in judges), default=1)) > 1:
        facts.append(f"up to {repeats} answers averaged")
    if judges:
        return ", ".join(facts)
    rows = data.source.rows
    sources = rows.loc[rows[SCORER] == scorer].get("label_source", ())
    origin = f"{MODEL_LABELLED}, read" if MODEL_LABELLED in list(sources) else "read"
    return ", ".join([f"{origin} from a table", *facts])


def _of_metric(judge: JudgeInfo) -> Iterator[str]:
    if method := judge.identity.get("method"):
        yield f"method version {method}"
    if judge.lineage.derived_from:
        yield f"built on {listing(judge.lineage.derived_from)}"


def _people(rankings: Sequence[Ranking], data: ScoreSet, where: str) -> str:
    shown = data.items["system"].isin([each.system for each in rankings[0].standings]).to_numpy()
    ratings = [data.ratings[each.dimension] for each in rankings]
    rows = [rated.each[shown[rated.each["item"]]] for rated in ratings]
    items = count(len({item for each in rows for item in each["item"]}), "result")
    raters = "A model" if data.rated_by_model else "People"
    if not data.rated_by_model and all(rated.raters for rated in ratings):
        raters = f"In all, {count(len({name for each in rows for name in each['rater']}), 'rater')}"
    sentence = f"{raters} rated {items}{where}."
    if any(each.method == "ppi++" for each in rankings):
        sentence += " Their means are narrowed by the judges' scores of unrated inputs (PPI++)."
    return sentence


def of_intervals(settings: Sequence[ScoreSet], draws: int, seed: int) -> str:
    text = (
        f"A column's 95% intervals are simultaneous, and rest on {draws:,} bootstrap resamples by "
        f"{settings[0].cluster_by} (seed {seed}). They are widened to allow for inputs unlike any "
        "in the sample, and cut to the scale. A lead is clear if the paired margin over every "
        "other system excludes zero, also when missing results count as worst."
    )
    fewest = min(len(set(data.cluster)) for data in settings)
    if fewest < FEWEST_DECISIVE:
        return f"{text} Fewer than {FEWEST_DECISIVE} inputs never show a lead."
    if fewest < ROUGH_CLUSTERS:
        return f"{text} Intervals from fewer than {ROUGH_CLUSTERS} inputs are rough."
    return text


def of_distances(result: DistanceResult) -> str:
    sizes = listing((f"{n:,}" for n in sorted({row.n for row in result.distances})), joint="or")
    features = "clean-fid's Inception" if result.is_fid else result.extractor
    # A folder's path is of no use to a paper's reader.
    which = f" ({result.real})" if result.real.endswith(" images") else ""
    sentence = (
        f"The Fréchet and kernel distances, {listing(result.names)}, compare {sizes} results of "
        "each system with "
        f"{count(result.real_images, 'real image')}{which} on {features} features, with jackknife "
        "intervals."
    )
    if any(row.kernel.value < 0 for row in result.distances):
        sentence += " The kernel distance is unbiased, and so can be negative."
    if len(result.distances) > 1 and not result.distances[1].behind_nearest:
        sentence += " The systems had different inputs, so their distances do not compare."
    if min(result.real_images, *(row.n for row in result.distances)) < ENOUGH_IMAGES:
        sentence += " With so few images the Fréchet distance is biased upwards."
    return sentence
