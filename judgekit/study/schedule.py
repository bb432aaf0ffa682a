"""Who rates what, and in which order."""

import math
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import combinations

from judgekit.study.design import AnswerOption, Screen
from judgekit.study.stimuli import Size, Stimuli

BLOCK = 5
"""Screens are shuffled among this many inputs at a time. Results of one input are then mixed with
others, and yet a rater who stops early leaves few inputs unfinished."""
REPEAT_GAP = 8
"""The fewest screens between one and its repeat, in a list that is long enough."""


def share_out(
    inputs: Sequence[Stimuli],
    raters: Sequence[str],
    per_input: int,
    rng: random.Random,
    *,
    paired: bool,
) -> dict[str, list[Screen]]:
    """Each input goes whole to the raters who have least to do so far."""
    shares: dict[str, list[list[Screen]]] = {rater: [] for rater in raters}
    load = dict.fromkeys(raters, 0)
    for stimuli in inputs:
        screens = list(_screens(stimuli, rng, paired))
        for rater in sorted(raters, key=lambda name: (load[name], rng.random()))[:per_input]:
            shares[rater].append(screens)
            load[rater] += len(screens)
            # The next rater sees every pair the other way round, so that a side bias cancels.
            screens = list(map(_mirrored, screens))
    return {rater: _shuffled(share, rng) for rater, share in shares.items()}


def with_repeats(screens: list[Screen], share: float, rng: random.Random) -> list[Screen]:
    """Show some screens again later, pairs with their sides swapped."""
    gap = min(REPEAT_GAP, len(screens) // 2)
    early = range(len(screens) - gap)
    placed: list[tuple[float, Screen]] = list(enumerate(screens))
    for at in rng.sample(early, min(len(early), math.ceil(share * len(screens)))):
        later = rng.randrange(at + gap, len(screens)) + 0.5
        placed.append((later, replace(_mirrored(screens[at]), kind="repeat")))
    return [screen for _, screen in sorted(placed, key=lambda each: each[0])]


def with_checks(
    screens: list[Screen],
    number: int,
    options: Sequence[AnswerOption],
    card: Callable[[Size, str], str],
    frames: dict[str, Size],
    rng: random.Random,
) -> list[Screen]:
    """Put one attention check into each of `number` equal stretches."""
    screens, length = list(screens), len(screens)
    # Going round the options means that holding one key cannot pass two checks in a row.
    asked = rng.sample(options, len(options))
    for stretch in reversed(range(number)):
        at = int((stretch + rng.random()) * length / number)
        option, like = asked[stretch % len(asked)], screens[at]
        results = [card(frames[like.input], option.label)] * len(like.results)
        check = replace(like, kind="check", systems=(), results=results, expected=option.value)
        screens.insert(at + 1, check)
    return screens


def _screens(stimuli: Stimuli, rng: random.Random, paired: bool) -> Iterator[Screen]:
    for group in combinations(sorted(stimuli.results), 2 if paired else 1):
        systems = rng.sample(group, len(group))
        results = [stimuli.results[system] for system in systems]
        yield Screen("item", stimuli.input, systems, results, stimuli.given, stimuli.texts)


def _mirrored(screen: Screen) -> Screen:
    return replace(screen, systems=screen.systems[::-1], results=screen.results[::-1])


def _shuffled(inputs: list[list[Screen]], rng: random.Random) -> list[Screen]:
    inputs, screens = rng.sample(inputs, len(inputs)), []
    for start in range(0, len(inputs), BLOCK):
        block = [screen for each in inputs[start : start + BLOCK] for screen in each]
        screens += rng.sample(block, len(block))
    return screens
