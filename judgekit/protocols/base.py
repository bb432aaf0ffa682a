"""What passes between a protocol and whoever makes its calls."""

from collections.abc import Callable, Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import TypeVar

from judgekit.judges.base import Choice, Reply, Request
from judgekit.media.images import CheckedImage, PreparedImage

OutcomeT = TypeVar("OutcomeT")


@dataclass(frozen=True)
class BlindItem:
    """An item as a judge may see it: no system, no file names."""

    images: Mapping[str, Sequence[CheckedImage]]
    texts: Mapping[str, str]
    image_size: int
    chooses: bool = False
    """Whether the backend answers a `Choice`."""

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
