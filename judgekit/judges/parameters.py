"""Which sampling parameters each model accepts, and what is sent to it by default.

Each table is read from the top, and the first pattern that matches the name wins. A vendor's
unlisted model is sent as little as possible. A name that is not the vendor's belongs to another
server that speaks its format, and gets the plain parameters.
"""

import re
from dataclasses import dataclass, replace

from judgekit.config import JudgeSettings
from judgekit.errors import InputError
from judgekit.lineage import bare_name

REASONING_ROOM = {
    "none": 0,
    "minimal": 2048,
    "low": 4096,
    "medium": 8192,
    "high": 16384,
    "xhigh": 32768,
    "max": 32768,
}
"""Tokens added to a reply's cap at each effort: reasoning counts against that cap."""
THINKING_TEMPERATURE = 0.6
"""For open models, whose greedy reasoning tends to go round in circles."""
EFFORTS = tuple(REASONING_ROOM)
GPT_EFFORTS = ("none", *EFFORTS[2:])
CLAUDE_EFFORTS = ("low", "medium", "high", "xhigh", "max")
GEMINI_EFFORTS = ("minimal", "low", "medium", "high", "xhigh")


@dataclass(frozen=True)
class Traits:
    efforts: tuple[str, ...] = EFFORTS
    default_effort: str | None = None
    thinks: bool = False
    """Whether it reasons when no effort is sent."""
    temperature: bool = True
    """Whether it takes a temperature while it is not reasoning."""
    hosted: bool = True
    """A vendor's own model. Those refuse a temperature while reasoning, and schema bounds."""
    marks_cache: bool = False
    """Whether the end of the cached prefix is marked in the request."""
    thinking: str = "adaptive"
    """Anthropic's name for reasoning switched on."""
    no_thinking: str | None = None
    """Anthropic's name for reasoning switched off."""


PLAIN = Traits(hosted=False)

OPENAI = {
    r"(ft:)?(chat)?gpt-4": Traits(efforts=()),
    r"gpt-5\.[1-5](-mini|-nano)?(-\d{4}-.*)?$": Traits(GPT_EFFORTS, "none"),
    r"gpt-(5\.6-|6\.1-terra|6-sol|6-luna)": Traits(GPT_EFFORTS, "none", marks_cache=True),
    r"gpt-6-astra": Traits(EFFORTS[2:], thinks=True, marks_cache=True),
    r"gpt-6\.1-sol": Traits(EFFORTS[1:], thinks=True, marks_cache=True),
    r"gpt-([6-9]|\d\d)": Traits(thinks=True, marks_cache=True),
    r"(ft:)?(gpt-\d|o\d)": Traits(thinks=True),
}

_CLAUDE_4 = Traits(("none", *CLAUDE_EFFORTS), marks_cache=True)
_CLAUDE_5 = replace(_CLAUDE_4, thinks=True, temperature=False)
ANTHROPIC = {
    r"claude-(3|\w+-4-[015]\b)": replace(_CLAUDE_4, efforts=EFFORTS, thinking="enabled"),
    r"claude-\w+-4-6\b": _CLAUDE_4,
    r"claude-\w+-4-[78]\b": replace(_CLAUDE_4, temperature=False),
    r"claude-(haiku-5-5|sonnet-5)$": replace(_CLAUDE_5, no_thinking="disabled"),
    r"claude-sonnet-5-5$": replace(_CLAUDE_5, no_thinking="between_tools"),
    r"claude-": replace(_CLAUDE_5, efforts=CLAUDE_EFFORTS),
}

GEMINI = {
    r"gemini-(4-neon|3\.7-flash(?!-lite))": Traits(
        GEMINI_EFFORTS[1:], thinks=True, temperature=False
    ),
    r"gemini-": Traits(GEMINI_EFFORTS, thinks=True, temperature=False),
}

MAKERS = {"openai": OPENAI, "anthropic": ANTHROPIC, "google": GEMINI}

OPEN_MODELS = {
    r".*(thinking|qvq)": Traits(thinks=True, hosted=False),
    r"qwen3\.8": Traits(("none", "low", "medium", "xhigh"), hosted=False),
}
"""For `hf` and `vllm`, where judgekit switches thinking off unless it is asked for."""
THINK_UNASKED = (
    r".*(thinking|reasoning)|qvq|qwen(3\.[5-9]|[4-9])(?!.*instruct)|qwen3-vl(:|$)(?!.*instruct)|"
    r"glm-(4\.[1-9]|[5-9])|kimi-k(2\.[5-9]|[3-9])|gemma-?4"
)
"""Open models that may think where it is not switched off. Ollama's plain `qwen3-vl` is one."""


@dataclass(frozen=True)
class Sampling:
    """What is sent for one judge. None leaves a parameter out."""

    effort: str | None
    temperature: float | None
    reasoning_room: int
    marks_cache: bool = False
    room_is_guessed: bool = False
    """Whether only the model's name says that it reasons."""


def traits_of(model: str, table: dict[str, Traits]) -> Traits:
    name = bare_name(model)
    return next((traits for pattern, traits in table.items() if re.match(pattern, name)), PLAIN)


def maker_of(model: str) -> str | None:
    """The vendor whose own hosted model this is."""
    return next((maker for maker, table in MAKERS.items() if traits_of(model, table).hosted), None)


def gateway_sampling(model: str, settings: JudgeSettings) -> Sampling:
    """For a server that may serve anything.

    A vendor's parameters are sent only if `underlying_model` names the model. Otherwise a name
    that suggests reasoning only raises the token cap.
    """
    maker = maker_of(model)
    traits = traits_of(model, MAKERS[maker]) if maker else PLAIN
    if maker and settings.underlying_model:
        return choose_sampling(model, settings, replace(traits, marks_cache=False))
    sampling = choose_sampling(model, settings, PLAIN)
    # A default effort is what would have switched reasoning off, and it is not sent here.
    thinks = traits.thinks or traits.default_effort or re.match(THINK_UNASKED, bare_name(model))
    if not thinks or sampling.effort or settings.max_tokens:
        return sampling
    return replace(sampling, reasoning_room=REASONING_ROOM["medium"], room_is_guessed=True)


def open_sampling(model: str, settings: JudgeSettings) -> Sampling:
    """Thinking is off unless an effort is set, or the model cannot do without."""
    sampling = choose_sampling(model, settings, traits_of(model, OPEN_MODELS))
    if sampling.reasoning_room and settings.temperature is None:
        return replace(sampling, temperature=THINKING_TEMPERATURE)
    return sampling


def choose_sampling(model: str, settings: JudgeSettings, traits: Traits) -> Sampling:
    """A setting that the model would refuse or ignore is an error, before anything is spent."""
    effort = settings.reasoning_effort or traits.default_effort
    if effort == "none" and not traits.efforts:
        effort = None
    if effort is not None and effort not in traits.efforts:
        fix = f"Use one of: {', '.join(traits.efforts)}" if traits.efforts else "Remove it"
        raise InputError(f"{model} does not take reasoning_effort {effort!r}. {fix}.")
    room = REASONING_ROOM[effort or ("medium" if traits.thinks else "none")]
    if traits.temperature and not (room and traits.hosted):
        return Sampling(effort, settings.temperature or 0.0, room, traits.marks_cache)
    if settings.temperature is not None:
        when = " while it reasons" if traits.temperature else ""
        raise InputError(
            f"{model} refuses or ignores `temperature`{when}. Remove it from the judge's "
            "settings; `--repeats` shows how much the scores vary."
        )
    return Sampling(effort, None, room, traits.marks_cache)
