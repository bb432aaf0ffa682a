"""What `score` prints: the closing table of a run, or the findings of a dry run."""

import shlex
from collections.abc import Mapping

from judgekit.calls.ledger import OverBudget
from judgekit.cli._terminal import show, show_table, tell
from judgekit.errors import JudgekitError
from judgekit.runs import open_run
from judgekit.schema import ANY_DIMENSION
from judgekit.scoring.dry_run import JudgePreview, Preview
from judgekit.scoring.summary import JudgeSummary, Summary, SystemSummary
from judgekit.text import count

SOME_UNSCORED = 3
INTERRUPTED = 130
_READOUTS = {
    "probabilities": "token probabilities",
    "sampled": "the answer as written",
    "mixed": "both",
    "computed": "a formula",
}


def show_summary(summary: Summary) -> int:
    """Returns the exit code."""
    rows = [row for judge in summary.judges for row in judge.systems]
    if any(row.scored for row in rows) or not summary.stopped:
        for judge in summary.judges:
            _show_judge(judge)
        if sum(row.items for row in summary.judges[0].systems) == 1:
            _show_rationales(summary)
        folder = shlex.quote(str(summary.folder))
        show(f"Run folder:     {summary.folder}")
        show(f"Every score:    judgekit export {folder} --to scores.csv")
        if len(summary.judges[0].systems) > 1:
            show(f"Fair ranking:   judgekit rank {folder}")
    for warning in summary.warnings:
        tell(f"Warning: {warning}", "yellow")
    return _ending(summary)


def _ending(summary: Summary) -> int:
    if isinstance(summary.stopped, JudgekitError):
        raise summary.stopped
    if isinstance(summary.stopped, KeyboardInterrupt):
        tell("Interrupted. Finished work is kept; run the same command again to resume.")
        return INTERRUPTED
    if isinstance(summary.stopped, OverBudget):
        tell("Stopped: the next call could pass --max-cost. Raise it to resume.")
    elif not summary.complete:
        tell(
            "Some items have no score. The same command tries them again; "
            "refused and blocked ones only with --retry-refusals."
        )
    return 0 if summary.complete else SOME_UNSCORED


def _show_judge(judge: JudgeSummary) -> None:
    gaps = any(row.unscored for row in judge.systems)
    show_table(
        ["system", "scored", *_titles(judge), *["not scored"] * gaps],
        [
            [
                row.system,
                f"{row.scored}/{row.items}",
                *_means(row, judge),
                *[_counts(row.unscored)] * gaps,
            ]
            for row in judge.systems
        ],
        f"{judge.label}: {judge.rubric}, {judge.protocol}" if judge.rubric else judge.label,
    )
    if judge.readouts:
        show("Means of the scored items, with 95% intervals where there are 5 or more.")
        read = ", ".join(
            f"{_READOUTS.get(name, name)} ({n:,})" for name, n in judge.readouts.items()
        )
        show(f"Scores read from: {read}.")
    if judge.spread:
        show("SD between repeats: " + ", ".join(f"{d} {sd:.2f}" for d, sd in judge.spread.items()))
    for status, reason in judge.reasons.items():
        show(f"Commonest cause of {status}: {reason}")
    if judge.rubric:
        show(_spent(judge))
    show()


def _titles(judge: JudgeSummary) -> list[str]:
    """A rubric's scale is known from its anchors. A metric's direction has to be said."""
    if judge.rubric:
        return list(judge.dimensions)
    return [
        f"{judge.model if name == ANY_DIMENSION else name} {'↑' if scale.higher_is_better else '↓'}"
        for name, scale in judge.dimensions.items()
    ]


def _means(row: SystemSummary, judge: JudgeSummary) -> list[str]:
    cells = []
    for mean in map(row.means.get, judge.dimensions):
        if mean is None:
            cells.append("-")
        else:
            cells.append(
                f"{mean.value:.2f}"
                + ("" if mean.high is None else f" ±{mean.high - mean.value:.2f}")
            )
    return cells


def _spent(judge: JudgeSummary) -> str:
    spend = judge.spend
    if not spend.calls and not spend.held:
        return "No model has been called for this run."
    tokens = f"{spend.input_tokens:,} tokens in and {spend.output_tokens:,} out"
    text = f"{count(spend.calls, 'call')} so far, {tokens}"
    if not judge.billed:
        return f"{text}, with no bill."
    if spend.calls and spend.unpriced_calls == spend.calls:
        text += "; cost unknown"
    else:
        text += f"; cost {_dollars(spend.cost)}"
        if spend.unpriced_calls:
            text += f", and unknown for {count(spend.unpriced_calls, 'call')}"
    if spend.held > 1e-9:
        text += f"; up to {_dollars(spend.held)} more for calls whose cost has not come back"
    return f"{text}."


def _show_rationales(summary: Summary) -> None:
    for record in {record.key: record for record in open_run(summary.folder).records()}.values():
        for name, score in record.scores.items():
            show(f"{record.judge}, {name} {score.score:.2f}: {score.rationale}")
        for defect in record.defects or ():
            show(f"Defect: {defect.tag} ({defect.region}, {defect.severity}). {defect.note}")
        for strength in record.strengths:
            show(f"Strength: {strength}")
        show()


def show_preview(preview: Preview) -> None:
    for prompt, label in {
        judge.first_prompt: judge.label for judge in reversed(preview.judges) if judge.first_prompt
    }.items():
        show(f"First prompt for {label}", "bold")
        show(f"{prompt}\n")
    show_table(
        ["judge", "model", "protocol", "calls", "cache hits", "estimated cost"],
        [
            [j.label, j.model, j.protocol, f"{j.calls:,}", f"{j.cache_hits:,}", estimated_cost(j)]
            for j in preview.judges
        ],
        f"Items: {_counts(preview.items)}. Already judged in {preview.folder}: {preview.done:,}.",
    )
    if any(judge.billed and judge.most_cost for judge in preview.judges):
        show("The lower cost is for the prompts alone; the upper has every reply at its token cap.")
    for judge in preview.judges:
        images = f"images ({_counts(judge.images)})" if judge.images else "images"
        where = f"go to {judge.host}" if judge.host else "stay on this machine"
        show(f"{judge.label}: {images} {where}.")
        for warning in judge.warnings:
            tell(f"{judge.label}: {warning}", "yellow")
    show(f"See that the right images meet: {preview.contact_sheet}")
    show("Dry run: nothing was sent.")


def estimated_cost(judge: JudgePreview) -> str:
    if not judge.billed:
        return "no bill"
    if judge.input_cost is None or judge.most_cost is None:
        return "unknown"
    return f"{_dollars(judge.input_cost)} to {_dollars(judge.most_cost)}"


def _dollars(amount: float) -> str:
    decimals = 2 if amount >= 1 or amount == 0 else 4 if amount >= 0.001 else 6
    return f"${amount:,.{decimals}f}"


def _counts(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{number:,} {name}" for name, number in counts.items())
