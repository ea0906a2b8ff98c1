"""Scoring the events that a stream would give for takes of motion."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
import torch

from pst_perception.clouds.wire import SECOND
from pst_perception.evaluation.tables import Figures
from pst_perception.people.person import Person
from pst_perception.people.skeleton import JOINTS
from pst_perception.sim.everyday import stays
from pst_perception.stream.classifier import Classifier
from pst_perception.stream.embedder import open_embedder
from pst_perception.stream.events import Events
from pst_perception.stream.falls import FALL
from pst_perception.stream.model import ActionModel
from pst_perception.stream.results import Event
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import UNKNOWN
from pst_perception.stream.windows import WindowChanges, Windows
from pst_perception.training.store import FrameStore

REST_FRAMES = 12  # A take's first and last frames are held so long, unless it is steady.
FALL_DELAY_S = 2.0  # From its start


def score_events(model: ActionModel, store: FrameStore, takes: Sequence[Figures]) -> Figures:
    """A take's first event of its own class is right, and all others are false.

    A steady class, such as walking, is only scored on its own takes and on those of other named motion in one place.
    """
    info = model.info
    performed, right, false = Counter[str](), Counter[str](), Counter[str]()
    prompt_falls = 0
    other_seconds = 0.0
    runner = _Runner(model)
    for take in takes:
        lost = take.get("lost", False)
        before = after = 0 if take["steady"] else REST_FRAMES
        if lost:
            before = info.window  # So that the window is full, however early they are lost
            after = 0
        rows = take["offset"] + torch.arange(-before, take["length"] + after).clamp(0, take["length"] - 1)
        frames = store.take(rows)[:, : -len(JOINTS)].cpu().numpy()
        events = runner.events(frames, lost)
        hit = next((event for event in events if event.label == take["label"]), None)
        performed[take["label"]] += 1
        right[take["label"]] += hit is not None
        travels = take["label"] not in info.steady and not stays(frames.mean(1))
        may_walk = travels or take["label"] in (UNKNOWN, FALL)
        false.update(one.label for one in events if one is not hit and not (may_walk and one.label in info.steady))
        if take["label"] != FALL:
            other_seconds += take["length"] / info.rate
        elif hit:
            prompt_falls += hit.stamp / SECOND - (before + take["motion"][0]) / info.rate <= FALL_DELAY_S
    f1 = {
        name: 2 * right[name] / (performed[name] + right[name] + false[name])
        for name in info.classes
        if performed[name]
    }
    figures = {"mean_event_f1": float(np.mean(list(f1.values())))} if f1 else {}
    if performed[FALL]:
        figures |= {"falls": performed[FALL], "falls_within_2_s": prompt_falls}
        figures |= {"false_falls": false[FALL], "minutes_without_a_fall": round(other_seconds / 60)}
    return figures | {f"{name}_f1": value for name, value in f1.items()}


class _Runner:
    """The action stream's stages, from the windows on."""

    def __init__(self, model: ActionModel) -> None:
        self.info = model.info
        self.settings = ActionSettings.parse({"max_people": 1, "min_points": 1})
        self.embedder = open_embedder(model, self.settings)
        self.classifier = Classifier(model)

    def events(self, frames: np.ndarray, lost: bool) -> list[Event]:
        """The window of someone who is `lost` closes only after a wait."""
        windows = Windows(self.info, self.embedder.result_interval)
        stamps = [round(slot * SECOND / self.info.rate) for slot in range(len(frames))]
        changes = [
            windows.update(
                [Person(1, np.zeros(3), np.zeros(3), points)], set(), stamp, slot, np.zeros(3), self.settings
            )
            for slot, (stamp, points) in enumerate(zip(stamps, frames, strict=True))
        ]
        changes.append(WindowChanges(windows.fill_up(stamps[-1], "repeat"), windows.close_all(True, False)))
        embedded = iter(self.embedder.embed([advance for one in changes for advance in one.advances]))
        detector = Events(self.info)
        events = []
        end = stamps[-1] + lost * round((self.settings.max_gap + 1 / self.info.rate) * SECOND)
        for stamp, one in zip([*stamps, end], changes, strict=True):
            predictions = self.classifier.classify([next(embedded) for _ in one.advances], self.settings)
            events += detector.update(stamp, one, predictions, self.settings.event_score)
        return events
