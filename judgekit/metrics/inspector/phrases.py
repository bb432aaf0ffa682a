"""The words that SigLIP 2 compares pictures with. None asks what kind of person is shown.

Their vectors are in phrases.npz, which saves loading the text model. After changing a phrase, run
benchmarks/inspector/phrases.py.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum
from functools import cache
from pathlib import Path

import numpy as np
from scipy import special

from judgekit.metrics.inspector.maps import Map, unit

VECTORS = Path(__file__).with_name("phrases.npz")
_SHARPNESS = 112.0
"""SigLIP 2's own factor from a cosine to a logit."""


class BodyPart(IntEnum):
    BACKGROUND = 0
    HEAD = 1
    SKIN = 2
    UPPER = 3
    LOWER = 4
    ACCESSORY = 5


CLOTHES = (BodyPart.UPPER, BodyPart.LOWER)
_PARTS = {
    BodyPart.BACKGROUND: (
        *("a wall", "a floor", "a plain background"),
        *("sky", "grass", "a street", "furniture"),
    ),
    BodyPart.HEAD: ("a face", "hair"),
    BodyPart.SKIN: ("a bare arm", "a hand", "bare legs", "bare skin of the neck"),
    BodyPart.UPPER: ("a shirt", "a jacket", "a dress", "a sweater"),
    BodyPart.LOWER: ("trousers", "a skirt"),
    BodyPart.ACCESSORY: ("shoes", "a bag"),
}


@dataclass(frozen=True)
class GarmentKind:
    name: str
    """What a critique calls it."""
    phrases: tuple[str, ...]
    region: str
    covers: tuple[BodyPart, ...] = ()
    """Nothing, for an accessory."""


TOP = GarmentKind(
    "top",
    ("a t-shirt", "a blouse", "a sweater", "a camisole top", "a shirt"),
    "torso",
    (BodyPart.UPPER,),
)
JACKET = GarmentKind("jacket", ("a jacket", "a coat"), "torso", (BodyPart.UPPER,))
DRESS = GarmentKind("dress", ("a dress", "a gown"), "whole_body", CLOTHES)
SKIRT = GarmentKind("skirt", ("a skirt",), "legs", (BodyPart.LOWER,))
TROUSERS = GarmentKind("pair of trousers", ("trousers", "jeans"), "legs", (BodyPart.LOWER,))
COLLAGE = GarmentKind("collage", ("a collage of several fashion items",), "whole_body")
_KINDS = (
    *(TOP, JACKET, DRESS, SKIRT, TROUSERS, COLLAGE),
    GarmentKind("outfit", ("a suit", "a jumpsuit"), "whole_body", CLOTHES),
    GarmentKind("pair of shorts", ("shorts",), "legs", (BodyPart.LOWER,)),
    GarmentKind("pair of shoes", ("shoes",), "feet"),
    GarmentKind("bag", ("a bag",), "whole_body"),
    GarmentKind("hat", ("a hat",), "head"),
    GarmentKind("pair of glasses", ("glasses",), "head"),
    GarmentKind("piece of jewellery", ("jewellery",), "whole_body"),
)


@dataclass(frozen=True)
class Trait:
    """Something in which garments of one kind differ, such as their sleeves."""

    name: str
    nouns: Mapping[GarmentKind, str]
    """The kinds that have it, and what fills `{}` in a phrase for each."""
    options: Mapping[str, tuple[str, ...]]
    """What a critique calls each option, and its phrases."""


