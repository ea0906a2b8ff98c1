"""Takes that are filmed in real rooms and cut out by the person detector, as a stream would cut them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import count
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch

from pst_perception.clouds.registration import between
from pst_perception.clouds.sampling import OPTICAL_TO_BODY, sample_points
from pst_perception.datasets import motion, nyu
from pst_perception.datasets.common import Video
from pst_perception.people.detector import Detector
from pst_perception.people.finder import PeopleFinder
from pst_perception.people.skeleton import PELVIS
from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import Canvas
from pst_perception.sim.cut_outs import standing
from pst_perception.sim.everyday import Everyday, is_still, stays
from pst_perception.sim.sensor import Sensor
from pst_perception.sim.stage import Stages, bearing, free_spot
from pst_perception.stream.action import open_detector
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import IDLE, UNKNOWN, ActionSpec
from pst_perception.training.recipe import ActionRecipe
from pst_perception.training.run import Run
from pst_perception.training.store import Item
from pst_perception.training.takes import SPARE, to_item

CAMERA_WIDTH = 256
OWN_TRACK_M = 0.6  # A track this near the performer is theirs.
SLOW_CAMERA_CHANCE = 0.25  # That everyday motion is filmed at a half to two thirds of the model's rate
PASSER_BY_CHANCE = 0.25
TRIES = 5


class Scenery(NamedTuple):
    rooms: Path
    motion: Path
    detector: Path


def film_in_rooms(scenery: Scenery, videos: Sequence[Video], recipe: ActionRecipe, run: Run) -> Iterator[Item]:
    rng = np.random.default_rng(0)
    detector = open_detector(str(scenery.detector), run.device)
    studio = Studio(Stages(nyu.read_views(scenery.rooms)), detector, recipe.model)
    everyday = Everyday(motion.read_clips(scenery.motion), recipe.model.rate)
    for video in run.progress.track(list(videos) * recipe.room_takes, description="Videos in rooms"):
        if take := studio.video(video, rng):
            yield take
    for _ in run.progress.track(
        range(recipe.everyday_takes if recipe.model.background else 0), description="Everyday motion"
    ):
        if take := studio.everyday(everyday, rng):
            yield take


def lifted_hand(spheres: np.ndarray) -> np.ndarray:
    """Of a body's spheres (T, S, 4), the one that rises most, in the frames in which it is over half way up."""
    hand = spheres[:, np.ptp(spheres[..., 2], axis=0).argmax()]
    return hand[hand[:, 2] >= (hand[:, 2].min() + hand[:, 2].max()) / 2]


class Followed(NamedTuple):
    """A stretch in which a person keeps their window."""

    start: int  # The number of its first frame
    frames: list[np.ndarray]


def longest(stretches: Iterable[Followed]) -> Followed:
    return max(stretches, key=lambda one: len(one.frames), default=Followed(0, []))


