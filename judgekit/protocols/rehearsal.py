"""Walking through a protocol without a judge, to learn which requests it would make."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress

from judgekit.datasets.items import CheckedItem
from judgekit.judges.base import Choice, Reply, Request, Workload, images_in, texts_in
from judgekit.protocols.base import Ask, Dialogue
from judgekit.rubric.replies import Unreadable

_CHARACTERS_PER_TOKEN = 2  # generous, so that it also holds for other scripts


def rehearse(
    dialogue: Dialogue[object], known: Callable[[Ask], Reply | None] = lambda ask: None
) -> Iterator[tuple[Ask, bool]]:
    """Each ask, and whether its reply is known.

    Later rounds depend on earlier replies, so a filler stands in for an unknown one. Only the
    requests leave this function, never the outcome.
    """
    with suppress(StopIteration, Unreadable):  # a filler is no answer to a last round
        asks = next(dialogue)
        while True:
            replies = [known(ask) for ask in asks]
            yield from ((ask, reply is not None) for ask, reply in zip(asks, replies, strict=True))
            asks = dialogue.send([r or _filler(ask) for ask, r in zip(asks, replies, strict=True)])


def _filler(ask: Ask) -> Reply:
    """As long as a real description, and different for each image, as real ones are."""
    if ask.filler is not None:
        return Reply(ask.filler)
    request = ask.request
    length = request.answer_tokens if isinstance(request, Request) else 0
    keys = [image.key[:8] for image in images_in(request.parts)]
    return Reply(" ".join([*keys, *["word"] * length]))


def workload_of(
    items: Sequence[CheckedItem],
    dialogue: Callable[[CheckedItem], Dialogue[object]],
    image_size: int,
) -> Workload:
    """From the item with the most images and the one with the most text."""
    usable = [checked for checked in items if checked.status == "ok"]
    if not usable:
        return Workload(0, 0, 0)
    extremes = (
        max(usable, key=lambda checked: sum(map(len, checked.images.values()))),
        max(usable, key=lambda checked: sum(map(len, checked.item.fields.values()))),
    )
    requests = [ask.request for checked in extremes for ask, _ in rehearse(dialogue(checked))]
    by_size = {
        image.size: image
        for checked in usable
        for images in checked.images.values()
        for image in images
    }
    sizes = [image.view(image_size).size for image in by_size.values()]
    # A rubric's examples are among these.
    sizes += [image.size for request in requests for image in images_in(request.parts)]
    return Workload(
        images=max(len(images_in(request.parts)) for request in requests),
        image_pixels=max(width * height for width, height in sizes),
        text_tokens=max(map(_text_tokens, requests)),
    )


def _text_tokens(request: Request | Choice) -> int:
    characters = sum(map(len, texts_in(request.parts)))
    if isinstance(request, Choice):
        return (characters + max(map(len, request.questions))) // _CHARACTERS_PER_TOKEN
    characters += len(request.instructions)
    return characters // _CHARACTERS_PER_TOKEN + request.answer_tokens
