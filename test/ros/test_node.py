"""The installed node, as a process, over real DDS."""

import array
import json
import re
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState
from nav_msgs.msg import Odometry
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data
from scipy.spatial.transform import Rotation
from sensor_msgs.msg import PointCloud2, PointField
from std_srvs.srv import Trigger
from tf2_msgs.msg import TFMessage
from visualization_msgs.msg import Marker, MarkerArray

from pst_perception import ops
from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.datasets import msr
from pst_perception.io.bags import write_bag
from pst_perception.ros.transport import LATCHED, executable
from pst_perception.ros.worker import TopicQueue, Worker
from pst_perception.sim import scenes
from pst_perception.stream.settings import NodeSettings

from helpers import (
    OPTICAL,
    START,
    cloud_bag,
    cut_out,
    feed,
    new_stream,
    odometry,
    predictions,
    pst,
    serialised,
    stamped,
    transform,
)
from ros_helpers import call, labels, says


def send(client, publisher, clouds):
    """Publish clouds at the model's rate, each once the node has answered the one before.

    The first after a gap gets its answer only with the next, which shows that its stamp was no stray.
    """
    people = client.heard["people"]
    for before, cloud in zip([clouds[0], *clouds], clouds, strict=False):
        publisher.publish(serialised(cloud))
        if cloud.stamp - before.stamp > wire.SECOND:
            client.spin(0.2)
            continue
        client.wait(lambda c=cloud: people and wire.nanoseconds(people[-1].header.stamp) == c.stamp, "a step")
    client.spin(0.2)


def test_real_videos_get_the_same_labels_live_and_from_pst_run(start, data, tmp_path):
    videos = msr.find_videos(data / "msr_action3d", "test")
    shortest = min(videos, key=lambda video: video.path.stat().st_size)
    clouds = [item for item in scenes.play([shortest, *videos[::48]], "clean") if isinstance(item, Cloud)]
    pst("run", cloud_bag(tmp_path / "bag", clouds), "--jsonl", tmp_path / "out.jsonl")
    lines = [json.loads(line) for line in (tmp_path / "out.jsonl").read_text().splitlines()]

    client = start()
    send(client, client.connect(PointCloud2, "/points"), clouds)
    live = client.heard["action"]
    assert [(wire.nanoseconds(one.header.stamp) / wire.SECOND, one.track, one.label) for one in live] == [
        (line["stamp"], line["track"], line["label"]) for line in lines
    ]
    np.testing.assert_allclose(
        [one.scores for one in live], [list(line["scores"].values()) for line in lines], atol=1e-4
    )
    assert client.heard["label_info"][0].classes == list(lines[0]["scores"])


def test_results_markers_and_the_documented_subscriber(start):
    page = (Path(__file__).resolve().parents[2] / "docs/robot.md").read_text(encoding="utf-8")
    example = re.search(r"```python\n(.*?)```", page, re.DOTALL)[1]
    client = start()
    client.listen(MarkerArray, "/pst/markers")
    with subprocess.Popen([sys.executable, "-u", "-c", example], stdout=subprocess.PIPE, text=True, cwd="/") as reader:
        try:
            client.wait(lambda: client.node.count_subscribers("/pst/action_event") == 2, "the example")
            send(client, client.connect(PointCloud2, "/points"), stamped(cut_out()))
        finally:
            reader.kill()  # rclpy can miss a SIGTERM, and the read below would never end.
        assert "side_kick" in reader.stdout.read()
    (event,) = client.heard["action_event"]
    assert (event.label, event.source, event.header.frame_id) == ("side_kick", "/points", OPTICAL)
    assert event.center.z == pytest.approx(2.8, abs=0.3)
    box, text, points, heading = client.heard["markers"][-1].markers
    assert (box.type, text.type, text.text) == (Marker.CUBE, Marker.TEXT_VIEW_FACING, "1:idle")
    assert len(points.points) > 100
    tail, tip = heading.points
    assert tip.z < tail.z - 0.3  # They face the camera.
    assert text.pose.position.y < box.pose.position.y - 0.8  # Up is -y in optical axes.
    figures = client.status()[1]
    assert figures["used"] == figures["received"] == str(len(cut_out()))
    assert float(figures["network median (ms)"]) > 0


