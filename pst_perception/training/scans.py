"""Scans as the trainer holds them: from data sets and from bags."""

from collections.abc import Iterator, Sequence

import numpy as np

from pst_perception.clouds.cloud import FLOW, NO_LABEL
from pst_perception.clouds.registration import own_flow
from pst_perception.clouds.sampling import sample_order
from pst_perception.data.bags import Bag
from pst_perception.data.replay import feed, replay
from pst_perception.datasets.common import Drive
from pst_perception.errors import PstError
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame, Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.points import scan_features
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.specs import PointInfo
from pst_perception.training.store import Item

SPARE = 4  # A scan keeps this many times the points of a window's frame, to draw from.


class Preparing(Stream[Item]):
    """Reads clouds as a node does, and makes a row of each: x, y and z about the sensor in the fixed frame's axes,
    the model's fields, and then the label, or the flow and the instance."""

    def __init__(self, info: PointInfo, settings: PointSettings, name: str) -> None:
        super().__init__(PointModel("untrained", info, info.build()), settings, None)
        self.info, self.name, self.min_points = info, name, settings.min_points
        self._poses: list[np.ndarray] = []  # Since the last fresh start

    def another(self) -> Stream[Item]:
        raise PstError("the topic has clouds of several frame_ids. To train, record each sensor on its own topic.")

    def _take(self, frame: Frame) -> list[Item]:
        reading = self.intake.read(frame)
        if len(reading.points) < self.min_points:
            return []
        self._follow(frame)
        order = sample_order(len(reading.points), SPARE * self.info.points, len(self._poses))
        points, pose = reading.points[order], reading.pose
        columns = (
            points @ pose[:3, :3].T,
            scan_features(self.info, frame, reading, order),
            *self._truth(frame, reading, order),
        )
        self._poses.append(pose)
        facts = {
            "drive": self.name,
            "position": len(self._poses) - 1,
            "origin": (pose[:3, 3] - self._poses[0][:3, 3]).tolist(),
            "heading": reading.heading,
            "posed": frame.pose is not None,
        }
        return [(facts, np.column_stack(columns)[None])]

    def _truth(self, frame: Frame, reading: Reading, order: np.ndarray) -> list[np.ndarray]:
        cloud, points, kept = frame.cloud, reading.points[order], reading.kept[order]
        if self.info.task == "segmentation":
            labels = cloud.field("label")[kept].astype(float)
            labels[labels == NO_LABEL] = -1
            if labels.max() >= len(self.info.classes):
                raise PstError(
                    f"a cloud has the label {labels.max():.0f}, but there are {len(self.info.classes)} classes"
                )
            return [labels]
        flow = np.stack([cloud.field(name)[kept] for name in FLOW], 1)
        if frame.pose is not None and self._poses:  # With poses, the sensor's own motion is no flow.
            flow = own_flow(points, flow, np.linalg.solve(self._poses[-1], reading.pose))
        instances = cloud.field("instance")[kept] if "instance" in cloud.names else np.zeros(len(kept))
        return [flow @ reading.pose[:3, :3].T, instances]

    def _infer(self) -> list[Item]:
        return []

    def warm_up(self) -> None:
        self.intake.warm_up()

    def finish(self) -> list[Item]:
        self._poses = []
        return []

    abandon = finish


def prepare(sources: Sequence[Drive | tuple[Bag, str]], info: PointInfo, settings: PointSettings) -> Iterator[Item]:
    """From drives, or from bags with their cloud topics."""
    for source in sources:
        name = source.name if isinstance(source, Drive) else source[0].path.stem
        stream = Preparing(info, settings, name)
        yield from feed(source.scans(), stream) if isinstance(source, Drive) else replay(*source, stream)
        if refused := stream.health.counts["refused"]:
            raise PstError(f"{name} has {refused} clouds that can't be used: {stream.health.last_refusal}")
