"""The segmentation and flow nodes, as processes, over real DDS."""

import subprocess

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from numpy.testing import assert_allclose, assert_array_equal
from pst_perception.msg import People
from sensor_msgs.msg import PointCloud2
from tf2_msgs.msg import TFMessage

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.io import messages
from pst_perception.io.replay import feed
from pst_perception.ros.transport import executable
from pst_perception.stream.tasks import open_stream

from helpers import drive, model, serialised


def answer(client, topic):
    client.wait(lambda: client.heard[topic], topic)
    return Cloud.from_message(client.heard[topic].pop())


def test_segmentation_live_equals_replay_and_is_computed_only_when_wanted(start):
    client = start("segmentation", fixed_frame="odom", pose_timeout=5.0, drop_classes="road,ground", device="cpu")
    client.node.destroy_subscription(next(one for one in client.node.subscriptions if one.topic_name == "/pst/people"))
    poses, clouds = client.node.create_publisher(TFMessage, "/tf", 10), client.connect(PointCloud2, "/points")
    for number, ((cloud, pose), step) in enumerate(
        zip(drive(), [None, *feed(drive()[1:], open_stream(model("lidar-seg")))], strict=True)
    ):
        clouds.publish(serialised(cloud))
        poses.publish(wire.encode(messages.transform("odom", cloud.frame_id, cloud.stamp, pose)))
        if number == 0:
            status, figures = client.status(2)
            assert "no one subscribes" in status
            assert "network median (ms)" not in figures
            for topic in ("labeled_points", "filtered_points"):
                client.listen(PointCloud2, f"/pst/{topic}")
            client.listen(People, "/pst/people")
            client.status(2)
            continue
        labelled, filtered = answer(client, "labeled_points"), answer(client, "filtered_points")
        labels = labelled.field("label")
        assert (labelled.stamp, labelled.frame_id, labelled.points.shape) == (cloud.stamp, "lidar", (64, 500))
        assert np.mean(labels == step.labels) > 0.999
        assert_array_equal(filtered.xyz(), cloud.xyz()[(labels > 1) & (labelled.field("confidence") > 0)])
    client.wait(lambda: client.heard["people"], "the people")
    info = client.heard["label_info"][0]
    colour = info.colors[labels[-1]]
    assert_allclose(labelled.colours()[-1], [colour.r, colour.g, colour.b], atol=0.01)


def test_flow_live_equals_replay(start):
    client, scans = start("flow", device="cpu"), [cloud for cloud, _ in drive()[:2]]
    client.listen(PointCloud2, "/pst/flow")
    clouds = client.connect(PointCloud2, "/points")
    for cloud in scans:
        clouds.publish(serialised(cloud))
    flow, (step,) = answer(client, "flow"), feed(scans, open_stream(model("lidar-flow")))
    assert flow.names == ("x", "y", "z", "flow_x", "flow_y", "flow_z", "moving")
    assert_allclose(flow.field("flow_x"), step.flow[:, 0], atol=1e-3)


@pytest.mark.parametrize(
    ("parameter", "cause"), [("model:=action", "needs one for segmentation"), ("drop_classes:=street", "road, ground")]
)
def test_a_wrong_parameter_stops_start_up(parameter, cause):
    command = [executable("segmentation_node"), "--ros-args", "-p", parameter]
    result = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert result.returncode == 1
    assert cause in result.stderr


def test_the_demo(tmp_path):
    command = [executable("pst"), "demo", "segmentation"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert float(result.stdout.partition("% of the points right")[0].split()[-1]) > 60, result.stderr
    assert (tmp_path / "demo.gif").read_bytes().startswith(b"GIF")
