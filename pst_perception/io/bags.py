"""Reading ROS 1 and ROS 2 bags without ROS, one message at a time, and writing ROS 2 bags."""

import logging
import shutil
import sqlite3
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import zstandard
from rich.progress import Progress
from rosbags import rosbag2
from rosbags.interfaces import Qos, QosDurability, QosHistory, QosLiveliness, QosReliability, QosTime
from rosbags.serde import SerdeError

from pst_perception.clouds import wire
from pst_perception.errors import PstError, one_line
from pst_perception.files import METADATA_FILE, natural_order, read_metadata, replacing
from pst_perception.io.bag_file import BagFile, Stored
from pst_perception.io.mcap_file import McapFile
from pst_perception.io.recording import Record, Recording
from pst_perception.io.ros1_file import Ros1File
from pst_perception.io.sqlite_file import SqliteFile

# By suffix: the reader, and the tool that repairs what it can't open
FORMATS: dict[str, tuple[Callable[[Path], BagFile], str]] = {
    ".mcap": (McapFile, "mcap recover"),
    ".db3": (SqliteFile, "sqlite3 .recover"),
    ".bag": (Ros1File, "rosbag reindex"),
    ".active": (Ros1File, "rosbag reindex"),
}
COMPRESSED = ".zstd"
log = logging.getLogger(__name__)


def _kind(name: str) -> str:
    """A type's ROS 2 name."""
    name = name if "/msg/" in name else name.replace("/", "/msg/")
    return wire.TF if name == "tf/msg/tfMessage" else name


def _record(stored: Stored, kind: str) -> Record:
    raw = stored.raw
    with suppress(SerdeError, zstandard.ZstdError):  # Left as it is, a damaged message is refused where it is decoded.
        if stored.ros1:
            raw = wire.TYPES.ros1_to_cdr(raw, kind)
        elif raw[: len(zstandard.FRAME_HEADER)] == zstandard.FRAME_HEADER:  # No ROS 2 message starts like this.
            raw = zstandard.ZstdDecompressor().decompressobj().decompress(raw)
    return Record(stored.topic, kind, stored.time, raw)


def _plain_name(path: Path) -> str:
    return path.name.removesuffix(COMPRESSED)


def _suffix(path: Path) -> str:
    return Path(_plain_name(path)).suffix


@contextmanager
def _plain_file(path: Path) -> Iterator[Path]:
    """The file; or a scratch copy, if it is compressed or a crash left its newest messages in SQLite's log."""
    sqlite_log = path.with_name(f"{path.name}-wal")
    if path.suffix != COMPRESSED and not (sqlite_log.exists() and sqlite_log.stat().st_size):
        yield path
        return
    with TemporaryDirectory(prefix="pst-") as scratch:
        copy = Path(scratch, _plain_name(path))
        if path.suffix == COMPRESSED:
            # What comes out before a fault is a file that is cut off, and is read as one.
            with path.open("rb") as packed, copy.open("wb") as plain, suppress(zstandard.ZstdError):
                zstandard.ZstdDecompressor().copy_stream(packed, plain)
        else:
            shutil.copyfile(path, copy)
            shutil.copyfile(sqlite_log, copy.with_name(sqlite_log.name))
            with closing(sqlite3.connect(copy)) as database:
                database.execute("PRAGMA wal_checkpoint")
        yield copy


@contextmanager
def _open(path: Path) -> Iterator[BagFile]:
    reader, repair_tool = FORMATS[_suffix(path)]
    try:
        with _plain_file(path) as plain:
            yield reader(plain)
    except OSError:
        raise
    except Exception as error:  # The readers and their decompressors each raise their own.
        raise PstError(f"{path} is damaged or cut off ({one_line(error)}). Try `{repair_tool}`.") from None


def _splits_in(folder: Path) -> list[Path]:
    """A folder's MCAP and SQLite files by number. A file that is also there compressed counts once."""
    files = [file for file in folder.iterdir() if _suffix(file) in (".mcap", ".db3") and file.is_file()]
    files = [file for file in files if file.suffix != COMPRESSED or file.with_suffix("") not in files]
    return sorted(files, key=natural_order)


def holds_bag(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and bool(_splits_in(path)))


