"""Reading a ROS 1 .bag file by its index, so that a damaged chunk costs only the messages in it."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from rosbags import rosbag1

from pst_perception.errors import one_line
from pst_perception.io.bag_file import Stored


class Ros1File:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.message_counts = Counter[str]()
        self.damage = ""
        with rosbag1.Reader(path) as reader:
            self.types = {connection.topic: connection.msgtype for connection in reader.connections}
            for connection in reader.connections:
                self.message_counts[connection.topic] += connection.msgcount

    def read(self, topics: Collection[str]) -> Iterator[Stored]:
        with rosbag1.Reader(self.path) as reader:
            connections = [connection for connection in reader.connections if connection.topic in topics]
            times = sorted(entry.time for connection in connections for entry in reader.indexes[connection.id])
            done = 0
            while done < len(times):
                try:
                    for connection, time, raw in reader.messages(connections, start=times[done]):
                        done += 1
                        yield Stored(connection.topic, time, raw, True)
                except Exception as error:  # The reader and its decompressors each raise their own.
                    self.damage = self.damage or one_line(error)
                    done = bisect_right(times, times[done])
