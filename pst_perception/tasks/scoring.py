"""What `pst eval` does."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from rich.progress import Progress

from pst_perception.evaluation.scores import Score, ScoringData
from pst_perception.evaluation.tables import run_figures
from pst_perception.sim.scenes import Scene
from pst_perception.tasks.running import Setup


def score(
    data: str | Path,
    model: str | Path | None = None,
    *,
    settings: Mapping[str, object] | None = None,
    labels: str | Path | None = None,
    topic: str | None = None,
    split: str = "test",
    protocol: str = "60-subject",
    scene: Scene = "clean",
    poses: bool | None = None,
    progress: Progress | None = None,
) -> Score:
    """Score a model on a labelled bag, a data set or rooms. `settings` are the node's parameters."""
    source = ScoringData(
        Path(data), Path(labels) if labels else None, topic, split, protocol, scene, progress or Progress(disable=True)
    )
    setup = Setup.load(model, settings)
    if poses is None:
        poses = setup.task.scored_with_poses or "fixed_frame" in setup.parameters
    if not poses:
        setup.parameters["fixed_frame"] = "none"
    stream = setup.open_stream()
    stream.health.memory = None
    result = setup.task.score(stream, source)
    return replace(result, figures=run_figures(stream) | result.figures)
