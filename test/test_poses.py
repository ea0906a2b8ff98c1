from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pst_perception.clouds import wire
from pst_perception.clouds.poses import Poses
from pst_perception.clouds.topics import LABEL_INFO, choose_tf, sensor_topics
from pst_perception.clouds.wire import SECOND
from pst_perception.errors import PstError

from helpers import odometry, transform

HALF = np.sqrt(0.5)


@pytest.fixture
def poses():
    """A base that drives 2 m and turns left by 90° in a second, with a camera 1 m ahead of it."""
    poses = Poses()
    poses.add_message(wire.encode(transform("/base", "camera", 0, (1, 0, 0))), wire.TF, static=True)
    poses.add_message(wire.encode(transform("odom", "base", 20 * SECOND)), wire.TF)
    poses.add_message(wire.encode(transform("odom", "base", 21 * SECOND, (2, 0, 0), (0, 0, -HALF, -HALF))), wire.TF)
    return poses


def at(x):
    return (x, 0, 0, 0, 0, 0, 1)


def x_of(poses, target, source, seconds):
    pose = poses.lookup(target, source, round(seconds * SECOND))
    return None if pose is None else round(pose[0, 3], 6)


def test_a_chain_is_interpolated_either_way(poses):
    pose = poses.lookup("odom", "camera", 41 * SECOND // 2)
    assert_allclose(pose[:3, 3], [1 + HALF, HALF, 0], atol=1e-9)
    assert_allclose(poses.lookup("camera", "odom", 41 * SECOND // 2) @ pose, np.eye(4), atol=1e-9)


def test_what_is_unknown_is_never_guessed(poses):
    assert poses.lookup("odom", "camera", 19 * SECOND) is None
    assert poses.lookup("odom", "camera", 21 * SECOND + 1) is None
    assert poses.lookup("map", "camera", 20 * SECOND) is None
    assert poses.lookup("base", "camera", 0)[0, 3] == 1


def test_poses_start_afresh_when_time_jumps_back(poses):
    poses.add("odom", "base", 5 * SECOND, (9, 0, 0, 0, 0, 0, 1))
    poses.add("odom", "base", 6 * SECOND, at(10))
    assert poses.lookup("odom", "base", 20 * SECOND) is None
    assert x_of(poses, "odom", "base", 5.5) == 9.5
    poses.rewind(SECOND)
    assert poses.lookup("odom", "base", 5 * SECOND) is None
    assert poses.linked("odom", "camera")


def test_a_loop_in_the_tree_ends(poses):
    poses.add("camera", "odom", None, (0, 0, 0, 0, 0, 0, 1))
    assert not poses.linked("map", "camera")


def test_a_zero_quaternion_is_refused(poses):
    with pytest.raises(PstError, match="no valid pose"):
        poses.add("odom", "base", 22 * SECOND, (0,) * 7)


@pytest.mark.parametrize(
    "bad",
    [transform("a", "b", 1, rotation=(0,) * 4), transform("base", "/base", 1), transform("", "base", 1)],
    ids=["no rotation", "to itself", "no parent"],
)
def test_a_bad_transform_costs_only_itself(poses, bad):
    good = transform("odom", "base", 22 * SECOND, (4, 0, 0))
    with pytest.raises(PstError, match="Fix its publisher"):
        poses.add_message(
            wire.encode(wire.new("tf2_msgs/TFMessage", transforms=bad.transforms + good.transforms)), wire.TF
        )
    assert [x_of(poses, "odom", "base", time) for time in (20.5, 22)] == [1, 4]


@given(st.lists(st.integers(0, 99), max_size=5), st.integers(0, 86_400))
def test_stray_samples_leave_the_history(late, stray):
    """The base drives at 1 m/s. Between its latest poses come late ones, and at the end one from any time."""
    poses = Poses()
    for time in [*range(100, 105), *(time for i, old in enumerate(late) for time in (old, 105 + i)), stray]:
        poses.add("odom", "base", time * SECOND, at(time))
    assert x_of(poses, "odom", "base", 102.25) == 102.25


def test_a_loop_keeps_the_poses_that_came_before_its_first_cloud(poses):
    poses.add("odom", "base", 5 * SECOND, at(9))
    poses.rewind(5 * SECOND)
    assert [x_of(poses, "odom", "base", time) for time in (5, 20)] == [9, None]


def test_a_parent_may_change_from_sample_to_sample():
    poses = Poses()
    poses.add("odom", "table", None, at(10))
    poses.add("odom", "hand", None, at(20))
    for time, parent in enumerate(["table", "table", "hand", "table"]):
        poses.add(parent, "camera", time * SECOND, at(time))
    assert [x_of(poses, "odom", "camera", time) for time in (0.5, 1.5, 2, 3)] == [10.5, 11, 22, 13]
    assert poses.second_parent("camera") == ("camera", ["hand", "table"])


@pytest.mark.parametrize(
    ("parent", "second", "later", "expected"),
    [("base", 1, 1.9, 1), ("base", 1, 9, None), ("base", 2, 1.9, None), ("robot1/odom", 1, 1.9, None)],
    ids=["a mount", "that has stopped", "a joint", "a robot that stands"],
)
def test_only_a_mount_holds_until_its_next_sample(parent, second, later, expected):
    poses = Poses()
    poses.add(parent, "camera", 0, at(1))
    poses.add(parent, "camera", SECOND, at(second))
    assert x_of(poses, parent, "camera", later) == expected


def test_odometry_takes_the_place_of_tf(poses):
    for time in (20.25, 20.75):
        poses.add_message(wire.encode(odometry("wheels", "base", round(time * SECOND), (7, 0, 0))), wire.ODOMETRY)
        poses.add("odom", "base", round((time + 0.1) * SECOND), at(0))
    assert poses.fixed_frame("camera") == "wheels"
    assert [x_of(poses, "wheels", "camera", time) for time in (20.35, 20.5, 20.85)] == [8, 8, None]


@pytest.mark.parametrize(
    ("chains", "expected"),
    [
        (["map odom base_footprint base_link camera"], "odom"),
        (["map robot1/odom robot1/base_link camera", "map odom base_link"], "robot1/odom"),
        (["robot1_odom robot1_base camera"], "robot1_odom"),
        (["world r1/base_link camera", "world base_footprint", "world r2/odom"], "r1/base_link"),
        (["base_link camera", "base_link base_footprint"], "base_footprint"),
        (["base_link arm/base_link camera"], "base_link"),
        (["camera_base_link camera", "odom base_link"], None),
    ],
)
def test_the_fixed_frame_is_that_of_the_sensors_own_robot(chains, expected):
    poses = Poses()
    for chain in chains:
        for parent, child in pairwise(chain.split()):
            poses.add(parent, child, None, at(1))
    assert poses.fixed_frame("camera") == expected


@pytest.mark.parametrize(
    ("wanted", "topics", "chosen", "problem"),
    [
        ("auto", ["/tf", "/robot1/tf_static", "/robot2/tf", "/robot/tf"], "/robot1/tf", False),
        ("auto", ["tf", "/robot2/tf"], "/tf", False),
        ("auto", ["/pst/view_transform_static"], "/tf", False),
        ("auto", ["/robot2/tf"], "/tf", True),
        ("/robot2/tf", ["/robot1/tf", "/robot2/tf"], "/robot2/tf", False),
        ("/robot3/tf", ["/robot1/tf"], "/robot3/tf", True),
    ],
)
def test_tf_is_that_of_the_nearest_namespace(wanted, topics, chosen, problem):
    tf = choose_tf(wanted, "/robot1/camera/points", topics)
    assert (tf.dynamic, tf.static, "tf_topic" in tf.problem) == (chosen, f"{chosen}_static", problem)


def test_our_outputs_are_no_sensors():
    clouds = ["/pst/flow", "/rear/labeled_points", "/rear/points", "/lidar/filtered_points"]
    kinds = dict.fromkeys(clouds, wire.CLOUD) | {"/rear/label_info": LABEL_INFO, "/tf": wire.TF}
    assert sensor_topics(kinds) == ["/lidar/filtered_points", "/rear/points"]
