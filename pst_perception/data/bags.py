"""Reading ROS 1 and ROS 2 bags without ROS, one message at a time, and writing ROS 2 bags."""

import logging
import re
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from mcap.reader import NonSeekingReader, SeekingReader
from rosbags import rosbag1, rosbag2
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.serde import SerdeError

from pst_perception.clouds import wire
from pst_perception.errors import PstError
from pst_perception.files import replacing

log = logging.getLogger(__name__)


class Record(NamedTuple):
    topic: str
    kind: str
    time: int  # When it was recorded, in nanoseconds
    raw: bytes | memoryview  # In ROS 2's serialisation


def _kind(name: str) -> str:
    """A type's ROS 2 name."""
    name = name if "/msg/" in name else name.replace("/", "/msg/")
    return wire.TF if name == "tf/msg/tfMessage" else name


def _record(topic: str, name: str, time: int, raw: bytes | memoryview, ros1: bool) -> Record:
    if ros1:
        with suppress(SerdeError):  # Left as it is, a damaged message is refused where it is decoded.
            raw = wire.TYPES.ros1_to_cdr(raw, _kind(name))
    return Record(topic, _kind(name), time, raw)


class _RosbagsPart:
    """A .bag, a .db3, or a whole folder with its metadata."""

    def __init__(self, path: Path) -> None:
        self.path, self.ros1 = path, path.is_file() and path.suffix != ".db3"
        with self._open() as reader:
            self.topics = {one.topic: _kind(one.msgtype) for one in reader.connections}

    def _open(self) -> Any:
        return rosbag1.Reader(self.path) if self.ros1 else rosbag2.Reader(self.path)

    def read(self, topics: Collection[str]) -> Iterator[Record]:
        with self._open() as reader:
            if connections := [one for one in reader.connections if one.topic in topics]:
                for one, time, raw in reader.messages(connections):
                    yield _record(one.topic, one.msgtype, time, raw, self.ros1)


class _McapPart:
    """An .mcap of either ROS, read from the front, so that one cut off by a crash gives what it has."""

    def __init__(self, path: Path) -> None:
        self.path, self.topics = path, {}
        with path.open("rb") as file, suppress(Exception):
            if summary := SeekingReader(file).get_summary():
                for channel in summary.channels.values():
                    self.topics[channel.topic] = _kind(summary.schemas[channel.schema_id].name)
        if not self.topics:
            try:
                for schema, channel, _ in self._messages(None):
                    self.topics[channel.topic] = _kind(schema.name if schema else "")
            except Exception:
                if not self.topics:
                    raise

    def _messages(self, topics: Collection[str] | None) -> Iterator[Any]:
        with self.path.open("rb") as file:
            yield from NonSeekingReader(file, validate_crcs=True).iter_messages(topics, log_time_order=False)

    def read(self, topics: Collection[str]) -> Iterator[Record]:
        for schema, channel, message in self._messages(topics):
            yield _record(
                channel.topic, schema.name, message.log_time, message.data, channel.message_encoding == "ros1"
            )


def _open_parts(path: Path) -> list[_RosbagsPart | _McapPart]:
    if path.is_file():
        if path.suffix not in (".bag", ".active", ".db3", ".mcap"):
            raise PstError(f"{path} is no bag. Give a ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")
        try:
            return [_McapPart(path) if path.suffix == ".mcap" else _RosbagsPart(path)]
        except Exception as error:  # The readers and their decompressors each raise their own.
            tool = {".mcap": "mcap recover", ".db3": "sqlite3 .recover"}.get(path.suffix, "rosbag reindex")
            raise PstError(f"{path} is damaged or cut off ({_cause(error)}). Try `{tool}`.") from None
    files = [file for file in path.iterdir() if file.suffix in (".mcap", ".db3")]
    if (path / "metadata.yaml").exists():
        try:
            return [_RosbagsPart(path)]
        except Exception as error:
            if not files:
                raise PstError(f"{path} is damaged ({_cause(error)})") from None
            log.warning("%s is damaged (%s), so its files are read one by one.", path, _cause(error))
    elif not files:
        raise PstError(f"{path} is no bag: it holds no metadata.yaml, .mcap or .db3 file")
    parts, errors = [], []
    for file in sorted(files, key=lambda file: re.sub(r"\d+", lambda number: number[0].zfill(20), file.name)):
        try:
            parts += _open_parts(file)
        except PstError as error:
            errors.append(error)
    if not parts:
        raise errors[0]
    for problem in errors:
        log.warning("Left out: %s", problem)
    return parts


def _cause(error: Exception) -> str:
    return " ".join(str(error).split()).rstrip(".") or "it ends early"


class Bag:
    def __init__(self, path: Path) -> None:
        if not path.exists():
            raise PstError(f"{path} doesn't exist")
        self.path = path.parent if path.name == "metadata.yaml" else path
        self._parts = _open_parts(self.path)
        self.topics: dict[str, str] = {topic: kind for part in self._parts for topic, kind in part.topics.items()}

    def of_kind(self, *kinds: str) -> list[str]:
        return sorted(topic for topic, kind in self.topics.items() if kind in kinds)

    def cloud_topic(self, wanted: str | None) -> str:
        """The topic that was asked for, or else the only cloud topic."""
        clouds = self.of_kind(wire.CLOUD)
        if not clouds:
            raise PstError(f"{self.path} has no PointCloud2 topic. It has: {', '.join(self.topics) or 'nothing'}")
        if wanted is None and len(clouds) == 1:
            return clouds[0]
        for topic in clouds:
            if wanted and topic.lstrip("/") == wanted.lstrip("/"):
                return topic
        problem = f"no cloud topic '{wanted}'" if wanted else "several cloud topics"
        raise PstError(f"{self.path} has {problem}. Choose with --topic: {', '.join(clouds)}")

    def read(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of `topics`. A file that breaks off gives what is whole, and a warning."""
        for part in self._parts:
            try:
                yield from part.read(topics)
            except Exception as error:
                log.warning(
                    "%s is damaged or cut off (%s). Only the part before that is read.",
                    part.path,
                    _cause(error),
                )


@contextmanager
def write_bag(path: Path, latched: Sequence[str] = ()) -> Iterator[Callable[[str, int, Any], None]]:
    """Yield `write(topic, time, message)`. The bag, an MCAP folder, appears only once it is whole."""
    never = QosTime(0, 0)
    latch = Qos(QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL, never, never,
                QosLiveliness.AUTOMATIC, never, False)  # fmt: skip
    connections = {}
    with replacing(path) as scratch:
        writer = rosbag2.Writer(scratch, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)

        def write(topic: str, time: int, message: Any) -> None:
            if topic not in connections:
                qos = [latch] if topic in latched else []
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=wire.TYPES, offered_qos_profiles=qos
                )
            writer.write(connections[topic], time, wire.encode(message))

        with writer:
            yield write