class Bag(Recording):
    """Each file is read by itself. metadata.yaml only says which belong to the bag, and how much they should hold."""

    def __init__(self, path: str | Path, progress: Progress | None = None) -> None:
        super().__init__(Path(path), progress)
        if self.path.name == METADATA_FILE:
            self.path = self.path.parent
        self._files: dict[Path, set[str]] = {}  # With their topics
        self._warnings: set[str] = set()
        errors = []
        in_files = Counter[str]()
        for file in self._find_files():
            try:
                with _open(file) as opened:
                    self.topics |= {topic: _kind(name) for topic, name in opened.types.items()}
                    self._files[file] = set(opened.types)
                    in_files += opened.message_counts
                    self._warn_of_damage(file, opened)
            except PstError as error:
                errors.append(error)
        if not self._files:
            raise errors[0]
        for problem in errors:
            self._warn(f"Left out: {problem}")
        self.message_counts |= in_files

    def _read(self, topics: Collection[str]) -> Iterator[Record]:
        """The messages of `topics` that are whole. Warnings name the damaged files, and say how much is lost."""
        counts = Counter[str]()
        for file, own_topics in self._files.items():
            if own_topics.isdisjoint(topics):
                continue
            try:
                with _open(file) as opened:
                    for stored in opened.read(topics):
                        counts[stored.topic] += 1
                        yield _record(stored, self.topics[stored.topic])
                    self._warn_of_damage(file, opened)
            except PstError as error:
                self._warn(f"Left out: {error}")
        for topic in topics:
            expected = self.message_counts[topic]
            if counts[topic] < expected:
                self._warn(f"{self.path}: {expected - counts[topic]} of the {expected} messages on {topic} are lost.")

    def _find_files(self) -> list[Path]:
        if not self.path.is_dir():
            if _suffix(self.path) not in FORMATS or not self.path.is_file():
                raise PstError(f"{self.path} is no bag. Give a ROS 2 bag's folder, or a .mcap, .db3 or .bag file.")
            return [self.path]
        files = _splits_in(self.path)
        if not files:
            raise PstError(f"{self.path} is no bag: it holds no .mcap or .db3 file")
        if not (self.path / METADATA_FILE).exists():
            return files
        try:
            listed, self.message_counts = read_metadata(self.path)
        except PstError as error:
            self._warn(f"{error}, so all files in its folder are read.")
            return files
        found = {_plain_name(file): file for file in files}
        names = list(dict.fromkeys(map(_plain_name, listed)))
        if missing := [name for name in names if name not in found]:
            self._warn(f"{self.path} lacks {', '.join(missing)}, so all files in its folder are read.")
        if missing or not names:
            return files
        if unlisted := [file.name for name, file in found.items() if name not in names]:
            self._warn(f"Left out: {', '.join(unlisted)}, which {self.path / METADATA_FILE} doesn't list.")
        return [found[name] for name in names]

    def _warn_of_damage(self, path: Path, file: BagFile) -> None:
        if file.damage:
            self._warn(f"{path} is damaged or cut off: {file.damage}. What is whole is read.")

    def _warn(self, text: str) -> None:
        """Once, though a command may read the bag several times."""
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning(text)


@contextmanager
def write_bag(path: Path, latched: Sequence[str] = ()) -> Iterator[Callable[[str, int, wire.Message], None]]:
    """Yield `write(topic, time, message)`. The bag, an MCAP folder, appears only once it is whole."""
    never = QosTime(0, 0)
    latch = Qos(QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, QosDurability.TRANSIENT_LOCAL, never, never,
                QosLiveliness.AUTOMATIC, never, False)  # fmt: skip
    connections = {}
    with replacing(path) as scratch:
        writer = rosbag2.Writer(scratch, version=8, storage_plugin=rosbag2.StoragePlugin.MCAP)
        writer.set_compression(rosbag2.CompressionMode.STORAGE, rosbag2.CompressionFormat.ZSTD)

        def write(topic: str, time: int, message: wire.Message) -> None:
            if topic not in connections:
                qos = [latch] if topic in latched else []
                connections[topic] = writer.add_connection(
                    topic, message.__msgtype__, typestore=wire.TYPES, offered_qos_profiles=qos
                )
            writer.write(connections[topic], time, wire.encode(message))

        with writer:
            yield write