def test_awkward_input_gives_the_same_live_as_in_replay(start):
    clouds = stamped(cut_out(rate=30), 30)
    messages = [serialised(cloud) for cloud in clouds]
    wide = np.zeros(clouds[20].points.shape, {"names": list("zxy"), "formats": [">f8"] * 3, "itemsize": 29})
    for axis in "xyz":
        wide[axis] = clouds[20].points[axis]
    messages[20] = serialised(replace(clouds[20], points=wide))
    messages[30] = messages[30][:-40]  # Cut off
    messages[40] = serialised(Cloud.from_xyz(clouds[40].xyz() * 1000, clouds[40].stamp, OPTICAL))
    messages[50] = serialised(Cloud.from_xyz(np.empty((0, 3)), clouds[50].stamp, OPTICAL))
    messages[61] = messages[58]  # Out of order
    messages += messages[:60]  # The bag loops.

    client, replay, steps = start(), new_stream(), []
    publisher = client.connect(PointCloud2, "/points")
    for raw in messages:
        publisher.publish(raw)
        if new := replay.push(raw):
            steps += new
            client.wait(lambda so_far=steps: len(client.heard["people"]) == len(so_far), "a step")
        else:
            client.spin(0.03)
    figures = client.status(2)[1]
    assert labels(client, "action") == [one.label for one in predictions(steps)]
    assert {name: int(figures[name]) for name in replay.health.counts} == replay.health.counts
    assert (figures["refused"], figures["dropped"], figures["restarts"]) == ("4", "1", "1")


def test_the_subscription_follows_publishers_that_come_and_go(start):
    client = start()
    client.status()
    says(client, "no publisher")
    for number, qos in enumerate((qos_profile_sensor_data, 10)):
        publisher = client.connect(PointCloud2, "/points", qos)
        (subscription,) = client.node.get_subscriptions_info_by_topic("/points")
        assert subscription.qos_profile.reliability == publisher.qos_profile.reliability
        if number == 0:
            says(client, "no cloud comes. Check that the sensor is sending. If it is, its clouds may be too large")
            assert client.status(0)[1]["lost in transport"] == "unknown"
        send(client, publisher, stamped(cut_out()[:3], start=START * (number + 1)))
        assert "window is filling" in client.status()[0]
        if number == 0:
            says(client, "no cloud comes")
            assert "large" not in client.status(0)[0]
        client.node.destroy_publisher(publisher)
        says(client, "no publisher")


def test_auto_finds_the_sensor_and_its_robots_tf(start, tmp_path):
    client, name = start(topic="auto", wheel_radius=0.1), "/robot1/points"
    for topic in ("input_points", "activations"):
        client.listen(PointCloud2, f"/pst/{topic}")
    client.listen(TFMessage, "/pst/view_transform_static", LATCHED)
    mounts = {"/robot1": (0.5, 0.5, 0.5, 0.5), "/robot2": (0, 0, 0, 1), "": (0, 0, 0, 1)}  # Ours is upside down.
    for robot, mount in mounts.items():
        static = client.node.create_publisher(TFMessage, f"{robot}/tf_static", LATCHED)
        static.publish(wire.encode(transform(f"{robot}/odom", "camera", 0, (0, 0, 1), mount)))
    other = client.node.create_publisher(PointCloud2, "/robot2/points", 10)
    publisher = client.node.create_publisher(PointCloud2, name, 10)
    client.status(3)
    assert client.status()[0].endswith(f"Set the parameter topic to one of: {name}, /robot2/points")

    client.node.destroy_publisher(other)
    client.wait(publisher.get_subscription_count, "the subscription")
    client.status(2)
    send(client, publisher, stamped((frame * np.float32([-1, -1, 1]) for frame in cut_out()), frame_id="camera"))
    assert [(event.source, event.label) for event in client.heard["action_event"]] == [(name, "side_kick")]
    log = (tmp_path / "node.log").read_text()
    assert "Poses of 'camera' are taken in 'robot1/odom'" in log
    assert "no such parameters: wheel_radius" in log

    # What RViz shows: the person stands upright, ahead of the sensor.
    (view,) = client.heard["view_transform_static"][-1].transforms
    assert (view.header.frame_id, view.child_frame_id) == ("pst_view", "camera")
    turn = Rotation.from_quat([getattr(view.transform.rotation, part) for part in "xyzw"])
    shown = turn.apply(Cloud.from_message(client.heard["input_points"][-1]).xyz())
    np.testing.assert_allclose(shown.mean(0), OPTICAL_TO_BODY @ cut_out()[-1].mean(0), atol=0.01)

    usual = client.node.create_publisher(PointCloud2, "/camera/depth/color/points", 10)
    client.wait(lambda: usual.get_subscription_count() and not publisher.get_subscription_count(), "the usual topic")


