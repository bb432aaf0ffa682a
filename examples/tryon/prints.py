"""Fabrics. Each function paints its print over a picture of the ground colour."""

import math
import random

from brush import HEIGHT, SCALE, at
from PIL import ImageDraw, ImageFont


def _dot(pen, x, y, radius, colour):
    pen.ellipse([at(x - radius, y - radius), at(x + radius, y + radius)], fill=colour)


def _scatter(step, jitter, seed):
    chance = random.Random(seed)
    for row, y in enumerate(range(150, HEIGHT, step)):
        for x in range(-240 + row % 2 * step // 2, 240, step):
            yield x + chance.uniform(-jitter, jitter), y + chance.uniform(-jitter, jitter), chance


def sunset(cloth):
    pen, ground = ImageDraw.Draw(cloth), cloth.getpixel((0, 0))
    for top, colour in ((228, "#ffd45e"), (257, "#ffa94d"), (273, "#ff7a59"), (287, "#f2546b")):
        for y in (row / SCALE for row in range(top * SCALE, 306 * SCALE)):
            half = math.sqrt(39**2 - (y - 267) ** 2)
            pen.line([at(-half, y), at(half, y)], fill=colour, width=2)
    for y, thickness in ((257, 3), (273, 4), (287, 4)):
        wave = [at(x, y + 1.3 * math.sin(x / 5)) for x in range(-44, 45)]
        pen.line(wave, fill=ground, width=thickness * SCALE, joint="curve")
    font = ImageFont.load_default(25 * SCALE)
    pen.text(at(0, 326), "SURF", "#fff6e6", font, anchor="mm", stroke_width=3)


def daisies(cloth):
    pen = ImageDraw.Draw(cloth)
    for x, y, chance in _scatter(40, 6, seed=7):
        turn, size = chance.uniform(0, 6), chance.uniform(6, 8.5)
        for angle in (turn + petal * math.tau / 7 for petal in range(7)):
            for reach in (0.6, 0.85, 1.1):
                dx, dy = size * reach * math.cos(angle), size * reach * math.sin(angle)
                _dot(pen, x + dx, y + dy, size * 0.33, "#fff8ee")
        _dot(pen, x, y, size * 0.48, "#ffc53d")
        _dot(pen, x + 20, y + 3, 1.8, "#ffd9c9")


def plaid(cloth):
    pen = ImageDraw.Draw(cloth, "RGBA")
    for offset in range(-252, 660, 42):
        for shift, width, colour in ((0, 17, "#16223a80"), (28, 2, "#ffe9b8b0")):
            start = offset + shift - 8
            pen.rectangle([at(start, 0), at(start + width, HEIGHT)], fill=colour)
            pen.rectangle([at(-240, start), at(240, start + width)], fill=colour)


def dots(cloth):
    pen = ImageDraw.Draw(cloth)
    for x, y, _ in _scatter(27, 0, seed=0):
        _dot(pen, x, y, 5.5, "#fff6e6")


def stripes(cloth):
    pen = ImageDraw.Draw(cloth)
    for y in range(205, HEIGHT, 19):
        curve = [at(x, y + 4 * math.cos(x / 45)) for x in range(-240, 241, 4)]
        pen.line(curve, fill="#23375f", width=7 * SCALE)
