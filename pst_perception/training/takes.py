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
from pst_perception.stream.action import ActionStream
from pst_perception.stream.specs import ActionInfo, ActionSpec
from pst_perception.training.store import Item

SPARE = 2  # A take keeps this many times the points of a window, to draw from.
MARGIN = 0.3  # Seconds before and after a span that show the person at rest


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
    return {"label": label, "subject": subject, "motion": _motion(torch.from_numpy(points))}, points


def _motion(frames: torch.Tensor) -> tuple[int, int]:
    """A point has moved if nothing was near it two frames earlier or later."""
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


def simulated(info: ActionInfo, count: int, actions: bool) -> Iterator[Item]:
    """Without `actions`, only standing and walking: any simulated gesture might be one of the user's."""
    for label, frames in simulate_clips(info.classes if actions else (), count, info.rate, 0, others=actions):
        if label in info.outputs:
            yield to_item(label, None, [frame @ OPTICAL_TO_BODY.T for frame in frames], info)


def from_bag(bag: Bag, topic: str, spans: Sequence[Span], stream: ActionStream) -> Iterator[Item]:
    """The frames are the stream's own. Of several people, the one at a span's place counts, or who moves most."""
    info, seen = stream.model.info, [defaultdict(list) for _ in spans]  # type: ignore[var-annotated]
    starts, ends = np.array([(span.start, span.end) for span in spans]).T
    for step in replay(bag, topic, stream):
        time = step.stamp / SECOND
        inside = np.flatnonzero((starts <= time) & (time <= ends))
        for number in inside if len(inside) else np.flatnonzero((starts - MARGIN <= time) & (time <= ends + MARGIN)):
            for person in step.people:
                if spans[int(number)].is_about(person.center):
                    seen[number][person.track].append((time, sample_points(person.points, SPARE * info.points, 0)))
    for span, tracks in zip(spans, seen, strict=True):
        whole = [frames for frames in tracks.values() if frames[-1][0] - frames[0][0] >= (span.end - span.start) / 2]
        if not whole:
            raise PstError(
                f"{span.origin}: no person is followed through {span.label}, {span.start:.2f} to {span.end:.2f} s, "
                f"in {bag.path}. Look with `pst view`, and correct or remove the span."
            )
        times, frames = zip(*max(whole, key=lambda frames: _unrest([frame for _, frame in frames])), strict=True)
        slots = np.round((np.array(times) - times[0]) * info.rate)
        yield to_item(span.label, 0, [frames[i] for i in np.searchsorted(slots, np.arange(slots[-1] + 1))], info)


def _unrest(frames: list[np.ndarray]) -> float:
    """How much a person's outline changes."""
    return float(np.quantile(np.stack(frames), [0.02, 0.5, 0.98], axis=1).std(1).sum())
