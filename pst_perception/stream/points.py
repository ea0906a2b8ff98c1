"""The stream for segmentation and flow: a result for every point of the newest cloud."""

import logging
from collections import deque
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pst_perception.clouds.cloud import NO_LABEL
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.sampling import place_features, sample_order, turn
from pst_perception.clouds.shape import shape_features
from pst_perception.nn.blocks import Level, spread
from pst_perception.nn.graphs import Graphed
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame, Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.results import PointStep
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.specs import PointSpec

MARGIN = 1.0  # Metres of context that a half takes from the other


def scan_features(spec: PointSpec, frame: Frame, reading: Reading, order: np.ndarray) -> np.ndarray:
    """The input features (N, C) of the reading's points `order`."""
    features = frame.cloud.features(spec.fields).take(reading.kept.take(order), 0)
    if not spec.shape_features:
        return features
    upright = reading.points @ reading.pose[:3, :3].T.astype(np.float32)
    shape = shape_features(upright, upright.take(order, 0), reading.heading)
    return np.column_stack([features, shape])


@dataclass
class _Part:
    """A scan, or a half of it."""

    members: Any  # The reading's points that get their results from it: a mask, or a slice for all
    sample: np.ndarray  # (N, 3), along the cloud's axes
    fields: np.ndarray  # (N, C)
    top: Level | None = None  # Its encoding, once a window has needed it


@dataclass
class _Scan:
    """It is sampled only once a result needs it."""

    spec: PointSpec
    frame: Frame
    reading: Reading
    seed: int

    @cached_property
    def parts(self) -> list[_Part]:
        points, everything = self.reading.points, np.arange(len(self.reading.points))
        if not self.spec.halves:
            return [self._sample(slice(None), everything)]
        left = points @ self.reading.pose[1, :3].astype(np.float32)
        sides = (left > 0, left > -MARGIN), (left <= 0, left < MARGIN)
        return [self._sample(own, everything[context] if context.any() else everything) for own, context in sides]

    def _sample(self, members: Any, context: np.ndarray) -> _Part:
        order = context.take(sample_order(len(context), self.spec.points, self.seed))
        return _Part(
            members, self.reading.points.take(order, 0), scan_features(self.spec, self.frame, self.reading, order)
        )