def test_incompatible_qos_is_named(start):
    client = start(reliability="reliable")
    client.node.create_publisher(PointCloud2, "/points", qos_profile_sensor_data)
    client.status()
    says(client, "incompatible QoS")
    assert not client.heard["people"]


def test_under_overload_the_queue_is_bounded_and_the_newest_result_wins(start):
    client, clouds = start(queue=3), stamped([np.tile(frame, (15, 1)) for frame in cut_out()] * 3)
    publisher = client.connect(PointCloud2, "/points", 300)
    send(client, publisher, clouds[:1])
    for raw in list(map(serialised, clouds[1:])):
        publisher.publish(raw)
    people = client.heard["people"]
    client.wait(lambda: people and wire.nanoseconds(people[-1].header.stamp) == clouds[-1].stamp, "the newest step")
    figures = client.status(2)[1]
    assert int(figures["dropped"]) > 0
    assert int(figures["used"]) + int(figures["dropped"]) == int(figures["received"])
    assert int(figures["received"]) + int(figures["lost in transport"]) == len(clouds)
    assert len(people) < len(clouds)


def test_lifecycle_reset_and_thresholds(start, tmp_path):
    client, clouds = start(autostart=False), stamped(cut_out())

    def change(transition):
        return call(client, ChangeState, "/pst/action/change_state", transition=Transition(id=transition)).success

    def set_parameter(name, value):
        parameters = [Parameter(name, value=value).to_parameter_msg()]
        return call(client, SetParameters, "/pst/action/set_parameters", parameters=parameters).results[0]

    assert "isn't active" in client.status()[0]
    assert change(Transition.TRANSITION_CONFIGURE)
    assert change(Transition.TRANSITION_ACTIVATE)
    assert not change(Transition.TRANSITION_CONFIGURE)
    assert "the node is active, and allows deactivate" in (tmp_path / "node.log").read_text()
    publisher = client.connect(PointCloud2, "/points")
    send(client, publisher, clouds[:38])
    assert labels(client, "action")[-1] == "side_kick"

    assert "less than or equal to 1" in set_parameter("min_score", 2.0).reason
    assert not set_parameter("min_points", 2).successful
    assert set_parameter("min_score", 1).successful
    send(client, publisher, clouds[38:39])
    assert labels(client, "action")[-1] == "unknown"
    (axes,) = call(client, DescribeParameters, "/pst/action/describe_parameters", names=["axes"]).descriptors
    assert axes.additional_constraints == "auto, optical, body"

    assert call(client, Trigger, "/pst/reset").success
    client.wait(lambda: list(client.heard["people"][-1].lost) == [1], "the end of the track")
    send(client, publisher, clouds[39:41])
    assert client.heard["people"][-1].people[0].track == 2

    assert change(Transition.TRANSITION_DEACTIVATE)
    client.wait(lambda: not publisher.get_subscription_count(), "the subscription's end")
    assert change(Transition.TRANSITION_ACTIVATE)
    client.wait(publisher.get_subscription_count, "the new subscription")
    client.status(2)
    send(client, publisher, clouds[41:43])
    assert client.heard["people"][-1].people[0].track == 3


def test_several_topics_and_frames_are_separate_streams(start):
    client = start(topic="/front,/rear")
    publishers = {name: client.connect(PointCloud2, name) for name in ("/front", "/rear")}
    kick = cut_out() + cut_out()[-15:]
    sensors = stamped(cut_out("bend")), stamped(kick, start=2 * START), stamped(kick, frame_id="side_optical")
    for clouds in zip(*sensors, strict=False):
        for name, cloud in zip(("/front", "/rear", "/front"), clouds, strict=True):
            count = len(client.heard["people"])
            publishers[name].publish(serialised(cloud))
            client.wait(lambda n=count: len(client.heard["people"]) > n, "a step")
    client.status()
    assert {(one.source, one.header.frame_id, one.track): one.label for one in client.heard["action_event"]} == {
        ("/front", OPTICAL, 1): "bend",
        ("/front", "side_optical", 3): "side_kick",
        ("/rear", OPTICAL, 2): "side_kick",
    }
    assert [status.name for status in client.heard["diagnostics"][-1].status] == ["pst: /front", "pst: /rear"]


