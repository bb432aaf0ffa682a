"""People and their clothes."""

import math
from collections.abc import Callable
from dataclasses import dataclass

from brush import (
    SCALE,
    SIZE,
    Canvas,
    blob,
    line,
    mirrored,
    mix,
    oval,
    polygon,
    soft,
    stroke,
    tube,
    union,
    within,
    without,
)
from PIL import Image

# Elbow, wrist and finger tips of the arm on the right of the picture.
ARMS = {
    "down": ((88, 312), (97, 402), (96, 440)),
    "hip": ((122, 296), (76, 362), (46, 380)),
    "wave": ((118, 288), (150, 212), (158, 172)),
    "flat": ((112, 300), (138, 392), (140, 430)),
}
# What lies behind the head, and what falls over the forehead.
HAIR = {
    "long": (
        mirrored([(0, 44), (36, 56), (51, 100), (56, 160), (64, 215), (40, 240), (0, 230)]),
        [(-43, 122), (-42, 72), (0, 47), (42, 72), (43, 122), (30, 92),
         (9, 70), (9, 70), (-24, 92)],
    ),
    "bob": (
        mirrored([(0, 44), (38, 56), (52, 100), (54, 146), (38, 164), (0, 160)]),
        mirrored([(0, 46), (38, 62), (44, 124), (35, 94), (35, 94), (0, 89)]),
    ),
    "curls": (
        [
            ((63 + n % 2 * 4) * math.cos(n * math.tau / 40),
             88 + (60 + n % 2 * 4) * math.sin(n * math.tau / 40))
            for n in range(40)
        ],
        mirrored([(0, 48), (38, 62), (41, 104), (31, 84), (17, 73), (0, 71)]),
    ),
    "short": (
        mirrored([(0, 52), (34, 62), (41, 100), (0, 110)]),
        [(-38, 110), (-42, 76), (-26, 50), (10, 43), (36, 58), (41, 82), (38, 110),
         (31, 82), (31, 82), (2, 78), (-28, 76), (-28, 76)],
    ),
}  # fmt: skip


@dataclass(frozen=True)
class Garment:
    cut: str
    """`tee`, `tucked` (a tee), `shirt`, `sweater`, `dress`, `skirt` or `trousers`."""
    colour: str
    pattern: Callable | None = None


@dataclass(frozen=True)
class Person:
    skin: str
    hair: str
    hair_colour: str
    shoulder: int = 64
    waist: int = 47
    hip: int = 66
    arms: tuple[str, str] = ("down", "down")
    beard: bool = False
    glasses: bool = False

    def arm(self, side, ease=0):
        """Shoulder to wrist, as (x, y, radius)."""
        (ex, ey), (wx, wy), _ = ARMS[self.arms[side > 0]]
        out, bulk = self.shoulder - 64, self.waist / 47
        sx = self.shoulder - 7
        joints = (
            (sx - 1, 210, 16.5),
            ((sx + ex + out) / 2 + 2, (207 + ey) / 2, 16),
            (ex + out, ey, 13),
            ((ex + wx) / 2 + out, (ey + wy) / 2, 12),
            (wx + out, wy, 8),
        )
        return [(side * x, y, r * bulk + ease) for x, y, r in joints]

    def torso(self, hem, ease):
        s, w, h = self.shoulder, self.waist + ease, self.hip + ease
        edge = w + (h - w) * min(1, (hem - 325) / 85)
        side = [(s - 6, 190), (s - 2, 225), ((s + w) / 2 + 1, 265), (w, 322)]
        return blob(mirrored([(0, 170), (21, 174), *side, (edge, hem), (edge, hem), (0, hem + 7)]))

    def leg(self, side, ease=0):
        h = self.hip / 2
        joints = ((h - 1, 412, h), (h + 1, 480, h - 3), (h - 2, 580, 20), (h, 680, 19))
        return stroke([(side * x, y, r + ease) for x, y, r in joints])


def portrait(person, clothes, wall):
    canvas = _studio(wall)
    skin = {"paint": person.skin, "shade": mix(person.skin, "#4a1010", 0.75)}
    canvas.solid(blob(HAIR[person.hair][0]), mix(person.hair_colour, "#000000", 0.15))
    neck = stroke([(0, 140, 16), (0, 165, 15.5), (0, 190, 22)])
    canvas.solid(union(person.torso(400, -2), neck, person.leg(-1), person.leg(1)), **skin)
    canvas.tint(within(neck, soft(oval(1, 146, 24, 21), 3)), skin["shade"], 0.4)
    for garment in clothes:
        _body(canvas, person, garment)
    for side in (-1, 1):
        limb = union(tube(person.arm(side), 0.15, 1), _hand(person, side))
        canvas.solid(without(limb, _inside(person, side)), **skin, depth=6, shadow=0.12)
    _sleeves(canvas, person, clothes[-1])
    _head(canvas, person, skin)
    return canvas.finished()


