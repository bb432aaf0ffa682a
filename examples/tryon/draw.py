"""Draws the example data, the same every time: `python examples/tryon/draw.py [FOLDER]`."""

import csv
import sys
from dataclasses import replace
from pathlib import Path

import prints
from figures import Garment, Person, portrait, product_shot
from PIL import ImageFilter

PEOPLE = [
    Person("#c68a5e", "short", "#2b1c17", 74, 57, 64, ("down", "wave"), beard=True),
    Person("#7d4b32", "curls", "#231616", 63, 47, 69, ("hip", "down")),
    Person("#f3c9ab", "long", "#b4552b", 67, 54, 72, ("down", "down"), glasses=True),
    Person("#e9bd94", "bob", "#20202c", 61, 44, 62, ("hip", "hip")),
    Person("#f0c4a4", "short", "#c9a15a", 72, 56, 62, ("hip", "down"), glasses=True),
    Person("#a86f48", "long", "#1f1618", 65, 52, 71, ("down", "wave")),
    Person("#d9a273", "curls", "#4a2c1c", 69, 58, 75, ("down", "hip"), glasses=True),
    Person("#6b4029", "short", "#1a1314", 75, 55, 63, ("down", "down"), beard=True),
    Person("#f2cdb2", "bob", "#8a8a92", 64, 53, 70, ("hip", "down")),
    Person("#dcae80", "long", "#3a2418", 60, 45, 64, ("wave", "down")),
]
JEANS, CHINOS = Garment("trousers", "#3f5f8a"), Garment("trousers", "#b59a73")
SLACKS = Garment("trousers", "#41414d")
# Name, category, wall, what the person wears, the garment to try on, and a wrong one.
INPUTS = [
    (
        "surf_tee", "upper_body", "#f4d9b8", [CHINOS, Garment("tee", "#c9c9cf")],
        Garment("tee", "#12727c", prints.sunset), Garment("sweater", "#f7f1e5", prints.stripes),
    ),
    (
        "daisy_dress", "dresses", "#cfe3d8", [JEANS, Garment("tee", "#f5f1ea")],
        Garment("dress", "#d8433f", prints.daisies), Garment("dress", "#4c86c6", prints.plaid),
    ),
    (
        "plaid_shirt", "upper_body", "#d5dcef", [JEANS, Garment("tee", "#e8c9cf")],
        Garment("shirt", "#2f9163", prints.plaid), Garment("tee", "#f0a92e", prints.dots),
    ),
    (
        "dotted_skirt", "lower_body", "#f3d3d3", [SLACKS, Garment("tucked", "#f4b942")],
        Garment("skirt", "#27407a", prints.dots), Garment("skirt", "#3f9468", prints.daisies),
    ),
    (
        "striped_sweater", "upper_body", "#d9e8ee", [SLACKS, Garment("tee", "#7fae8b")],
        Garment("sweater", "#f7f1e5", prints.stripes), Garment("shirt", "#c2453d", prints.plaid),
    ),
    (
        "dotted_dress", "dresses", "#f5e6c8", [CHINOS, Garment("tee", "#d9788a")],
        Garment("dress", "#6b4a9c", prints.dots), Garment("dress", "#e08a2e", prints.daisies),
    ),
    (
        "plaid_skirt", "lower_body", "#e3dcf0", [JEANS, Garment("tucked", "#f5f1ea")],
        Garment("skirt", "#c2453d", prints.plaid), Garment("skirt", "#e9c46a", prints.stripes),
    ),
    (
        "dotted_shirt", "upper_body", "#f0e2cf", [CHINOS, Garment("tee", "#b9d3c2")],
        Garment("shirt", "#2d5fa3", prints.dots), Garment("sweater", "#c2453d", prints.plaid),
    ),
    (
        "daisy_tee", "upper_body", "#dbe7d0", [SLACKS, Garment("tee", "#d8b4d0")],
        Garment("tee", "#3b4a8c", prints.daisies), Garment("shirt", "#e9c46a", prints.stripes),
    ),
    (
        "striped_dress", "dresses", "#f4dcd8", [JEANS, Garment("tee", "#8fb8c9")],
        Garment("dress", "#f2c14e", prints.stripes), Garment("dress", "#2f9163", prints.dots),
    ),
]  # fmt: skip


def dressed(clothes, garment):
    below, above = clothes
    return {"dress": [garment], "skirt": [garment, above]}.get(garment.cut, [below, garment])


def results(person, stranger, wall, clothes, garment, wrong):
    """One sound result, and four that each have one fault."""
    sound = portrait(person, dressed(clothes, garment), wall)
    return {
        "sound": sound,
        "wrong_garment": portrait(person, dressed(clothes, wrong), wall),
        "lost_print": portrait(person, dressed(clothes, replace(garment, pattern=None)), wall),
        "changed_person": portrait(stranger, dressed(clothes, garment), wall),
        "blurred": sound.filter(ImageFilter.GaussianBlur(6)),
    }


def main(folder):
    def save(image, path):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        image.save(folder / path, quality=90, subsampling=0, optimize=True)
        return path

    rows = [("input", "system", "category", "person", "garment", "result")]
    for n, (name, category, wall, clothes, garment, wrong) in enumerate(INPUTS):
        person = PEOPLE[n]
        stranger = replace(PEOPLE[(2, 3, 1, 1, 0, 4, 2, 4, 5, 1)[n]], arms=person.arms)
        given = (
            save(portrait(person, clothes, wall), f"person/{name}.jpg"),
            save(product_shot(garment), f"garment/{name}.jpg"),
        )
        for system, image in results(person, stranger, wall, clothes, garment, wrong).items():
            rows.append(
                (name, system, category, *given, save(image, f"results/{system}/{name}.jpg"))
            )
    with (folder / "manifest.csv").open("w", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(rows)


if __name__ == "__main__":
    main(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent)