TRAITS = (
    Trait(
        "sleeves",
        {TOP: "top", DRESS: "dress"},
        {
            "no sleeves": ("a sleeveless {}", "a {} with thin straps"),
            "short sleeves": ("a short-sleeved {}", "a {} with short sleeves"),
            "mid-length sleeves": (
                "a {} with three-quarter sleeves",
                "a {} with elbow-length sleeves",
            ),
            "long sleeves": ("a long-sleeved {}", "a {} with long sleeves"),
        },
    ),
    Trait(
        "neckline",
        {TOP: "top", DRESS: "dress"},
        {
            "a round neck": ("a crew neck {}", "a {} with a round neckline"),
            "a V neck": ("a v-neck {}", "a {} with a v-shaped neckline"),
            "a high neck": ("a turtleneck {}", "a {} with a high mock neck"),
            "a collar": ("a collared {}", "a {} with a polo collar"),
            "straps": ("a {} with spaghetti straps", "a camisole {}"),
            "bare shoulders": ("a strapless {}", "an off-the-shoulder {}"),
            "a halter neck": ("a halter neck {}",),
        },
    ),
    Trait(
        "hem",
        {DRESS: "dress", SKIRT: "skirt"},
        {
            "a short hem": ("a mini {}", "a short {}"),
            "a mid-length hem": ("a knee-length {}", "a midi {}"),
            "a long hem": ("a maxi {}", "a floor-length {}"),
        },
    ),
    Trait(
        "legs",
        {TROUSERS: "trousers"},
        {
            "narrow legs": ("skinny {}", "slim fit {}"),
            "straight legs": ("straight leg {}",),
            "flared legs": ("flared {}", "bell-bottom {}"),
            "wide legs": ("wide leg {}",),
        },
    ),
    Trait(
        "pattern",
        {TOP: "top", DRESS: "dress", SKIRT: "skirt", TROUSERS: "trousers"},
        {
            "plain cloth": ("a plain solid colour {}",),
            "stripes": ("a striped {}",),
            "checks": ("a plaid {}",),
            "dots": ("a polka dot {}",),
            "a printed pattern": ("a floral print {}", "a patterned {}"),
            "a logo or lettering": ("a {} with a logo and lettering",),
        },
    ),
)
_DAMAGED = ("clothing with smudges and glitches", "distorted, smeared, badly edited clothing")
_INTACT = ("clothing", "clean, sharp clothing")


def all_phrases() -> list[str]:
    traits = [
        phrase.format(noun)
        for trait in TRAITS
        for noun in trait.nouns.values()
        for option in trait.options.values()
        for phrase in option
    ]
    groups = [*_PARTS.values(), *(kind.phrases for kind in _KINDS), traits, _DAMAGED, _INTACT]
    return sorted({phrase for group in groups for phrase in group})


def part_chances(embeddings: Map) -> Map:
    """For a map of embeddings, the chance of each `BodyPart` in each cell."""
    phrases = [phrase for group in _PARTS.values() for phrase in group]
    chances = special.softmax(_SHARPNESS * embeddings @ _vectors(phrases).T, axis=-1)
    starts = np.cumsum([0, *map(len, _PARTS.values())])[:-1]
    return np.asarray(np.add.reduceat(chances, starts, axis=-1))


def kind_of(embedding: Map) -> GarmentKind:
    return max(_KINDS, key=lambda kind: float((_vectors(kind.phrases) @ embedding).max()))


def option_chances(embedding: Map, trait: Trait, kind: GarmentKind) -> Map:
    noun = trait.nouns[kind]
    options = [_meaning([each.format(noun) for each in group]) for group in trait.options.values()]
    return np.asarray(special.softmax(_SHARPNESS * np.array(options) @ embedding))


def damage(embedding: Map) -> float:
    """How much nearer a picture is to smeared clothing than to clean clothing, as a logit."""
    return float(_SHARPNESS * embedding @ (_meaning(_DAMAGED) - _meaning(_INTACT)))


def _meaning(phrases: Sequence[str]) -> Map:
    return unit(_vectors(phrases).mean(axis=0))


def _vectors(phrases: Sequence[str]) -> Map:
    return np.array([_stored()[phrase] for phrase in phrases])


@cache
def _stored() -> dict[str, Map]:
    with np.load(VECTORS, allow_pickle=False) as file:
        return dict(zip(file["phrases"].tolist(), file["vectors"].astype(np.float32), strict=True))
