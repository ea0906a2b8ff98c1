"""Giving detections ids that last. Each track is a Kalman filter of constant velocity."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment

CENTRE_ERROR_M = 0.1  # Of a detection, along each axis
ACCELERATION = 2.0  # Its spectral density, in m²/s³: people turn and stop within a second.
START_SPEED = 1.0  # The standard deviation of a new track's, in m/s
GATE_M = 0.65  # How far from its expected place a track is looked for,
GATE_GROWTH = 0.6  # and so many m/s more while it is hidden
OCCLUSION_S = 1.5  # A track ends when it hasn't been seen for so long,
FLICKER_S = 0.2  # or for so long, if it has no id yet.
YOUNG_S = 0.5  # So long, a track yields to older ones.
MIN_CONFIDENCE = 0.4  # Of a detection that can continue a track
CONFIRMING, MOST_EVIDENCE = 0.03, 2.0  # A track gets its id from the first. It ends below zero.


class Neutral(NamedTuple):
    """A detection adds its confidence to its track's evidence, less one of these. Each detector has its own scale."""

    starting: float  # Before the track has an id
    keeping: float


DEPTH_CAMERA = Neutral(starting=0.8, keeping=0.7)
LIDAR = Neutral(starting=0.5, keeping=0.42)


class Sighting(NamedTuple):
    centre: np.ndarray  # (3,), in the fixed frame
    confidence: float
    may_start: bool  # Whether enough is in view to start a track


@dataclass(eq=False)
class Track:
    position: np.ndarray
    seen: float  # Seconds, at which `position` holds
    evidence: float
    number: int | None = None
    velocity: np.ndarray = field(default_factory=lambda: np.zeros(3))
    covariance: np.ndarray = field(default_factory=lambda: np.diag([CENTRE_ERROR_M**2, START_SPEED**2]))  # Of each axis
    begun: float = field(init=False)

    def __post_init__(self) -> None:
        self.begun = self.seen

    def predict(self, time: float) -> tuple[np.ndarray, np.ndarray]:
        """The position and the covariance."""
        dt = time - self.seen
        motion = np.array([[1, dt], [0, 1]])
        noise = ACCELERATION * np.array([[dt**3 / 3, dt**2 / 2], [dt**2 / 2, dt]])
        return self.position + dt * self.velocity, motion @ self.covariance @ motion.T + noise

    def correct(self, centre: np.ndarray, time: float) -> None:
        expected, covariance = self.predict(time)
        gain = covariance[0] / (covariance[0, 0] + CENTRE_ERROR_M**2)
        self.position = expected + gain[0] * (centre - expected)
        self.velocity = self.velocity + gain[1] * (centre - expected)
        self.covariance = covariance - np.outer(gain, covariance[0])
        self.seen = time

    def rank(self, time: float) -> int:
        """The lowest choose their sightings first. A young track may be only a part of someone who falls."""
        return 2 if self.number is None else int(time - self.begun < YOUNG_S)

    def is_over(self, time: float) -> bool:
        return self.evidence < 0 or time - self.seen > (FLICKER_S if self.number is None else OCCLUSION_S)


class Tracker:
    def __init__(self, ids: Iterator[int], neutral: Neutral = DEPTH_CAMERA) -> None:
        self.ids = ids
        self.neutral = neutral
        self.tracks: list[Track] = []

    @property
    def numbers(self) -> list[int]:
        """Of all who are followed, hidden or not."""
        return sorted(track.number for track in self.tracks if track.number is not None)

    def update(self, sightings: Sequence[Sighting], time: float) -> dict[int, int]:
        """For each id that is seen, the number of its sighting."""
        self.tracks = [track for track in self.tracks if not track.is_over(time)]
        free = [i for i, one in enumerate(sightings) if one.confidence >= MIN_CONFIDENCE]
        matches: dict[Track, int] = {}
        ranks = {track: track.rank(time) for track in self.tracks}
        for rank in sorted(set(ranks.values())):
            rivals = [track for track in self.tracks if ranks[track] == rank]
            for track, i in _match(rivals, {i: sightings[i].centre for i in free}, time):
                track.correct(sightings[i].centre, time)
                neutral = self.neutral.starting if track.number is None else self.neutral.keeping
                track.evidence = min(track.evidence + sightings[i].confidence - neutral, MOST_EVIDENCE)
                matches[track] = i
                free.remove(i)
        for i in free:
            evidence = sightings[i].confidence - self.neutral.starting
            if sightings[i].may_start and evidence > 0:
                self.tracks.append(Track(sightings[i].centre, time, evidence))
                matches[self.tracks[-1]] = i
        for track in matches:
            if track.number is None and track.evidence >= CONFIRMING:
                track.number = next(self.ids)
        return {track.number: i for track, i in matches.items() if track.number is not None}


def _match(tracks: list[Track], centres: dict[int, np.ndarray], time: float) -> list[tuple[Track, int]]:
    """The likeliest pairs, among those within the gate."""
    if not tracks or not centres:
        return []
    places = np.array(list(centres.values()))
    costs = []
    for track in tracks:
        expected, covariance = track.predict(time)
        variance = covariance[0, 0] + CENTRE_ERROR_M**2
        distances = np.linalg.norm(places - expected, axis=1)
        inside = distances < GATE_M + GATE_GROWTH * (time - track.seen)
        costs.append(np.where(inside, distances**2 / variance + 3 * np.log(variance), np.inf))
    table = np.array(costs)
    numbers = list(centres)
    pairs = zip(*linear_sum_assignment(table.clip(max=100)), strict=True)
    return [(tracks[row], numbers[column]) for row, column in pairs if table[row, column] < np.inf]
