"""The rest of a ranking's headline, where one dimension does not tell the whole story."""

from collections.abc import Sequence

from judgekit.analysis.loading.scoreset import ScoreColumn, ScoreSet
from judgekit.analysis.rank.result import Ranking
from judgekit.output.headline import DimensionMeans, across_dimensions
from judgekit.rubric import bundled_rubrics, load_rubric


def conclude_dimensions(rankings: Sequence[Ranking], data: ScoreSet) -> str:
    """By the first scorer that has several, on the largest group of systems."""
    columns = {(each.scorer, each.dimension): each for each in data.every_column}
    for scorer in dict.fromkeys(each.scorer for each in rankings):
        ranked = [(r, columns[scorer, r.dimension]) for r in rankings if r.scorer == scorer]
        ranked = [(ranking, column) for ranking, column in ranked if ranking.group == 1]
        # A metric's one column is repeated under every dimension.
        if len({id(column.values) for _, column in ranked}) > 1:
            if _overall_covers_all(data):
                return ""
            said = across_dimensions([_means(*each) for each in ranked])
            return said and f"By {scorer}, {said[0].lower()}{said[1:]}"
    return ""


def _overall_covers_all(data: ScoreSet) -> bool:
    """Only a rubric can vouch for that. A table that names none may hold any `overall`."""
    versions = {scorer.rubric for scorer in data.scorers.values() if scorer.rubric}
    stored = {
        judge.rubric: (run, label)
        for run in data.source.runs
        for label, judge in run.judges.items()
    }

    def is_holistic(version: str) -> bool:
        if version in stored:
            run, label = stored[version]
            return run.rubric(label).spec.is_holistic
        name = version.partition("@")[0]
        return name in bundled_rubrics() and load_rubric(name).spec.is_holistic

    return bool(versions) and all(map(is_holistic, versions))


def _means(ranking: Ranking, column: ScoreColumn) -> DimensionMeans:
    ends = sorted(set(column.bounds))
    return DimensionMeans(
        ranking.dimension,
        {each.system: each.mean for each in ranking.standings if each.mean},
        ranking.firsts if ranking.shared or not ranking.reason else (),
        (ends[0], ends[1]) if len(ends) == 2 and column.higher_is_better else None,
    )