class PointStream(Stream[PointStep]):
    """The window is held in the fixed frame's axes, so a scan is encoded once. Early on, its first scan repeats."""

    model: PointModel
    settings: PointSettings

    def __init__(self, model: PointModel, settings: PointSettings | None = None, poses: Poses | None = None) -> None:
        super().__init__(model, settings or PointSettings.parse({}), poses)
        self.wanted = True  # While no one wants results, scans are only kept.
        self._window: deque[_Scan] = deque(maxlen=model.info.window)
        self._fresh, self._count = False, 0
        self._encode, self._decode = Graphed(self._encoding, model.device), Graphed(self._decoding, model.device)

    def warm_up(self) -> None:
        info, points = self.model.info, np.ones((self.model.info.points, 3), np.float32)
        part = _Part(slice(None), points, np.zeros((info.points, info.field_channels), np.float32))
        self._run([(part, np.eye(4), 0.0)] * info.window, points)
        self.intake.warm_up()
        if info.shape_features:
            shape_features(points, points, 0)

    def finish(self) -> list[PointStep]:
        return self.abandon()

    def abandon(self) -> list[PointStep]:
        self._window.clear()
        self._last, self._fresh, self._count = None, False, 0
        return []

    def _take(self, frame: Frame) -> list[PointStep]:
        with self.health.timing("decode"):
            reading = self.intake.read(frame)
        if len(reading.points) < self.settings.min_points:
            self.health.status = f"too few points in range: a cloud needs min_points = {self.settings.min_points}"
            return []
        frame.cloud.features(self.model.info.fields)  # Refuses a cloud that lacks one.
        self._follow(frame)
        self._window.append(_Scan(self.model.info, frame, reading, self._count))
        self._fresh, self._count = True, self._count + 1
        return []

    def _infer(self) -> list[PointStep]:
        """Only the newest scan gets a result."""
        fresh, self._fresh, info = self._fresh, False, self.model.info
        if not fresh:
            return []
        if info.task == "flow" and len(self._window) < 2:
            self.health.status = "the window is filling: flow needs a previous cloud"
            return []
        if not self.wanted:
            self.health.status = "no one subscribes to the results"
            return []
        scans = [self._window[0]] * (info.window - len(self._window)) + list(self._window)
        newest, frame = scans[-1].reading, scans[-1].frame
        self.health.status = ""
        if frame.pose is None and info.window > 1 and info.task == "segmentation":
            self.health.status = "running without poses, so the window's frames aren't aligned"
            self.health.say(f"No poses of '{frame.cloud.frame_id}': the window's frames aren't aligned.", logging.INFO)
        with self.health.timing("features"):
            parts = scans[-1].parts
        with self.health.timing("network"):
            values = np.empty((len(newest.points), 3 if info.task == "flow" else 2), np.float32)
            for number, part in enumerate(parts):
                window = [(scan.parts[number], scan.reading.pose, scan.reading.heading) for scan in scans]
                values[part.members] = self._run(window, newest.points[part.members])
        return [self._result(scans, values)]

    @torch.inference_mode()
    def _run(self, window: list[tuple[_Part, np.ndarray, float]], points: np.ndarray) -> np.ndarray:
        """For each of `points`: its flow in the fixed frame's axes, or its label and confidence."""
        device, (newest, newest_pose, _) = self.model.device, window[-1]
        tops, newest.top = [], None  # The newest is encoded last, so its lower levels are left in `lower`.
        for part, pose, heading in window:
            if part.top is None:
                angle = torch.tensor(heading)
                inputs = map(torch.from_numpy, (part.sample, part.fields, pose[:3, :3].astype(np.float32)))
                *lower, (anchors, features) = self._encode(*inputs, angle)
                part.top = anchors.clone(), features.clone()
            tops.append(part.top)
        origins = torch.tensor(np.array([[pose[:3, 3] - newest_pose[:3, 3] for _, pose, _ in window]], np.float32))
        outputs = self._decode(origins, *(tensor for level in (*lower, *tops) for tensor in level))
        sample, queries = (torch.from_numpy(one)[None].to(device, non_blocking=True) for one in (newest.sample, points))
        values = spread(sample, outputs, queries)[0]
        if self.model.info.task == "segmentation":
            confidence, labels = values.max(1)
            values = torch.stack([labels.float(), confidence], 1)
        return values.cpu().numpy()

    def _encoding(self, sample: Tensor, fields: Tensor, rotation: Tensor, angle: Tensor) -> list[Level]:
        points = (sample[:, None] * rotation).sum(2)  # A matrix product may round to fewer bits on a GPU.
        if self.model.info.place_features:
            fields = torch.cat([fields, place_features(turn(points, -angle))], 1)
        return self.model.network.encode(points[None, None], fields[None, None])

    def _decoding(self, origins: Tensor, *tensors: Tensor) -> Tensor:
        levels, length = list(zip(tensors[::2], tensors[1::2], strict=True)), self.model.info.window
        points, features = (torch.cat(frames, 1) for frames in zip(*levels[-length:], strict=True))
        outputs = self.model.network.decode(levels[:-length], (points, features), origins)
        return outputs if self.model.info.task == "flow" else outputs.softmax(2)

    def _result(self, scans: list[_Scan], values: np.ndarray) -> PointStep:
        frame, (_, kept, xyz, pose, _, origin) = scans[-1].frame, scans[-1].reading
        with np.errstate(over="ignore"):
            xyz = xyz if self.settings.scale == 1 else xyz * np.float32(self.settings.scale)
        if self.model.info.task == "segmentation":
            labels, confidence = np.full(len(xyz), NO_LABEL, np.uint16), np.zeros(len(xyz), np.float32)
            labels[kept], confidence[kept] = values.T
            return PointStep(frame.cloud, xyz, labels, confidence)
        flow = np.full((len(xyz), 3), np.nan, np.float32)
        flow[kept] = values @ pose[:3, :3].astype(np.float32)
        before, motion = scans[-2].reading, None
        if frame.pose is not None:
            motion = np.linalg.solve(before.pose, pose)
            motion[:3, 3] += before.origin - motion[:3, :3] @ origin
        return PointStep(frame.cloud, xyz, flow=flow, previous=before.points + before.origin, to_previous=motion)
