"""Depth images into the real node, and its outputs for a robot's other nodes."""

import json
import subprocess
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from ament_index_python.packages import get_package_share_directory
from rcl_interfaces.srv import SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import CameraInfo, CompressedImage, Image, PointCloud2
from tf2_msgs.msg import TFMessage
from vision_msgs.msg import Detection3DArray

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.depth import png_message
from pst_perception.io.bags import write_bag
from pst_perception.io.detections import DETECTIONS
from pst_perception.ros.transport import LATCHED, executable

from helpers import (
    OPTICAL,
    ROOM,
    START,
    camera_info,
    depth_frames,
    depth_image,
    feed,
    new_stream,
    png_bytes,
    predictions,
    stamped,
)
from ros_helpers import call, labels, says

TOPIC, INFO = "/camera/depth/image_rect_raw", "/camera/depth/camera_info"
REAL_HASH = "RIHS01_793f5eab9595ac1c0da07873cc859db42eae51f0ee76056db8562515d830e018"  # Of vision_msgs 4.1.1


def take():
    return [(START + round(i * wire.SECOND / 15), mm) for i, mm in enumerate(depth_frames()[12:44])]


def send(client, publisher, images):
    people = client.heard["people"]
    for image in images:
        publisher.publish(wire.encode(image))
        stamp = wire.nanoseconds(image.header.stamp)
        client.wait(lambda s=stamp: people and wire.nanoseconds(people[-1].header.stamp) == s, "a step")
    client.spin(0.2)


def test_the_detections_have_the_real_packages_type_hash():
    description = Path(get_package_share_directory("vision_msgs"), "msg/Detection3DArray.json")
    assert wire.TYPES.hash_rihs01(DETECTIONS) == REAL_HASH
    assert json.loads(description.read_text())["type_hashes"][0]["hash_string"] == REAL_HASH


def test_auto_finds_depth_images_and_a_camera_info_that_was_latched_before(start):
    client = start(topic="auto", publish_tf=True)
    client.listen(Detection3DArray, "/pst/detections")
    client.listen(PointCloud2, "/pst/people_points")
    client.listen(TFMessage, "/tf")
    client.node.create_publisher(CameraInfo, INFO, LATCHED).publish(wire.encode(camera_info()))
    client.node.create_publisher(Image, "/camera/color/image_raw", 10)
    send(client, client.connect(Image, TOPIC), [depth_image(mm, stamp) for stamp, mm in take()])

    clouds = stamped(ROOM.camera.intrinsics.back_project(mm.astype(np.float32) / 1000) for _, mm in take())
    expected = [one.scores for one in predictions(feed(new_stream(), clouds))]
    np.testing.assert_allclose([one.scores for one in client.heard["action"]], expected, atol=1e-4)
    (detection,) = client.heard["detections"][-1].detections
    assert [one.hypothesis.class_id for one in detection.results] == ["person", labels(client, "action")[-1]]
    assert set(Cloud.from_message(client.heard["people_points"][-1]).field("track")) == {1}
    assert client.heard["tf"][-1].transforms[0].child_frame_id == "pst/person_1"


def test_refusals_a_late_camera_info_and_limits_that_change(start):
    topic = f"{TOPIC}/compressedDepth"
    client = start(topic=topic)
    images = [png_message(png_bytes(mm), stamp, OPTICAL) for stamp, mm in take()]
    info = client.node.create_publisher(CameraInfo, INFO, qos_profile_sensor_data)
    client.node.create_publisher(Image, "/other/depth/image_raw", 10)
    publisher = client.connect(CompressedImage, topic, qos_profile_sensor_data)
    publisher.publish(wire.encode(replace(images[0], format="bgr8; jpeg compressed bgr8")))
    says(client, "Choose a depth topic: /other/depth/image_raw")
    publisher.publish(wire.encode(images[0]))
    says(client, f"CameraInfo on {INFO} hasn't come")
    info.publish(wire.encode(camera_info()))
    send(client, publisher, images[1:4])
    assert client.heard["people"][-1].people

    def change(**values):
        parameters = [Parameter(name, value=value).to_parameter_msg() for name, value in values.items()]
        results = call(client, SetParameters, "/pst/action/set_parameters", parameters=parameters).results
        return all(result.successful for result in results)

    changes = {"max_range": 2}, {"max_range": 8.0, "max_people": 9}, {"crop_max": [-1.0, 9.0, 9.0]}
    for image, values, count in zip(images[4:], changes, (0, 1, 0), strict=False):
        assert change(**values)
        send(client, publisher, [image])
        assert len(client.heard["people"][-1].people) == count
    assert not change(crop_min=[0.0, 0.0, 0.0])


def test_pst_play_renames_rectified_images_without_distorting_them(start, tmp_path):
    """The CameraInfo's K is the raw image's, and would make the person a third as wide."""
    info = camera_info()
    info.k[0] *= 3
    with write_bag(tmp_path / "bag") as write:
        write(INFO, START, info)
        for stamp, mm in take():
            write(TOPIC, stamp, depth_image(mm, stamp))
    client = start(input_timeout=1.5)
    client.status(2)
    subprocess.run([executable("pst"), "play", tmp_path / "bag", "--node", "/pst/action"], check=True, timeout=90)
    client.wait(lambda: client.heard["action_event"], "an event")
    assert labels(client) == ["side_kick"]
    assert client.heard["people"][1].people[0].size.x > 0.4
