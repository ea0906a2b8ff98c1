"""Scoring person finding on recordings of rooms."""

from collections.abc import Iterable

import numpy as np
from scipy.optimize import linear_sum_assignment

from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.rooms import Room, find_rooms
from pst_perception.evaluation.scores import Score, ScoringData
from pst_perception.evaluation.tables import Figures, Table, show
from pst_perception.io.replay import feed
from pst_perception.stream.base import ModelStream
from pst_perception.stream.results import Step

FOUND_M = 0.45
AXIS_WEIGHTS = np.array([1, 0.5, 1])  # In optical axes: a difference in height counts half.


def score_rooms(stream: ModelStream[Step], data: ScoringData) -> Score:
    data.refuse_labels()
    data.refuse_scene()
    rooms = {}
    for room in find_rooms(data.path):
        name = room.folder.resolve().name
        scans = data.progress.track(room.scans(), len(room.images), description=name)
        rooms[name] = score_room(room, feed(scans, stream))
    figures = {"task": "people", "people_model": dict(stream.settings)["people_model"], "rooms": rooms}
    return Score(figures, *_tables(figures))


def count_found(listed: list[np.ndarray], reported: list[np.ndarray]) -> int:
    """How many listed people have a reported centre near them. Each centre serves one."""
    if not listed or not reported:
        return 0
    near = np.linalg.norm((np.array(listed)[:, None] - np.array(reported)) * AXIS_WEIGHTS, axis=2) <= FOUND_M
    return int(near[linear_sum_assignment(near, maximize=True)].sum())


def score_room(room: Room, steps: Iterable[Step]) -> Figures:
    """Frames that the stream skips, as it does of a fast camera, aren't counted."""
    reported: dict[int, list[np.ndarray]] = {}
    tracks = set()
    events = []
    for step in steps:
        reported.setdefault(step.stamp, []).extend(person.center for person in step.people)
        tracks |= {person.track for person in step.people}
        events += [
            {
                "start": (one.start - room.start) / SECOND,
                "track": one.person.track,
                "label": one.label,
                "score": one.score,
            }
            for one in step.events
        ]
    listed = {room.stamp(frame): people for frame, people in room.people.items() if room.stamp(frame) in reported}
    return {
        "frames": len(reported),
        "frames_by_people": np.bincount([len(centres) for centres in reported.values()], minlength=3).tolist(),
        "listed": sum(map(len, listed.values())),
        "found": sum(count_found(people, reported[stamp]) for stamp, people in listed.items()),
        "tracks": len(tracks),
        "events": events,
    }


def _tables(figures: Figures) -> tuple[Table, dict[str, str]]:
    rows = []
    for name, room in figures["rooms"].items():
        nobody, one, two, *more = room["frames_by_people"]
        share = f"{room['found']} of {room['listed']}" if room["listed"] else "–"
        events = ", ".join(event["label"] for event in room["events"]) or "none"
        rows.append([name, share, f"{nobody}/{one}/{two}/{sum(more)}", str(room["tracks"]), events])
    found, listed = (sum(room[key] for room in figures["rooms"].values()) for key in ("found", "listed"))
    header = ["Room", "Found", "Frames with 0/1/2/more", "Tracks", "Events"]
    summary = {"Listed people found": f"{show(found / listed if listed else None)} ({found} of {listed})"}
    return Table("Rooms", header, rows), summary
