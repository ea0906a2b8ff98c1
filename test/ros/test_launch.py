"""The launch file under the real `ros2 launch`, and our clouds under the real sensor_msgs_py."""

import os
import shutil
import signal
import subprocess
from contextlib import contextmanager

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pst_perception.clouds.cloud import Cloud
from pst_perception.ros.client import START_UP, Client

from helpers import cloud_bag, cut_out, drive, serialised, stamped

needs_launch = pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch, which the PyPI wheels lack")


@contextmanager
def launched(tmp_path, *arguments, namespace="/pst", task="action"):
    command = ["ros2", "launch", "pst_perception", f"{task}.launch.py", *arguments]
    with (tmp_path / "log").open("w") as log:
        process = subprocess.Popen(command, stdout=log, stderr=log, cwd=tmp_path, start_new_session=True)
    client = Client(process, namespace)
    try:
        yield client
    finally:
        client.close()
        if process.poll() is None:
            os.killpg(process.pid, signal.SIGINT)
        process.wait(30)
        print((tmp_path / "log").read_text())
    assert "Traceback" not in (tmp_path / "log").read_text()


@needs_launch
def test_a_bag_plays_into_the_node(tmp_path):
    bag = cloud_bag(tmp_path / "my bag $(x)", stamped(cut_out(rate=30), 30), ["/recorded"])
    with launched(tmp_path, f"bag:={bag}") as client:
        client.wait(lambda: client.heard["action_event"], "an event", START_UP)
    assert client.heard["action_event"][0].label == "side_kick"
    assert "[action_node-1]: process has finished cleanly" in (tmp_path / "log").read_text()


@needs_launch
def test_arguments_override_the_parameter_file(tmp_path):
    (file := tmp_path / "mine.yaml").write_text("/**:\n  ros__parameters:\n    topic: /other\n    min_points: 99999\n")
    arguments = "topic:=/cam", "namespace:=robot", "device:=cpu", "model:=action", f"params_file:={file}"
    with launched(tmp_path, *arguments, namespace="/robot") as client:
        client.connect(PointCloud2, "/cam").publish(serialised(stamped(cut_out())[0]))
        client.wait(lambda: client.heard["people"], "a step")
        assert "min_points = 99999" in client.status()[0]


@needs_launch
@pytest.mark.parametrize(
    ("argument", "cause"), [("device:=gpu", "'auto', 'cuda' or 'cpu'"), ("bag:=none", "doesn't exist")]
)
def test_a_wrong_argument_ends_the_launch(tmp_path, argument, cause):
    with launched(tmp_path, argument) as client:
        client.process.wait(90)
    assert cause in (tmp_path / "log").read_text()


@needs_launch
@pytest.mark.parametrize(
    ("task", "topic", "field"), [("segmentation", "labeled_points", "label"), ("flow", "flow", "flow_x")]
)
def test_the_point_nodes_launch_and_sensor_msgs_py_reads_them(tmp_path, task, topic, field):
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2")
    # Only a subscriber gets results, and DDS may take seconds to discover it.
    scans = stamped([cloud.xyz() for cloud, _ in drive()] * 25, 10, frame_id="lidar")
    bag = cloud_bag(tmp_path / "bag", scans, ["/recorded"])
    with launched(tmp_path, f"bag:={bag}", task=task) as client:
        client.listen(PointCloud2, f"/pst/{topic}")
        client.wait(lambda: client.heard[topic], "a result", START_UP)
    message = client.heard[topic][0]
    np.testing.assert_array_equal(point_cloud2.read_points(message)[field], Cloud.from_message(message).field(field))


def test_clouds_pass_to_and_from_sensor_msgs_py():
    point_cloud2 = pytest.importorskip("sensor_msgs_py.point_cloud2", reason="the PyPI wheels lack sensor_msgs_py")
    xyz = cut_out()[0]
    ours = deserialize_message(serialised(stamped([xyz])[0]), PointCloud2)
    assert np.array_equal(point_cloud2.read_points_numpy(ours), xyz)
    assert np.array_equal(Cloud.from_message(point_cloud2.create_cloud_xyz32(Header(), xyz)).xyz(), xyz)
