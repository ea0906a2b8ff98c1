"""Single frames of people in rooms, with each point's instance: what the person detector learns from."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from pst_perception.people.skeleton import WRISTS
from pst_perception.sim import things
from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import Camera, Canvas
from pst_perception.sim.postures import Posture, Postures, is_lifted
from pst_perception.sim.sensor import Sensor, Shot
from pst_perception.sim.stage import Stages, bearing, free_spot, seen_point

PEOPLE_CHANCES = (0.12, 0.28, 0.25, 0.17, 0.1, 0.05, 0.03)  # Of no one, one person, two and so on
POSTURE_CHANCES: dict[Posture, float] = {"walking": 0.33, "any": 0.26, "sitting": 0.25, "lying": 0.1, "carrying": 0.06}
REAL_PERSON_CHANCE = 0.15  # That someone is a real cut-out
TURNED_CHANCE = 0.1  # That the camera is on its side or upside down
CUT_OUT_CHANCE = 0.06  # That the room is left out
SEATS = things.chair, things.chair, things.sofa, things.bench
DECOYS = things.stand, things.stand, things.plant, things.plant, things.heap, things.column, things.crates
REAL_DECOY_CHANCE = 0.35
BENT_HEIGHT_M = 1.3  # A real adult who is lower is bending.
REAL_BENDING_CHANCE = 0.3
NEAREST_M = 0.8
MIN_APART_M = 0.36  # Between two people's axes
TRIES = 6  # For a place where someone can be seen


@dataclass(frozen=True)
class Crowd:
    shot: Shot
    camera: Camera
    centres: np.ndarray  # (P, 3), in optical axes: of the whole body of instance 1, 2 and so on
    lifted_wrists: np.ndarray  # (W, 3), likewise, of the simulated bodies
    level_known: bool


class _Figure(NamedTuple):
    posture: Posture
    spheres: np.ndarray
    lifted_wrists: np.ndarray  # (W, 3)
    props: list[np.ndarray]  # The things that go with the person
    has_back: bool = True  # A real cut-out has none.

    def moved(self, spot: np.ndarray, heading: float, lift: float) -> "_Figure":
        return self._replace(
            spheres=place(self.spheres, spot, heading) + np.array([0, 0, lift, 0]),
            lifted_wrists=place(self.lifted_wrists, spot, heading) + np.array([0, 0, lift]),
            props=[things.moved(prop, spot, heading) for prop in self.props],
        )


@dataclass(frozen=True)
class Crowds:
    stages: Stages
    postures: Postures
    real_people: Sequence[np.ndarray]
    decoys: float = 0  # The mean number, in a scene, of things that stand where people do and are of their size
    bending: float = 0  # The share of people who bend over, beside the few who do in any posture's recordings
    lying: float = 0  # Likewise
    falling: float = 0  # The share of the rest who are falling
    signalling: float = 0  # The share of those who walk, stand or sit that lift a hand

    @cached_property
    def _real_bending(self) -> list[np.ndarray]:
        return [spheres for spheres in self.real_people if spheres[:, 2].max() < BENT_HEIGHT_M]

    def draw(self, rng: np.random.Generator, width: int) -> Crowd:
        roll = 90.0 * rng.integers(1, 4) if rng.random() < TURNED_CHANCE else 0.0
        canvas, level_known = self.stages.draw(rng, width, roll)
        count = rng.choice(len(PEOPLE_CHANCES), p=PEOPLE_CHANCES)
        cut_out = rng.random() < CUT_OUT_CHANCE
        for _ in range(rng.poisson(self.decoys)):
            self._add_decoy(canvas, rng)
        room = canvas.copy()
        people: list[np.ndarray] = []
        centres: list[np.ndarray] = []
        wrists: list[np.ndarray] = []
        for _ in range(min(count, 1) if cut_out else count):
            if person := _placed(self._person(rng), room, centres, rng):
                people.append(person.spheres)
                centres.append(np.average(person.spheres[:, :3], axis=0, weights=person.spheres[:, 3]))
                wrists += list(person.lifted_wrists)
                for prop in person.props:
                    things.draw(canvas, prop)
        if cut_out:
            canvas = Canvas(canvas.camera)
            if not people:
                self.stages.add_thing(canvas, free_spot(room, rng, NEAREST_M), rng)
        for instance, spheres in enumerate(people, 1):
            canvas.draw_spheres(spheres, instance)
        shot = Sensor.random(rng).measure(canvas, int(rng.integers(1 << 30)))
        seen_centres, seen_wrists = (canvas.camera.from_world(np.reshape(one, (-1, 3))) for one in (centres, wrists))
        return Crowd(shot, canvas.camera, seen_centres, seen_wrists, level_known)

    def _add_decoy(self, canvas: Canvas, rng: np.random.Generator) -> None:
        """Mostly far away, where few pixels tell it from a person."""
        spot = free_spot(canvas, rng, rng.uniform(1.5, 4))
        if self.stages.furniture and rng.random() < REAL_DECOY_CHANCE:
            self.stages.add_furniture(canvas, spot, rng)
        else:
            decoy = DECOYS[rng.integers(len(DECOYS))](rng)
            things.draw(canvas, things.moved(decoy, spot, rng.uniform(0, 2 * np.pi)))

    def _person(self, rng: np.random.Generator) -> _Figure:
        """At the origin."""
        real = len(self.real_people) and rng.random() < REAL_PERSON_CHANCE
        posture = list(POSTURE_CHANCES)[rng.choice(len(POSTURE_CHANCES), p=list(POSTURE_CHANCES.values()))]
        if self.bending and rng.random() < self.bending:
            real = len(self._real_bending) and rng.random() < REAL_BENDING_CHANCE
            return _real(self._real_bending, rng) if real else self._simulated("bending", rng)
        if self.lying and rng.random() < self.lying:
            return self._simulated("lying", rng)
        if self.falling and rng.random() < self.falling:
            return self._simulated("falling", rng)
        return _real(self.real_people, rng) if real else self._simulated(posture, rng)

    def _simulated(self, posture: Posture, rng: np.random.Generator) -> _Figure:
        joints = self.postures.draw(posture, rng)
        if self.signalling and posture in ("walking", "sitting") and rng.random() < self.signalling:
            joints = self.postures.signalling(joints, rng)
        body = Body.random(rng)
        spheres = body.spheres(joints[None])[0]
        own_joints = body.joints(spheres[None])[0]
        return _Figure(posture, spheres, own_joints[WRISTS][is_lifted(own_joints)], _props(posture, joints, rng))


def _real(cut_outs: Sequence[np.ndarray], rng: np.random.Generator) -> _Figure:
    spheres = cut_outs[int(rng.integers(len(cut_outs)))] * rng.uniform(0.8, 1.12)
    spheres[:, 1] *= rng.choice([-1, 1]) * rng.uniform(0.9, 1.25)
    return _Figure("walking", spheres, np.empty((0, 3)), [], has_back=False)


def _placed(figure: _Figure, room: Canvas, others: list[np.ndarray], rng: np.random.Generator) -> _Figure | None:
    """None if no place was found."""
    sample = figure.spheres[:: len(figure.spheres) // 40]
    for _ in range(TRIES):
        spot, lift = _spot(room, figure.posture, others, rng)
        heading = rng.uniform(0, 2 * np.pi) if figure.has_back else bearing(spot) + rng.normal(0, 0.15)
        crowded = any(np.linalg.norm(spot - other[:2]) < MIN_APART_M for other in others)
        seen = room.visible_share(place(sample, spot, heading)[:, :3] + [0, 0, lift])
        if not crowded and np.linalg.norm(spot) > NEAREST_M and seen > rng.uniform(0.15, 0.7):
            return figure.moved(spot, heading, lift)
    return None


def _spot(
    room: Canvas, posture: Posture, others: list[np.ndarray], rng: np.random.Generator
) -> tuple[np.ndarray, float]:
    """A place (2,), and how far above the floor it is."""
    luck = rng.random()
    point = seen_point(room, rng)
    distance = np.linalg.norm(point[:2])
    if posture == "lying" and distance < 6.5 and point[2] < 0.7:  # On the floor, a bed or a sofa
        return point[:2], max(point[2] - 0.03, 0)
    if posture == "sitting" and distance < 6.5 and 0.3 < point[2] < 0.7 and luck > 0.4:  # Among the real furniture
        return point[:2], 0.0
    if others and luck < 0.35:  # Beside someone
        angle = rng.uniform(0, 2 * np.pi)
        step = rng.uniform(MIN_APART_M, 0.9) * np.array([np.cos(angle), np.sin(angle)])
        return others[rng.integers(len(others))][:2] + step, 0.0
    if luck > 0.75 and NEAREST_M < distance < 6.5:  # Against a wall or furniture
        return point[:2] * (1 - rng.uniform(0.1, 0.4) / distance), 0.0
    return free_spot(room, rng, rng.uniform(NEAREST_M, 2)), 0.0


def _props(posture: Posture, joints: np.ndarray, rng: np.random.Generator) -> list[np.ndarray]:
    """A seat and perhaps a desk for who sits, and a box for who carries."""
    props = []
    if posture == "sitting":
        seat = SEATS[rng.integers(len(SEATS))]
        props.append(seat(rng, float(np.clip(joints[0, 2] - 0.12, 0.25, 0.5))))
        if rng.random() < 0.3:
            props.append(things.moved(things.table(rng), np.array([0.65, 0]), 0.0))
    if posture == "carrying":
        size = rng.uniform(0.15, 0.45, 3)
        x, y, z = joints[WRISTS].mean(0)
        props.append(things.block(size, z - size[2] / 2, max(x, 0.12 + size[0] / 2), y))
    return props
