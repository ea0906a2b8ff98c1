"""Rooms to put simulated people into: real ones seen from another height, and plain ones, with furniture pasted in."""

from collections.abc import Sequence

import numpy as np

from pst_perception.datasets import nyu
from pst_perception.sim import cut_outs, things
from pst_perception.sim.camera import NOBODY, Camera, Canvas
from pst_perception.sim.room import shell

RESIDENT = 255  # The instance of the real people in a real room, who aren't told apart
CAMERA_HEIGHTS_M = (0.3, 2.5)
REAL_SHARE = 0.7  # Of the rooms


class Stages:
    def __init__(self, views: Sequence[nyu.View]) -> None:
        self.furniture = [piece for view in views for piece in cut_outs.furniture(view)]
        self.views = [view.halved() for view in views]
        inhabited = np.array([nyu.PERSON in view.labels for view in self.views])
        self.weights = 1 + 2 * inhabited  # Real people are rare, and worth showing often.

    def draw(self, rng: np.random.Generator, width: int, roll: float = 0.0) -> tuple[Canvas, bool]:
        """A furnished room, seen from above the origin toward +x, and whether its up is known well."""
        if rng.random() < REAL_SHARE:
            view = self.views[rng.choice(len(self.views), p=self.weights / self.weights.sum())]
            canvas = _real_room(view, rng, width, roll)
            level = view.has_floor
            pieces = rng.poisson(1.5)
        else:
            canvas = _plain_room(rng, width, roll)
            level = True
            pieces = rng.poisson(6)
        for _ in range(pieces):
            self.add_thing(canvas, free_spot(canvas, rng, rng.uniform(0.7, 2)), rng)
        return canvas, level

    def add_thing(self, canvas: Canvas, spot: np.ndarray, rng: np.random.Generator) -> None:
        if self.furniture and rng.random() < 0.5:
            self.add_furniture(canvas, spot, rng)
        else:
            thing = things.KINDS[rng.integers(len(things.KINDS))](rng)
            things.draw(canvas, things.moved(thing, spot, rng.uniform(0, 2 * np.pi)))

    def add_furniture(self, canvas: Canvas, spot: np.ndarray, rng: np.random.Generator) -> None:
        """A piece that was cut out of a real room."""
        piece = self.furniture[rng.integers(len(self.furniture))] * rng.uniform(0.75, 1.4)
        piece[:, 1] *= rng.choice([-1, 1])
        piece[:, 2] -= piece[:, 2].min() * (rng.random() < 0.6)
        things.draw(canvas, things.moved(piece, spot, bearing(spot)))


def bearing(spot: np.ndarray) -> float:
    return float(np.arctan2(spot[1], spot[0]))


def seen_point(canvas: Canvas, rng: np.random.Generator) -> np.ndarray:
    """What a random pixel shows, (3,)."""
    return canvas.world_point(int(rng.integers(canvas.camera.height)), int(rng.integers(canvas.camera.width)))


def free_spot(canvas: Canvas, rng: np.random.Generator, nearest: float, farthest: float = 6.8) -> np.ndarray:
    """A place (2,) on the floor, between the camera and something that it sees."""
    target = np.nan_to_num(seen_point(canvas, rng)[:2], nan=farthest, posinf=farthest, neginf=-farthest)
    distance = np.linalg.norm(target).clip(0.01)
    return target / distance * rng.uniform(nearest, np.clip(distance, nearest, farthest))


def _camera(rng: np.random.Generator, width: int, height: float, pitch: float, roll: float, zoom: float) -> Camera:
    return Camera((0, 0, height), (roll + rng.normal(0, 4), pitch, rng.normal(0, 3)), width, zoom)


def _real_room(view: nyu.View, rng: np.random.Generator, width: int, roll: float) -> Canvas:
    """From another height the view has gaps, through which a floor and far walls show."""
    points = view.points * np.array([1, rng.choice([-1, 1]), 1], np.float32)
    points[..., :2] *= rng.uniform(0.9, 1.35)
    middle = np.nanmean(points[::8, ::8], axis=(0, 1))
    height = rng.uniform(*CAMERA_HEIGHTS_M) if rng.random() < 0.6 else view.camera_height
    pitch = np.degrees(np.arctan2(height - middle[2], middle[0])) + rng.normal(-2, 4)
    canvas = Canvas(_camera(rng, width, height, pitch, roll, rng.uniform(0.7, 0.98)))
    canvas.draw_surface(points, np.where(view.labels == nyu.PERSON, RESIDENT, NOBODY).astype(np.uint8))
    walls = shell(np.nanmax(points[..., 0]) + 0.2, 9, 9, 4)
    walls[:, 2] -= 0.04 if view.has_floor else 0.4  # Under the real floor
    canvas.draw_boxes(walls[:3])
    return canvas


def _plain_room(rng: np.random.Generator, width: int, roll: float) -> Canvas:
    height = rng.uniform(*CAMERA_HEIGHTS_M)
    pitch = np.degrees(np.arctan2(height - 1.0, rng.uniform(1.2, 5))) + rng.normal(0, 7)
    canvas = Canvas(_camera(rng, width, height, pitch, roll, rng.uniform(0.45, 0.98)))
    ahead = rng.uniform(2.2, 10)
    left, right = 0.6 + 5 * rng.random(2) ** 2
    walls = shell(ahead, left, right, rng.uniform(2.6, 4))
    canvas.draw_boxes(things.moved(walls, np.zeros(2), rng.normal(0, 0.35)))
    return canvas
