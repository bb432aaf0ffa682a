"""A critique as a user's turn and a model's answer, in the shape that each trainer reads."""

import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

from judgekit.analysis.critique.folders import ExportRow, Files
from judgekit.rubric.spec import Spec
from judgekit.runs.records import ItemEntry
from judgekit.text import numbered

_PLACEHOLDER = "<image>"
_SPECIAL = re.compile(r"<(/?(?:image|img|video|audio|bbox|ref-object)|\|[^<>|]*\|)>")
"""What a trainer or a tokenizer would take for an image, or for the end of a turn."""
_SHAREGPT = {
    "formatting": "sharegpt",
    "columns": {"messages": "messages", "images": "images"},
    "tags": {
        "role_tag": "role",
        "content_tag": "content",
        "user_tag": "user",
        "assistant_tag": "assistant",
    },
}


@dataclass(frozen=True)
class Conversation:
    question: tuple[str | None, ...]
    """Its texts in order, with None where an image stands."""
    answer: str
    images: list[str]

    def in_parts(self) -> list[ExportRow]:
        """The two turns, with content as a list of texts and images."""
        asked = [{"type": "image"} if text is None else _text(text) for text in self.question]
        return [
            {"role": "user", "content": asked},
            {"role": "assistant", "content": [_text(self.answer)]},
        ]

    def in_strings(self) -> list[ExportRow]:
        """The two turns, with content as one string."""
        asked = "\n".join(_PLACEHOLDER if text is None else text for text in self.question)
        return [{"role": "user", "content": asked}, {"role": "assistant", "content": self.answer}]


def conversation_of(spec: Spec, item: ItemEntry, files: Files, critique: str) -> Conversation:
    """As a judge is asked: no system, and no file name."""
    question = (text and _harmless(text) for text in _question(spec, item, files))
    images = [name for names in files.values() for name in names]
    return Conversation(tuple(question), _harmless(critique), images)


def _for_chat(conversation: Conversation) -> ExportRow:
    return {"messages": conversation.in_parts(), "file_names": conversation.images}


def _for_trl(conversation: Conversation) -> ExportRow:
    # Given `messages`, TRL would also train a vision model to write the question.
    question, answer = conversation.in_parts()
    return {"prompt": [question], "completion": [answer], "file_names": conversation.images}


def _flat(conversation: Conversation) -> ExportRow:
    return {"messages": conversation.in_strings(), "images": conversation.images}


SHAPES: Mapping[str, Callable[[Conversation], ExportRow]] = {
    "chat": _for_chat,
    "trl": _for_trl,
    "swift": _flat,
    "llama-factory": _flat,
}


def llama_factory_index(files: Mapping[str, str]) -> ExportRow:
    """`dataset_info.json`, from each split's file."""
    return {
        "critiques" if split == "train" else f"critiques_{split}": {"file_name": name, **_SHAREGPT}
        for split, name in files.items()
    }


def _question(spec: Spec, item: ItemEntry, files: Files) -> Iterator[str | None]:
    yield from (f"{name.capitalize()}: {item.fields[name]}" for name in spec.texts)
    for role, names in files.items():
        for label, _ in numbered(role.capitalize(), names):
            yield from (f"{label}:", None)
    questions = (f"- {name}: {each.question}" for name, each in spec.dimensions.items())
    task = (
        "Critique the result: what is wrong, where and how severely, and what is right. "
        f"Then score it from {spec.scale.min} to {spec.scale.max}."
    )
    yield "\n".join([task, *questions])


def _harmless(text: str) -> str:
    return _SPECIAL.sub(r"< \1 >", text)


def _text(text: str) -> ExportRow:
    return {"type": "text", "text": text}
