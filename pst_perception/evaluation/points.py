"""Scoring segmentation and flow against the truth in the clouds' own fields, on all points."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.spatial import cKDTree

from pst_perception.clouds.cloud import FLOW, NO_LABEL
from pst_perception.clouds.registration import own_flow, register
from pst_perception.clouds.voxels import voxelize
from pst_perception.errors import PstError
from pst_perception.evaluation.action import NO_RESULT
from pst_perception.stream.results import PointStep

RATES = ("strict_accuracy", "relaxed_accuracy", "outliers")


class SegmentationScore:
    """`names` are the data's classes. Without them, its labels are taken to be the model's."""

    def __init__(self, classes: Sequence[str], names: Sequence[str]) -> None:
        if missing := [name for name in names if name not in classes]:
            raise PstError(f"the model has no class '{missing[0]}'. It has: {', '.join(classes)}")
        self.classes, self.table = classes, np.array([classes.index(name) for name in names or classes])
        self.confusion = np.zeros((len(classes), len(classes) + 1), int)

    def add(self, step: PointStep) -> np.ndarray:
        """Returns the true labels."""
        assert step.labels is not None
        given, count = step.cloud.field("label").astype(float), len(self.classes)
        known = (given >= 0) & (given != NO_LABEL)
        if (given[known] >= len(self.table)).any():
            raise PstError(f"a cloud has the label {given[known].max():.0f}, but there are {len(self.table)} classes")
        truth = np.full(len(given), NO_LABEL)
        truth[known] = self.table[given[known].astype(int)]
        known &= np.isfinite(step.xyz).all(1) & step.xyz.any(1)
        cells = truth[known] * (count + 1) + step.labels[known].clip(max=count)
        self.confusion += np.bincount(cells, minlength=self.confusion.size).reshape(self.confusion.shape)
        return truth

    def figures(self) -> dict[str, Any]:
        right, points = self.confusion.diagonal(), self.confusion.sum(1)
        if not points.any():
            raise PstError("no point with a label got a result")
        iou = right / (points + self.confusion.sum(0)[:-1] - right).clip(1)
        return {
            "miou": iou[points > 0].mean(),
            "point_accuracy": right.sum() / points.sum(),
            "classes": {
                name: {"iou": iou[i] if points[i] else None, "points": int(points[i])}
                for i, name in enumerate(self.classes)
            },
            "confusion": {"columns": [*self.classes, NO_RESULT], "rows": self.confusion.tolist()},
        }


class FlowScore:
    """The model beside three baselines. With poses, the sensor's own motion is taken out of them all."""

    def __init__(self) -> None:
        self.sums: defaultdict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(5))
        self.posed = False

    def add(self, step: PointStep) -> np.ndarray:
        """Returns the true flow."""
        assert step.flow is not None
        assert step.previous is not None
        truth, previous = np.stack([step.cloud.field(name) for name in FLOW], 1), step.previous
        if (pose := step.to_previous) is not None:
            truth, previous, self.posed = own_flow(step.xyz, truth, pose), (previous - pose[:3, 3]) @ pose[:3, :3], True
        known = np.isfinite(truth + step.flow).all(1)
        if not known.any():
            return truth
        points, true = step.xyz[known], truth[known]
        # Voxels weigh all places alike; the raw points would hold ICP to the rings on the ground.
        clouds = step.xyz[np.isfinite(step.flow[:, 0])], previous
        source, target = (voxelize(np.ascontiguousarray(one, np.float32), 0.5)[0] for one in clouds)
        motion = register(source, target, 50)
        guesses = {
            "model": step.flow[known],
            "zero flow": 0,
            "nearest neighbour": points - previous[cKDTree(previous).query(points)[1]],
            "rigid ICP": points - points @ motion[:3, :3].T - motion[:3, 3],
        }
        moving = step.cloud.field("moving")[known] > 0 if "moving" in step.cloud.names else np.zeros(len(true), bool)
        for method, guess in guesses.items():
            error = np.linalg.norm(guess - true, axis=1)
            share = error / (np.linalg.norm(true, axis=1) + 1e-4)
            rates = (error < 0.05) | (share < 0.05), (error < 0.1) | (share < 0.1), (error > 0.3) | (share > 0.1)
            values = np.stack([np.ones_like(error), error, *rates], 1, dtype=float)
            self.sums["all", method] += values.sum(0)
            self.sums["moving", method] += values[moving].sum(0)
        return truth

    def figures(self) -> dict[str, Any]:
        if not self.sums:
            raise PstError("no point with a true flow got a result")
        groups: dict[str, Any] = {}
        for (group, method), (count, *sums) in self.sums.items():
            if count:
                means = dict(zip(("end_point_error", *RATES), np.array(sums) / count, strict=True))
                groups.setdefault(group, {})[method] = {"points": int(count)} | means
        return {"poses": self.posed, "flow": groups}
