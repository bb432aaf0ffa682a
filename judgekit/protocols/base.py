"""What passes between a protocol and whoever makes its calls."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from judgekit.judges.base import Choice, Reply, Request
from judgekit.media.images import CheckedImage, PreparedImage
from judgekit.rubric.boxes import PLAIN, BoxConvention

OutcomeT = TypeVar("OutcomeT")

UNSEEN = "\x00"
"""Stands in a template for a description that the judge did not give. No case filter alters it,
so a question that needs the description holds it, and is not asked."""


@dataclass(frozen=True)
class BlindItem:
    """An item as a judge may see it: no system, no file names."""

    images: Mapping[str, Sequence[CheckedImage]]
    texts: Mapping[str, str]
    image_size: int
    chooses: bool = False
    """Whether the backend answers a `Choice`."""
    boxes: BoxConvention = PLAIN
    close_ups: bool = False

    def views(
        self, role: str, crop: tuple[float, float, float, float] | None = None
    ) -> list[PreparedImage]:
        return [picture.view(self.image_size, crop) for picture in self.images[role]]


@dataclass(frozen=True)
class Ask:
    request: Request | Choice
    verify: Callable[[Reply], object]
    """Raises `Unreadable` for a reply that cannot be used."""
    may_be_cut: bool = False
    """Whether the start of an answer is enough."""
    optional: bool = False
    """Whether the item goes on if the judge will not answer. The reply is then `no_answer`."""
    filler: str | None = None
    """What a rehearsal takes for the reply, where any words would not do."""


def no_answer(reason: str) -> Reply:
    """Stands for the reply to an optional ask. A verified reply never ends this way."""
    return Reply("", stop="invalid", detail=reason)


def is_unanswered(reply: Reply) -> bool:
    return reply.stop == "invalid"


Dialogue = Generator[Sequence[Ask], Sequence[Reply], OutcomeT]
"""Yields rounds of asks, is sent their verified replies, and returns the outcome."""


def together(*dialogues: Dialogue[OutcomeT]) -> Dialogue[list[OutcomeT]]:
    """Dialogues of one round each as a single round, so that a batch job holds them all."""
    rounds = [next(dialogue) for dialogue in dialogues]
    replies = iter((yield [ask for asks in rounds for ask in asks]))
    outcomes = []
    for dialogue, asks in zip(dialogues, rounds, strict=True):
        try:
            dialogue.send([next(replies) for _ in asks])
        except StopIteration as done:
            outcomes.append(done.value)
    return outcomes
