"""The conclusion of `agree`."""

from collections.abc import Sequence

from judgekit.analysis.agree.result import AgreementResult, JudgePair
from judgekit.output.results import EstimateCell
from judgekit.text import count, listing


def conclude(result: AgreementResult) -> str:
    """One sentence, about the first dimension that has an answer."""
    if not result.agreement:
        return _among_judges(result.judge_matrix)
    ranked = (result.single_judges(row.dimension) for row in result.agreement)
    best, *others = next(filter(None, ranked), result.agreement[:1])
    if not best.srocc:
        return f"Agreement cannot be measured for {best.judge}: {best.reason}."
    figure = f"SROCC {EstimateCell(best.srocc, 2).in_words()} on {count(best.n, 'item')}"
    if not best.srocc.above():
        who = "no judge is" if others else f"{best.judge} is not"
        detail = f"the highest is {best.judge}, with {figure}" if others else figure
        return f"On {best.dimension}, {who} shown to agree with people: {detail}."
    best_or_not = "best " if others else ""
    text = f"On {best.dimension}, {best.judge} agrees {best_or_not}with people, {figure}"
    close = [row.judge for row in others if not ((lead := result.lead(best, row)) and lead.above())]
    if others:
        rest = f", but is not clearly ahead of {listing(close)}"
        text += rest if close else ", clearly ahead of every other judge"
    slices = [r for r in result.slices if (r.judge, r.dimension) == (best.judge, best.dimension)]
    if lows := [(row.srocc, list(row.slice.values())) for row in slices if row.srocc]:
        lowest, where = min(lows, key=lambda pair: pair[0].value)
        text += f"; it is weakest on {' / '.join(where)}, at {EstimateCell(lowest, 2).in_words()}"
    return text + "."


def _among_judges(pairs: Sequence[JudgePair]) -> str:
    known = [pair for pair in pairs if pair.srocc]
    if not known:
        return f"{pairs[0].judge_a} and {pairs[0].judge_b} cannot be compared: {pairs[0].reason}."
    known = [pair for pair in known if pair.dimension == known[0].dimension]
    best = max(known, key=lambda pair: pair.srocc.value if pair.srocc else -1)
    return (
        f"On {best.dimension}, {best.judge_a} and {best.judge_b} "
        f"{'agree most, with' if len(known) > 1 else 'have'} SROCC "
        f"{EstimateCell(best.srocc, 2).in_words()}; only ratings can show whether a judge is right."
    )
