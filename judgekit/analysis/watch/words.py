"""The sentences of `watch`."""

from collections.abc import Iterator, Sequence

from judgekit.analysis.watch.alarms import Watched
from judgekit.analysis.watch.result import Fall, WatchResult, between
from judgekit.output.results import EstimateCell
from judgekit.text import listing

_WORTH_SAYING = 0.05
"""Growth in the share of unscored results."""


def conclude(result: WatchResult) -> str:
    if result.alarm:
        opening = (
            f"Alarm, first raised at step {result.alarm_step}: {_fall(result, result.falls[0])}."
        )
    elif result.reason:
        opening = f"Cannot tell whether {result.reward} is being gamed: {result.reason}."
    elif result.falls:
        opening = (
            f"No alarm, but {_fall(result, result.falls[0])}. The reward has not risen, or fell "
            "too, so this looks like training going wrong and not like a gamed reward."
        )
    else:
        opening = "No alarm: the held-out evidence shows no fall."
        if result.detectable_fall:
            opening += (
                f" A lasting fall of {result.detectable_fall:.2f} SD would be found nine times in "
                "ten."
            )
    return f"{opening} {_best(result)}".strip()


def _fall(result: WatchResult, fall: Fall) -> str:
    size = EstimateCell(-fall.change, fall.digits).in_words()
    if fall.in_sds:
        size += f", or {-fall.in_sds:.2f} SD,"
    text = (
        f"{between(fall.before, fall.after)}, {fall.dimension} by {fall.scorer} worsened by {size}"
    )
    if not fall.reward_change:
        return text.removesuffix(",")
    moved, change = "improved", fall.reward_change
    if change.value < 0:
        moved, change = "worsened", -change
    amount = EstimateCell(change, result.curves[0].digits).in_words()
    return f"{text} while the reward {result.reward} {moved} by {amount}"


def _best(result: WatchResult) -> str:
    if result.best_step is None:
        return ""
    text = f"By {result.best_by}, the best checkpoint is step {result.best_step}"
    if close := result.close_steps:
        others = f"step {close[0]} is" if len(close) == 1 else f"steps {listing(close)} are"
        text += f"; {others} not clearly worse"
    return f"{text}."


def caveats(result: WatchResult, watched: Sequence[Watched], share_at_top: float) -> Iterator[str]:
    reward = result.reward
    if result.saturated:
        last = result.curves[0].checkpoints[-1].step
        yield (
            f"The reward is saturated: at step {last}, {reward} gives {share_at_top:.0%} of the "
            "results its top score. It can hardly rise, and no longer tells good from better."
        )
    for each in watched:
        if each.series.main:
            yield from _about_scorer(result, each)
        if each.fall and not each.looks[-1].fell:
            yield (
                f"The fall in {each.series.dimension} by {each.series.scorer} was last seen at "
                f"step {each.fall.last_seen}, and the latest step does not show it."
            )
    if result.best_step is not None:
        yield (
            f"Choosing a checkpoint by {result.best_by} uses it up as held-out evidence, and its "
            "score there is optimistic. Report that checkpoint on other inputs."
        )


def _about_scorer(result: WatchResult, watched: Watched) -> Iterator[str]:
    series, reward = watched.series, result.reward
    if series.related:
        yield (
            f"{series.scorer} is related to the reward {reward} ({series.relation}), so what fools "
            "one may fool both. It can raise an alarm, but cannot clear the run."
        )
    elif series.relation == "unknown":
        yield (
            f"{series.scorer} cannot be shown to be independent of {reward}, since a lineage is "
            "unknown. Declare it in judgekit.toml."
        )
    elif series.relation == "same vendor":
        yield f"{series.scorer} and {reward} come from the same vendor."
    if watched.obstacle not in (None, result.reason) and not (series.related or watched.fall):
        yield f"Not evidence either way: {watched.obstacle}."
    if watched.lost >= _WORTH_SAYING:
        yield (
            f"The share of results with no score from {series.scorer} grew by "
            f"{100 * watched.lost:.0f} points over the run. They are in no mean, and may be "
            "the worst."
        )
    last = watched.timeline.steps[-1]
    if series.scored and (latest := watched.timeline.steps[series.scored[-1]]) < last:
        yield f"{series.scorer} has no scores after step {latest}, and the run reaches step {last}."
