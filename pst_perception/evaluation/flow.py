"""Scoring flow against the clouds' own flow fields, on all points."""

from collections import defaultdict
from functools import partial

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial import cKDTree

from pst_perception.clouds.cloud import FLOW
from pst_perception.clouds.registration import own_flow, register
from pst_perception.errors import PstError
from pst_perception.evaluation.scores import Score, ScoringData
from pst_perception.evaluation.tables import Figures, Table, show
from pst_perception.ops.cpu.cells import Voxels
from pst_perception.pictures.scans import flow_figure
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import FlowStep

RATES = ("strict_accuracy", "relaxed_accuracy", "outliers")


class FlowScore:
    """The model beside three baselines. With poses, the sensor's own motion is taken out of them all."""

    def __init__(self) -> None:
        self.sums: defaultdict[tuple[str, str], np.ndarray] = defaultdict(lambda: np.zeros(5))
        self.posed = False

    def add(self, step: FlowStep) -> np.ndarray:
        """Returns the true flow."""
        truth = np.stack([step.cloud.field(name) for name in FLOW], 1)
        previous = step.previous
        if (pose := step.to_previous) is not None:
            truth = own_flow(step.xyz, truth, pose)
            previous = (previous - pose[:3, 3]) @ pose[:3, :3]
            self.posed = True
        known = np.isfinite(truth + step.flow).all(1)
        if not known.any():
            return truth
        points = step.xyz[known]
        true = truth[known]
        # Voxels weigh all places alike; the raw points would hold ICP to the rings on the ground.
        clouds = step.xyz[np.isfinite(step.flow[:, 0])], previous
        source, target = (Voxels.of(one, 0.5).centres for one in clouds)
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
            self.sums["still", method] += values[~moving].sum(0)
        return truth

    def figures(self) -> Figures:
        if not self.sums:
            raise PstError("no point with a true flow got a result")
        groups: Figures = {}
        for (group, method), (count, *sums) in self.sums.items():
            if count:
                means = dict(zip(("end_point_error", *RATES), np.array(sums) / count, strict=True))
                groups.setdefault(group, {})[method] = {"points": int(count)} | means
        return {"poses": self.posed, "flow": groups}


def score_flow(stream: ModelStream[FlowStep], data: ScoringData) -> Score:
    _, steps = data.run_scans(stream, flow=True)
    score = FlowScore()
    first_and_last: list[partial[Figure]] = []
    for step in steps:
        title = "The last result" if first_and_last else "The first result"
        first_and_last[1:] = [partial(flow_figure, step, score.add(step), title)]
    figures = score.figures()
    return Score(figures, *_tables(figures), pictures=first_and_last)


def _tables(figures: Figures) -> tuple[Table, dict[str, str]]:
    rows = [
        [f"{group}: {method}", f"{one['end_point_error']:.4f}", *(show(one[rate]) for rate in RATES)]
        for group, methods in figures["flow"].items()
        for method, one in methods.items()
    ]
    summary = {
        "End-point error": f"{figures['flow']['all']['model']['end_point_error']:.3f} m",
        "Poses": "used" if figures["poses"] else "not used",
    }
    return Table("Flow", ["Points: method", "Error, m", "Strict", "Relaxed", "Outliers"], rows), summary
