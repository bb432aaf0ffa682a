"""Judging every two systems of each input into a comparison folder, and resuming it."""

import logging
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from itertools import count, groupby
from pathlib import Path
from typing import Any

from judgekit.aliases import Progress
from judgekit.calls.cache import DiskReplies
from judgekit.calls.ledger import Ledger, OverBudget, ledger_in
from judgekit.config import cache_folder
from judgekit.datasets.items import RESULT, CheckedItem
from judgekit.datasets.load import DataSource
from judgekit.errors import InputError, Stopped
from judgekit.io.tables import write_table
from judgekit.protocols.registry import PROTOCOLS
from judgekit.rubric import load_rubric
from judgekit.runs import JudgeInfo
from judgekit.runs import comparisons as stored
from judgekit.runs.comparisons import PAIRWISE, ComparisonRun, PairJudgement, PairKey
from judgekit.runs.spend import Spend
from judgekit.runs.writing import PENDING, continued, locked, require_unused
from judgekit.schema import ItemKey
from judgekit.scoring.executors.threads import run_all
from judgekit.scoring.graders.base import Grader, in_turns
from judgekit.scoring.graders.rubric import RubricGrader
from judgekit.scoring.job import Job, Prepared, entry_of, prepare
from judgekit.scoring.referees import ByScores, Decide, ItemPair, Referee, SideBySide
from judgekit.scoring.resume import is_settled
from judgekit.text import require_known

log = logging.getLogger(__name__)
_OPTIONS = (
    *("judge", "rubric", "out", "base_url", "concurrency", "columns", "pairs", "results"),
    *("sample", "seed", "max_cost", "retry_refusals", "config"),
)
"""Those that mean the same as for `score`."""


@dataclass(frozen=True)
class JudgedPairs:
    folder: Path
    """Give it to `compare`."""
    statuses: Mapping[str, int]
    """How many of the planned judgements have each status; `pending` are not made yet."""
    reasons: Mapping[str, str]
    """For each status but `ok`, one cause."""
    spend: Mapping[str, Spend]
    """By judge, over all resumes."""
    stopped: BaseException | None = None
    """What ended the work early."""

    @property
    def complete(self) -> bool:
        return self.statuses.keys() <= {"ok"}


@dataclass(frozen=True)
class _Task:
    """One judge and one pair. Both orders go together, so that a stop leaves none half done."""

    referee: Referee
    pair: ItemPair
    matches: Sequence[PairKey]


def judge_pairs(data: DataSource = ".", **options: Any) -> JudgedPairs:
    """Judge systems head to head into a folder, resuming it if it exists.

    The options are the command's flags: `judge` (one or a list), `rubric`, `systems`, `protocol`,
    `out`, `base_url`, `concurrency`, `columns`, `pairs`, `results`, `sample`, `seed`, `max_cost`,
    `retry_refusals` and `config`.
    """
    judged = run_comparison(data, lambda stage, done, total: None, **options)
    if isinstance(judged.stopped, OverBudget):
        log.warning("The next call could pass max_cost, so judging stopped. Raise it to go on.")
    elif judged.stopped:
        raise judged.stopped
    return judged