def product_shot(garment):
    canvas, form = Canvas("#fbfaf8"), Person("", "", "", 68, 52, 64, ("flat", "flat"))
    if garment.cut != "skirt":
        lining = blob(mirrored([(0, 179), (23, 174), (23, 174), (40, 200), (0, 230)]))
        canvas.solid(lining, mix(garment.colour, "#000000", 0.35), shadow=0)
    _body(canvas, form, garment)
    _sleeves(canvas, form, garment)
    middle, reach = {"dress": (368, 170), "skirt": (450, 135)}.get(garment.cut, (295, 172))
    box = (240 - reach, middle - reach * 4 / 3, 240 + reach, middle + reach * 4 / 3)
    canvas.image = canvas.image.crop([round(SCALE * edge) for edge in box])
    return canvas.finished()


def _studio(wall):
    canvas = Canvas(wall)
    canvas.tint(Image.linear_gradient("L").resize(SIZE), mix(wall, "#50405a", 0.3), 0.5)
    arch = stroke([(0, 205, 178), (0, 700, 178)])
    canvas.tint(arch, "#fffaf0", 0.42)
    canvas.tint(soft(stroke([(26, 130, 45), (30, 260, 80), (30, 660, 66)]), 16), "#40304a", 0.16)
    return canvas


def _cloth(garment):
    cloth = Image.new("RGB", SIZE, garment.colour)
    if garment.pattern:
        garment.pattern(cloth)
    return cloth


def _folds(canvas, mask, folds, strength=0.22):
    creases = union(*(stroke(fold) for fold in folds))
    canvas.tint(within(mask, soft(creases, 2)), "#1c1024", strength)
    canvas.tint(within(mask, soft(creases, 2.5, -6, 0)), "#ffffff", strength / 2)


def _body(canvas, person, garment):
    if garment.cut == "trousers":
        _trousers(canvas, person, garment)
    elif garment.cut == "skirt":
        _skirt(canvas, person, garment)
    else:
        _top(canvas, person, garment)


def _trousers(canvas, person, garment):
    seat = without(person.torso(425, 0), polygon(mirrored([(200, 0), (200, 320)])))
    mask = union(seat, person.leg(-1, 2), person.leg(1, 2))
    canvas.solid(mask, garment.colour)
    seams = union(line([(0, 360), (0, 470)], 0.8), line([(9, 360), (9, 425), (0, 440)], 0.5))
    canvas.tint(seams, "#10101c", 0.4)
    folds = [
        [(s * 8, y, 1), (s * 28, y + 5, 2), (s * 50, y - 3, 0.5)]
        for s in (-1, 1)
        for y in (455, 575, 592)
    ]
    _folds(canvas, mask, folds, 0.15)


def _skirt(canvas, person, garment):
    w, h = person.waist + 3, person.hip + 6
    flare = h + 38
    hem = [
        (flare * (1 - n / 5), 562 + 14 * math.sin(n * math.pi / 10) + n % 2 * 6) for n in range(11)
    ]
    side = [(w, 332), (w, 332), (h, 400), (flare, 562)]
    mask = blob([*side, *hem, *[(-x, y) for x, y in reversed(side)]])
    canvas.solid(mask, _cloth(garment), depth=13)
    pleats = [
        [(w * t, 350, 0.5), (h * t, 430, 2), (flare * t, 580, 5)] for t in (-0.8, -0.4, 0, 0.4, 0.8)
    ]
    _folds(canvas, mask, pleats, 0.26)
    band = blob(mirrored([(0, 328), (w, 325), (w, 325), (w + 3, 341), (w + 3, 341), (0, 344)]))
    canvas.solid(band, mix(garment.colour, "#1c1024", 0.25), depth=4)


def _top(canvas, person, garment):
    dress, w = garment.cut == "dress", person.waist
    tucked = dress or garment.cut == "tucked"
    opening = oval(0, 168, 29, 46) if dress else oval(0, 168, 22, 27)
    if garment.cut == "shirt":
        opening = polygon([(-22, 160), (22, 160), (17, 182), (0, 208), (-17, 182)])
    mask = without(person.torso(*((328, 2) if tucked else (398, 6))), opening)
    canvas.solid(mask, _cloth(garment), depth=12)
    folds = [
        [(s * (w + 2), y, 2), (s * (w - 14), y + 17, 1.6), (s * (w - 30), y + 26, 0.3)]
        for s, y in ((-1, 275), (1, 290), (-1, 345), (1, 358))
    ]
    _folds(canvas, mask, folds, 0.16)
    trim = mix(garment.colour, "#1c1024", 0.22)
    if garment.cut == "shirt":
        canvas.solid(polygon(mirrored([(5, 205), (5, 405)])), trim, depth=2)
        canvas.tint(union(*(oval(0, y, 2.6) for y in range(222, 400, 33))), "#fff6e6")
        for s in (-1, 1):
            collar = polygon([(s * 18, 166), (s * 33, 181), (s * 25, 217), (0, 206), (s * 15, 184)])
            canvas.solid(collar, trim, depth=3, shadow=0.4)
    else:
        canvas.tint(within(mask, oval(0, 168, 33, 50) if dress else oval(0, 168, 28, 33)), trim)
    if dress:
        _skirt(canvas, person, garment)


