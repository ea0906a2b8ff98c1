import numpy as np
import pytest
from numpy.testing import assert_allclose

from pst_perception.clouds import wire
from pst_perception.clouds.poses import Poses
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
    poses.add_message(
        wire.encode(odometry("odom", "base", 21 * SECOND, (2, 0, 0), (0, 0, -HALF, -HALF))), wire.ODOMETRY
    )
    return poses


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
    assert poses.lookup("odom", "base", 20 * SECOND) is None
    poses.rewind(SECOND)
    assert poses.lookup("odom", "base", 5 * SECOND) is None
    assert poses.linked("odom", "camera")


def test_a_loop_in_the_tree_ends(poses):
    poses.add("camera", "odom", None, (0, 0, 0, 0, 0, 0, 1))
    assert not poses.linked("map", "camera")


def test_a_zero_quaternion_is_refused(poses):
    with pytest.raises(PstError, match="no valid pose"):
        poses.add("odom", "base", 22 * SECOND, (0,) * 7)
