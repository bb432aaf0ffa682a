"""Turning a model's logits into the weight of each option of a question."""

import torch

from judgekit.judges.base import Choice, ItemFailed, Reply, Usage
from judgekit.judges.hf.prefixes import Reader

OVERFLOW = 'the model overflowed; set options.dtype = "float32" for this judge'


def weigh_options(reader: Reader, choice: Choice) -> Reply:
    """Each option's probability as the first word of the answer, for every question."""
    prompt = reader.open(choice.parts)
    endings = [reader.ending(prompt, question) for question in choice.questions]
    logits = reader.branch(prompt.state, endings)
    if logits.isnan().any() or logits.isposinf().any():
        raise ItemFailed(OVERFLOW)
    chances = logits.softmax(-1)
    weights = [chances[:, first_tokens(reader, option)].sum(-1) for option in choice.options]
    return Reply(
        "",
        served_model=reader.served_model,
        usage=Usage(input=prompt.state.length + sum(map(len, endings)), output=len(endings)),
        options=tuple(map(tuple, torch.stack(weights, dim=1).tolist())),
    )


def first_tokens(reader: Reader, option: str) -> list[int]:
    spellings = [space + word for word in (option, option.capitalize()) for space in ("", " ")]
    firsts = {reader.tokenizer.encode(word, add_special_tokens=False)[0] for word in spellings}
    return [token for token in sorted(firsts) if reader.tokenizer.decode(token).strip()]