def _sleeves(canvas, person, garment):
    if garment.cut == "skirt":
        return
    length = {"shirt": 0.97, "sweater": 0.97, "dress": 0.27}.get(garment.cut, 0.33)
    for side in (-1, 1):
        arm = person.arm(side, ease=4)
        cap = oval(arm[0][0], arm[0][1] + 1, arm[0][2] - 0.5)
        mask = without(union(cap, tube(arm, 0, length)), _inside(person, side))
        canvas.solid(mask, _cloth(garment), depth=7, shadow=0.14)
        cuff = tube(arm, length - 0.055, length)
        canvas.tint(within(mask, cuff), mix(garment.colour, "#1c1024", 0.22))


def _inside(person, side):
    """The chest, up to the seam where a sleeve is set in."""
    s = person.shoulder
    seam = [
        (0, 150),
        (s - 8, 150),
        (s - 9, 190),
        (s - 12, 222),
        (s - 8, 252),
        (s - 10, 275),
        (0, 275),
    ]
    return polygon([(side * x, y) for x, y in seam])


def _hand(person, side):
    x, y, r = person.arm(side)[-1]
    _, (wx, wy), (tx, ty) = ARMS[person.arms[side > 0]]
    dx, dy = side * (tx - wx), ty - wy

    def point(along, across, radius):
        return x + dx * along + side * dy * across, y + dy * along - side * dx * across, radius

    spread = 1.7 if person.arms[side > 0] == "wave" else 1
    fingers = [
        stroke([point(0.45, across, 3.4), point(reach, across * spread, 2.5)])
        for across, reach in ((-0.19, 0.98), (-0.06, 1.06), (0.07, 1.02), (0.19, 0.88))
    ]
    thumb = stroke([point(0.15, -0.1, 4.5), point(0.62, -0.36 * spread**0.6, 2.7)])
    return union(stroke([point(-0.1, 0, r), point(0.4, 0, 10.5)]), thumb, *fingers)


def _head(canvas, person, skin):
    dark, jaw = mix(person.hair_colour, "#140a0a", 0.55), 30 if person.beard else 27
    if person.hair in ("short", "curls"):
        canvas.solid(union(oval(-37, 114, 6, 10), oval(37, 114, 6, 10)), **skin, depth=3)
    face = blob(mirrored([(0, 58), (29, 70), (37, 104), (jaw + 3, 135), (15, 154), (0, 158)]))
    canvas.solid(face, **skin, depth=6, shadow=0.1)
    canvas.tint(soft(union(oval(-21, 126, 8, 5), oval(21, 126, 8, 5)), 4), "#e2574c", 0.3)
    if person.beard:
        edge = [
            (0, 131),
            (13, 132),
            (27, 128),
            (37, 110),
            (37, 110),
            (33, 141),
            (17, 160),
            (0, 164),
        ]
        canvas.solid(
            without(blob(mirrored(edge)), oval(0, 141, 13, 6)), person.hair_colour, depth=4
        )
    for s in (-1, 1):
        eye = blob(
            [(s * 8, 111), (s * 8, 111), (s * 15, 106), (s * 23, 110), (s * 23, 110), (s * 16, 114)]
        )
        canvas.tint(eye, "#fffaf4")
        canvas.tint(within(eye, oval(s * 15.5, 109.6, 4.1)), "#35211a")
        canvas.tint(oval(s * 15.5 - 1.3, 108.4, 1.1), "#ffffff")
        canvas.tint(
            stroke([(s * 8, 110.6, 0.4), (s * 15, 106, 1), (s * 24, 109.5, 0.8)]), "#241410"
        )
        canvas.tint(stroke([(s * 8, 99.5, 1.5), (s * 17, 97, 1.5), (s * 26, 100, 0.6)]), dark)
    nose = stroke([(3, 112, 0.3), (5.5, 124, 0.9), (1, 128, 1), (-4, 126.5, 0.5)])
    canvas.tint(nose, skin["shade"], 0.5)
    lips = blob(mirrored([(0, 137.5), (4, 136.5), (12, 136.5), (12, 136.5), (6, 143.5), (0, 145)]))
    canvas.tint(lips, mix(person.skin, "#b8323f", 0.6))
    canvas.tint(blob(mirrored([(0, 139), (9, 137.8), (9, 137.8), (0, 141.6)])), "#fffaf4")
    fringe = blob(HAIR[person.hair][1])
    canvas.tint(within(face, soft(fringe, 2, 0, 3)), skin["shade"], 0.4)
    canvas.tint(fringe, mix(person.hair_colour, "#000000", 0.15))
    shine = stroke([(-33, 78, 1), (-20, 62, 4), (4, 56, 1)])
    canvas.tint(within(fringe, soft(shine, 3)), "#ffe9cf", 0.1 if person.hair == "curls" else 0.3)
    if person.glasses:
        rims = [without(oval(x, 110, 13, 11.5), oval(x, 110, 11.5, 10)) for x in (-16, 16)]
        canvas.tint(union(*rims, line([(-3.5, 108), (0, 106.5), (3.5, 108)], 0.8)), "#3a2a26")
