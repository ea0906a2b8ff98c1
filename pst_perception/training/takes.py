"""Takes, each one performance of an action or a stretch of background: from videos, bags and the simulator."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch

from pst_perception import ops
from pst_perception.clouds.sampling import OPTICAL_TO_BODY, sample_points
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Video
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.io.labels import Span
from pst_perception.io.replay import replay
from pst_perception.sim.clips import simulate_clips
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import Step
from pst_perception.stream.specs import IDLE, UNKNOWN, ActionInfo, ActionSpec
from pst_perception.training.store import Item

SPARE = 2  # A take keeps this many times the points of a window, to draw from.
MARGIN = 0.3  # Seconds before and after a span that show the person at rest
# A bystander is no rival if their outline changes by less than this share of the performer's, and than this.
RIVAL_SHARE, MOVING_M = 0.5, 0.12
Sightings = list[tuple[float, np.ndarray]]  # Seconds, and a person's points


@dataclass(frozen=True)
class Take:
    label: str
    subject: int | None  # None for a simulated take
    motion: tuple[int, int]  # The first and the last frame in which the person moves
    offset: int  # Of its frames in the store
    length: int
    everyday: bool = False  # It is simulated from recorded motion.


def to_item(label: str, subject: int | None, frames: Sequence[np.ndarray], spec: ActionSpec) -> Item:
    """From frames in the network's axes. They are shuffled, and laid about the person's centre."""
    points = np.stack([sample_points(frame, SPARE * spec.points, seed) for seed, frame in enumerate(frames)])
    points -= points.mean((0, 1), dtype=float).astype(np.float32)
    return {"label": label, "subject": subject, "motion": moving_frames(points)}, points


def moving_frames(points: np.ndarray) -> tuple[int, int]:
    """The first and the last. A point has moved if nothing was near it two frames earlier or later."""
    frames = torch.from_numpy(points)
    time = torch.arange(len(frames), dtype=torch.int32)
    around = torch.stack([time - 2, time + 2], 1).clamp(0, len(frames) - 1)
    moved = (ops.ball_query(frames, frames[:, :512], around, 0.08, 1) < 0).float().mean((1, 2, 3))
    moving = (moved >= moved.min() + 0.2 * (moved.max() - moved.min())).nonzero()
    return int(moving[0]), int(moving[-1])


def from_video(video: Video, spec: ActionSpec) -> Item:
    frames = [frame @ OPTICAL_TO_BODY.T for frame in video.frames()]
    if video.ordered:
        points = np.stack([sample_points(frame, spec.points, 0) for frame in frames])
        return {"label": video.label, "subject": video.subject, "motion": (0, len(frames) - 1)}, points
    return to_item(video.label, video.subject, frames, spec)


def simulated(info: ActionInfo, count: int, actions: Sequence[str], others: bool) -> Iterator[Item]:
    """Standing, walking, and those `actions` that can be simulated. One that is no class of the model is unknown."""
    for performed, frames in simulate_clips(actions, count, info.rate, 0, others):
        label = performed if performed in info.outputs else UNKNOWN
        if label in info.outputs:
            yield to_item(label, None, [frame @ OPTICAL_TO_BODY.T for frame in frames], info)


def from_bag(bag: Bag, topic: str, spans: Sequence[Span], stream: ModelStream[Step]) -> Iterator[Item]:
    """The frames are the stream's own."""
    info = stream.model.info
    seen: list[defaultdict[int, Sightings]] = [defaultdict(list) for _ in spans]
    starts, ends = np.array([(span.start, span.end) for span in spans]).T
    for step in replay(bag, topic, stream):
        time = step.stamp / SECOND
        near = np.flatnonzero((starts - MARGIN <= time) & (time <= ends + MARGIN)).tolist()
        for person in step.people:
            own = [number for number in near if spans[number].is_about(person)]
            for number in [number for number in own if starts[number] <= time <= ends[number]] or own:
                seen[number][person.track].append((time, sample_points(person.points, SPARE * info.points, 0)))
    for span, tracks in zip(spans, seen, strict=True):
        times, frames = zip(*_performer(span, tracks, bag), strict=True)
        slots = np.round((np.array(times) - times[0]) * info.rate)
        yield to_item(span.label, 0, [frames[i] for i in np.searchsorted(slots, np.arange(slots[-1] + 1))], info)


def _performer(span: Span, tracks: dict[int, Sightings], bag: Bag) -> Sightings:
    """Of several people, the only one who moves. In a span of idle, anyone will do."""
    where = f"{span.label}, {span.start:.2f} to {span.end:.2f} s, in {bag.path}"
    whole = [track for track, own in tracks.items() if own[-1][0] - own[0][0] >= (span.end - span.start) / 2]
    if not whole:
        who = "no person is" if span.track is None else f"track {span.track} isn't"
        raise PstError(
            f"{span.origin}: {who} followed through {where}. Look with `pst view`, and correct or remove the span."
        )
    unrest = {track: _unrest([frame for _, frame in tracks[track]]) for track in whole}
    most = max(unrest, key=unrest.__getitem__)
    rivals = [track for track in whole if unrest[track] >= min(RIVAL_SHARE * unrest[most], MOVING_M)]
    if len(rivals) > 1 and span.label != IDLE:
        raise PstError(
            f"{span.origin}: tracks {' and '.join(map(str, rivals))} may each have performed {where}. "
            "Name the performer in a column `track`, by the number that `pst view` shows."
        )
    return tracks[most]


def _unrest(frames: list[np.ndarray]) -> float:
    """How much a person's outline changes."""
    return float(np.quantile(np.stack(frames), [0.02, 0.5, 0.98], axis=1).std(1).sum())
