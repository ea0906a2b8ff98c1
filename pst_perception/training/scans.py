"""Scans as the trainer holds them: from data sets and from bags."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import numpy as np
from rich.progress import Progress

from pst_perception.clouds.sampling import sample_order
from pst_perception.datasets.common import Drive
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.io.replay import feed, replay
from pst_perception.stream.intake import Reading
from pst_perception.stream.reading import ReadingStep, ReadingStream
from pst_perception.stream.scans import scan_features
from pst_perception.stream.settings import InputSettings
from pst_perception.stream.specs import PointInfo
from pst_perception.training.store import Item

SPARE = 4  # A scan keeps this many times the points of a window's frame, to draw from.
Truth = Callable[[PointInfo, Reading, np.ndarray, np.ndarray | None], np.ndarray]


def prepare(
    sources: Sequence[Drive | tuple[Bag, str]],
    info: PointInfo,
    settings: InputSettings,
    truth: Truth,
    progress: Progress,
) -> Iterator[Item]:
    """From drives, or from bags with their cloud topics. They are read as a node reads them."""
    for source in sources:
        stream = ReadingStream(info.rate, settings)
        if isinstance(source, Drive):
            name = source.name
            steps = feed(progress.track(source.scans(), description=name), stream)
        else:
            name = source[0].path.stem
            steps = replay(*source, stream)
        yield from _items(steps, name, info, truth)
        if refused := stream.health.counts["refused"]:
            raise PstError(f"{name} has {refused} clouds that can't be used: {stream.health.last_refusal}")


def _items(steps: Iterable[ReadingStep], name: str, info: PointInfo, truth: Truth) -> Iterator[Item]:
    """A point's row is x, y and z about the sensor in the fixed frame's axes, the model's fields, and the truth."""
    poses: list[np.ndarray] = []  # Since the last fresh start
    frame_id = None
    for reading, fresh in steps:
        if fresh:
            poses = []
            frame_id = reading.frame.frame_id
        elif reading.frame.frame_id != frame_id:
            raise PstError("the topic has clouds of several frame_ids. To train, record each sensor on its own topic.")
        order = sample_order(len(reading.points), SPARE * info.points, len(poses))
        columns = (
            reading.points[order] @ reading.pose[:3, :3].T,
            scan_features(info, reading, order),
            truth(info, reading, order, poses[-1] if poses else None),
        )
        poses.append(reading.pose)
        facts = {
            "drive": name,
            "position": len(poses) - 1,
            "origin": (reading.pose[:3, 3] - poses[0][:3, 3]).tolist(),
            "heading": reading.heading,
            "posed": reading.frame.pose is not None,
        }
        yield facts, np.column_stack(columns)[None]
