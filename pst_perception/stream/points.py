"""Segmentation and flow on a window of scans: read, sample, encode, decode, and interpolate to every point."""

import logging
from abc import abstractmethod
from collections import deque
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.cloud import NO_LABEL
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.sampling import place_features, turn
from pst_perception.clouds.shape import shape_features
from pst_perception.nn.blocks import Level, three_nn_interpolate
from pst_perception.nn.graphs import Graphed
from pst_perception.stream.base import Result
from pst_perception.stream.frames import Frame, Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.per_point import PerPointStream
from pst_perception.stream.results import FlowStep, SegmentationStep
from pst_perception.stream.scans import Part, Scan
from pst_perception.stream.settings import PointSettings, SegmentationSettings


class PlacedPart(NamedTuple):
    part: Part
    pose: np.ndarray  # (4, 4), of its sensor in the fixed frame
    heading: float


class PointStream(PerPointStream[Result]):
    """The window is held in the fixed frame's axes, so a scan is encoded once. Early on, its first scan repeats."""

    value_columns: int  # Of what `_reduce` leaves for each point

    def __init__(self, model: PointModel, settings: PointSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._window: deque[Scan] = deque(maxlen=model.info.window)
        self._encode = Graphed(self._encoding, model.device)
        self._decode = Graphed(self._decoding, model.device)

    def _step(self, readings: list[Reading]) -> list[Result]:
        """Only the newest scan gets a result. While no one wants results, scans are only kept."""
        if not self._extend_window(readings):
            return []
        self.health.status = self._why_no_result()
        if self.health.status:
            return []
        scans = self._full_window()
        with self.health.timing("features"):
            parts = scans[-1].parts
        with self.health.timing("network"):
            values = self._infer(scans, parts)
        return [self._result(scans, values)]

    def warm_up(self) -> None:
        super().warm_up()
        info = self.model.info
        points = np.ones((info.points, 3), np.float32)
        part = Part(slice(None), points, np.zeros((info.points, info.field_channels), np.float32))
        self._infer_part([PlacedPart(part, np.eye(4), 0.0)] * info.window, points)
        if info.shape_features:
            shape_features(torch.from_numpy(points), torch.from_numpy(points), 0)

    def abandon(self) -> list[Result]:
        self._window.clear()
        return super().abandon()

    def _read(self, frame: Frame) -> Reading:
        reading = super()._read(frame)
        if reading.count >= self.settings.min_points:
            reading.cloud.features(self.model.info.fields)  # Refuses a cloud that lacks one.
        return reading

    def _extend_window(self, readings: list[Reading]) -> bool:
        """Whether it has gained a scan."""
        usable = [reading for reading in readings if self._has_enough(reading.count)]
        for reading in usable:
            if self._breaks(reading.frame):
                self._window.clear()
            self._follow(reading.frame)
            seed = self._window[-1].seed + 1 if self._window else 0
            self._window.append(Scan(self.model.info, reading, seed))
        return bool(usable)

    def _full_window(self) -> list[Scan]:
        return [self._window[0]] * (self.model.info.window - len(self._window)) + list(self._window)

    def _infer(self, scans: list[Scan], parts: list[Part]) -> np.ndarray:
        """The values (N, value_columns) of the newest scan's points, part by part."""
        points = scans[-1].reading.points
        values = np.empty((len(points), self.value_columns), np.float32)
        for number, part in enumerate(parts):
            window = [PlacedPart(scan.parts[number], scan.reading.pose, scan.reading.heading) for scan in scans]
            values[part.members] = self._infer_part(window, points[part.members])
        return values

    @torch.inference_mode()
    def _infer_part(self, window: list[PlacedPart], points: np.ndarray) -> np.ndarray:
        levels = self._encode_window(window)
        origins = np.array([[one.pose[:3, 3] - window[-1].pose[:3, 3] for one in window]], np.float32)
        outputs = self._decode(torch.from_numpy(origins), *(tensor for level in levels for tensor in level))
        sample = torch.from_numpy(window[-1].part.sample).to(self.model.device, non_blocking=True)
        queries = torch.from_numpy(points).to(self.model.device, non_blocking=True)
        values = three_nn_interpolate(sample[None], outputs, queries[None])[0]
        return self._reduce(values).cpu().numpy()

    def _encode_window(self, window: list[PlacedPart]) -> list[Level]:
        """The newest scan's lower levels, and then each scan's top level. Only the top ones are kept."""
        tops = []
        window[-1].part.top = None
        for part, pose, heading in window:
            if part.top is None:  # The newest is encoded last, so its lower levels are left in `lower`.
                inputs = map(torch.from_numpy, (part.sample, part.fields, pose[:3, :3].astype(np.float32)))
                *lower, (anchors, features) = self._encode(*inputs, torch.tensor(heading))
                part.top = anchors.clone(), features.clone()
            tops.append(part.top)
        return [*lower, *tops]

    def _encoding(self, sample: Tensor, fields: Tensor, rotation: Tensor, angle: Tensor) -> list[Level]:
        points = (sample[:, None] * rotation).sum(2)  # A matrix product may round to fewer bits on a GPU.
        if self.model.info.place_features:
            fields = torch.cat([fields, place_features(turn(points, -angle))], 1)
        return self.model.network.encode(points[None, None], fields[None, None])

    def _decoding(self, origins: Tensor, *tensors: Tensor) -> Tensor:
        levels = list(zip(tensors[::2], tensors[1::2], strict=True))
        length = self.model.info.window
        points, features = (torch.cat(frames, 1) for frames in zip(*levels[-length:], strict=True))
        return self.model.network.decode(levels[:-length], (points, features), origins)

    def _reduce(self, outputs: Tensor) -> Tensor:
        """What is downloaded of each point's outputs."""
        return outputs

    @abstractmethod
    def _result(self, scans: list[Scan], values: np.ndarray) -> Result: ...


class SegmentationStream(PointStream[SegmentationStep]):
    value_columns = 2  # The label and its confidence

    def __init__(self, model: PointModel, settings: SegmentationSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._dropped_labels = settings.dropped_labels(model.info.classes)

    def _decoding(self, origins: Tensor, *tensors: Tensor) -> Tensor:
        return super()._decoding(origins, *tensors).softmax(2)

    def _reduce(self, outputs: Tensor) -> Tensor:
        confidence, labels = outputs.max(1)
        return torch.stack([labels.float(), confidence], 1)

    def _result(self, scans: list[Scan], values: np.ndarray) -> SegmentationStep:
        reading = scans[-1].reading
        cloud = reading.cloud
        if reading.frame.pose is None and len(scans) > 1:
            self.health.status = "running without poses, so the window's frames aren't aligned"
            self.health.say(f"No poses of '{cloud.frame_id}': the window's frames aren't aligned.", logging.INFO)
        labels = reading.of_all_points(values[:, 0].astype(np.uint16), NO_LABEL)
        confidence = reading.of_all_points(values[:, 1], 0)
        return SegmentationStep(cloud, reading.metres(self.settings.scale), labels, confidence, self._dropped_labels)


class FlowStream(PointStream[FlowStep]):
    value_columns = 3  # The flow, in the fixed frame's axes

    def _why_no_result(self) -> str:
        if len(self._window) < 2:
            return "the window is filling: flow needs a previous cloud"
        return super()._why_no_result()

    def _result(self, scans: list[Scan], values: np.ndarray) -> FlowStep:
        before, reading = (scan.reading for scan in scans[-2:])
        flow = reading.of_all_points(values @ reading.pose[:3, :3].astype(np.float32), np.nan)
        xyz = reading.metres(self.settings.scale)
        return FlowStep(reading.cloud, xyz, flow, before.points + before.origin, reading.cloud_pose_in(before))
