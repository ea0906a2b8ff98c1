"""What every task's scorer takes and returns."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from matplotlib.figure import Figure
from rich.progress import Progress

from pst_perception import datasets
from pst_perception.datasets import rooms
from pst_perception.errors import PstError
from pst_perception.evaluation.tables import Figures, Table, framing_tables
from pst_perception.io.bags import Bag
from pst_perception.io.replay import feed, replay
from pst_perception.io.truth import bag_classes
from pst_perception.sim.scenes import Scene
from pst_perception.stream.base import ModelStream, Result

if TYPE_CHECKING:
    from pst_perception.evaluation.action import Outcome

NO_RESULT = "no result"  # A column of confusion matrices


@dataclass(frozen=True)
class ScoringData:
    path: Path
    labels: Path | None
    topic: str | None
    split: str
    protocol: str
    scene: Scene
    progress: Progress

    @property
    def has_rooms(self) -> bool:
        return rooms.is_dataset(self.path)

    @cached_property
    def bag(self) -> Bag | None:
        """None for a data set."""
        if self.has_rooms or datasets.has_videos(self.path) or datasets.has_drives(self.path):
            return None
        return Bag(self.path, self.progress)

    def refuse_labels(self) -> None:
        if self.labels:
            raise PstError("--labels is for actions in bags: data sets and scans bring their own truth")

    def refuse_scene(self) -> None:
        if self.scene != "clean":
            raise PstError("--scene is for data sets of videos")

    def run_scans(self, stream: ModelStream[Result], flow: bool) -> tuple[Sequence[str], Iterator[Result]]:
        """The names of the data's labels, and the stream's results."""
        if self.has_rooms:
            raise PstError(f"{self.path} holds rooms, which score a person detector: pass --model people")
        self.refuse_labels()
        self.refuse_scene()
        if self.bag:
            return bag_classes(self.bag), replay(self.bag, self.bag.sensor_topic(self.topic), stream)
        names, drives = datasets.find_drives(self.path, self.split, stream.model.info.classes, flow)
        scans = (scan for drive in drives for scan in drive.scans())
        return names, feed(self.progress.track(scans, description="Scans"), stream)


@dataclass(frozen=True)
class Score:
    figures: Figures  # As `pst eval --json` writes them
    details: Table
    summary: dict[str, str]
    outcome: Outcome | None = None  # For the report's timeline
    pictures: Sequence[Callable[[], Figure]] = ()

    @property
    def tables(self) -> list[Table]:
        """With the summary last."""
        return [self.details, *framing_tables(self.figures, self.summary)]
