"""Reading a .db3 file row by row, so that a damaged page costs only the messages on it."""

import sqlite3
from array import array
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pst_perception.io.bag_file import Stored

MIN_ROW_BYTES = 16  # An id that needs smaller rows than this to fit the file is garbage.
# One asks the table's last page and one its index, as either may be the damaged part.
LAST_ID_QUERIES = ("SELECT max(id) FROM messages", "SELECT count(*) FROM messages")


class SqliteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.message_counts = Counter[str]()
        self.damage = ""
        with closing(self._connect()) as database:
            topics = database.execute("SELECT id, name, type FROM topics").fetchall()
        self._topics = {number: name for number, name, _ in topics}
        self.types = {name: kind for _, name, kind in topics}

    def read(self, topics: Collection[str]) -> Iterator[Stored]:
        unreadable = 0
        with closing(self._connect()) as database:
            for row_id in self._row_ids(database, topics):
                stored = self._message(database, row_id)
                if stored is None:
                    unreadable += 1
                    self.damage = f"{unreadable} of its messages can't be read"
                elif stored.topic in topics:
                    yield stored

    def _row_ids(self, database: sqlite3.Connection, topics: Collection[str]) -> Sequence[int]:
        """Those of `topics` by time; or, if the table is damaged, every id that it may have had."""
        row_ids = array("q")
        with suppress(sqlite3.DatabaseError, KeyError):
            # A damaged index would leave rows out without an error.
            for row_id, topic_id in database.execute(
                "SELECT id, topic_id FROM messages NOT INDEXED ORDER BY timestamp"
            ):
                if self._topics[topic_id] in topics:
                    row_ids.append(row_id)
            return row_ids
        self.damage = "its table of messages is broken"
        last_ids = []
        for query in LAST_ID_QUERIES:
            with suppress(sqlite3.DatabaseError):
                last_ids.append(database.execute(query).fetchone()[0])
        most_rows = self.path.stat().st_size // MIN_ROW_BYTES
        return range(1, max((last for last in last_ids if last and last < most_rows), default=0) + 1)

    def _message(self, database: sqlite3.Connection, row_id: int) -> Stored | None:
        with suppress(sqlite3.DatabaseError):
            match database.execute("SELECT topic_id, timestamp, data FROM messages WHERE id = ?", [row_id]).fetchone():
                case (topic_id, int(time), bytes(raw)) if topic_id in self._topics:
                    return Stored(self._topics[topic_id], time, raw, False)
        return None

    def _connect(self) -> sqlite3.Connection:
        # Immutable, SQLite writes nothing beside the file.
        return sqlite3.connect(f"{self.path.resolve().as_uri()}?immutable=1", uri=True, check_same_thread=False)
