"""Short simulated recordings, already cut out, that show a model other viewpoints and what is no action."""

from collections.abc import Iterator, Sequence

import numpy as np

from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import Camera
from pst_perception.sim.room import Room
from pst_perception.sim.scripted import joints, march, motions, perform, stand, wander
from pst_perception.sim.sensor import Sensor
from pst_perception.stream.specs import IDLE, UNKNOWN

DISTANCE = 3.0


def simulate_clips(
    classes: Sequence[str], takes: int, rate: float, seed: int, others: bool = True
) -> Iterator[tuple[str, list[np.ndarray]]]:
    """Labels and frames, in optical axes: `takes` of each class that can be simulated, and some background.

    With `others`, the background has gestures that are none of MSR-Action3D's.
    """
    rng = np.random.default_rng(seed)
    spot = np.array([DISTANCE, 0.0])

    def act(poses: np.ndarray, turn: float) -> list[np.ndarray]:
        heading = np.pi + np.radians(rng.uniform(-turn, turn))
        return _film(place(Body.random(rng).spheres(joints(poses)), spot, heading), rng)

    for _ in range(takes):
        for name in classes:
            if name in motions()["actions"]:
                yield name, act(perform(name, rate, rng, freely=True), 70)
        for name in motions()["others"] if others else ():
            yield UNKNOWN, act(perform(name, rate, rng, freely=True), 120)
        for _ in range(8) if others else ():
            yield UNKNOWN, act(march(rate, rng), 40)
        for _ in range(4):
            poses, places, headings = wander(5, rate, spot + np.array([[-1, -1], [1.5, 1]]), rng)
            yield UNKNOWN, _film(place(Body.random(rng).spheres(joints(poses)), places, headings), rng)
        yield IDLE, act(stand(2, rate, rng), 180)
        thing = rng.uniform([-0.25, -0.3, 0.1, 0.05], [0.25, 0.3, rng.uniform(1, 2), 0.25], (25, 4))
        yield IDLE, _film(place(np.tile(thing, (3, 1, 1)), spot, 0.0), rng)


def _film(spheres: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """Film from a random height, then level the frames as a stream does."""
    height = rng.uniform(0.4, 2.2)
    pitch = np.degrees(np.arctan2(height - 1.1, DISTANCE))
    camera = Camera((0, 0, height), (0, pitch, 0), width=240, zoom=0.8)
    nowhere = Room(camera, (), np.zeros(2), Sensor(noise=rng.uniform(0.0003, 0.002)))
    level = (camera.pose[:3, :3].T @ Camera().pose[:3, :3]).astype(np.float32)
    clouds = (nowhere.see(frame, int(rng.integers(1 << 31))) for frame in spheres)
    return [cloud[np.isfinite(cloud[..., 2])] @ level for cloud in clouds]