def run_comparison(
    data: DataSource,
    progress: Progress,
    *,
    systems: Sequence[str] = (),
    protocol: str | None = None,
    **options: Any,
) -> JudgedPairs:
    """What stopped the work early is in the result, not raised."""
    prepared = _prepare(data, progress, protocol, options)
    referees = {grader.label: _referee(grader, protocol) for grader in prepared.graders}
    items = _chosen(prepared, systems)
    stopped: BaseException | None = None
    if not stored.is_comparison(prepared.folder):
        require_unused(prepared.folder, "comparison")
    with locked(prepared.folder):
        run = _continued(prepared, referees, items)
        planned = [
            PairKey(*pair, label, order)
            for pair in stored.pairs_of(items)
            for label, referee in referees.items()
            for order in stored.orders_of(referee.info)
        ]
        outcomes = {j.match: (j.status, j.reason) for j in run.judgements()}
        tasks = _tasks(planned, outcomes, referees, items, prepared.job.retry_refusals)
        done = count(len(planned) - sum(len(task.matches) for task in tasks))
        progress("Comparing", next(done), len(planned))
        file = run.begin(prepared.factory.rubric)

        def deliver(judgements: list[PairJudgement]) -> None:
            for judgement in judgements:
                file.add(judgement)
                outcomes[judgement.match] = judgement.status, judgement.reason
                progress("Comparing", next(done), len(planned))

        with closing(file), ledger_in(run.folder, prepared.job.max_cost, run.info.judges) as ledger:
            try:
                for turn in in_turns(prepared.graders):
                    labels = {grader.label for grader in turn}
                    if own := [task for task in tasks if task.referee.grader.label in labels]:
                        _work(own, run, ledger, deliver)
            except (Stopped, OverBudget, KeyboardInterrupt) as cause:
                stopped = cause
        write_table(run.table(), run.folder / stored.TABLE_FILE)
    found = [outcomes.get(match, (PENDING, "")) for match in planned]
    reasons = {status: why for (status, why), _ in Counter(found).most_common()[::-1] if why}
    statuses = Counter(status for status, _ in found)
    return JudgedPairs(run.folder, dict(statuses), reasons, dict(ledger.by_judge), stopped)


def _prepare(
    data: DataSource, progress: Progress, protocol: str | None, options: Mapping[str, Any]
) -> Prepared:
    if odd := options.keys() - set(_OPTIONS):
        raise InputError(f"Comparing has no option {min(odd)}. It has {', '.join(_OPTIONS)}.")
    if protocol not in (None, PAIRWISE, *PROTOCOLS):
        raise InputError(f"--protocol is {PAIRWISE}, {' or '.join(PROTOCOLS)}; not {protocol!r}.")
    job = Job(data, protocol=protocol, **options)
    if protocol == PAIRWISE:  # any rubric serves, whichever protocol the judge's preset names
        job = replace(
            job, protocol=load_rubric(job.rubric).spec.protocols[0] if job.rubric else None
        )
    prepared = prepare(job, progress)
    name = f"{PAIRWISE if protocol == PAIRWISE else 'compare'}-{prepared.folder.name}"
    return prepared if job.out else replace(prepared, folder=prepared.folder.with_name(name))


def _referee(grader: Grader, protocol: str | None) -> Referee:
    if isinstance(grader, RubricGrader) and protocol not in PROTOCOLS:
        if protocol or grader.judge.settings.protocol != "checklist":
            return SideBySide(grader)
        log.warning(
            f"{grader.label} is set to the checklist, for models too small to compare images. It "
            "scores each result alone and the higher score wins. To show it both results, add "
            "--protocol pairwise."
        )
    return ByScores(grader)


def _chosen(prepared: Prepared, systems: Sequence[str]) -> dict[ItemKey, CheckedItem]:
    """By input and system, in the order of work."""
    systems = [systems] if isinstance(systems, str) else systems
    require_known("system", systems, sorted({checked.item.system for checked in prepared.items}))
    items = {
        (checked.item.input, checked.item.system): checked
        for checked in prepared.in_work_order()
        if not systems or checked.item.system in systems
    }
    if not any(stored.pairs_of(key for key, checked in items.items() if checked.status == "ok")):
        raise InputError(
            "No input has usable results from two systems, so there is nothing to compare. "
            "Give each system's result for an input the same `input`."
        )
    if any(system == stored.TIE for _, system in items):
        raise InputError(f"A system is called {stored.TIE!r}, as a drawn match is. Rename it.")
    return items


