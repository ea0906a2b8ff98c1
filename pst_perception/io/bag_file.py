"""What the files of a bag have in common, whatever their format."""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple, Protocol


class Stored(NamedTuple):
    """A message as its file holds it."""

    topic: str
    time: int  # When it was recorded, in nanoseconds
    raw: bytes | memoryview
    ros1: bool


class BagFile(Protocol):
    types: dict[str, str]  # By topic
    message_counts: Counter[str]  # By topic; empty if the file doesn't say

    @property
    def damage(self) -> str:
        """What couldn't be read so far, in words; empty if nothing."""

    def read(self, topics: Collection[str]) -> Iterator[Stored]:
        """The messages that are whole, also those behind a damaged stretch."""
