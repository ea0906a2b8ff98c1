"""Simulated rooms, each with a camera that looks at a free spot."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pst_perception.sim.camera import Camera

# The smallest and the largest size of a cabinet, a table, a sofa, a crate and a pillar
FURNITURE = (
    ((0.35, 0.5, 1.2), (0.6, 1.6, 2.1)),
    ((0.6, 0.8, 0.7), (0.9, 1.6, 0.8)),
    ((0.8, 0.9, 0.7), (0.95, 2.1, 0.9)),
    ((0.3, 0.3, 0.3), (0.6, 0.6, 0.9)),
    ((0.25, 0.25, 2.5), (0.5, 0.5, 2.6)),
)


@dataclass(frozen=True)
class Room:
    camera: Camera
    boxes: np.ndarray  # (B, 7): centre, size and heading
    spot: np.ndarray  # (2,)

    @classmethod
    def random(cls, rng: np.random.Generator, width: int = 640, free: float = 0.5) -> "Room":
        """The spot is 1.5 to 4.5 m away, with `free` metres around it. The camera tilts by up to 20°."""
        distance, pitch = rng.uniform(1.5, 4.5), rng.uniform(-20, 20)
        height = np.clip(1.15 + distance * np.tan(np.radians(pitch)), 0.3, 2.3)
        angles = rng.uniform(-3, 3), pitch, rng.uniform(-8, 8)
        camera = Camera((0, 0, height), angles, width, noise=rng.uniform(0.001, 0.003))
        spot, turn = np.array([distance, 0]), rng.uniform(-0.5, 0.5)
        back, left, right = free + rng.uniform([0, 0.7, 0.7], [2.5, 3, 3])

        def box(x: float, y: float, z: float, size: np.ndarray | tuple, heading: float = 0) -> list[float]:
            centre = complex(*spot) + complex(x, y) * np.exp(1j * turn)
            return [centre.real, centre.imag, z, *size, turn + heading]

        across = distance * abs(np.sin(turn))  # The camera must be inside the walls too.
        boxes = [
            box(0, 0, -0.05, (30, 30, 0.1)),
            box(0, 0, rng.uniform(2.65, 3.2), (30, 30, 0.1)),
            box(back + 0.05, 0, 2, (0.1, 30, 4)),
            box(0, left + across, 2, (30, 0.1, 4)),
            box(0, -right - across, 2, (30, 0.1, 4)),
        ]
        for kind in rng.integers(len(FURNITURE), size=rng.integers(3, 9)):
            size = rng.uniform(*FURNITURE[kind])
            x, y, heading = rng.uniform([-1, -right, -0.3], [back, left, 0.3])
            centre, radius = np.array(box(x, y, 0, size)[:2]), np.hypot(*size[:2]) / 2
            if np.hypot(centre[0] - np.clip(centre[0], 0, distance), centre[1]) < free + radius:
                continue  # It would stand on the spot or hide it.
            if kind == 1:
                legs = (complex(x, y) + complex(a * size[0], b * size[1]) * np.exp(1j * heading)
                        for a in (-0.45, 0.45) for b in (-0.45, 0.45))  # fmt: skip
                boxes += [box(leg.real, leg.imag, size[2] / 2, (0.05, 0.05, size[2])) for leg in legs]
                boxes.append(box(x, y, size[2], (*size[:2], 0.04), heading))
            else:
                boxes.append(box(x, y, size[2] / 2, size, heading))
        return cls(camera, np.array(boxes), spot)

    @classmethod
    def plain(cls, width: int = 320) -> "Room":
        """A floor, two walls, a cabinet and a sofa, with the spot 2.8 m from a camera that looks 8° down."""
        boxes = [
            [0, 0, -0.05, 30, 30, 0.1, 0],
            [4.6, 0, 2, 0.1, 30, 4, 0],
            [0, -2.6, 2, 30, 0.1, 4, 0],
            [4.3, 1.9, 0.95, 0.5, 1.0, 1.9, 0],
            [3.7, -2.0, 0.4, 1.6, 0.9, 0.8, 0],
        ]
        return cls(Camera((0, 0, 1.4), (0, 8, 0), width), np.array(boxes), np.array([2.8, 0]))

    @cached_property
    def _backdrop(self) -> np.ndarray:
        return self.camera.see_boxes(self.boxes)

    def see(self, spheres: np.ndarray, seed: int) -> np.ndarray:
        """The organized cloud (H, W, 3) of the room with `spheres` (S, 4) in it."""
        return self.camera.see(spheres, self._backdrop, seed)

    def in_view(self, place: np.ndarray) -> np.ndarray:
        """The point 1 m above a `place` on the floor, in the camera's optical axes."""
        return np.linalg.solve(self.camera.pose, [*place, 1, 1])[:3]
