"""The inference thread, and the short queues that keep reception from ever waiting for it."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

from pst_perception.ops.cpu import set_threads
from pst_perception.stream.base import Stream
from pst_perception.stream.intake import Frame
from pst_perception.stream.sensors import Sensors
from pst_perception.stream.settings import NodeSettings

log = logging.getLogger(__name__)


@dataclass
class Lane:
    """One topic's streams, and the frames that wait for them with their times of receipt."""

    topic: str
    stream: Stream[Any]  # The first sensor's, which admits all frames and keeps the health
    waiting: deque[tuple[Frame, float]] = field(default_factory=deque)
    heard: float = 0.0
    resetting: bool = False

    def __post_init__(self) -> None:
        self.sensors = Sensors(self.stream)


class Worker:
    def __init__(self, lanes: list[Lane], settings: NodeSettings, publish: Callable[[Lane, list[Any]], None]) -> None:
        self.lanes, self.settings, self.publish = lanes, settings, publish
        self.wake, self._lock, self._running = Event(), Lock(), True
        self._thread = Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def receive(self, lane: Lane, raw: bytes, arrival: int) -> None:
        lane.heard = monotonic()
        if frame := lane.stream.intake.admit(raw, arrival):
            with self._lock:
                if len(lane.waiting) == self.settings.queue:
                    lane.waiting.popleft()
                    lane.stream.health.count("dropped")
                lane.waiting.append((frame, lane.heard))
            self.wake.set()

    def reset(self, lanes: list[Lane]) -> None:
        """End their tracks; the next cloud starts afresh."""
        with self._lock:
            for lane in lanes:
                lane.stream.health.count("dropped", len(lane.waiting))
                lane.waiting.clear()
                lane.stream.intake.pacer.reset()
                lane.resetting = True
        self.wake.set()

    def stop(self) -> None:
        self.reset(self.lanes)
        self._running = False
        self.wake.set()
        self._thread.join()

    def _run(self) -> None:
        set_threads(self.settings.threads)
        running = True
        while running:
            self.wake.wait(0.005 if any(lane.waiting for lane in self.lanes) else 0.2)
            self.wake.clear()
            running = self._running
            for lane in self.lanes:
                self._serve(lane)

    def _serve(self, lane: Lane) -> None:
        stream, batch = lane.stream, []
        with self._lock:
            resetting, lane.resetting = lane.resetting, False
            while lane.waiting:
                frame, received = lane.waiting[0]
                if not stream.intake.find_pose(frame) and monotonic() - received < stream.settings.pose_timeout:
                    break
                batch.append(lane.waiting.popleft())
        silent = not batch and not lane.waiting and monotonic() - lane.heard > self.settings.input_timeout
        if steps := self._attempt(lane, [frame for frame, _ in batch], resetting or silent):
            self.publish(lane, steps)
        if batch:
            stream.health.record("total", monotonic() - batch[-1][1])

    def _attempt(self, lane: Lane, frames: list[Frame], finish: bool) -> list[Any]:
        stream = lane.stream
        try:
            return (lane.sensors.finish() if finish else []) + lane.sensors.process(frames)
        except Exception as error:
            stream.health.count("failures")
            stream.health.say(f"An inference step failed, so {lane.topic} starts afresh: {error!r}", logging.ERROR)
            log.debug("It failed here:", exc_info=True)
            return lane.sensors.abandon()
