"""Bags that a crash, a bad disk or an editor has been at: all that is whole is read, and the loss is stated."""

import os
import shutil
import sqlite3
from contextlib import closing

import mcap.writer
import numpy as np
import pytest
import yaml
import zstandard
from hypothesis import given
from hypothesis import strategies as st
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from pst_perception.clouds import wire
from pst_perception.io.bags import Bag

from helpers import serialised, stamped

CLOUDS = stamped(np.random.default_rng(0).uniform(1, 2, (30, 1000, 3)).round(2))
MESSAGES = [serialised(cloud) for cloud in CLOUDS]
NONE, ZSTD, LZ4 = (mcap.writer.CompressionType[name] for name in ("NONE", "ZSTD", "LZ4"))
MCAP_LAYOUTS = {
    "plain chunks": {"compression": NONE, "enable_crcs": False},
    "checksums": {"compression": NONE},
    "zstd": {"compression": ZSTD},
    "lz4": {"compression": LZ4},
    "no chunks": {"use_chunking": False},
}
CLOUDS_IN_A_CHUNK = 3


def read(path):
    """The numbers of the clouds that are read. One that has changed raises a ValueError."""
    return [MESSAGES.index(bytes(record.raw)) for record in Bag(path).read(["/points"])]


def overwrite(path, place, junk):
    with path.open("r+b") as file:
        file.seek(place)
        file.write(junk)


def write_mcap(path, numbers=range(30), **layout):
    with path.open("wb") as file:
        writer = mcap.writer.Writer(file, chunk_size=int((CLOUDS_IN_A_CHUNK - 0.5) * len(MESSAGES[0])), **layout)
        writer.start("ros2")
        channel = writer.register_channel("/points", "cdr", writer.register_schema(wire.CLOUD, "ros2msg", b""))
        for number in numbers:
            writer.add_message(channel, CLOUDS[number].stamp, MESSAGES[number], 0)
        writer.finish()
    return path


def write_splits(folder, plugin="MCAP", compression=None):
    """Three files of ten clouds each, and their metadata."""
    folder.mkdir()
    names = []
    for split in range(3):
        part = folder.with_name(f"part_{split}")
        writer = rosbag2.Writer(part, version=8, storage_plugin=rosbag2.StoragePlugin[plugin])
        if compression:
            writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
        with writer:
            connection = writer.add_connection("/points", wire.CLOUD, typestore=wire.TYPES)
            for number in range(10 * split, 10 * split + 10):
                writer.write(connection, CLOUDS[number].stamp, MESSAGES[number])
        metadata = yaml.safe_load((part / "metadata.yaml").read_text())
        info = metadata["rosbag2_bagfile_information"]
        names += info["relative_file_paths"]
        shutil.move(part / names[-1], folder)
    info["relative_file_paths"] = names
    info["topics_with_message_count"][0]["message_count"] = 30
    (folder / "metadata.yaml").write_text(yaml.safe_dump(metadata))
    return [folder / name for name in names]


@pytest.mark.parametrize("layout", MCAP_LAYOUTS)
def test_a_whole_mcap_gives_everything_and_no_warning(tmp_path, caplog, layout):
    assert read(write_mcap(tmp_path / "a.mcap", **MCAP_LAYOUTS[layout])) == list(range(30))
    assert not caplog.text


def test_a_damaged_summary_costs_nothing(tmp_path):
    path = write_mcap(tmp_path / "a.mcap")
    overwrite(path, path.read_bytes().rindex(b"/points"), bytes(4))
    assert read(path) == list(range(30))


