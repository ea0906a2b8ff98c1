"""A body of spheres on a skeleton. It keeps the directions of the bones, and gives them its own lengths."""

from dataclasses import dataclass

import numpy as np

from pst_perception.people.skeleton import (
    ANKLES,
    ELBOWS,
    HEAD,
    HIPS,
    JOINTS,
    KNEES,
    MIRRORED,
    NECK,
    PELVIS,
    SHOULDERS,
    WRISTS,
)

# Lengths are those of an adult of ADULT_M, in metres.
ADULT_M = 1.75
SPINE = 0.49
NECK_TO_HEAD = 0.22
UPPER_ARM = 0.3
FOREARM = 0.26
HAND = 0.12
THIGH = 0.43
SHIN = 0.42
FOOT = 0.16
SPHERES_A_BONE = 10
CHILD_SHARE = 0.15
Bone = tuple[np.ndarray, np.ndarray, float, float]  # Two ends (T, 3), and the radius at each


@dataclass(frozen=True)
class Body:
    height: float = ADULT_M
    girth: float = 1.0
    shoulders: float = 1.0  # Their width, over the usual
    belly: float = 0.0  # Metres that it stands out
    clothes: float = 0.0  # Metres that they add to the limbs and trunk
    hair: float = 0.0  # Metres that hair, a hat or a hood adds to the head
    hair_length: float = 0.0  # Metres down the back
    skirt: float = 0.0  # How far a skirt or coat reaches, in thighs
    backpack: bool = False
    mirrored: bool = False  # It does with its left what the skeleton does with its right.
    folds: int = 0  # Seeds the folds of the clothes.
    palms_out: bool = False  # A hand that is lifted bends up, as to signal stop.

    @classmethod
    def random(cls, rng: np.random.Generator) -> "Body":
        return cls(
            height=rng.uniform(1.0, 1.5) if rng.random() < CHILD_SHARE else rng.uniform(1.5, 1.98),
            girth=rng.triangular(0.8, 1.0, 1.4),
            shoulders=rng.uniform(0.85, 1.12),
            belly=0.08 * rng.random() ** 3,
            clothes=0.035 * rng.random() ** 1.5,
            hair=0.04 * rng.random() ** 2,
            hair_length=rng.uniform(0.05, 0.3) * (rng.random() < 0.35),
            skirt=rng.uniform(0.2, 1.8) * (rng.random() < 0.3),
            backpack=rng.random() < 0.1,
            mirrored=rng.random() < 0.5,
            folds=int(rng.integers(1 << 30)),
        )

    def spheres(self, joints: np.ndarray) -> np.ndarray:
        """Spheres (T, S, 4), as centre and radius, on a skeleton (T, 15, 3)."""
        scale = self.height / ADULT_M
        starts, ends, start_radii, end_radii = map(np.array, zip(*self._bones(joints), strict=True))
        along = np.linspace(0, 1, SPHERES_A_BONE)
        centres = starts[:, :, None] + (ends - starts)[:, :, None] * along[:, None]  # (bones, T, spheres, 3)
        radii = start_radii[:, None] + (end_radii - start_radii)[:, None] * along
        radii = radii + np.random.default_rng(self.folds).normal(0, 0.25 * self.clothes, radii.shape) * (radii > 0.045)
        spheres = np.empty((len(joints), radii.size, 4), np.float32)
        spheres[..., :3] = centres.swapaxes(0, 1).reshape(len(joints), -1, 3) * scale
        spheres[..., 3] = radii.ravel() * scale

        leg = np.linalg.norm(joints[:, [HIPS[0], KNEES[0]]] - joints[:, [KNEES[0], ANKLES[0]]], axis=2).sum(1).mean()
        spheres[..., :2] += joints[:, None, PELVIS, :2] * (THIGH + SHIN) * scale / max(leg, 0.3)
        in_air = (joints[..., 2].min(1) - 0.08).clip(0)
        spheres[..., 2] += (in_air - (spheres[..., 2] - spheres[..., 3]).min(1))[:, None]
        if self.mirrored:
            spheres[..., 1] *= -1
        return spheres

    def joints(self, spheres: np.ndarray) -> np.ndarray:
        """Where the joints (T, 15, 3) are, among this body's `spheres`."""
        bones = spheres[..., :3].reshape(len(spheres), -1, SPHERES_A_BONE, 3)
        starts, ends = bones[:, :, 0], bones[:, :, -1]
        left = 5 if self.hair_length else 4  # After the head and the trunk, each side has eight bones.
        arms, legs = np.array([left, left + 8]) + 2, np.array([left, left + 8]) + 5
        joints = np.empty((len(spheres), len(JOINTS), 3), np.float32)
        joints[:, NECK], joints[:, HEAD] = starts[:, 0], ends[:, 0]
        joints[:, SHOULDERS], joints[:, ELBOWS], joints[:, WRISTS] = starts[:, arms], ends[:, arms], ends[:, arms + 1]
        joints[:, HIPS], joints[:, KNEES], joints[:, ANKLES] = starts[:, legs], ends[:, legs], ends[:, legs + 1]
        joints[:, PELVIS] = joints[:, HIPS].mean(1)
        return joints[:, MIRRORED] if self.mirrored else joints

    def _bones(self, joints: np.ndarray) -> list[Bone]:
        """With the pelvis at the origin."""
        up = _unit(joints[:, SHOULDERS].mean(1) - joints[:, HIPS].mean(1))
        chest_left = _unit(joints[:, SHOULDERS[0]] - joints[:, SHOULDERS[1]])
        hip_left = _unit(joints[:, HIPS[0]] - joints[:, HIPS[1]] + 0.1 * chest_left)
        forward = _unit(_cross(chest_left, up))
        chest = SPINE * up
        trunk = 0.108 * self.girth + self.clothes
        bones = self._head(chest, _unit(_unit(joints[:, HEAD] - joints[:, NECK]) + 0.5 * up), forward, up)
        bones.append((0.07 * up + self.belly * forward, 0.39 * up + 0.01 * forward, trunk, trunk))

        hems = []
        for side, outward in enumerate((1, -1)):
            shoulder = chest + outward * 0.18 * self.shoulders * self.girth**0.5 * chest_left
            hip = outward * 0.085 * self.girth**0.5 * hip_left
            flank = 0.41 * up + outward * 0.07 * self.shoulders * chest_left
            bones.append((0.8 * hip, flank, 0.9 * trunk, 0.92 * trunk))
            bones.append((chest + 0.04 * up - 0.02 * forward, shoulder, 0.06, 0.052 * self.girth + self.clothes))
            bones += self._arm(shoulder, joints[:, [SHOULDERS[side], ELBOWS[side], WRISTS[side]]])
            leg = self._leg(hip, joints[:, [HIPS[side], KNEES[side], ANKLES[side]]], hip_left)
            (_, knee, _, _), (_, ankle, _, _), _ = leg
            hems.append(hip + (knee - hip) * min(self.skirt, 1) + (ankle - knee) * max(self.skirt - 1, 0))
            bones += leg
        if self.skirt:
            bones += [(0 * up, hems[0] + share * (hems[1] - hems[0]), trunk, trunk) for share in (0, 0.5, 1)]
        if self.backpack:
            backs = (-(trunk + 0.05) * forward + aside * chest_left for aside in (-0.05, 0.05))
            bones += [(back + 0.15 * up, back + 0.4 * up, 0.11, 0.1) for back in backs]
        return bones

    def _head(self, chest: np.ndarray, along: np.ndarray, forward: np.ndarray, up: np.ndarray) -> list[Bone]:
        size = (ADULT_M / self.height) ** 0.6  # A child's head is large for its body.
        centre = chest + NECK_TO_HEAD * size**0.7 * along + 0.02 * forward
        crown = centre + size * (0.02 * along - 0.015 * forward)
        skull = 0.083 * size + self.hair
        bones = [
            (chest, centre, 0.058 + self.clothes, 0.05),
            (centre + size * (0.035 * forward - 0.065 * along), crown + 0.025 * forward, 0.05 * size, 0.08 * size),
            (crown, crown - 0.02 * forward, skull, skull),
        ]
        if self.hair_length:
            bones.append((crown - 0.02 * forward, crown - 0.07 * forward - self.hair_length * up, skull, skull))
        return bones

    def _arm(self, shoulder: np.ndarray, joints: np.ndarray) -> list[Bone]:
        upper, lower = _unit(np.diff(joints, axis=1)).swapaxes(0, 1)
        elbow = shoulder + UPPER_ARM * upper
        wrist = elbow + FOREARM * lower
        sleeve = 0.7 * self.clothes
        hand = _unit(lower + np.outer(4 * (lower[:, 2] + 0.4).clip(0), [0, 0, 1])) if self.palms_out else lower
        return [
            (shoulder, elbow, 0.051 * self.girth + sleeve, 0.041 * self.girth + sleeve),
            (elbow, wrist, 0.041 * self.girth + sleeve, 0.028 + sleeve / 2),
            (wrist + 0.04 * hand, wrist + HAND * hand, 0.038, 0.032),
        ]

    def _leg(self, hip: np.ndarray, joints: np.ndarray, left: np.ndarray) -> list[Bone]:
        upper, lower = _unit(np.diff(joints, axis=1)).swapaxes(0, 1)
        knee = hip + THIGH * upper
        ankle = knee + SHIN * lower
        trouser = 0.6 * self.clothes
        toe = ankle + FOOT * _unit(_cross(lower, left)) + 0.035 * lower
        return [
            (hip, knee, 0.09 * self.girth + trouser, 0.06 * self.girth + trouser),
            (knee, ankle, 0.06 * self.girth + trouser, 0.042 + trouser),
            (ankle + 0.02 * lower, toe, 0.045, 0.033),
        ]


def _unit(vectors: np.ndarray) -> np.ndarray:
    return vectors / np.sqrt(np.square(vectors).sum(-1, keepdims=True) + 1e-12)


def _cross(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Of rows (T, 3). For a single row np.cross is much slower."""
    return a[:, [1, 2, 0]] * b[:, [2, 0, 1]] - a[:, [2, 0, 1]] * b[:, [1, 2, 0]]


def place(spheres: np.ndarray, places: np.ndarray, headings: np.ndarray | float) -> np.ndarray:
    """Spheres (..., S, 4) or points (..., S, 3), turned about z by `headings` (...) and moved to `places` (..., 2)."""
    flat = (spheres[..., 0] + 1j * spheres[..., 1]) * np.exp(1j * np.asarray(headings))[..., None]
    x, y = flat.real + places[..., :1], flat.imag + places[..., 1:]
    return np.concatenate([x[..., None], y[..., None], spheres[..., 2:]], -1)
