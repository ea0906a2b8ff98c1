"""The launch file under the real `ros2 launch`, and our clouds under the real sensor_msgs_py."""

import json
import os
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import numpy as np
import pytest

pytest.importorskip("pst_perception.msg", reason="needs ROS 2 and the built package")

from rcl_interfaces.srv import GetParameters
from rclpy.parameter import parameter_value_to_python
from rclpy.serialization import deserialize_message
from sensor_msgs.msg import PointCloud2
from std_msgs.msg import Header

from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.wire import SECOND, nanoseconds
from pst_perception.datasets.rooms import find_rooms
from pst_perception.evaluation.people import count_found
from pst_perception.io.bags import write_bag
from pst_perception.ros.client import START_UP, Client, executable
from pst_perception.stream.settings import NODE_SETTINGS

from helpers import START, cloud_bag, cut_out, drive, pst, serialised, stamped, transform

needs_launch = pytest.mark.skipif(not shutil.which("ros2"), reason="needs ros2 launch, which the PyPI wheels lack")


@contextmanager
def launched(tmp_path, *arguments, namespace="/pst", task="action", file=None):
    command = ["ros2", "launch", *([file] if file else ["pst_perception", f"{task}.launch.py"]), *arguments]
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


def parameter_values(client, node, *names):
    service = client.node.create_client(GetParameters, f"{node}/get_parameters")
    client.wait(service.service_is_ready, node, START_UP)
    future = service.call_async(GetParameters.Request(names=names))
    client.wait(future.done, f"the parameters of {node}", START_UP)
    return [parameter_value_to_python(value) for value in future.result().values]


@needs_launch
def test_a_bag_plays_into_the_node(tmp_path):
    bag = cloud_bag(tmp_path / "my bag $(x)", stamped(cut_out(rate=30), 30), ["/recorded"])
    with launched(tmp_path, f"bag:={bag}") as client:
        client.wait(lambda: client.heard["action_event"], "an event", START_UP)
    assert client.heard["action_event"][0].label == "side_kick"
    assert "[action_node-1]: process has finished cleanly" in (tmp_path / "log").read_text()


@pytest.mark.parametrize("starter", [pytest.param("ros2 launch", marks=needs_launch), "the executables"])
def test_the_walkers_of_a_real_room_are_tracked_over_dds(data, tmp_path, start, starter):
    (room,), bag = find_rooms(data / "rooms/classroom_crowd"), tmp_path / "bag"
    pst("convert", room.folder, "-o", bag)
    with ExitStack() as stack:
        if starter == "ros2 launch":
            client = stack.enter_context(launched(tmp_path, f"bag:={bag}"))
        else:
            client = start(topic="auto")
            player = stack.enter_context(subprocess.Popen([executable("pst"), "play", bag], cwd=tmp_path))
            stack.callback(player.terminate)
        heard, last = client.heard["people"], room.stamp(len(room.images) - 1)
        client.wait(lambda: heard and nanoseconds(heard[-1].header.stamp) == last, "the last frame", START_UP)
    centres = {
        nanoseconds(one.header.stamp): [np.array([p.center.x, p.center.y, p.center.z]) for p in one.people]
        for one in reversed(heard)
    }
    listed = {room.stamp(frame): people for frame, people in room.people.items() if room.stamp(frame) in centres}
    count = sum(map(len, listed.values()))
    assert count > 150
    assert sum(count_found(people, centres[stamp]) for stamp, people in listed.items()) >= 0.92 * count
    assert len({person.track for one in heard for person in one.people}) < 20
    assert not client.heard["action_event"]


@needs_launch
def test_arguments_override_the_parameter_file(tmp_path):
    sections = {"/**": {"min_points": 99999}, "/robot/action": {"topic": "/other", "min_score": 0.1}}
    file = tmp_path / "mine.yaml"
    file.write_text(json.dumps({name: {"ros__parameters": values} for name, values in sections.items()}))
    arguments = "topic:=/cam", "namespace:=robot", "device:=cpu", "model:=action", f"params_file:={file}"
    more = "min_score:=0.9", "find_people:=false", "crop_max:=[9, 9.5, 9]", "max_peple:=2"
    with launched(tmp_path, *arguments, *more, namespace="/robot") as client:
        client.connect(PointCloud2, "/cam").publish(serialised(stamped(cut_out())[0]))
        client.wait(lambda: client.heard["people"], "a step")
        assert "min_points = 99999" in client.status()[0]
        score, people, crop = parameter_values(client, "/robot/action", "min_score", "find_people", "crop_max")
    assert (score, people, list(crop)) == (0.9, False, [9, 9.5, 9])
    assert "no argument 'max_peple'. Did you mean 'max_people'?" in (tmp_path / "log").read_text()


PARENT = """
launch:
- arg: {{name: model, default: action}}
- set_parameter: {{name: mode, value: mapping}}
- set_parameter: {{name: max_range, value: "7.0"}}
- set_remap: {{from: /tf, to: /fleet/tf}}
- set_remap: {{from: /tf_static, to: /fleet/tf_static}}
- push_ros_namespace: {{namespace: fleet}}
- include:
    file: $(find-pkg-share pst_perception)/launch/action.launch.py
    arg: [{{name: bag, value: "{bag}"}}, {{name: min_points, value: "90"}}]
- include:
    file: $(find-pkg-share pst_perception)/launch/flow.launch.py
    arg: [{{name: namespace, value: lidar}}, {{name: topic, value: /scans}}]
- arg: {{name: rviz, default: own}}
- log: {{message: "The parent has $(var model) and $(var rviz)."}}
"""


@needs_launch
def test_two_launch_files_in_a_robots_own(tmp_path):
    """The bag is of two robots. The camera is upside down, which only its own robot's tf says."""
    with write_bag(tmp_path / "bag") as write:
        write("/robot1/tf_static", START, transform("r1/base_link", "camera", 0, rotation=(0.5, 0.5, 0.5, 0.5)))
        write("/tf_static", START, transform("base_link", "camera", 0))
        for cloud in stamped((frame * np.float32([-1, -1, 1]) for frame in cut_out()), frame_id="camera"):
            write("/robot1/points", cloud.stamp + SECOND // 2, cloud.to_message())
    (tmp_path / "robot.launch.yaml").write_text(PARENT.format(bag=tmp_path / "bag"))
    with launched(tmp_path, namespace="/fleet/pst", file="robot.launch.yaml") as client:
        live = client.node.create_publisher(PointCloud2, "/live_camera", 10)
        client.wait(lambda: client.heard["action_event"], "an event", START_UP)
        assert not live.get_subscription_count()
        names = "model", "min_points", "max_range", "use_sim_time"
        assert parameter_values(client, "/fleet/pst/action", *names) == ["action", 90, 7, True]
        assert parameter_values(client, "/fleet/lidar/flow", *names) == ["lidar-flow", 200, 7, False]
    assert client.heard["action_event"][0].label == "side_kick"
    log = (tmp_path / "log").read_text()
    assert "Poses of 'camera' are taken in 'r1/base_link'" in log
    assert "The parent has action and own." in log


@needs_launch
@pytest.mark.parametrize("task", NODE_SETTINGS)
def test_every_parameter_is_a_launch_argument_without_torch(task):
    script = (
        "import sys; sys.modules |= dict.fromkeys(['torch', 'pydantic', 'rosbags']); "
        "from pst_perception.ros.launching import describe; "
        f"print(*(one.name for one in describe('{task}').get_launch_arguments()))"
    )
    names = subprocess.check_output([sys.executable, "-c", script], text=True, cwd="/").split()
    assert set(names) > set(NODE_SETTINGS[task].model_fields)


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