def _continued(
    prepared: Prepared,
    referees: Mapping[str, Referee],
    items: Mapping[ItemKey, CheckedItem],
) -> ComparisonRun:
    """This job's judges and items, with the folder's own. Changed settings are refused."""
    folder = prepared.folder
    info = prepared.info.model_copy(update={"judges": {n: r.info for n, r in referees.items()}})
    entries = {key: entry_of(items[key]) for key in sorted(items)}
    if stored.is_comparison(folder):
        earlier = stored.open_comparison(folder)
        statuses: dict[str, set[str]] = defaultdict(set)
        for judgement in earlier.history():
            statuses[judgement.judge].add(judgement.status)
        info = continued(folder, info.model_copy(update=dict(earlier.info)), info, statuses)
        if info.judges.keys() - referees.keys():
            entries = {k: e.filled_from(earlier.items.get(k, e)) for k, e in entries.items()}
        entries = {**earlier.items, **entries}
        log.warning(f"Resuming {folder}.")
    settings = info.model_dump(exclude={"format", "version"})
    return ComparisonRun(folder, stored.ComparisonInfo(**settings), entries)


def _tasks(
    planned: Sequence[PairKey],
    outcomes: Mapping[PairKey, tuple[str, str]],
    referees: Mapping[str, Referee],
    items: Mapping[ItemKey, CheckedItem],
    retry_refusals: bool,
) -> list[_Task]:
    fresh: list[_Task] = []
    again: list[_Task] = []
    for (input_, a, b, label), own in groupby(planned, key=lambda match: match[:4]):
        referee, pair = referees[label], (items[input_, a], items[input_, b])
        usable = _unusable(pair, referee.info).get("status", "ok")
        recorded = {match: outcomes.get(match, (PENDING,))[0] for match in own}
        if matches := [m for m, s in recorded.items() if not is_settled(s, usable, retry_refusals)]:
            (again if matches[0] in outcomes else fresh).append(_Task(referee, pair, matches))
    # New work first: pairs that fail every time must not keep the rest from being reached.
    return fresh + again


def _unusable(pair: ItemPair, judge: JudgeInfo) -> dict[str, Any]:
    """The status and reason of a pair that must not reach a judge."""
    for checked in pair:
        if checked.status != "ok":
            return {"status": checked.status, "reason": f"{checked.item.system}: {checked.reason}"}
    a, b = pair
    differing = [name for name in judge.texts if a.item.fields[name] != b.item.fields[name]]
    # Side by side, one set of references is shown for both. Alone, each may have its own masks.
    seen = tuple if judge.protocol == PAIRWISE else len
    references = [role for role in judge.images if role != RESULT]
    differing += [role for role in references if seen(a.images[role]) != seen(b.images[role])]
    reason = f"the two systems were not given the same {' and '.join(differing)}"
    return {"status": "bad_input", "reason": reason} if differing else {}


def _work(
    tasks: Sequence[_Task],
    run: ComparisonRun,
    ledger: Ledger,
    deliver: Callable[[list[PairJudgement]], None],
) -> None:
    halt = threading.Event()
    referees = {task.referee.grader.label: task.referee for task in tasks}
    deciders: dict[str, Decide] = {}

    def judge(task: _Task) -> list[PairJudgement]:
        unusable, decide = _unusable(task.pair, task.referee.info), deciders[task.matches[0].judge]
        return [
            PairJudgement(
                **match._asdict(),
                content=run.contents[match],
                **(unusable or decide(task.pair, match.order)),
            )
            for match in task.matches
        ]

    with ExitStack() as stack:
        cache = stack.enter_context(closing(DiskReplies(cache_folder())))
        for label, referee in referees.items():
            stack.callback(referee.grader.close)
            own = [task.pair for task in tasks if task.referee is referee]
            usable = [pair for pair in own if not _unusable(pair, referee.info)]
            deciders[label] = referee.connect(usable, cache, ledger, halt)
        workers = sum(referee.grader.concurrency for referee in referees.values())
        run_all(judge, tasks, deliver, min(len(tasks), workers), halt)