def test_poses_from_tf_and_odometry_that_come_late_or_never(start):
    client = start(fixed_frame="odom", odom_topic="/odom", pose_timeout=1.0)
    static, odom = (
        client.node.create_publisher(TFMessage, "/tf_static", LATCHED),
        client.node.create_publisher(Odometry, "/odom", 10),
    )
    static.publish(wire.encode(transform("base", "upside_down", 0, (0, 0, 1), (0.5, 0.5, 0.5, 0.5))))
    publisher = client.connect(PointCloud2, "/points")
    clouds = stamped((frame * np.float32([-1, -1, 1]) for frame in cut_out()), frame_id="upside_down")
    for count, cloud in enumerate(clouds[:-1]):
        publisher.publish(serialised(cloud))
        client.spin(0.01)
        odom.publish(wire.encode(odometry("odom", "base", cloud.stamp)))
        client.wait(lambda n=count: len(client.heard["people"]) > n, "a step")
    publisher.publish(serialised(clouds[-1]))
    says(client, "no pose of 'upside_down' in 'odom'")
    assert labels(client) == ["side_kick"]


def test_pst_play_with_simulated_time_and_zero_stamps(start, tmp_path):
    with write_bag(tmp_path / "bag") as write:
        for cloud in stamped(cut_out()[15:30]):
            write("/recorded", cloud.stamp, replace(cloud, stamp=0).to_message())
    client = start(use_sim_time=True, input_timeout=1.5)
    client.status(2)
    subprocess.run([executable("pst"), "play", tmp_path / "bag", "--node", "/pst/action"], check=True, timeout=90)
    client.wait(lambda: client.heard["action"], "the one result of a short recording")
    assert 100 <= client.heard["action"][0].header.stamp.sec <= 101


def test_a_failed_step_is_reported_and_the_stream_recovers(monkeypatch):
    queue, steps, clouds = TopicQueue("/points", new_stream()), [], stamped(cut_out()[:4] + cut_out())
    worker = Worker([queue], NodeSettings(queue=64, input_timeout=60), lambda _, new, behind: steps.extend(new))
    health = queue.stream.health

    def receive(part):
        for cloud in part:
            worker.receive(queue, serialised(cloud), 0)
            while health.counts["received"] > health.counts["used"] + health.counts["dropped"]:
                worker.wake.wait(0.002)

    receive(clouds[:3])
    with monkeypatch.context() as patch:
        patch.setattr(ops, "aggregate", lambda *_: 1 / 0)
        receive(clouds[3:4])
    receive(clouds[4:])
    worker.stop()
    assert health.report(1)[:2] == (2, "an inference step failed, and the windows started afresh; see the log")
    assert [track for step in steps for track in step.lost] == [1, 2]
    assert [one.label for one in predictions(steps)] == [
        one.label for one in predictions(feed(new_stream(), clouds[4:]))
    ]


@pytest.mark.parametrize(
    ("parameter", "cause"),
    [
        ("device:=gpu", "'auto', 'cuda' or 'cpu'"),
        ("max_peple:=2", "Did you mean 'max_people'"),
        ("model:=missing", "one of: action"),
        ("topic:=a b", "no topic name"),
    ],
)
def test_a_wrong_parameter_stops_start_up(parameter, cause):
    command = [executable("action_node"), "--ros-args", "-p", parameter]
    result = subprocess.run(command, capture_output=True, text=True, timeout=90)
    assert result.returncode == 1
    assert cause in result.stderr
    assert "Traceback" not in result.stderr


def test_an_rclpy_message_is_read_in_place():
    theirs = PointCloud2(height=1, width=1, point_step=12, data=array.array("B", np.float32([1, 2, 3]).tobytes()))
    theirs.fields = [PointField(name=name, offset=4 * i, datatype=7, count=1) for i, name in enumerate("xyz")]
    assert Cloud.from_message(theirs).xyz().tolist() == [[1, 2, 3]]


def test_the_demo(tmp_path):
    result = subprocess.run([executable("pst"), "demo"], cwd=tmp_path, capture_output=True, text=True, timeout=400)
    assert "6 of 6 right" in result.stdout, result.stdout + result.stderr
    assert (tmp_path / "demo.gif").read_bytes().startswith(b"GIF")
