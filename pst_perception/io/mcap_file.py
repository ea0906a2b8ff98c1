"""Reading an MCAP file past its damage. The `mcap` library stops at the first fault, and takes zeros for padding."""

import heapq
import re
import struct
import zlib
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import suppress
from io import BytesIO
from itertools import count
from pathlib import Path
from typing import BinaryIO

from mcap.data_stream import ReadDataStream
from mcap.opcode import Opcode
from mcap.reader import SeekingReader
from mcap.records import Channel, Chunk, ChunkIndex, Message, Schema
from mcap.stream_reader import MAGIC_SIZE, get_chunk_data_stream

from pst_perception.io.bag_file import Stored

RECORD_HEADER = struct.Struct("<BQ")  # Opcode, and the length of what follows
CHUNK_HEADER = struct.Struct("<24xII")  # Checksum, and the length of the compression's name
FOOTER = struct.Struct("<Q8xI")  # The summary's place, and its checksum
CHECKSUM_BYTES = 4
MAX_SUMMARY_BYTES = 2**28
CHUNK_FIELD_BYTES = 40  # Before a chunk's records, without that name
MESSAGE_FIELD_BYTES = 22  # Before a message's data
MAX_RECORD_BYTES = 2**32
MAX_COMPRESSION_NAME_BYTES = 4  # zstd, lz4 or nothing
FIRST_PRIVATE_OPCODE = 0x80
MESSAGE_OR_CHUNK = re.compile(rb"[\x05\x06](?=.{4}\0{4})", re.DOTALL)
SEARCH_BLOCK_BYTES = 2**20
OPCODES = frozenset(Opcode)


class McapFile:
    """Without a checksum, a record counts as whole if it parses and another record starts where it ends."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.message_counts = Counter[str]()
        self._size = path.stat().st_size
        self._schemas: dict[int, Schema] = {}
        self._channels: dict[int, Channel] = {}
        self._chunks: list[ChunkIndex] = []  # Empty unless the file's index is whole
        self._damaged_bytes: dict[int, int] = {}  # By their place in the file
        self._has_footer = False
        if not self._read_summary():
            for _ in self.read(()):  # Topics are declared along the way.
                pass
        if not self._channels and self.damage:
            raise ValueError("it holds no topic that can be read")
        self.types = {
            channel.topic: self._schemas[channel.schema_id].name if channel.schema_id in self._schemas else ""
            for channel in self._channels.values()
        }

    @property
    def damage(self) -> str:
        problems = []
        if self._damaged_bytes:
            problems.append(f"{sum(self._damaged_bytes.values()):,} of its {self._size:,} bytes can't be read")
        if not self._has_footer:
            problems.append("its end is missing")
        return ", and ".join(problems)

    def read(self, topics: Collection[str]) -> Iterator[Stored]:
        with self.path.open("rb") as file:
            messages = self._by_time(file, topics) if self._chunks else self._walk(file, MAGIC_SIZE, self._size)
            for message in messages:
                channel = self._channels[message.channel_id]
                if channel.topic in topics:
                    yield Stored(channel.topic, message.log_time, message.data, channel.message_encoding == "ros1")

    def _read_summary(self) -> bool:
        """Take the topics and the index from the file's end. True if they are complete."""
        summary = None
        with self.path.open("rb") as file, suppress(Exception):  # A damaged summary raises errors of many kinds.
            if _summary_checksum_holds(file, self._size):
                file.seek(0)
                summary = SeekingReader(file).get_summary()
        if summary is None:
            return False
        self._has_footer = True
        self._schemas = summary.schemas
        self._channels = summary.channels
        statistics = summary.statistics
        if statistics is None or statistics.channel_count != len(summary.channels):
            return False
        for number, channel in summary.channels.items():
            self.message_counts[channel.topic] += statistics.channel_message_counts.get(number, 0)
        if statistics.chunk_count == len(summary.chunk_indexes):
            self._chunks = sorted(summary.chunk_indexes, key=lambda chunk: chunk.message_start_time)
        return statistics.schema_count == len(summary.schemas)

    def _by_time(self, file: BinaryIO, topics: Collection[str]) -> Iterator[Message]:
        """Chunks may overlap in time, so a message waits until no later chunk can hold an earlier one."""
        wanted = {number for number, channel in self._channels.items() if channel.topic in topics}
        waiting: list[tuple[int, int, Message]] = []
        arrival = count()
        for chunk in self._chunks:
            if wanted and chunk.message_index_offsets and wanted.isdisjoint(chunk.message_index_offsets):
                continue
            while waiting and waiting[0][0] <= chunk.message_start_time:
                yield heapq.heappop(waiting)[-1]
            end = min(chunk.chunk_start_offset + chunk.chunk_length, self._size)
            for message in self._walk(file, chunk.chunk_start_offset, end):
                if message.channel_id in wanted:
                    heapq.heappush(waiting, (message.log_time, next(arrival), message))
        while waiting:
            yield heapq.heappop(waiting)[-1]

    def _walk(self, file: BinaryIO, place: int, end: int) -> Iterator[Message]:
        """The whole messages between two places in the file."""
        while place < end:
            opcode, length = _header(file, place)
            after = place + RECORD_HEADER.size + length
            if opcode == Opcode.FOOTER and after + MAGIC_SIZE == self._size:
                self._has_footer = True
                return
            if opcode == Opcode.CHUNK and (fields := _chunk_fields(file, place)):
                checksum, name_bytes = fields
                if not name_bytes and (not checksum or after > end):  # Plain records, to be judged one by one
                    place += RECORD_HEADER.size + CHUNK_FIELD_BYTES
                    continue
                try:
                    messages = self._unpack(_read(file, place + RECORD_HEADER.size, min(length, end - place)))
                except Exception:  # Each decompressor raises its own.
                    messages = []
                    self._damaged_bytes[place] = min(after, end) - place
            else:
                try:
                    messages = self._checked_record(file, place, end)
                except Exception:  # So does each record's parser.
                    messages = []
                    after = self._next_start(file, place + 1, end)
                    self._damaged_bytes[place] = after - place
            yield from messages
            place = after

    def _checked_record(self, file: BinaryIO, place: int, end: int) -> list[Message]:
        opcode, length = _header(file, place)
        if opcode == Opcode.CHUNK or not self._is_whole(file, place, end):
            raise ValueError("the record is damaged")
        return self._parse(opcode, _read(file, place + RECORD_HEADER.size, length))

    def _unpack(self, body: bytes) -> list[Message]:
        """All of a chunk's messages, or an error: a compressed or checksummed chunk is whole or lost as one."""
        chunk = Chunk.read(ReadDataStream(BytesIO(body)))  # type: ignore[no-untyped-call]
        stream, size = get_chunk_data_stream(chunk, validate_crc=True)
        messages = []
        while stream.count < size:
            opcode, length = RECORD_HEADER.unpack(stream.read(RECORD_HEADER.size))
            if not opcode or stream.count + length > size:
                raise ValueError("the chunk is damaged")
            messages += self._parse(opcode, stream.read(length))
        return messages

    def _parse(self, opcode: int, body: bytes) -> list[Message]:
        """The message, if the record is one. Schemas and channels are noted."""
        stream = ReadDataStream(BytesIO(body))
        if opcode == Opcode.SCHEMA:
            schema = Schema.read(stream)
            self._schemas.setdefault(schema.id, schema)
        elif opcode == Opcode.CHANNEL:
            channel = Channel.read(stream)
            self._channels.setdefault(channel.id, channel)
        elif opcode == Opcode.MESSAGE:
            message = Message.read(stream, len(body))
            if message.channel_id in self._channels:  # Otherwise its channel lay in a damaged stretch.
                return [message]
        return []

    def _is_whole(self, file: BinaryIO, place: int, end: int) -> bool:
        """Damage that wipes out a header has begun in the record before it."""
        after = place + RECORD_HEADER.size + _header(file, place)[1]
        if after > end or not _starts_record(file, place):
            return False
        return after + RECORD_HEADER.size > self._size or _starts_record(file, after)

    def _next_start(self, file: BinaryIO, start: int, end: int) -> int:
        """The place of the next chunk or whole message, or else `end`."""
        for block_start in range(start, end, SEARCH_BLOCK_BYTES):
            block = _read(file, block_start, min(SEARCH_BLOCK_BYTES + RECORD_HEADER.size, end - block_start))
            for match in MESSAGE_OR_CHUNK.finditer(block):
                place = block_start + match.start()
                opcode, length = _header(file, place)
                if opcode == Opcode.CHUNK:
                    if _chunk_fields(file, place):
                        return place
                    continue
                channel = int.from_bytes(_read(file, place + RECORD_HEADER.size, 2), "little")
                if length > MESSAGE_FIELD_BYTES and channel in self._channels and self._is_whole(file, place, end):
                    return place
        return end


