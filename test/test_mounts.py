"""Sensors that are mounted otherwise than they say, clouds in other frames, and breaks in mid-gesture."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.transform import Rotation

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets import msr
from pst_perception.datasets.rooms import find_rooms
from pst_perception.evaluation.people import count_found
from pst_perception.sim.body import place
from pst_perception.stream.settings import SegmentationNodeSettings
from pst_perception.stream.tasks import open_stream

from helpers import OPTICAL, ROOM, acting, cut_out, drive, events, feed, model, new_stream, stamped

WAVE = ["two_hand_wave"]
UP = ROOM.camera.pose[2, :3]


@cache
def waving():
    """Valid points, in optical axes."""
    clouds = (ROOM.see(one, i) for i, one in enumerate(place(acting("two_hand_wave", after=1.5), ROOM.spot, np.pi)))
    return [cloud[cloud[..., 2] > 0][::2] for cloud in clouds]


def as_tf(pose):
    return (*pose[:3, 3], *Rotation.from_matrix(pose[:3, :3]).as_quat())


def rigid(rotation=None, translation=(0, 0, 0)):
    pose = np.eye(4)
    pose[:3, :3], pose[:3, 3] = np.eye(3) if rotation is None else rotation, translation
    return pose


def about_z(degrees):
    return Rotation.from_euler("z", degrees, degrees=True).as_matrix().astype(np.float32)


@pytest.mark.parametrize(("degrees", "wrong_tf"), [(180, False), (90, False), (-90, False), (180, True)])
def test_a_turned_camera_is_corrected(degrees, wrong_tf, caplog):
    stream = new_stream()
    if wrong_tf:
        stream.poses.add("base_link", OPTICAL, None, as_tf(ROOM.camera.pose))
    steps = feed(stream, stamped(frame @ about_z(degrees).T for frame in waving()))
    assert events(steps) == WAVE
    assert steps[-2].up @ about_z(degrees) @ UP > np.cos(np.radians(5))
    assert "corrected" in caplog.text


def test_a_tilt_is_found_without_a_warning(caplog):
    steps = feed(new_stream(), stamped(waving()[:5]))
    assert steps[-2].up @ UP > np.cos(np.radians(2))
    assert not caplog.records


@pytest.mark.parametrize("degrees", [90, 180])
def test_real_walkers_are_found_by_a_turned_camera(data, degrees):
    (room,), turn = find_rooms(data / "rooms/classroom_crowd"), about_z(degrees)
    steps = feed(new_stream(), stamped((cloud.xyz() @ turn.T for _, (cloud, _) in zip(range(40), room.scans())), 8))  # noqa: B905
    listed = [room.people.get(frame, []) for frame in range(40)]
    found = [count_found(own, [one.center @ turn for one in step.people]) for own, step in zip(listed, steps)]  # noqa: B905
    assert sum(found) >= 0.85 * sum(map(len, listed))
    assert (steps[-2].up @ turn)[1] < -0.8


@pytest.mark.parametrize(
    ("frame_id", "turn", "frame_pose"),
    [
        (OPTICAL, OPTICAL_TO_BODY, ROOM.camera.pose),
        (OPTICAL, OPTICAL_TO_BODY, None),
        ("camera_link", np.eye(3), ROOM.camera.pose @ rigid(OPTICAL_TO_BODY.T)),
    ],
    ids=["Gazebo", "Gazebo without tf", "optical points in a link"],
)
def test_points_whose_axes_are_not_their_frames(frame_id, turn, frame_pose):
    stream = new_stream()
    if frame_pose is not None:
        stream.poses.add("base_link", frame_id, None, as_tf(frame_pose))
    steps = feed(stream, stamped((frame @ turn.T for frame in waving()), frame_id=frame_id))
    assert events(steps) == WAVE
    assert steps[0].up @ turn @ UP > np.cos(np.radians(3))


def test_the_axes_parameter_decides_the_heading_too():
    stream = new_stream(axes="optical")
    stream.poses.add("base_link", "sensor", None, as_tf(rigid(about_z(30)) @ ROOM.camera.pose))
    frame = stream.intake.admit(stamped(waving()[:1], frame_id="sensor")[0], 0)
    assert np.degrees(stream.intake.read(frame).heading) == pytest.approx(30)


@pytest.mark.parametrize(("frame_id", "x"), [("odom", -5.5), ("map", 450), ("base_footprint", 0)])
def test_a_cloud_in_another_frame_is_seen_from_its_sensor(frame_id, x):
    stream, base = new_stream(), rigid(about_z(40 * bool(x)), (x, 0.1 * x, 0))
    stream.poses.add("base_footprint", OPTICAL, None, as_tf(ROOM.camera.pose))
    if x:
        stream.poses.add(frame_id, "base_footprint", None, as_tf(base))
    pose = base @ ROOM.camera.pose
    steps = feed(stream, stamped((one @ pose[:3, :3].T + pose[:3, 3] for one in waving()), frame_id=frame_id))
    assert events(steps) == WAVE
    (person,) = steps[5].people
    assert_allclose(person.center, (base @ [*ROOM.spot, 0.88, 1])[:3], atol=0.15)
    assert_allclose(np.median(person.cloud_points, axis=0), person.center, atol=0.3)


def test_a_cloud_in_odom_is_refused_until_its_sensor_is_clear():
    clouds = stamped([waving()[0] @ ROOM.camera.pose[:3, :3].T + [280, 0, 1.4]] * 3, frame_id="odom")
    for settings, sensors, refused in (({}, 0, True), ({}, 2, True), ({"sensor_frame": "front_optical"}, 2, False)):
        stream = new_stream(**settings)
        for name, x in (("front_optical", 280), ("rear_optical", 279))[:sensors]:
            stream.poses.add("odom", name, None, as_tf(rigid(translation=(x, 0, 0)) @ ROOM.camera.pose))
        assert any(step.people for step in feed(stream, clouds)) != refused
        assert ("sensor_frame" in stream.health.report(1)[1]) == refused


def test_scans_that_are_registered_far_out_get_the_labels_of_the_sensors_own():
    results = []
    for frame_id in ("lidar", "odom"):
        stream = open_stream(model("lidar-seg"), SegmentationNodeSettings())
        for (cloud, pose), stamp in zip(drive(3), range(SECOND, 2 * SECOND, SECOND // 10), strict=False):
            pose = rigid(about_z(70), (280, 0, 0)) @ pose
            stream.poses.add("odom", "lidar", stamp, as_tf(pose))
            xyz = cloud.xyz() @ pose[:3, :3].T + pose[:3, 3] if frame_id == "odom" else cloud.xyz()
            (step,) = stream.push(stamped([xyz], start=stamp, frame_id=frame_id)[0])
        results.append(step.labels)
    assert np.mean(results[0] == results[1]) > 0.97


@pytest.mark.parametrize("seconds", [-50, 0.8, 5000])
def test_a_stray_stamp_costs_one_frame(seconds):
    clouds, stream = stamped(cut_out()), new_stream()
    clouds[30] = replace(clouds[30], stamp=clouds[30].stamp + round(seconds * SECOND))
    steps = feed(stream, clouds)
    assert events(steps) == ["side_kick"]
    assert [step.lost for step in steps if step.lost] == [[1]]
    assert (stream.health.counts["dropped"], stream.health.counts["used"]) == (1, len(clouds) - 1)


@pytest.mark.parametrize("jump", [rigid(translation=(0.5, 0, 0)), rigid(about_z(50), (30, -4, 0))])
def test_a_jump_of_odometry_changes_nothing(jump):
    clouds, stream = stamped(cut_out()), new_stream()
    for number, cloud in enumerate(clouds):
        stream.poses.add("odom", OPTICAL, cloud.stamp, as_tf((jump if number > 30 else np.eye(4)) @ ROOM.camera.pose))
    steps = feed(stream, clouds)
    assert events(steps) == ["side_kick"]
    assert [step.lost for step in steps if step.lost] == [[1]]


def test_an_action_after_a_stall_at_rest_or_after_the_broken_one_counts():
    clouds = stamped(cut_out()[:12] * 3 + cut_out())
    assert events(feed(new_stream(), clouds[:34] + clouds[43:])) == ["side_kick"]
    clouds = stamped(cut_out() + cut_out("bend"))
    assert events(feed(new_stream(), clouds[:28] + clouds[37:])) == ["bend"]


@pytest.mark.parametrize("share", [1 / 3, 2 / 3])
def test_a_stall_in_a_real_action_gives_the_right_event_or_none(data, share):
    videos = [video for video in msr.find_videos(data / "msr_action3d", "train") if "s03_e01" in video.path.name]
    for video in videos:
        frames = video.frames()
        clouds, cut = stamped([frames[0]] * 12 + frames + [frames[-1]] * 12), 12 + round(share * len(frames))
        assert events(feed(new_stream(), clouds[:cut] + clouds[cut + 9 :])) in ([], [video.label])
