"""The segmentation stream of a model on voxels: sample, label, spread to every point, and follow the people."""

from dataclasses import replace

import numpy as np
import torch

from pst_perception.clouds.cloud import NO_LABEL
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.ground_profile import GROUND_M
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.clouds.wire import SECOND
from pst_perception.people.labelled import LabelledPeople
from pst_perception.stream.gathering import Sweep
from pst_perception.stream.intake import Reading
from pst_perception.stream.model import PointModel
from pst_perception.stream.results import SegmentationStep, Step
from pst_perception.stream.settings import SegmentationSettings
from pst_perception.stream.voxels import VoxelStream, example_scan

GROUND_GAP_M = 0.4  # While labels are spread, the ground lies this much lower, so that feet don't label it.
PERSON_CLASS = "person"


class VoxelSegmentationStream(VoxelStream[SegmentationStep]):
    def __init__(self, model: PointModel, settings: SegmentationSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._dropped_labels = settings.dropped_labels(model.info.classes)
        self._people = LabelledPeople(self._ids)
        self._listed: set[int] = set()  # The tracks that haven't been reported as lost

    def _results(self) -> list[SegmentationStep]:
        sweep = self._window[-1]
        with self.health.timing("voxels"):
            voxels = sweep.voxels
        labels, confidence = self._label(voxels)
        steps = [
            self._spread_to_points(reading, labels.take(members), confidence.take(members))
            for reading, members in zip(sweep.readings, sweep.split(voxels.members), strict=True)
        ]
        if PERSON_CLASS in self.model.info.classes:
            with self.health.timing("people"):
                steps[-1] = replace(steps[-1], people=self._find_people(sweep, labels, confidence))
        return steps

    def warm_up(self) -> None:
        super().warm_up()
        points = example_scan()
        self._label(VoxelScan.of(points, level_by_ground(points, np.eye(3), may_flip=False)))
        self.health.forget_timings()

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._people = LabelledPeople(self._ids)

    @torch.inference_mode()
    def _label(self, voxels: VoxelScan) -> tuple[np.ndarray, np.ndarray]:
        """Each voxel's label and its confidence."""
        info = self.model.info
        with self.health.timing("features"):
            sample = voxels.sample(info.points, np.random.default_rng(0))
            features = voxels.features(sample)
        with self.health.timing("network"):
            logits = self._infer(voxels.centres.take(sample, 0)[None], features[None])
            apart = voxels.centres.copy()
            apart[:, 2] -= GROUND_GAP_M * (voxels.heights < GROUND_M)
            probabilities = self._spread(apart.take(sample, 0), (logits / info.temperature).softmax(1), apart)
            confidence, labels = (part.cpu().numpy() for part in probabilities.max(1))
        return np.where(confidence < info.min_confidence, NO_LABEL, labels).astype(np.uint16), confidence

    def _spread_to_points(self, reading: Reading, labels: np.ndarray, confidence: np.ndarray) -> SegmentationStep:
        xyz = reading.metres(self.settings.scale)
        all_labels = reading.of_all_points(labels, NO_LABEL)
        return SegmentationStep(
            reading.cloud, xyz, all_labels, reading.of_all_points(confidence, 0), self._dropped_labels
        )

    def _find_people(self, sweep: Sweep, labels: np.ndarray, confidence: np.ndarray) -> Step:
        reading = sweep.newest
        cloud = reading.cloud
        voxels = sweep.voxels
        rows = np.flatnonzero((labels == self.model.info.classes.index(PERSON_CLASS)).take(voxels.members))
        scores = confidence.take(voxels.members.take(rows))
        upright = voxels.level[:3, :3]
        found = self._people.find(sweep.points.take(rows, 0), scores, upright, reading.pose, cloud.stamp / SECOND)
        followed = set(self._people.tracker.numbers)
        lost = sorted(self._listed - followed)
        self._listed = followed
        people = [person.moved(reading.origin) for person in found]
        fixed_frame = reading.frame.fixed_frame or cloud.frame_id
        return Step(cloud.stamp, cloud.frame_id, upright[2], fixed_frame, reading.to_fixed, people, lost)
