"""Rooms of boxes, which need no recordings. Each has a camera that looks at a free spot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pst_perception.sim import things
from pst_perception.sim.camera import Camera, Canvas
from pst_perception.sim.sensor import Sensor, Shot


def shell(ahead: float, left: float, right: float, height: float) -> np.ndarray:
    """The floor, the ceiling and three walls, as boxes, at these distances from the origin."""
    return np.array(
        [
            [0, 0, -0.05, 40, 40, 0.1, 0],
            [0, 0, height + 0.05, 40, 40, 0.1, 0],
            [ahead + 0.05, 0, 2, 0.1, 40, 6, 0],
            [0, left + 0.05, 2, 40, 0.1, 6, 0],
            [0, -right - 0.05, 2, 40, 0.1, 6, 0],
        ]
    )


@dataclass(frozen=True)
class Room:
    camera: Camera
    things: tuple[np.ndarray, ...]  # Each of boxes or of spheres
    spot: np.ndarray  # (2,)
    sensor: Sensor = Sensor()  # noqa: RUF009 (it is frozen)

    @classmethod
    def random(cls, rng: np.random.Generator, width: int = 640, free: float = 0.5) -> "Room":
        """The spot is 1.5 to 4.5 m away, with `free` metres around it. The camera tilts by up to 20°."""
        distance = rng.uniform(1.5, 4.5)
        pitch = rng.uniform(-20, 20)
        height = np.clip(1.15 + distance * np.tan(np.radians(pitch)), 0.3, 2.3)
        camera = Camera((0, 0, height), (rng.uniform(-3, 3), pitch, rng.uniform(-8, 8)), width)
        spot = np.array([distance, 0])
        turn = rng.uniform(-0.5, 0.5)
        back, left, right = free + rng.uniform([0, 0.7, 0.7], [2.5, 3, 3])
        across = distance * abs(np.sin(turn))  # The camera must be inside the walls too.
        contents = [things.moved(shell(back, left + across, right + across, rng.uniform(2.6, 3.2)), spot, turn)]
        for kind in rng.integers(len(things.KINDS), size=rng.integers(3, 9)):
            thing = things.KINDS[kind](rng)
            radius = np.abs(thing[:, :2]).max() + thing[:, 3:5].max() * 0.7
            offset = rng.uniform([-1, -right], [back, left])
            thing = things.moved(things.moved(thing, offset, rng.uniform(0, 2 * np.pi)), spot, turn)
            x, y = thing[:, :2].mean(0)
            if np.hypot(x - np.clip(x, 0, distance), y) > free + radius:  # Or it would hide the spot.
                contents.append(thing)
        return cls(camera, tuple(contents), spot, Sensor(noise=rng.uniform(0.001, 0.003)))

    @classmethod
    def plain(cls, width: int = 320) -> "Room":
        """A floor, two walls, a cabinet and a crate, with the spot 2.8 m from a camera that looks 8° down."""
        furniture = np.array([[4.3, 1.9, 0.95, 0.5, 1.0, 1.9, 0], [3.7, -2.0, 0.4, 1.6, 0.9, 0.8, 0]])
        return cls(Camera((0, 0, 1.4), (0, 8, 0), width), (shell(4.55, 9, 2.55, 9), furniture), np.array([2.8, 0]))

    @classmethod
    def cluttered(cls, width: int = 320) -> "Room":
        """A living room, with the spot 3 m from a camera that looks 8° down, and a metre free on each side of it."""
        rng = np.random.default_rng(3)
        layout = (
            (things.sofa, 4.4, 0.2, np.pi),
            (things.cabinet, 4.7, -2.0, 0),
            (things.plant, 4.3, 2.2, 0),
            (things.stand, 4.6, -1.2, 0),
            (things.table, 3.3, 2.2, 0.3),
            (things.chair, 2.5, 1.65, -0.6),
            (things.crates, 2.7, -1.9, 0.4),
            (things.pillar, 3.9, -2.3, 0),
            (things.heap, 4.0, 1.4, 0),
        )
        contents = [things.moved(kind(rng), np.array([x, y]), heading) for kind, x, y, heading in layout]
        return cls(Camera((0, 0, 1.4), (0, 8, 0), width), (shell(5, 2.9, 2.7, 2.7), *contents), np.array([3.0, 0]))

    @cached_property
    def _empty(self) -> Canvas:
        canvas = Canvas(self.camera)
        for thing in self.things:
            things.draw(canvas, thing)
        return canvas

    def shoot(self, people: list[np.ndarray], seed: int) -> Shot:
        """The room with people, each of spheres (S, 4). Their instances count from 1."""
        canvas = self._empty.copy()
        for instance, spheres in enumerate(people, 1):
            canvas.draw_spheres(spheres, instance)
        return self.sensor.measure(canvas, seed)

    def see(self, spheres: np.ndarray, seed: int) -> np.ndarray:
        """The organized cloud (H, W, 3) of the room with `spheres` (S, 4) in it."""
        return self.shoot([spheres], seed).xyz

    def in_view(self, place: np.ndarray) -> np.ndarray:
        """The point 1 m above a `place` on the floor, in the camera's optical axes."""
        return self.camera.from_world(np.array([*place, 1]))