@pytest.mark.parametrize("table", ["messages", "timestamp_idx"])
def test_rows_that_a_zeroed_half_page_hides_are_found_or_counted(tmp_path, caplog, table):
    first, *_ = write_splits(tmp_path / "bag", "SQLITE3")
    with closing(sqlite3.connect(first)) as database:
        database.execute("CREATE INDEX IF NOT EXISTS timestamp_idx ON messages (timestamp)")
        (page_bytes,) = database.execute("PRAGMA page_size").fetchone()
        (page,) = database.execute("SELECT rootpage FROM sqlite_master WHERE name = ?", [table]).fetchone()
    overwrite(first, page * page_bytes - page_bytes // 2, bytes(page_bytes // 2))
    numbers = read(first)
    if table == "messages":
        assert f"{10 - len(numbers)} of its messages can't be read" in caplog.text
    else:
        assert numbers == list(range(10))


def test_messages_come_by_time_though_their_chunks_overlap(tmp_path):
    assert read(write_mcap(tmp_path / "a.mcap", np.random.default_rng(0).permutation(30))) == list(range(30))


@given(st.sampled_from(list(MCAP_LAYOUTS)), st.floats(0.15, 0.6), st.sampled_from([0, 0xEE, None]), st.booleans())
def test_damage_to_an_mcap_costs_only_the_clouds_around_it(tmp_path_factory, layout, share, byte, crashed):
    path = write_mcap(tmp_path_factory.mktemp("bag") / "a.mcap", **MCAP_LAYOUTS[layout])
    size = path.stat().st_size
    length = size // 20  # A cloud and a half
    overwrite(
        path, int(share * size), np.random.default_rng(0).bytes(length) if byte is None else bytes([byte]) * length
    )
    if crashed:
        os.truncate(path, size * 19 // 20)
    numbers = read(path)
    assert numbers == sorted(set(numbers))
    hit = set(range(27 if crashed else 30)) - set(numbers)
    reach = CLOUDS_IN_A_CHUNK if layout in ("checksums", "zstd", "lz4") else 1
    assert hit
    assert hit <= set(range(int(30 * share) - reach, int(30 * share) + 3 + reach))


@pytest.mark.parametrize("plugin", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("byte", [0, 0xEE])
def test_a_damaged_split_costs_neither_its_rest_nor_the_others(tmp_path, caplog, plugin, byte):
    first, *_ = write_splits(tmp_path / "bag", plugin)
    overwrite(first, first.stat().st_size // 2, bytes([byte]) * 16384)
    numbers = read(tmp_path / "bag")
    assert {0, 1, *range(8, 30)} < set(numbers) < set(range(30))
    assert f"{first} is damaged" in caplog.text
    assert f"{30 - len(numbers)} of the 30 messages on /points are lost" in caplog.text


@pytest.mark.parametrize(
    "harm",
    [lambda path: path.unlink(), lambda path: path.write_bytes(b"junk" * 99), lambda path: path.write_bytes(b"")],
)
@pytest.mark.parametrize(("plugin", "compression"), [("MCAP", None), ("SQLITE3", None), ("SQLITE3", "FILE")])
def test_a_lost_split_is_named_and_counted_once(tmp_path, caplog, harm, plugin, compression):
    middle = write_splits(tmp_path / "bag", plugin, compression)[1]
    harm(middle)
    bag = Bag(tmp_path / "bag")
    for _ in range(2):
        assert [bytes(record.raw) for record in bag.read(["/points"])] == MESSAGES[:10] + MESSAGES[20:]
    assert len(caplog.messages) == 2
    assert "part_1" in caplog.messages[0]
    assert "10 of the 30 messages on /points are lost" in caplog.messages[1]


@pytest.mark.parametrize("plugin", ["MCAP", "SQLITE3"])
def test_the_metadatas_qos_does_not_matter(tmp_path, caplog, plugin):
    write_splits(tmp_path / "bag", plugin)
    never = {"sec": 0, "nsec": 0}
    qos = {"history": 1, "depth": 5, "reliability": 2, "durability": 2, "liveliness": 1}
    qos |= {"deadline": never, "lifespan": never, "liveliness_lease_duration": never}
    metadata = yaml.safe_load((path := tmp_path / "bag/metadata.yaml").read_text())
    topic = metadata["rosbag2_bagfile_information"]["topics_with_message_count"][0]["topic_metadata"]
    topic["offered_qos_profiles"] = yaml.safe_dump([qos | {"avoid_ros_namespace_conventions": False}])
    path.write_text(yaml.safe_dump(metadata))
    assert read(tmp_path / "bag") == list(range(30))
    assert not caplog.text


@pytest.mark.parametrize("plugin", ["MCAP", "SQLITE3"])
@pytest.mark.parametrize("compression", ["FILE", "MESSAGE"])
def test_compressed_files_need_no_metadata(tmp_path, plugin, compression):
    files = write_splits(tmp_path / "bag", plugin, compression)
    assert read(files[1]) == list(range(10, 20))
    (tmp_path / "bag/metadata.yaml").write_text("{")
    assert read(tmp_path / "bag") == list(range(30))
    (tmp_path / "bag/metadata.yaml").unlink()
    assert read(tmp_path / "bag") == list(range(30))


def test_a_crash_while_compressing_doubles_and_loses_nothing(tmp_path, caplog):
    plain = write_mcap(tmp_path / "a_0.mcap", compression=NONE)
    packed = zstandard.compress(plain.read_bytes())
    (tmp_path / "a_0.mcap.zstd").write_bytes(packed[: len(packed) * 9 // 10])
    assert read(tmp_path) == list(range(30))
    plain.unlink()
    numbers = read(tmp_path)
    assert numbers == list(range(len(numbers)))
    assert len(numbers) >= 20
    assert "its end is missing" in caplog.text


def test_messages_that_a_crash_left_in_sqlites_log_are_read(tmp_path):
    first, *_ = write_splits(tmp_path / "bag", "SQLITE3")
    with closing(sqlite3.connect(first, isolation_level=None)) as database:
        database.execute("PRAGMA journal_mode = WAL")
        row = CLOUDS[10].stamp, MESSAGES[10]
        database.execute("INSERT INTO messages (topic_id, timestamp, data) VALUES (1, ?, ?)", row)
        crashed = shutil.copytree(tmp_path / "bag", tmp_path / "crashed")
    before = {path: path.read_bytes() for path in crashed.iterdir()}
    assert read(crashed / first.name) == list(range(11))
    assert {path: path.read_bytes() for path in crashed.iterdir()} == before


def test_a_damaged_chunk_of_a_ros1_bag_costs_only_its_clouds(tmp_path, caplog):
    writer = rosbag1.Writer(path := tmp_path / "a.bag")
    writer.set_compression(rosbag1.Writer.CompressionFormat.BZ2)
    writer.chunk_threshold = int((CLOUDS_IN_A_CHUNK - 0.5) * len(MESSAGES[0]))
    with writer:
        connection = writer.add_connection("/points", wire.CLOUD, typestore=get_typestore(Stores.ROS1_NOETIC))
        for cloud, raw in zip(CLOUDS, MESSAGES, strict=True):
            writer.write(connection, cloud.stamp, wire.TYPES.cdr_to_ros1(raw, wire.CLOUD))
    overwrite(path, path.stat().st_size // 2, bytes(64))
    numbers = read(path)
    assert {*range(12), *range(18, 30)} < set(numbers)
    assert len(numbers) == 30 - CLOUDS_IN_A_CHUNK
    assert "3 of the 30 messages on /points are lost" in caplog.text
