"""Who gets labels, and the window of frames that each of them has."""

from collections import deque
from dataclasses import dataclass, field
from itertools import count

import numpy as np

from pst_perception.clouds.registration import between
from pst_perception.clouds.sampling import sample_points
from pst_perception.people.person import Person
from pst_perception.stream.settings import ActionSettings
from pst_perception.stream.specs import ActionInfo

KEEPING_MARGIN_M = 0.3  # Who has a window keeps it until another is this much nearer.


class Window:
    def __init__(self, cache_slot: int, length: int, person: Person, slot: int) -> None:
        self.cache_slot = cache_slot  # Its place in the tube cache
        self.length = length
        self.person = person  # As last seen
        self.slot = slot  # Of the newest frame, on the pacer's grid
        self.stamps: deque[int] = deque(maxlen=length)
        self.samples: deque[np.ndarray] = deque(maxlen=length)
        self.frames = 0  # Given to the network so far
        self.next_result = 0  # The number of frames from which one is due

    @property
    def missing(self) -> int:
        """Frames until the window is full."""
        return self.length - len(self.stamps)


@dataclass(frozen=True)
class Advance:
    """A window has moved on to a cloud."""

    window: Window
    person: Person
    start: int  # The stamps of its first frame and of the cloud
    stamp: int
    new_samples: list[np.ndarray]  # Each (N, 3). There are several if lost frames were filled.
    samples: tuple[np.ndarray, ...]  # All that it now holds
    due: bool  # Whether it gets a result


@dataclass(frozen=True)
class Closing:
    window: Window
    judged: bool = True  # An action that is under way may still be an event.
    interrupted: bool = False  # Such an action may go on in a later window.


@dataclass(frozen=True)
class WindowChanges:
    advances: list[Advance] = field(default_factory=list)
    closings: list[Closing] = field(default_factory=list)


class Windows:
    """Each call is given the settings, as some of them change while a stream runs."""

    def __init__(self, info: ActionInfo, result_interval: int) -> None:
        self.info = info
        self.result_interval = result_interval  # Frames
        self.by_track: dict[int, Window] = {}

    def update(
        self, people: list[Person], gone: set[int], stamp: int, slot: int, sensor: np.ndarray, settings: ActionSettings
    ) -> WindowChanges:
        """End the windows of the tracks that are `gone`, and give one to the `max_people` nearest to the `sensor`."""
        closings = [Closing(self.by_track.pop(track), interrupted=True) for track in sorted(gone)]
        seen = {person.track: person for person in people if len(person.points) >= settings.min_points}
        chosen = self._nearest(seen, sensor, settings.max_people)
        closings += [Closing(self.by_track.pop(track)) for track in sorted(self.by_track.keys() - chosen)]
        advances = []
        for track in sorted(seen.keys() & chosen):
            window = self.by_track.get(track) or self._open(seen[track], slot)
            window.person = seen[track]
            advances.append(self._advance(window, stamp, slot - window.slot, settings.fill))
        return WindowChanges(advances, closings)

    def fill_up(self, stamp: int, fill: str) -> list[Advance]:
        """A window that never filled gets its one result, with its last frame repeated, if that is of `stamp`."""
        unfilled = [window for window in self.by_track.values() if window.missing and window.stamps[-1] == stamp]
        return [self._advance(window, stamp, window.missing, fill) for window in unfilled]

    def close_all(self, judged: bool, interrupted: bool) -> list[Closing]:
        closings = [Closing(window, judged, interrupted) for window in self.by_track.values()]
        self.by_track = {}
        return closings

    def _nearest(self, seen: dict[int, Person], sensor: np.ndarray, most: int) -> set[int]:
        """Someone who is hidden counts where they were last seen."""
        known = {track: window.person for track, window in self.by_track.items()} | seen
        distances = {track: float(np.linalg.norm(person.center - sensor)) for track, person in known.items()}
        for track in self.by_track:
            distances[track] -= KEEPING_MARGIN_M
        return set(sorted(distances, key=distances.__getitem__)[:most])

    def _open(self, person: Person, slot: int) -> Window:
        taken = {window.cache_slot for window in self.by_track.values()}
        cache_slot = next(number for number in count() if number not in taken)
        self.by_track[person.track] = Window(cache_slot, self.info.window, person, slot - 1)
        return self.by_track[person.track]

    def _advance(self, window: Window, stamp: int, frames: int, fill: str) -> Advance:
        """Fill the next slots, the last with the newest points."""
        seeds = range(window.frames, window.frames + frames)
        samples = [sample_points(window.person.points, self.info.points, seed) for seed in seeds]
        if fill == "icp" and frames > 1 and window.samples and stamp != window.stamps[-1]:
            samples[:-1] = between(window.samples[-1], samples[-1], frames - 1)
        window.stamps.extend([stamp] * frames)
        window.samples.extend(samples)
        window.frames += frames
        window.slot += frames
        due = not window.missing and window.frames >= window.next_result
        if due:
            window.next_result = window.frames + self.result_interval
        return Advance(window, window.person, window.stamps[0], stamp, samples, tuple(window.samples), due)
