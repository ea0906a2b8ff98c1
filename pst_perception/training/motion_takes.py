"""Takes of recorded and made-up motion: filmed alone with their joints, or in real rooms through the detector."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from pst_perception.clouds.sampling import OPTICAL_TO_BODY, sample_points
from pst_perception.datasets import motion
from pst_perception.datasets.common import Video
from pst_perception.people.person import Normaliser
from pst_perception.people.skeleton import HEAD, JOINTS, KNEES, PELVIS
from pst_perception.sim import invented, things
from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import Camera, Canvas
from pst_perception.sim.falls import fall
from pst_perception.sim.performances import Performance, activities, activity_of, recorded
from pst_perception.sim.postures import Postures, facing_x
from pst_perception.sim.sensor import Sensor
from pst_perception.sim.signals import SIGNALS, give_signal, seated
from pst_perception.sim.stage import CAMERA_HEIGHTS_M
from pst_perception.training.recipe import MotionRecipe
from pst_perception.training.room_takes import Followed, Studio, longest
from pst_perception.training.store import Item
from pst_perception.training.takes import moving_frames

MADE_UP = "made up"  # In place of a performer
INVENTED_TAKES = 10  # Of each gesture
SPARE = 1.25  # A take keeps this many times the points of a window, to draw from.
HELD_OUT = slice(3, None, 7)  # Of each file's performers, and of the made-up performances
LONGEST_SECONDS = 4.5  # Of a steady performance, and of the others twice this
REST_FRAMES = 6  # That are kept before and after an action
SEATED_CHANCE = 0.25  # That someone who moves only their arms sits
CAMERA_WIDTH = 128
VIEW_M = 3.3  # Across, at the performer
DISTANCES_M = 1.6, 5.0
OCCLUDER_CHANCE = 0.2
SEAT_CHANCE = 0.25  # That the cut-out of someone who sits down or stands up includes the chair
MIN_POINTS = 60
SLACK_FRAMES = 3  # By which a track may begin late or end early
REACH_M = 1.5  # From the pelvis. Farther points are flying pixels, which would spoil the BatchNorms' statistics.


class Repertoire:
    """All performances, parted into those to train on and those of held-out people."""

    def __init__(self, clips: Sequence[motion.Clip], recipe: MotionRecipe) -> None:
        rng = np.random.default_rng(0)
        self.rate = recipe.model.rate
        sources = {clip.source for clip in clips}
        subjects = {source: sorted({clip.subject for clip in clips if clip.source == source}) for source in sources}
        held_out = {(source, subject) for source, own in subjects.items() for subject in own[HELD_OUT]}
        apart = {f"{source} {subject}" for source, subject in held_out}
        performances = list(recorded(clips, self.rate))
        self.parts: dict[bool, list[Performance]] = {}  # By whether they are held out
        self.postures: dict[bool, Postures] = {}
        for validates in (False, True):
            own = [one for one in performances if (one.performer in apart) == validates]
            self.postures[validates] = Postures(
                [clip for clip in clips if ((clip.source, clip.subject) in held_out) == validates] or clips
            )
            count = recipe.made_up_takes // 7 if validates else recipe.made_up_takes
            self.parts[validates] = own + list(self._made_up(own, self.postures[validates], count, rng))

    def vary(self, performance: Performance, validates: bool, rng: np.random.Generator) -> Performance:
        """Cut to what is needed, and perhaps seated."""
        first, last = performance.motion
        joints = performance.joints[max(first - REST_FRAMES, 0) : last + REST_FRAMES + 1]
        length = round(LONGEST_SECONDS * self.rate) * (1 if performance.is_steady else 2)
        if performance.is_steady:
            joints = joints[rng.integers(max(len(joints) - length, 0) + 1) :]
        joints = joints[:length]
        stays_upright = np.ptp(joints[:, [PELVIS, HEAD]], axis=0).max() < 0.15 and joints[:, PELVIS, 2].min() > 0.55
        keeps_legs = np.ptp(joints[:, KNEES], axis=0).max() < 0.15
        if stays_upright and keeps_legs and not performance.is_steady and rng.random() < SEATED_CHANCE:
            joints = seated(joints, self.postures[validates].draw("sitting", rng))
        return replace(performance, joints=facing_x(joints, joints[None, len(joints) // 2]))

    def invented(self, count: int, rng: np.random.Generator) -> Iterator[Performance]:
        for number, gesture in enumerate(islice(invented.invent(rng), count)):
            for _ in range(INVENTED_TAKES):
                joints = invented.perform(gesture, self.postures[False].at_ease(rng), self.rate, rng)
                yield Performance(f"{invented.PREFIX}{number}", MADE_UP, joints)

    def _made_up(
        self, own: list[Performance], postures: Postures, count: int, rng: np.random.Generator
    ) -> Iterator[Performance]:
        """`count` of each signal, half as many of lying down, and twice as many falls."""
        walks = [one.joints for one in own if one.label == "walk"]
        for number in range(count):
            for name in SIGNALS:
                yield Performance(name, MADE_UP, give_signal(name, postures.at_ease(rng), self.rate, rng))
            for on_purpose in (False, False, True)[: 2 + number % 2]:
                kind = rng.random()
                if walks and kind < 0.4 and not on_purpose:
                    walk = walks[rng.integers(len(walks))]
                    before = walk[rng.integers(len(walk) - 9) :][:10]
                    before = facing_x(before, before[-1:])
                else:
                    pose = postures.draw("sitting", rng) if kind > 0.85 else postures.at_ease(rng)
                    before = np.tile(pose, (REST_FRAMES, 1, 1))
                yield Performance(
                    "lie_down" if on_purpose else "fall", MADE_UP, fall(before, self.rate, rng, on_purpose)
                )


def takes_alone(repertoire: Repertoire, videos: Sequence[Video], recipe: MotionRecipe) -> Iterator[Item | None]:
    """A frame's last rows are its joints, or NaN. None stands for a take that failed."""
    rng = np.random.default_rng(1)
    points = round(SPARE * recipe.model.points)
    for video in videos:
        yield _real(video, points)
    for validates, performances in repertoire.parts.items():
        counts = Counter(one.label for one in performances if one.performer != MADE_UP)
        for performance in performances:
            is_scarce = performance.label in recipe.classes and performance.performer != MADE_UP and not validates
            views = np.clip(recipe.takes_a_class // counts[performance.label], 1, 8) if is_scarce else 1
            for _ in range(views):
                varied = repertoire.vary(performance, validates, rng)
                yield _alone(varied, points, "alone", validates, rng)
    for performance in repertoire.invented(recipe.invented_gestures, rng):
        varied = repertoire.vary(performance, False, rng)
        yield _alone(varied, points, "invented", False, rng)


def takes_in_rooms(repertoire: Repertoire, studio: Studio, recipe: MotionRecipe) -> Iterator[Item | None]:
    rng = np.random.default_rng(2)
    points = round(SPARE * recipe.model.points)
    for validates, performances in repertoire.parts.items():
        count = recipe.validation_room_takes if validates else recipe.room_takes
        groups = [[one for one in performances if one.label == name] for name in recipe.classes]
        others = [one for one in performances if one.label not in recipe.classes]
        for group in filter(None, [*groups, *[others] * 4] * count):
            varied = repertoire.vary(group[rng.integers(len(group))], validates, rng)
            spheres = _body(varied, rng).spheres(varied.joints)
            stretches = studio.performance(spheres, _turn(varied, rng), varied.label in SIGNALS, rng)
            yield room_take(varied, stretches, points, validates)


def room_take(performance: Performance, stretches: Sequence[Followed], points: int, held_out: bool) -> Item | None:
    """An action must be followed from its start. If it is `lost` on the way, it is scored, but not learnt from."""
    start, frames = longest(one for one in stretches if performance.is_steady or one.start <= SLACK_FRAMES)
    lost = not performance.is_steady and start + len(frames) < len(performance.joints) - SLACK_FRAMES
    too_short = performance.is_steady and len(frames) < len(performance.joints) / 2
    if not frames or too_short or (lost and not held_out):
        return None
    motion = tuple(min(max(frame - start, 0), len(frames) - 1) for frame in performance.motion)
    facts = {"label": performance.label, "steady": performance.is_steady, "motion": motion, "lost": lost}
    return _item(frames, None, points, kind="room", held_out=held_out, **facts)


def _real(video: Video, points: int) -> Item:
    frames = [frame @ OPTICAL_TO_BODY.T for frame in video.frames()]
    label = activity_of(video.label) or video.label
    facts, stored = _item(frames, None, points, label=label, kind="real", held_out=False)
    steady = label in activities()["steady"]
    moving = (0, len(frames) - 1) if steady else moving_frames(stored[:, :points])
    return facts | {"steady": steady, "motion": moving}, stored


def _alone(performance: Performance, points: int, kind: str, held_out: bool, rng: np.random.Generator) -> Item | None:
    frames, joints = _film_alone(performance, points, rng)
    if not frames:
        return None
    facts = {"label": performance.label, "steady": performance.is_steady, "motion": performance.motion}
    return _item(frames, joints, points, kind=kind, held_out=held_out, **facts)


def _item(frames: list[np.ndarray], joints: np.ndarray | None, points: int, **facts: object) -> Item:
    stored = np.full((len(frames), points + len(JOINTS), 3), np.nan, np.float32)
    stored[:, :points] = [sample_points(frame, points, seed) for seed, frame in enumerate(frames)]
    if joints is not None:
        stored[:, points:] = joints
    return facts, stored - stored[:, :points].mean((0, 1), dtype=float).astype(np.float32)


def _body(performance: Performance, rng: np.random.Generator) -> Body:
    return replace(Body.random(rng), palms_out=performance.label == "stop")


def _turn(performance: Performance, rng: np.random.Generator) -> float:
    """The angle by which the performer looks past the camera."""
    is_frontal = performance.label in SIGNALS or performance.label.startswith(invented.PREFIX)  # Hidden from behind
    if is_frontal or (not performance.is_steady and rng.random() < 0.55):
        return float(rng.normal(0, 0.6))
    return rng.uniform(-np.pi, np.pi)


def _film_alone(performance: Performance, points: int, rng: np.random.Generator) -> tuple[list[np.ndarray], np.ndarray]:
    """A camera follows the performer, who is cut out by their true outline and normalised as in a stream."""
    body = _body(performance, rng)
    spheres = body.spheres(performance.joints)
    heading = np.pi + _turn(performance, rng)
    spheres = place(spheres, np.zeros(2), heading)
    spot = np.array([rng.uniform(*DISTANCES_M) - spheres[..., 0].mean(1).min(), 0])
    spheres[..., :2] += spot
    joints = body.joints(spheres)
    boxes, with_seat = _props(performance, joints, heading, rng)
    height = rng.uniform(*CAMERA_HEIGHTS_M)
    sensor = replace(Sensor.random(rng), reach=20.0)
    normaliser = Normaliser(0)
    frames, seen_joints = [], []
    for frame, own_joints in zip(spheres, joints, strict=True):
        x, y, z = (frame[:, :3].min(0) + frame[:, :3].max(0)) / 2 - [0, 0, height]
        angles = 0, np.degrees(np.arctan2(-z, np.hypot(x, y))), np.degrees(np.arctan2(y, x))
        canvas = Canvas(Camera((0, 0, height), angles, CAMERA_WIDTH, np.linalg.norm([x, y, z]) / VIEW_M))
        canvas.draw_boxes(boxes)
        canvas.draw_spheres(frame, 1)
        xyz, instances = sensor.measure(canvas, int(rng.integers(1 << 30)))
        own = xyz[(xyz[..., 2] > 0) & ((instances == 1) | with_seat)]
        own = own[np.linalg.norm(own - canvas.camera.from_world(own_joints[PELVIS]), axis=1) < REACH_M]
        if len(own) < MIN_POINTS:
            return [], np.empty(0)
        person = normaliser.normalise(sample_points(own, points, 0), canvas.camera.pose, np.eye(3), 1.0, np.zeros(3))
        frames.append(person.points)
        seen_joints.append((canvas.camera.from_world(own_joints) - person.to_cloud[:3, 3]) @ person.to_cloud[:3, :3])
    return frames, np.array(seen_joints)


def _props(
    performance: Performance, joints: np.ndarray, heading: float, rng: np.random.Generator
) -> tuple[np.ndarray, bool]:
    """Boxes, and whether they are cut out with the person: a chair, or else something that hides the legs."""
    if performance.label in ("sit_down", "stand_up") and rng.random() < SEAT_CHANCE:
        x, y, z = joints[joints[:, PELVIS, 2].argmin(), PELVIS]
        return things.moved(things.chair(rng, max(z - 0.12, 0.2)), np.array([x, y]), heading), True
    if rng.random() < OCCLUDER_CHANCE and joints[:, HEAD, 2].min() > 0.9:
        x, y, _ = joints[len(joints) // 2, PELVIS]
        return things.block(rng.uniform([0.1, 0.4, 0.4], [0.5, 2, 0.85]), 0, x - 0.8, y + rng.normal(0, 0.3)), False
    return np.empty((0, 7)), False
