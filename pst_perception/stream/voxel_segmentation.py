"""The segmentation stream of a model on voxels: sample, label, average, spread, and follow the people."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pst_perception import ops
from pst_perception.clouds.cloud import NO_LABEL
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.voxel_scan import VoxelScan
from pst_perception.clouds.wire import SECOND
from pst_perception.nn.blocks import three_nn_weights
from pst_perception.people.labelled import LabelledPeople
from pst_perception.stream.beliefs import Beliefs
from pst_perception.stream.frames import Reading
from pst_perception.stream.gathering import Sweep
from pst_perception.stream.model import PointModel
from pst_perception.stream.results import SegmentationStep, Step
from pst_perception.stream.sensor_motion import SensorMotion, levelled
from pst_perception.stream.settings import SegmentationSettings
from pst_perception.stream.voxels import VoxelStream, example_scan
from pst_perception.threads import beside

# While labels are spread, the lowest layer is stretched downward, so that feet and wheels don't label the ground.
LOWEST_LAYER_M, STRETCH_M = 0.3, 2.0
TURN_A_SCAN = 2.4  # Radians. Each scan's voxels lie at another angle, so that the errors differ and average out.
MATCH_COARSENESS = 2.0  # Labels are averaged over decimetres, so the sensor's motion needn't be as exact as for flow.
PERSON_CLASS = "person"


class _Memory(NamedTuple):
    beliefs: Beliefs
    motion: np.ndarray  # (4, 4), which carries them into the newest sweep's levelled axes


class VoxelSegmentationStream(VoxelStream[SegmentationStep]):
    def __init__(self, model: PointModel, settings: SegmentationSettings, poses: Poses | None = None) -> None:
        super().__init__(model, settings, poses)
        self._dropped_labels = settings.dropped_labels(model.info.classes)
        self._people = LabelledPeople(self._ids)
        self._sensor_motion = SensorMotion(MATCH_COARSENESS)
        self._listed: set[int] = set()  # The tracks that haven't been reported as lost
        self._last_labelled: tuple[Sweep, Beliefs] | None = None
        self._labelled = 0  # Sweeps since the last fresh start

    def _results(self) -> list[SegmentationStep]:
        sweep = replace(self._window[-1], turn=-TURN_A_SCAN * self._labelled)
        with self.health.timing("voxels"):
            voxels = sweep.voxels
        with self.health.timing("registration"):
            memory = self._recall(sweep)
        beliefs, labels, confidence = self._label(voxels, memory)
        self._last_labelled = sweep, beliefs
        self._labelled += 1
        steps = [
            self._result(*parts)
            for parts in zip(sweep.readings, sweep.split(labels), sweep.split(confidence), strict=True)
        ]
        if PERSON_CLASS in self.model.info.classes:
            with self.health.timing("people"):
                steps[-1] = replace(steps[-1], people=self._find_people(sweep, labels, confidence))
        return steps

    def warm_up(self) -> None:
        super().warm_up()
        self._label(example_scan(self.model.device), None)
        LabelledPeople.warm_up()
        self.health.forget_timings()

    def _start_afresh(self) -> None:
        super()._start_afresh()
        self._last_labelled = None
        self._labelled = 0
        self._people = LabelledPeople(self._ids)

    def _recall(self, sweep: Sweep) -> _Memory | None:
        """The last beliefs, if they are recent and it is known how the sensor has moved since."""
        if not self._last_labelled:
            return None
        before, beliefs = self._last_labelled
        if sweep.newest.frame.stamp - before.newest.frame.stamp > self.settings.max_gap * SECOND:
            return None
        motion = self._sensor_motion.between(before, sweep)
        return None if motion is None else _Memory(beliefs, levelled(motion, before, sweep))

    @torch.inference_mode()
    def _label(self, voxels: VoxelScan, memory: _Memory | None) -> tuple[Beliefs, np.ndarray, np.ndarray]:
        """The sample's beliefs, and each point's label and confidence. Neighbours are sought while the network runs."""
        info = self.model.info
        with self.health.timing("features"):
            sample = voxels.sample(info.points, np.random.default_rng(self._labelled))
            points, features = voxels.network_inputs(sample)
            places = _apart_from_ground(points, voxels.heights.index_select(0, sample))
        neighbours = beside(lambda: _neighbours(places, voxels, memory))
        with self.health.timing("network"):
            logits = self._infer(points[None], features[None])
            beliefs = Beliefs.of_one_scan(places, (logits.T / info.temperature).softmax(0).T)  # Faster than along 1
        with self.health.timing("spreading"):
            earlier, nearest, weights = neighbours()
            beliefs = beliefs.joined(earlier) if earlier else beliefs
            confidence, labels = ops.interpolate(beliefs.probabilities[None], nearest, weights)[0].max(1)
            both = torch.stack([labels.masked_fill(confidence < info.min_confidence, NO_LABEL), confidence])
            of_points = both.gather(1, voxels.members.expand(2, -1)).numpy(force=True)
        return beliefs, of_points[0].astype(np.uint16), of_points[1]

    def _result(self, reading: Reading, labels: np.ndarray, confidence: np.ndarray) -> SegmentationStep:
        xyz = reading.metres(self.settings.scale)
        all_labels = reading.of_all_points(labels, NO_LABEL)
        return SegmentationStep(
            reading.cloud, xyz, all_labels, reading.of_all_points(confidence, 0), self._dropped_labels
        )

    def _find_people(self, sweep: Sweep, labels: np.ndarray, confidence: np.ndarray) -> Step:
        reading = sweep.newest
        cloud = reading.cloud
        rows = np.flatnonzero(labels == self.model.info.classes.index(PERSON_CLASS))
        scores = confidence.take(rows)
        upright = sweep.voxels.level[:3, :3]
        points = sweep.points[torch.from_numpy(rows)].numpy(force=True)
        found = self._people.find(points, scores, upright, reading.pose, cloud.stamp / SECOND)
        followed = set(self._people.tracker.numbers)
        lost = sorted(self._listed - followed)
        self._listed = followed
        people = [person.moved(reading.origin) for person in found]
        fixed_frame = reading.frame.fixed_frame or cloud.frame_id
        return Step(cloud.stamp, cloud.frame_id, upright[2], fixed_frame, reading.to_fixed, people, lost)


def _neighbours(places: Tensor, voxels: VoxelScan, memory: _Memory | None) -> tuple[Beliefs | None, Tensor, Tensor]:
    """The earlier beliefs at the sampled `places`; and each voxel's three nearest of those, with their weights."""
    earlier = memory.beliefs.carried(memory.motion, places) if memory else None
    everywhere = _apart_from_ground(voxels.centres, voxels.heights)
    return earlier, *three_nn_weights(places[None], everywhere[None])


def _apart_from_ground(places: Tensor, heights: Tensor) -> Tensor:
    apart = places.clone()
    apart[:, 2] -= STRETCH_M * (1 - heights / LOWEST_LAYER_M).clamp(0, 1)
    return apart
