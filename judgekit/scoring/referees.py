"""The two ways of deciding between two results: seeing both, or scoring each alone."""

import hashlib
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from judgekit.calls.cache import Replies
from judgekit.calls.caller import Caller, Transcript, Unanswered
from judgekit.calls.channels import LiveChannel
from judgekit.calls.ledger import Ledger
from judgekit.datasets.items import RESULT, CheckedItem
from judgekit.protocols import pairwise
from judgekit.protocols.base import BlindItem, Dialogue
from judgekit.protocols.rehearsal import workload_of
from judgekit.runs.comparisons import PAIRWISE, TIE, Order, Preference
from judgekit.runs.records import JudgeInfo, Judgement
from judgekit.scoring.graders.base import Grader
from judgekit.scoring.graders.rubric import RubricGrader

ItemPair = tuple[CheckedItem, CheckedItem]
Decide = Callable[[ItemPair, Order], dict[str, Any]]
"""From two usable items to the fields of a `Judgement` that say how it went."""


@dataclass(frozen=True)
class SideBySide:
    grader: RubricGrader

    @cached_property
    def info(self) -> JudgeInfo:
        info = self.grader.info
        prompt = hashlib.sha256(pairwise.instructions(self.grader.rubric).encode()).hexdigest()
        identity = info.identity | {"pairwise_prompt": prompt[:12]}
        return info.model_copy(update={"protocol": PAIRWISE, "identity": identity})

    def connect(
        self, pairs: Sequence[ItemPair], cache: Replies, ledger: Ledger, halt: threading.Event
    ) -> Decide:
        judge = self.grader.judge
        shown = [_as_one(pair, "ab") for pair in pairs]
        workload = workload_of(shown, self._dialogue, judge.settings.image_size)
        caller = Caller(judge, cache, LiveChannel(judge, workload, ledger, halt))

        def decide(pair: ItemPair, order: Order) -> dict[str, Any]:
            transcript = Transcript()
            try:
                picks = caller.converse(self._dialogue(_as_one(pair, order)), transcript)
            except Unanswered as failure:
                return {"status": failure.status, "reason": str(failure), "calls": transcript.calls}
            sides = {"first": order[0], "second": order[1], "tie": TIE}
            preferences = {
                name: {"winner": sides[pick.values[pairwise.BETTER]], "rationale": pick.evidence}
                for name, pick in picks.items()
            }
            return {"preferences": preferences, "calls": transcript.calls}

        return decide

    def _dialogue(self, both: CheckedItem) -> Dialogue[Any]:
        grader = self.grader
        texts = {name: both.item.fields[name] for name in grader.needs.texts}
        case = BlindItem(both.images, texts, grader.judge.settings.image_size)
        return pairwise.pairwise(grader.rubric, case)


def _as_one(pair: ItemPair, order: Order) -> CheckedItem:
    """The input with both results. Only their order differs between the two calls."""
    a, b = pair
    results = a.images[RESULT] + b.images[RESULT]
    return replace(a, images={**a.images, RESULT: results if order == "ab" else results[::-1]})


@dataclass(frozen=True)
class ByScores:
    """For judges that cannot compare images: the better score wins."""

    grader: Grader

    @property
    def info(self) -> JudgeInfo:
        return self.grader.info

    def connect(
        self, pairs: Sequence[ItemPair], cache: Replies, ledger: Ledger, halt: threading.Event
    ) -> Decide:
        grade = self.grader.connect([item for pair in pairs for item in pair], cache, ledger, halt)
        known: dict[int, Judgement] = {}

        def judgement(checked: CheckedItem) -> Judgement:
            """An item's calls are recorded with the first pair that needs them."""
            if id(checked) in known:
                return known[id(checked)]
            fresh = grade(checked, 0)
            known[id(checked)] = fresh.model_copy(update={"calls": ()})
            return fresh

        def decide(pair: ItemPair, order: Order) -> dict[str, Any]:
            a, b = map(judgement, pair)
            calls = a.calls + b.calls
            if failed := next((one for one in (a, b) if one.status != "ok"), None):
                return {"status": failed.status, "reason": failed.reason, "calls": calls}
            both = [name for name in a.scores if name in b.scores]
            return {"preferences": {n: self._prefer(n, a, b) for n in both}, "calls": calls}

        return decide

    def _prefer(self, dimension: str, a: Judgement, b: Judgement) -> Preference:
        first, second = a.scores[dimension].score, b.scores[dimension].score
        rationale = f"Scored alone: {first:.6g} for system_a, {second:.6g} for system_b."
        if first == second:
            return Preference(winner="tie", rationale=rationale)
        a_wins = (first > second) == self.info.dimensions[dimension].higher_is_better
        return Preference(winner="a" if a_wins else "b", rationale=rationale)


Referee = SideBySide | ByScores
