"""A data set's videos as labelled recordings: as they are, joined into long streams, or in simulated rooms."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import groupby
from typing import Literal

import numpy as np
from scipy.spatial import cKDTree

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import VIDEO_RATE, Video
from pst_perception.datasets.rooms import FRAME_ID
from pst_perception.io.labels import Span
from pst_perception.sim.body import Body, place
from pst_perception.sim.cut_outs import standing
from pst_perception.sim.room import Room
from pst_perception.sim.scripted import joints, wander

Scene = Literal["clean", "room", "pair", "untrimmed", "idle", "irregular", "mirrored"]
START, GAP = 1000.0, 2.0  # Seconds: the first stamp, and the pause that makes a stream start afresh
ROOM_RATE = 2 * VIDEO_RATE


@dataclass(frozen=True)
class Recording:
    """Frames that follow without a break. Spans count from the first frame."""

    length: int
    rate: float
    frame: Callable[[int], np.ndarray]
    spans: list[Span]
    lost: Collection[int] = ()  # Frames that never come


def play(videos: Sequence[Video], scene: Scene) -> Iterator[Cloud | Span]:
    """The clouds of a scene, each recording preceded by its spans."""
    start = START
    for recording in _SCENES[scene](videos, np.random.default_rng(0)):
        for span in recording.spans:
            yield Span(start + span.start, start + span.end, span.label, span.where)
        for index in (index for index in range(recording.length) if index not in recording.lost):
            stamp = round(start * SECOND) + round(index / recording.rate * SECOND)
            yield Cloud.from_xyz(recording.frame(index), stamp, FRAME_ID)
        start = np.ceil(start + recording.length / recording.rate + GAP)


def _clean(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    for video in videos:
        frames = video.frames()
        yield Recording(len(frames), VIDEO_RATE, frames.__getitem__, [Span(0, len(frames) / VIDEO_RATE, video.label)])


def _mirrored(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    for one in _clean(videos, rng):
        frames = [one.frame(index) * np.array([-1, 1, 1], np.float32) for index in range(one.length)]
        yield replace(one, frame=frames.__getitem__)


def _irregular(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    """8 of each 24 frames are lost, but never the first or the last."""
    for one in _clean(videos, rng):
        starts = range(0, one.length, 24)
        lost = {start + int(index) for start in starts for index in rng.choice(22, 8, replace=False) + 1}
        yield replace(one, lost=lost - {one.length - 1})


def _in_room(videos: Sequence[Video], rng: np.random.Generator) -> Recording:
    """The videos side by side, a metre apart and each mirrored or not. Who finishes first holds still."""
    room = Room.random(rng, free=0.5 * len(videos))
    seed = int(rng.integers(1 << 30))
    spots = [room.spot + np.array([0, i - (len(videos) - 1) / 2]) for i in range(len(videos))]
    people = [standing(video.frames(), rng.random() < 0.5) for video in videos]

    def frame(index: int) -> np.ndarray:
        bodies = [place(one[min(index // 2, len(one) - 1)], spot, 0.0) for one, spot in zip(people, spots, strict=True)]
        return room.see(np.concatenate(bodies), seed + index)

    spans = [
        Span(0, len(one) / VIDEO_RATE, video.label, room.in_view(spot))
        for video, one, spot in zip(videos, people, spots, strict=True)
    ]
    return Recording(2 * max(map(len, people)), ROOM_RATE, frame, spans)


def _rooms(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    return (_in_room([video], rng) for video in videos)


def _pairs(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    order = rng.permutation(len(videos))
    return (_in_room([videos[i] for i in order[start : start + 2]], rng) for start in range(0, len(order), 2))


def _rocking(frames: list[np.ndarray], seconds: float) -> list[np.ndarray]:
    """Someone standing still, with the sensor's real flicker: three frames, to and fro."""
    return [frames[(0, 1, 2, 1)[index % 4] % len(frames)] for index in range(round(seconds * VIDEO_RATE))]


def _by_subject(videos: Sequence[Video]) -> Iterator[list[Video]]:
    ordered = sorted(videos, key=lambda video: video.subject)
    return (list(group) for _, group in groupby(ordered, lambda video: video.subject))


def _untrimmed(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    """Each subject's videos in random order, with 2 to 5 s of standing between them."""
    for group in _by_subject(videos):
        stream = []
        spans = []
        for index in rng.permutation(len(group)):
            frames = group[index].frames()
            shift = (np.array([0, 0, 2.7]) - np.median(frames[0], axis=0) * [1, 0, 1]).astype(np.float32)
            frames = [frame + shift for frame in frames]
            stream += _rocking(frames, rng.uniform(1, 2.5))
            spans.append(Span(len(stream) / VIDEO_RATE, (len(stream) + len(frames)) / VIDEO_RATE, group[index].label))
            stream += frames + _rocking(frames[::-1], rng.uniform(1, 2.5))
        yield Recording(len(stream), VIDEO_RATE, stream.__getitem__, spans)


def _idle(videos: Sequence[Video], rng: np.random.Generator) -> Iterator[Recording]:
    """For each subject, in simulated rooms: two minutes of them standing, and four of simulated people walking."""
    for group in _by_subject(videos):
        for start in sorted((video.frames()[:3] for video in group), key=_unrest)[:4]:
            room = Room.random(rng, 320)
            still = _rocking(standing(start, rng.random() < 0.5), 30)
            yield _filmed(room, [place(frame, room.spot, 0.0) for frame in still])
            room = Room.random(rng, 320, free=1.6)
            area = room.spot + np.array([[-min(1, room.spot[0] - 1.3), -1], [0.9, 1]])
            poses, places, headings = wander(60, VIDEO_RATE, area, rng)
            yield _filmed(room, list(place(Body.random(rng).spheres(joints(poses)), places, headings)))


def _unrest(frames: list[np.ndarray]) -> float:
    """Many videos begin in mid-motion, which would be no standing."""
    return float(np.quantile(cKDTree(frames[0]).query(frames[-1])[0], 0.99))


def _filmed(room: Room, frames: list[np.ndarray]) -> Recording:
    return Recording(len(frames), VIDEO_RATE, lambda index: room.see(frames[index], index), [])


_SCENES = {
    "clean": _clean,
    "room": _rooms,
    "pair": _pairs,
    "untrimmed": _untrimmed,
    "idle": _idle,
    "irregular": _irregular,
    "mirrored": _mirrored,
}
