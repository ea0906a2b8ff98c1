"""What stands in a room once its planes are gone: which of it could be a person, and which voxels are whose."""

from collections.abc import Iterator

import numpy as np

from pst_perception.clouds.links import components, grow, link

VOXEL = 0.06
LINK = 0.125  # Voxels this near belong together.
TRUNK = 0.4  # Most of a person lies this near their upright axis,
REACH = 1.15  # and all of them this near.
FURNITURE = 1.0  # Tables, chairs and sofas end below this height.
TALLEST = 2.45  # With raised arms
ROW, STRIP = 0.15, 0.08  # The cells in which an outline is judged
SPECK = 3  # A blob of fewer voxels is noise.
SCRAP = 60  # A blob of fewer voxels may be a hand or foot whose limb is hidden.


def _apart(places: np.ndarray, axes: np.ndarray) -> np.ndarray:
    """The level distances (V, P) between places and axes."""
    x, y = places[:, 0] - axes[:, :1], places[:, 1] - axes[:, 1:]
    return np.sqrt(x * x + y * y).T


class Blobs:
    """Connected voxels (V, 3), with z up and the sensor at the origin. An axis is a place (2,) on the floor."""

    def __init__(self, voxels: np.ndarray, weights: np.ndarray) -> None:
        self.voxels, self.weights = voxels, weights
        self.links = link(voxels, voxels[:, 2].argsort(), LINK)
        self.labels = components(self.links, np.ones(len(voxels), bool))
        self.sizes = np.bincount(self.labels)
        self.bottoms = np.full(len(self.sizes), np.inf, np.float32)
        np.minimum.at(self.bottoms, self.labels, voxels[:, 2])

    def upright(self, min_height: float) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        """The axis and the voxel numbers of each thing of a person's size."""
        for label in np.flatnonzero(self.sizes >= 30):
            blob = np.flatnonzero(self.labels == label)
            heights = self.voxels[blob, 2] - self.bottoms[label]
            if heights.max() < min_height:
                continue
            if (axis := self._axis(blob)) is not None:
                yield axis, blob
                continue
            # Too wide for a person, but one may be touching furniture, and stand out above it.
            labels = components(
                self.links, (self.labels == label) & (self.voxels[:, 2] > self.bottoms[label] + FURNITURE)
            )
            for part in np.flatnonzero(np.bincount(labels + 1)[1:] >= 15):
                if (axis := self._axis(np.flatnonzero(labels == part))) is not None:
                    yield axis, blob[self._distances(axis, blob) < TRUNK]

    def _axis(self, members: np.ndarray) -> np.ndarray | None:
        axis = np.median(self.voxels[members, :2], axis=0)
        distances = self._distances(axis, members)
        return axis if np.mean(distances < TRUNK) > 0.7 and distances.max() < REACH else None

    def _distances(self, axis: np.ndarray, members: np.ndarray) -> np.ndarray:
        return np.hypot(*(self.voxels[members, :2] - axis).T)

    def looks_human(self, axis: np.ndarray, members: np.ndarray) -> bool:
        """A person's width changes with height, and so does the depth up each vertical strip of them.

        Walls, doors, pillars and cabinets are even in one or both. With a head on shoulders, less depth will do.
        """
        distance = np.linalg.norm(axis)
        forward = axis / distance if distance > TRUNK else np.array([1, 0])
        voxels, weights = self.voxels[members], self.weights[members]
        depth, across = voxels[:, :2] @ forward, voxels[:, :2] @ [-forward[1], forward[0]]
        row, strip = (((v - v.min()) / size).astype(int) for v, size in ((voxels[:, 2], ROW), (across, STRIP)))
        shape = row.max() + 1, strip.max() + 1
        cells = np.ravel_multi_index((row, strip), shape)
        mass, moment = (np.bincount(cells, one, np.prod(shape)).reshape(shape) for one in (weights, weights * depth))
        filled = mass > 0.25 * np.average(mass, weights=mass)
        depths = filled * moment / mass.clip(1)
        relief = np.median(abs(depths - depths.sum(0) / filled.sum(0).clip(1))[filled])
        widths = STRIP * filled.sum(1)[filled.any(1)]
        widest, height = widths.max(), np.ptp(voxels[:, 2])
        has_head = widths[-1] <= 0.55 * widest and widths[-6:-1].max(initial=0) >= 0.8 * widest and height < 2.1
        uneven = widths.std() > 0.11 * widest and relief > (0.007 if has_head else 0.016)
        return bool(uneven and widest > 0.2 and height < TALLEST)

    def follow(self, axes: np.ndarray) -> list[np.ndarray | None]:
        """Where the body near each of `axes` (P, 2) is now, whatever its shape; None if nothing is there."""
        places = self.voxels[self.sizes[self.labels] >= 20, :2]
        distances = _apart(places, axes)
        near = (distances < TRUNK) & (distances == distances.min(1, keepdims=True, initial=np.inf))
        return [np.median(places[own], axis=0) if own.sum() >= 25 else None for own in near.T]

    def share_out(self, axes: np.ndarray) -> np.ndarray:
        """For each voxel, which of `axes` (P, 2) it belongs to, or -1. Limbs go to the trunk they grow from."""
        distances = _apart(self.voxels, axes)
        nearest, every = distances.argmin(1), np.arange(len(distances))
        seeds = (distances[every, nearest] < 0.2) & (self.sizes[self.labels] >= 20)
        owners = grow(self.links, np.where(seeds, nearest, -1), 1.5)
        owners[distances[every, owners] > REACH] = -1

        # Of a blob that goes on past anyone's reach, the low part is furniture.
        left_over = np.bincount(self.labels, owners < 0)
        low = self.voxels[:, 2] < self.bottoms[self.labels] + FURNITURE
        owners[(left_over[self.labels] > SCRAP) & low & (distances[every, owners] > TRUNK)] = -1

        loose = np.where(left_over == self.sizes, self._loose_parts(axes, distances, owners), -1)[self.labels]
        return np.where(loose >= 0, loose, owners)

    def _loose_parts(self, axes: np.ndarray, distances: np.ndarray, owners: np.ndarray) -> np.ndarray:
        """For each blob, whose it would be if it is a limb that something hides from its trunk, or -1."""
        centres = np.stack([np.bincount(self.labels, values) for values in self.voxels.T[:2]], 1) / self.sizes[:, None]
        nearest = np.linalg.norm(centres[:, None] - axes, axis=2).argmin(1)
        axis, farthest = axes[nearest], np.zeros(len(centres))
        np.maximum.at(farthest, self.labels, distances[np.arange(len(distances)), nearest[self.labels]])
        behind = np.linalg.norm(centres, axis=1) > np.linalg.norm(axis, axis=1) + 0.25
        floating = self.bottoms > self.bottoms.min() + 0.3
        small, distance = self.sizes < SCRAP, np.linalg.norm(centres - axis, axis=1)
        limb = (~small & (distance < 0.6)) | (floating & (self.sizes >= 8) & (distance < 0.8))
        tops = np.array([self.voxels[owners == one, 2].max(initial=-np.inf) for one in range(len(axes))])
        within = (farthest < REACH) & (self.bottoms < tops[nearest] + 0.35) & (self.sizes >= SPECK)
        return np.where(within & (limb | (~behind & (small | floating))), nearest, -1)