class Studio:
    def __init__(self, stages: Stages, detector: Detector, spec: ActionSpec) -> None:
        self.stages = stages
        self.detector = detector
        self.spec = spec
        self.settings = ActionSettings.parse({})

    def video(self, video: Video, rng: np.random.Generator) -> Item | None:
        """A real performance, nearly all of it in view. None if it was never followed throughout."""
        frames = standing(video.frames(), mirror=False)
        outline = np.concatenate([frame[:: len(frame) // 8] for frame in frames])
        for _ in range(TRIES):
            room, spot = self._set([outline], 0.92, rng)
            performer = [place(frame, spot, bearing(spot)) for frame in frames]
            seen = longest(self._film(room, [performer], range(len(frames)), rng)).frames
            if len(seen) >= len(frames) - 2:
                return to_item(video.label, video.subject, seen, self.spec)
        return None

    def everyday(self, everyday: Everyday, rng: np.random.Generator) -> Item | None:
        """Motion that is no action, from any side, and perhaps partly hidden or cut off."""
        joints = everyday.draw(rng)
        spheres = Body.random(rng).spheres(joints)
        slots = np.arange(len(joints))
        if rng.random() < SLOW_CAMERA_CHANCE:
            slots = np.unique(np.arange(0, len(joints) - 1, rng.uniform(1.5, 2)).round().astype(int))
        for _ in range(TRIES):
            room, spot = self._set([spheres[len(spheres) // 2, ::8]], rng.uniform(0.3, 0.9), rng)
            # As who gestures does, so that this tells nothing
            facing_camera = stays(joints[:, PELVIS]) and rng.random() < 0.5
            heading = bearing(spot) + np.pi + rng.normal(0, 0.3) if facing_camera else rng.uniform(0, 2 * np.pi)
            people = [list(place(spheres, spot, heading))]
            if rng.random() < PASSER_BY_CHANCE:
                beside = place(np.array([[rng.uniform(0.7, 1.5), 0, 0, 0]]), spot, rng.uniform(0, 2 * np.pi))[0, :2]
                people.append(
                    list(place(Body.random(rng).spheres(everyday.draw(rng)), beside, rng.uniform(0, 2 * np.pi)))
                )
            seen = longest(self._film(room, people, slots.tolist(), rng)).frames
            if len(seen) >= 0.8 * self.spec.window:
                facts, frames = to_item(IDLE if is_still(joints) else UNKNOWN, None, seen, self.spec)
                return facts | {"everyday": True}, frames
        return None

    def performance(
        self, spheres: np.ndarray, turn: float, is_signal: bool, rng: np.random.Generator
    ) -> list[Followed]:
        """The stretches in which a body (T, S, 4) is followed, mostly in view, that looks past the camera by `turn`.

        The hand that gives a signal must be in view too, or the take would show nothing of its label.
        """
        parts = [spheres[::4, ::12].reshape(-1, 4)]
        if is_signal:
            parts.append(lifted_hand(spheres))
        room, spot = self._set([place(part, np.zeros(2), np.pi + turn) for part in parts], rng.uniform(0.75, 0.95), rng)
        return self._film(room, [list(place(spheres, spot, bearing(spot) + np.pi + turn))], range(len(spheres)), rng)

    def _set(self, parts: list[np.ndarray], visible: float, rng: np.random.Generator) -> tuple[Canvas, np.ndarray]:
        """A room, and a spot in it at which that share of each part's spheres can be seen."""
        while True:
            room, _ = self.stages.draw(rng, CAMERA_WIDTH)
            for _ in range(TRIES):
                spot = free_spot(room, rng, 1.2, 5.0)
                if all(room.visible_share(place(part, spot, bearing(spot))[:, :3]) >= visible for part in parts):
                    return room, spot
            visible *= 0.998

    def _film(
        self, room: Canvas, people: list[list[np.ndarray]], slots: Sequence[int], rng: np.random.Generator
    ) -> list[Followed]:
        """The stretches in which the first of `people` is followed, with short gaps filled."""
        finder = PeopleFinder(self.detector, self.settings.min_height, count(1))
        sensor = Sensor.random(rng)
        mount = np.eye(4)
        mount[:3, :3] = OPTICAL_TO_BODY
        tracks: dict[int, dict[int, np.ndarray]] = defaultdict(dict)
        for slot in slots:
            canvas = room.copy()
            for frames in people:
                canvas.draw_spheres(frames[min(slot, len(frames) - 1)])
            xyz = sensor.measure(canvas, int(rng.integers(1 << 30))).xyz.reshape(-1, 3)
            centre = room.camera.from_world(people[0][slot][:, :3].mean(0))
            points = torch.from_numpy(xyz.compress(xyz[:, 2] > 0, 0)).to(self.detector.device)
            for person in finder.find(points, mount, slot / self.spec.rate):
                if (
                    np.linalg.norm(person.center - centre) < OWN_TRACK_M
                    and len(person.points) >= self.settings.min_points
                ):
                    tracks[person.track][slot] = sample_points(person.points, SPARE * self.spec.points, slot)
        return [stretch for frames in tracks.values() for stretch in self._stretches(frames)]

    def _stretches(self, frames: dict[int, np.ndarray]) -> list[Followed]:
        stretches: list[Followed] = []
        last = -np.inf
        for slot, points in frames.items():
            if slot - last > self.settings.max_gap * self.spec.rate:
                stretches.append(Followed(slot, []))
            elif slot - last > 1:
                stretches[-1].frames.extend(between(frames[int(last)], points, int(slot - last) - 1))
            stretches[-1].frames.append(points)
            last = slot
        return stretches
