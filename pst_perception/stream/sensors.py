"""A topic may carry the clouds of several sensors. Each frame_id gets a stream of its own."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Generic

from pst_perception.errors import PstError
from pst_perception.stream.base import Result, Stream
from pst_perception.stream.frames import Frame

MAX_SENSORS = 8


@dataclass
class _Sensor(Generic[Result]):
    stream: Stream[Result]
    missed: int = 0  # The others' frames since its last


class Sensors(Generic[Result]):
    """Takes the frames that `first.intake` has admitted. All streams report to `first.health`."""

    def __init__(self, first: Stream[Result]) -> None:
        self.first = first
        self.streams = [first]
        self._sensors: dict[str, _Sensor[Result]] = {}

    def process(self, frames: Sequence[Frame]) -> list[Result]:
        results = []
        for frame_id in dict.fromkeys(frame.frame_id for frame in frames):
            own = [frame for frame in frames if frame.frame_id == frame_id]
            try:
                sensor = self._sensors.get(frame_id) or self._begin(frame_id)
            except PstError as error:
                for _ in own:
                    self.first.health.refuse(error)
            else:
                results += sensor.stream.process(own)
        for frame in frames:
            for frame_id, sensor in self._sensors.items():
                sensor.missed = 0 if frame_id == frame.frame_id else sensor.missed + 1
        return results + self._end_the_silent()

    def finish(self) -> list[Result]:
        return [result for frame_id in list(self._sensors) for result in self._end(frame_id)]

    def abandon(self) -> list[Result]:
        return [result for stream in self.streams for result in stream.abandon()]

    def _begin(self, frame_id: str) -> _Sensor[Result]:
        if len(self._sensors) == MAX_SENSORS:
            raise PstError(f"the clouds have more than {MAX_SENSORS} frame_ids. Give each sensor its own topic.")
        busy = [sensor.stream for sensor in self._sensors.values()]
        if len(busy) == len(self.streams):
            self.streams = [*self.streams, self.first.another()]
        if busy:
            self.first.health.say("The topic has clouds of several frame_ids. Each is its own stream.", logging.INFO)
        self._sensors[frame_id] = _Sensor(next(stream for stream in self.streams if stream not in busy))
        return self._sensors[frame_id]

    def _end_the_silent(self) -> list[Result]:
        """The others' frames are the clock, as sensors needn't share one. Past `max_gap`, a window is over anyway."""
        others = max(len(self._sensors) - 1, 1)
        silent = [name for name, sensor in self._sensors.items() if self.first.is_too_long(sensor.missed // others)]
        for frame_id in silent:
            self.first.health.note_restarts(frame_id, "")
        return [result for frame_id in silent for result in self._end(frame_id)]

    def _end(self, frame_id: str) -> list[Result]:
        stream = self._sensors.pop(frame_id).stream
        return stream.abandon() if stream.restarts.endless else stream.finish()
