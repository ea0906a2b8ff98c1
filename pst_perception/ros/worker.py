"""The inference thread, and the short queues that keep reception from ever waiting for it."""

import logging
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from threading import Event, Lock, Thread
from time import monotonic
from typing import Any

from pst_perception.ops.cpu import set_threads
from pst_perception.stream.frames import Frame
from pst_perception.stream.sensors import Sensors
from pst_perception.stream.settings import NodeSettings
from pst_perception.stream.tasks import AnyStream

log = logging.getLogger(__name__)


@dataclass
class TopicQueue:
    """One topic's streams, and the frames that wait for them with their times of receipt."""

    topic: str
    stream: AnyStream  # The first sensor's, which admits all frames and keeps the health
    waiting: deque[tuple[Frame, float]] = field(default_factory=deque)
    heard: float = 0.0
    resetting: bool = False

    def __post_init__(self) -> None:
        self.sensors = Sensors(self.stream)


Publish = Callable[[TopicQueue, list[Any], bool], None]  # Takes results, and whether inference has fallen behind.


class Worker:
    def __init__(self, queues: list[TopicQueue], settings: NodeSettings, publish: Publish) -> None:
        self.queues = queues
        self.settings = settings
        self.publish = publish
        self.wake = Event()
        self._lock = Lock()
        self._running = True
        self._thread = Thread(target=self._run, name="inference", daemon=True)
        self._thread.start()

    def receive(self, queue: TopicQueue, raw: bytes, arrival: int) -> None:
        queue.heard = monotonic()
        if frame := queue.stream.intake.admit(raw, arrival):
            with self._lock:
                if len(queue.waiting) == self.settings.queue:
                    queue.waiting.popleft()
                    queue.stream.health.count("dropped")
                queue.waiting.append((frame, queue.heard))
            self.wake.set()

    def reset(self, queues: list[TopicQueue]) -> None:
        """End their tracks; the next cloud starts afresh."""
        with self._lock:
            for queue in queues:
                queue.stream.health.count("dropped", len(queue.waiting))
                queue.waiting.clear()
                queue.stream.intake.pacer.reset()
                queue.resetting = True
        self.wake.set()

    def stop(self) -> None:
        self.reset(self.queues)
        self._running = False
        self.wake.set()
        self._thread.join()

    def _run(self) -> None:
        set_threads(self.settings.threads)
        running = True
        while running:
            self.wake.wait(0.005 if any(queue.waiting for queue in self.queues) else 0.2)
            self.wake.clear()
            running = self._running
            for queue in self.queues:
                self._serve(queue)

    def _serve(self, queue: TopicQueue) -> None:
        stream = queue.stream
        batch = []
        with self._lock:
            resetting = queue.resetting
            queue.resetting = False
            while queue.waiting:
                frame, received = queue.waiting[0]
                if not stream.intake.is_ready(frame) and monotonic() - received < stream.settings.pose_timeout:
                    break
                batch.append(queue.waiting.popleft())
        silent = not batch and not queue.waiting and monotonic() - queue.heard > self.settings.input_timeout
        if steps := self._attempt(queue, [frame for frame, _ in batch], resetting or silent):
            self.publish(queue, steps, len(batch) > 1)
        if batch:
            stream.health.record("total", monotonic() - batch[-1][1])

    def _attempt(self, queue: TopicQueue, frames: list[Frame], finish: bool) -> list[Any]:
        stream = queue.stream
        try:
            return (queue.sensors.finish() if finish else []) + queue.sensors.process(frames)
        except Exception as error:
            stream.health.count("failures")
            stream.health.say(f"An inference step failed, so {queue.topic} starts afresh: {error!r}", logging.ERROR)
            log.debug("It failed here:", exc_info=True)
            return queue.sensors.abandon()
