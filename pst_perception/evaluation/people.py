"""Scoring person finding on recordings of rooms."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from scipy.optimize import linear_sum_assignment

from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.rooms import Room
from pst_perception.stream.results import Step

FOUND_M = 0.45
AXIS_WEIGHTS = np.array([1, 0.5, 1])  # In optical axes: a difference in height counts half.


def count_found(listed: list[np.ndarray], reported: list[np.ndarray]) -> int:
    """How many listed people have a reported centre near them. Each centre serves one."""
    if not listed or not reported:
        return 0
    near = np.linalg.norm((np.array(listed)[:, None] - np.array(reported)) * AXIS_WEIGHTS, axis=2) <= FOUND_M
    return int(near[linear_sum_assignment(near, maximize=True)].sum())


def score_room(room: Room, steps: Iterable[Step]) -> dict[str, Any]:
    """Frames that the stream skips, as it does of a fast camera, aren't counted."""
    reported: dict[int, list[np.ndarray]] = {}
    tracks, events = set(), []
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
