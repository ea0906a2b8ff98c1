"""Messages by topic, from a bag or from a folder of files."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path
from typing import NamedTuple

from rich.progress import Progress

from pst_perception.clouds import wire
from pst_perception.clouds.source import Source
from pst_perception.clouds.topics import AUTO, absolute, depth_topics, sensor_topics
from pst_perception.errors import PstError


class Record(NamedTuple):
    topic: str
    kind: str
    time: int  # When it was recorded, in nanoseconds
    raw: bytes | memoryview  # In ROS 2's serialisation


class Recording(ABC):
    def __init__(self, path: Path, progress: Progress | None) -> None:
        if not path.exists():
            raise PstError(f"{path} doesn't exist")
        self.path = path
        self.progress = progress or Progress(disable=True)
        self.topics: dict[str, str] = {}  # With their types
        self.message_counts = Counter[str]()  # As far as they are known

    def of_kind(self, *kinds: str) -> list[str]:
        return sorted(topic for topic, kind in self.topics.items() if kind in kinds)

    def sensor_topic(self, wanted: str | None = None) -> str:
        """The topic that was asked for, or else the only sensor's. Our own outputs are read only if asked for."""
        readable = self.of_kind(*wire.SENSOR_KINDS)
        if not readable:
            topics = ", ".join(self.topics) or "nothing"
            raise PstError(f"{self.path} has no PointCloud2 topic, and no depth images. It has: {topics}")
        sensors = sensor_topics(self.topics) or self.of_kind(wire.IMAGE, wire.COMPRESSED_IMAGE)
        if wanted is None and len(sensors) == 1:
            return sensors[0]
        for topic in readable:
            if wanted and absolute(topic) == absolute(wanted):
                return topic
        if not sensors:
            raise PstError(f"{self.path} has no sensor's clouds, only results. Give the bag that they were made from.")
        problem = f"no cloud topic '{wanted}'" if wanted else "several cloud topics"
        choices = dict.fromkeys(sensors + depth_topics(self.topics))
        raise PstError(f"{self.path} has {problem}. Choose with --topic: {', '.join(choices)}")

    def source(self, topic: str, camera_info_topic: str = AUTO) -> Source:
        source = Source(topic, self.topics[topic], camera_info_topic)
        source.depth_topics = depth_topics(self.topics)
        return source

    def camera_info_topics(self, source: Source) -> list[str]:
        """The one that `source` needs, if it is there."""
        recorded = [] if source.kind == wire.CLOUD else self.of_kind(wire.CAMERA_INFO)
        return [name for name in recorded if absolute(name) == source.camera_info_topic]

    def read(self, topics: Collection[str]) -> Iterator[Record]:
        """In the order of recording. The progress counts a sensor's frames."""
        sensors = [topic for topic in topics if self.topics.get(topic) in wire.SENSOR_KINDS]
        frames = sum(self.message_counts[topic] for topic in sensors)
        bar = self.progress.add_task(self.path.name, total=frames or None, visible=bool(sensors))
        try:
            for record in self._read(topics):
                yield record
                if record.topic in sensors:
                    self.progress.advance(bar)
        finally:
            self.progress.remove_task(bar)

    @abstractmethod
    def _read(self, topics: Collection[str]) -> Iterator[Record]: ...
