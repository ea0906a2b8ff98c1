"""`pst run` on every kind of bag, and on broken ones."""

import json
import os
import shutil
import signal
import sqlite3
import subprocess
import sys
import time
import tracemalloc
from contextlib import closing
from dataclasses import replace

import mcap.writer
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.highlevel import AnyReader
from rosbags.typesys import Stores, get_typestore

from pst_perception.clouds import wire
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag, write_bag

from helpers import OPTICAL, START, cloud_bag, cut_out, odometry, pst, serialised, stamped, transform

ROS1 = get_typestore(Stores.ROS1_NOETIC)
PST = [sys.executable, "-c", "from pst_perception.entry import pst; pst()"]


@pytest.fixture(scope="module")
def clouds():
    return stamped(cut_out()[12:44])


@pytest.fixture
def bag(tmp_path, clouds):
    return cloud_bag(tmp_path / "bag", clouds)


def run(bag, tmp_path, *options):
    pst("run", bag, "--jsonl", tmp_path / "out.jsonl", "--force", "--device", "cpu", *options)
    return [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]


def ros1_bytes(cloud):
    return bytes(wire.TYPES.cdr_to_ros1(serialised(cloud), wire.CLOUD))


def write_ros2(path, clouds, plugin="SQLITE3", compression=None):
    writer = rosbag2.Writer(path, version=8, storage_plugin=rosbag2.StoragePlugin[plugin])
    if compression:
        writer.set_compression(rosbag2.CompressionMode[compression], rosbag2.CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/points", wire.CLOUD, typestore=wire.TYPES)
        for cloud in clouds:
            writer.write(connection, cloud.stamp, serialised(cloud))
    return path


def write_ros1(path, clouds):
    writer = rosbag1.Writer(path := path.with_suffix(".bag"))
    writer.set_compression(rosbag1.Writer.CompressionFormat.LZ4)
    with writer:
        connection = writer.add_connection("/points", wire.CLOUD, typestore=ROS1)
        for cloud in clouds:
            writer.write(connection, cloud.stamp, ros1_bytes(cloud))
    return path


def write_mcap_ros1(path, clouds):
    with (path := path.with_suffix(".mcap")).open("wb") as file:
        writer = mcap.writer.Writer(file, chunk_size=50_000)
        writer.start("ros1")
        channel = writer.register_channel(
            "/points", "ros1", writer.register_schema("sensor_msgs/PointCloud2", "ros1msg", b"")
        )
        for cloud in clouds:
            writer.add_message(channel, cloud.stamp, ros1_bytes(cloud), cloud.stamp)
        writer.finish()
    return path


def without_definitions(path, clouds):
    with closing(sqlite3.connect(next(write_ros2(path, clouds).glob("*.db3")))) as database:
        database.executescript("DELETE FROM message_definitions")
    return path


def split(path, clouds):
    """Eleven files and, as after a crash, no metadata. File 10 sorts before file 2 as text."""
    path.mkdir()
    for number in range(11):
        part = write_ros2(path.with_name(f"part_{number}"), clouds[3 * number : 3 * number + 3], "MCAP")
        shutil.move(next(part.glob("*.mcap")), path)
    return path


@pytest.mark.parametrize(
    "write",
    [
        write_ros2,
        lambda path, clouds: next(write_ros2(path, clouds).glob("*.db3")),
        lambda path, clouds: next(write_ros2(path, clouds, "MCAP").glob("*.mcap")),
        lambda path, clouds: write_ros2(path, clouds, compression="FILE"),
        lambda path, clouds: write_ros2(path, clouds, "MCAP", "MESSAGE"),
        without_definitions,
        split,
        write_ros1,
        write_mcap_ros1,
    ],
)
def test_every_kind_of_bag_gives_the_same(tmp_path, clouds, bag, write):
    assert run(write(tmp_path / "other", clouds), tmp_path) == run(bag, tmp_path)


def test_a_line_of_results(tmp_path, bag):
    line = run(bag, tmp_path)[5]
    assert list(line) == ["stamp", "track", "label", "score", "scores"]
    assert line["label"] == "side_kick"
    assert line["score"] == line["scores"]["side_kick"]
    assert 101 < line["stamp"] < 103


def test_the_output_bag_holds_its_own_definitions(tmp_path, bag):
    lines = run(bag, tmp_path, "-o", tmp_path / "results")
    with AnyReader([tmp_path / "results"]) as reader:
        topics = {f"/pst/{name}" for name in ("action", "action_event", "people", "label_info", "markers")}
        topics |= {"/pst/detections", "/pst/people_points"}
        assert set(reader.topics) == topics | {"/diagnostics"}
        heard = [(one.topic, reader.deserialize(raw, one.msgtype)) for one, _, raw in reader.messages()]
    assert [message.label for topic, message in heard if topic == "/pst/action"] == [line["label"] for line in lines]


@pytest.mark.parametrize("source", ["tf", "odometry"])
@pytest.mark.parametrize("late", [0.1, 0.5])
def test_a_cloud_waits_briefly_for_its_pose(tmp_path, clouds, source, late):
    topic, make = ("/tf", transform) if source == "tf" else ("/odom", odometry)
    records = [(cloud.stamp, "/points", cloud.to_message()) for cloud in clouds]
    records += [(c.stamp + int(late * wire.SECOND), topic, make("odom", "base", c.stamp)) for c in clouds]
    with write_bag(tmp_path / "posed") as write:
        write("/tf_static", START, transform("base", OPTICAL, 0, (0, 0, 1), (-0.5, 0.5, -0.5, 0.5)))
        for stamp, name, message in sorted(records, key=lambda record: record[0]):
            write(name, stamp, message)
    options = ["run", tmp_path / "posed", "-p", "fixed_frame:=odom", *["-p", "odom_topic:=/odom"] * (source != "tf")]
    if late < 0.2:
        assert "32 used" in pst(*options)
    else:
        with pytest.raises(PstError, match="all 32 were refused"):
            pst(*options)


def test_zero_stamps_take_the_record_time(tmp_path, clouds, bag):
    with write_bag(tmp_path / "zero") as write:
        for cloud in clouds:
            write("/points", cloud.stamp, replace(cloud, stamp=0).to_message())
    assert run(tmp_path / "zero", tmp_path) == run(bag, tmp_path)


def test_memory_does_not_grow_with_the_bag(tmp_path):
    peaks = []
    for repeats in (2, 20):
        source = Bag(cloud_bag(tmp_path / str(repeats), stamped(cut_out() * repeats)))
        tracemalloc.start()
        assert sum(1 for _ in source.read(["/points"])) == repeats * len(cut_out())
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.5 * peaks[0]


def cut(path):
    os.truncate(path, path.stat().st_size * 3 // 4)
    return path


def test_a_bag_cut_off_by_a_crash_gives_what_is_whole(tmp_path, caplog):
    whole = run(bag := cloud_bag(tmp_path / "long", stamped(cut_out() * 3)), tmp_path)
    cut(next(bag.glob("*.mcap")))
    part = run(bag, tmp_path)
    assert 20 < len(part) < len(whole)
    assert part == whole[: len(part)]
    assert "cut off" in caplog.text


@pytest.mark.parametrize("write", [write_ros1, lambda path, clouds: next(write_ros2(path, clouds).glob("*.db3"))])
def test_a_cut_bag_that_cannot_be_read_names_the_repair(tmp_path, clouds, write):
    with pytest.raises(PstError, match=r"damaged or cut off .* Try `"):
        pst("run", cut(write(tmp_path / "cut", clouds)))


def test_topics_are_listed_when_the_choice_is_unclear(tmp_path, clouds):
    bag = cloud_bag(tmp_path / "two", clouds[:2], ["/a", "/b"])
    for options in ([], ["--topic", "/c"]):
        with pytest.raises(PstError, match="--topic: /a, /b"):
            pst("run", bag, *options)
    assert "2 used" in pst("run", bag, "--topic", "b")


def test_outputs_never_cost_a_file(tmp_path, bag):
    (kept := tmp_path / "folder" / "notes.txt").parent.mkdir()
    kept.write_text("mine")
    before = {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()}
    for options, cause in [
        (["--jsonl", kept], "--force"),
        (["-o", kept.parent, "--force"], "files of its own"),
        (["-o", bag, "--force"], "overlaps"),
        (["--jsonl", bag / "metadata.yaml", "--force"], "overlaps"),
        (["--jsonl", kept, "--force", "-p", "scale:=1000"], "all 32 were refused"),
    ]:
        with pytest.raises(PstError, match=cause):
            pst("run", bag, *options)
    assert {path: path.read_bytes() for path in tmp_path.rglob("*") if path.is_file()} == before


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_interrupted_run_leaves_the_old_output(tmp_path, number):
    bag, out = cloud_bag(tmp_path / "long", stamped(cut_out() * 20)), tmp_path / "out" / "results.jsonl"
    out.parent.mkdir()
    out.write_text("old")
    command = ["env", "--default-signal", *PST, "run", bag, "--jsonl", out, "--force"]  # Even under nohup
    process = subprocess.Popen(command, cwd=tmp_path, stderr=subprocess.PIPE)
    while process.poll() is None and not any(path.stat().st_size for path in out.parent.glob(".pst-*/*")):
        time.sleep(0.01)
    process.send_signal(number)
    assert b"Traceback" not in process.communicate()[1]
    assert process.returncode == 130
    assert [path.read_text() for path in out.parent.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("name", "cause"),
    [("missing", "doesn't exist"), ("junk.mcap", "damaged"), ("junk.bag", "damaged"), ("junk.db3", "damaged"),
     ("junk.txt", "is no bag"), ("empty", "is no bag"),
     ("poses", "no PointCloud2 topic, and no depth images. It has: /tf")],
)  # fmt: skip
def test_what_is_no_usable_bag_is_refused(tmp_path, name, cause):
    (tmp_path / "empty").mkdir()
    for suffix in ("mcap", "bag", "db3", "txt"):
        (tmp_path / f"junk.{suffix}").write_bytes(bytes(range(256)) * 9)
    with write_bag(tmp_path / "poses") as write:
        write("/tf", 1, transform("a", "b", 1))
    with pytest.raises(PstError, match=cause):
        pst("run", tmp_path / name)


def test_an_error_is_one_line_and_a_failing_exit(tmp_path):
    result = subprocess.run([*PST, "run", "missing"], cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (1, "error: missing doesn't exist\n")
