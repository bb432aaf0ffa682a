"""A small painter: smooth shapes, lit from the upper left. x runs from the picture's middle."""

import math
from itertools import pairwise

from PIL import Image, ImageChops, ImageColor, ImageDraw, ImageFilter

WIDTH, HEIGHT, SCALE = 480, 640, 3
SIZE = (WIDTH * SCALE, HEIGHT * SCALE)


def at(x, y):
    return (x + WIDTH / 2) * SCALE, y * SCALE


def mix(colour, other, share):
    pairs = zip(ImageColor.getrgb(colour), ImageColor.getrgb(other), strict=True)
    return "#" + "".join(f"{round(a + (b - a) * share):02x}" for a, b in pairs)


def spline(points, closed=False, steps=12):
    """A Catmull-Rom curve through the points. A point given twice is a corner."""
    ring = [points[-1], *points, *points[:2]] if closed else [points[0], *points, points[-1]]
    curve = []
    for n in range(len(ring) - 3):
        if ring[n + 1] == ring[n + 2]:
            continue
        for t in (step / steps for step in range(steps + 1)):
            weights = (
                (-(t**3) + 2 * t**2 - t) / 2,
                (3 * t**3 - 5 * t**2 + 2) / 2,
                (-3 * t**3 + 4 * t**2 + t) / 2,
                (t**3 - t**2) / 2,
            )
            axes = zip(*ring[n : n + 4], strict=True)
            curve.append(tuple(math.fsum(map(float.__mul__, weights, map(float, a))) for a in axes))
    return curve


def mirrored(right_half):
    return [*right_half, *[(-x, y) for x, y in reversed(right_half) if x]]


def polygon(points):
    mask = Image.new("L", SIZE)
    ImageDraw.Draw(mask).polygon([at(*point) for point in points], fill=255)
    return mask


def blob(points):
    return polygon(spline(points, closed=True))


def oval(x, y, across, down=None):
    mask, down = Image.new("L", SIZE), down or across
    ImageDraw.Draw(mask).ellipse([at(x - across, y - down), at(x + across, y + down)], fill=255)
    return mask


def stroke(points):
    """A line with round ends through (x, y, radius) points."""
    mask = Image.new("L", SIZE)
    pen = ImageDraw.Draw(mask)
    for x, y, r in spline(points, steps=90):
        pen.ellipse([at(x - r, y - r), at(x + r, y + r)], fill=255)
    return mask


def line(points, radius):
    return stroke([(x, y, radius) for x, y in points])


def tube(points, start, end):
    """A part of a stroke, cut square at both ends, as a sleeve is."""
    curve = spline(points, steps=30)
    left, right = [], []
    for (x, y, r), (x2, y2, _) in pairwise(curve[int(start * len(curve)) : int(end * len(curve))]):
        if length := math.hypot(x2 - x, y2 - y):
            dx, dy = (y2 - y) * r / length, (x - x2) * r / length
            left.append((x + dx, y + dy))
            right.append((x - dx, y - dy))
    # Piece by piece: one outline would cross itself inside a bent elbow and leave a hole.
    mask = Image.new("L", SIZE)
    for (a, b), (d, c) in zip(pairwise(left), pairwise(right), strict=True):
        ImageDraw.Draw(mask).polygon([at(*point) for point in (a, b, c, d)], fill=255)
    return mask


def union(first, *others):
    for other in others:
        first = ImageChops.lighter(first, other)
    return first


without, within = ImageChops.subtract, ImageChops.multiply


def soft(mask, radius, dx=0, dy=0):
    """The mask, blurred and moved."""
    small = mask.reduce(SCALE).filter(ImageFilter.GaussianBlur(radius))
    small, result = small.rotate(0, translate=(dx, dy)), Image.new("L", SIZE)
    if box := small.getbbox():
        left, top, right, bottom = (edge * SCALE for edge in box)
        part = small.resize((right - left, bottom - top), Image.Resampling.BILINEAR, box)
        result.paste(part, (left, top))
    return result


class Canvas:
    def __init__(self, colour):
        self.image = Image.new("RGB", SIZE, colour)

    def tint(self, mask, colour, strength=1.0):
        if box := mask.getbbox():
            self.image.paste(colour, box, mask.crop(box).point(lambda v: round(v * strength)))

    def solid(self, mask, paint, shade="#2a1830", depth=9, shadow=0.2):
        """A rounded form, in a colour or a picture, that casts a shadow on what lies behind."""
        self.tint(soft(mask, 3, 1, 3), "#2a1830", shadow)
        self.image.paste(paint, None, mask)
        self.tint(without(mask, soft(mask, depth, -depth, -2)), shade, 0.36)
        self.tint(without(mask, soft(mask, depth / 2, depth // 2, 2)), "#fff6e6", 0.16)
        self.tint(without(mask, soft(mask, 0.8)), shade, 0.45)

    def finished(self):
        return self.image.resize((WIDTH, HEIGHT), Image.Resampling.LANCZOS)
