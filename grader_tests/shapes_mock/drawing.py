"""Draw shapes as a hurried hand would: wobbly, broken, and among stray marks.

Students get the pictures and never this file, or they could draw all the training data they like.
"""

from dataclasses import dataclass

import numpy as np
import numpy.typing as npt
from numpy.random import RandomState  # its stream is frozen, so a seed outlives NumPy releases
from PIL import Image, ImageDraw

CLASSES = ("circle", "square", "triangle", "star", "arrow")
SIDE = 64
MAX_RADIUS = 24
MAX_TURN = np.radians(25)
OVERSAMPLING = 3
POINTS = 60  # along one outline
PIECES = 12  # of an outline: each has its own pen pressure, and may be left out

Points = npt.NDArray[np.complex128]  # x + iy, with y pointing down


@dataclass(frozen=True)
class Hand:
    """How careless the drawings are. This sets the exam's difficulty."""

    min_radius: float = 9
    wobble: float = 0.08  # of the radius
    gaps: int = 2  # at most: pieces of the outline that the pen misses
    strays: int = 7  # at most
    stray_ink: float = 0.85  # relative to the shape's


HAND = Hand()


def _ring(corners: int, first: float, step: int = 1) -> Points:
    return np.exp(1j * (np.radians(first) + 2 * np.pi * step * np.arange(corners + 1) / corners))


# For each class, the ways in which people draw it: the corners of one stroke, in the unit circle.
OUTLINES: dict[str, list[Points]] = {
    "circle": [0.9 * _ring(20, 0)],
    "square": [_ring(4, 45)],
    "triangle": [_ring(3, -90)],
    "star": [_ring(5, -90, step=2), _ring(10, -90) * np.resize([1, 0.45], 11)],
    "arrow": [
        np.array([-1, 1, 0.3 - 0.55j, 1, 0.3 + 0.55j]),
        np.array([-1, 0.15, 0.15 - 0.55j, 1, 0.15 + 0.55j, 0.15]),
        np.array([1, 0.1, 0.1, -0.95, -0.95, 0.1, 0.1, 1])
        + 1j * np.array([0, 0.7, 0.27, 0.27, -0.27, -0.27, -0.7, 0]),
    ],
}
_ALONG = np.linspace(0, 1, POINTS + 1)
_HARMONICS = np.array([-7, -5, -4, -3, -2, 2, 3, 4, 5, 7])
_WAVES = np.exp(2j * np.pi * np.outer(_ALONG, _HARMONICS)) / np.abs(_HARMONICS)


def _complex_noise(rng: RandomState, count: int) -> Points:
    return rng.standard_normal(2 * count).view(np.complex128)


def _outline(name: str, hand: Hand, rng: RandomState) -> Points:
    """Points along one attempt at a shape, in pixels."""
    corners = OUTLINES[name][rng.randint(len(OUTLINES[name]))]
    corners = corners + hand.wobble / np.sqrt(len(corners) / 4) * _complex_noise(rng, len(corners))
    travelled = np.concatenate([[0], np.abs(np.diff(corners)).cumsum()])
    path = np.interp(_ALONG * travelled[-1], travelled, corners)
    path += hand.wobble * (_WAVES * _complex_noise(rng, len(_HARMONICS))).sum(axis=1) * 0.6
    stretch = rng.uniform(0.87, 1.15)
    path = path.real * stretch + 1j * path.imag / stretch
    radius = rng.uniform(hand.min_radius, MAX_RADIUS)
    path *= radius / np.abs(path).max() * np.exp(1j * rng.uniform(-MAX_TURN, MAX_TURN))
    room = SIDE / 2 - radius - 3
    return path + complex(*(SIDE / 2 + rng.uniform(-room, room, 2)))


def _strays(count: int, rng: RandomState) -> Points:
    """Short marks that curl or kink, one a row, in pixels."""
    turns = rng.normal(0, 0.3, (count, 1)) + rng.normal(0, 0.2, (count, 8))
    turns[:, 0] = rng.uniform(0, 2 * np.pi, count)
    turns[:, 4] += rng.uniform(-2.3, 2.3, count) * (rng.random_sample(count) < 0.5)
    paths = (rng.uniform(1, 3, (count, 1)) * np.exp(1j * turns.cumsum(axis=1))).cumsum(axis=1)
    return paths - paths[:, 4:5] + rng.uniform(4, SIDE - 4, (count, 2)).view(np.complex128)


def _draw_one(name: str, hand: Hand, rng: RandomState) -> npt.NDArray[np.uint8]:
    paper = Image.new("L", (SIDE * OVERSAMPLING,) * 2, 255)
    pen = ImageDraw.Draw(paper)
    ink, width = rng.uniform(130, 240), int(rng.randint(3, 7))

    def stroke(points: Points, darkness: float) -> None:
        coordinates = (points * OVERSAMPLING).view(np.float64).tolist()
        pen.line(coordinates, fill=255 - int(darkness), width=width)

    for stray in _strays(rng.randint(hand.strays + 1), rng):
        stroke(stray, ink * hand.stray_ink * rng.uniform(0.6, 1))
    outline, length = _outline(name, hand, rng), POINTS // PIECES
    pressures = rng.uniform(0.7, 1, PIECES)
    for piece in rng.permutation(PIECES)[rng.randint(hand.gaps + 1) :]:
        stroke(outline[piece * length : (piece + 1) * length + 1], ink * pressures[piece])
    return np.asarray(paper.reduce(OVERSAMPLING))


def shuffled_labels(count: int, rng: RandomState) -> npt.NDArray[np.int64]:
    """Each class equally often, in random order."""
    return rng.permutation(np.arange(count, dtype=np.int64) % len(CLASSES))


def draw(
    labels: npt.NDArray[np.int64], rng: RandomState, hand: Hand = HAND
) -> npt.NDArray[np.uint8]:
    """A picture for each label, N×64×64: dark ink on white paper."""
    return np.stack([_draw_one(CLASSES[label], hand, rng) for label in labels])