def _read(file: BinaryIO, place: int, size: int) -> bytes:
    file.seek(place)
    return file.read(size)


def _header(file: BinaryIO, place: int) -> tuple[int, int]:
    """The opcode and the length. Past the file's end they are 0, which is no opcode."""
    raw = _read(file, place, RECORD_HEADER.size)
    return RECORD_HEADER.unpack(raw) if len(raw) == RECORD_HEADER.size else (0, 0)


def _summary_checksum_holds(file: BinaryIO, size: int) -> bool:
    """It covers all from the summary's start up to itself. A writer may leave it at 0."""
    footer_end = size - MAGIC_SIZE
    start, checksum = FOOTER.unpack(_read(file, footer_end - FOOTER.size, FOOTER.size))
    length = footer_end - CHECKSUM_BYTES - start
    return not checksum or (0 < length < MAX_SUMMARY_BYTES and zlib.crc32(_read(file, start, length)) == checksum)


def _starts_record(file: BinaryIO, place: int) -> bool:
    opcode, length = _header(file, place)
    return (opcode in OPCODES or opcode >= FIRST_PRIVATE_OPCODE) and 0 < length < MAX_RECORD_BYTES


def _chunk_fields(file: BinaryIO, place: int) -> tuple[int, int] | None:
    """A chunk's checksum and the length of its compression's name, if the two lengths that it states agree."""
    length = _header(file, place)[1]
    raw = _read(file, place + RECORD_HEADER.size, CHUNK_FIELD_BYTES + MAX_COMPRESSION_NAME_BYTES)
    if len(raw) < CHUNK_FIELD_BYTES or length >= MAX_RECORD_BYTES:
        return None
    checksum, name_bytes = CHUNK_HEADER.unpack_from(raw)
    record_bytes = int.from_bytes(raw[CHUNK_HEADER.size + name_bytes : CHUNK_FIELD_BYTES + name_bytes], "little")
    agree = name_bytes <= MAX_COMPRESSION_NAME_BYTES and length == CHUNK_FIELD_BYTES + name_bytes + record_bytes
    return (checksum, name_bytes) if agree else None
