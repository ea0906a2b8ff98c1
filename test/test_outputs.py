"""What a robot's other nodes get about people, as `pst run` writes it."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose
from rich.progress import Progress
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import Cloud
from pst_perception.clouds.poses import Poses
from pst_perception.io import messages
from pst_perception.io.bags import Bag, write_bag
from pst_perception.io.replay import replay
from pst_perception.sim.body import Body, place
from pst_perception.sim.scripted import joints, walk

from helpers import OPTICAL, ROOM, START, acting, cloud_bag, cut_out, events, new_stream, pst, stamped, transform

FRAMES = 30
WALK = np.linspace((3.0, 1.0), (3.0, -0.93), FRAMES)  # At 1 m/s


def vector(message):
    return np.array([message.x, message.y, message.z])


def z_axis(orientation):
    return Rotation.from_quat([*vector(orientation), orientation.w]).apply([0, 0, 1])


def results(bag, folder):
    pst("run", bag, "-o", folder / "out", "-p", "publish_tf:=true")
    heard = defaultdict(list)
    with AnyReader([folder / "out"]) as reader:  # By the definitions in the bag, not by ours
        for connection, _, raw in reader.messages():
            heard[connection.topic].append(reader.deserialize(raw, connection.msgtype))
    return heard


@pytest.fixture(scope="module")
def heard(tmp_path_factory):
    """Someone walks across the view of a tilted camera, which drives toward them at 0.3 m/s."""
    folder = tmp_path_factory.mktemp("outputs")
    spheres = place(Body().spheres(joints(walk(np.ones(FRAMES), 15, np.random.default_rng(0)))), WALK, -np.pi / 2)
    with write_bag(folder / "bag") as write:
        for number, frame in enumerate(spheres):
            room = replace(ROOM, camera=replace(ROOM.camera, position=(number / 50, 0, 1.4), angles=(0, 14, 0)))
            (cloud,) = stamped([room.see(frame, number)], start=START + number * wire.SECOND // 15)
            write("/tf", cloud.stamp, messages.transform("odom", OPTICAL, cloud.stamp, room.camera.pose))
            write("/points", cloud.stamp, cloud.to_message())
    return results(folder / "bag", folder)


def test_a_person_has_a_position_and_a_velocity_in_the_fixed_frame(heard):
    people = heard["/pst/people"][FRAMES - 1]
    (person,) = people.people
    assert (people.header.frame_id, people.fixed_frame) == (OPTICAL, "odom")
    assert_allclose(vector(person.position), [*WALK[-1], 0.87], atol=0.2)
    assert_allclose(vector(person.velocity), [0, -1, 0], atol=0.2)
    assert 0.8 < person.confidence <= 1


def test_detections_have_the_track_an_upright_box_and_two_hypotheses(heard):
    first, last = (heard["/pst/detections"][i] for i in (3, FRAMES - 1))
    assert [one.hypothesis.class_id for one in first.detections[0].results] == ["person"]
    (detection,) = last.detections
    assert (last.header.frame_id, detection.id) == ("odom", "1")
    assert [one.hypothesis.class_id for one in detection.results] == ["person", heard["/pst/action"][-1].label]
    assert_allclose(z_axis(detection.bbox.center.orientation), [0, 0, 1], atol=0.05)
    assert_allclose(vector(detection.bbox.center.position), [*WALK[-1], 0.87], atol=0.2)
    assert detection.bbox.size.z == pytest.approx(1.7, abs=0.12)


def test_each_person_has_a_frame(heard):
    (frame,) = heard["/tf"][-1].transforms
    assert (frame.header.frame_id, frame.child_frame_id) == ("odom", "pst/person_1")
    assert_allclose(vector(frame.transform.translation), [*WALK[-1], 0.87], atol=0.2)


def test_peoples_points_have_their_track_and_end_with_an_empty_cloud(heard):
    cloud, last = map(Cloud.from_message, heard["/pst/people_points"][-2:])
    assert cloud.names == ("x", "y", "z", "track")
    assert set(cloud.field("track")) == {1}
    assert_allclose(cloud.xyz().mean(0), vector(heard["/pst/people"][-2].people[0].center), atol=0.25)
    assert last.points.size == 0


def test_markers_show_the_points_and_the_heading(heard):
    markers = {one.ns.split()[-1]: one for one in heard["/pst/markers"][-2].markers}
    assert len(markers["points"].points) > 100
    start, end = map(vector, markers["heading"].points)
    assert_allclose(end - start, [1, 0, 0], atol=0.2)  # To the camera's right


def test_without_poses_the_clouds_frame_is_the_fixed_one(tmp_path):
    heard = results(cloud_bag(tmp_path / "bag", stamped(cut_out()[:3])), tmp_path)
    people, detections = heard["/pst/people"][1], heard["/pst/detections"][1]
    assert people.fixed_frame == detections.header.frame_id == OPTICAL
    assert_allclose(vector(people.people[0].position), vector(people.people[0].center))
    assert_allclose(z_axis(detections.detections[0].bbox.center.orientation), [0, -1, 0], atol=0.2)


def test_our_own_frames_do_not_pile_up_in_the_poses():
    poses = Poses()
    poses.add_message(wire.encode(transform("odom", "robot/pst/person_12", START)), wire.TF)
    assert poses.frames() == []


def test_limits_and_max_people_change_while_a_stream_runs():
    spots = np.array([[2.4, 0.7], [3.6, -0.7]])
    people = [
        place(acting(action, before=1.6), spot, np.pi)
        for action, spot in zip(("bend", "side_kick"), spots, strict=True)
    ]
    clouds = stamped(ROOM.see(np.concatenate(frame), i) for i, frame in enumerate(zip(*people, strict=False)))
    stream = new_stream(max_people=1, max_range=3.1)
    assert [len(step.people) for cloud in clouds[:4] for step in stream.push(cloud)][-1] == 1
    stream.change_settings(stream.settings.model_copy(update={"max_people": 2, "max_range": 8.0}))
    assert sorted(events(stream.run(clouds[4:]))) == ["bend", "side_kick"]


def test_progress_counts_frames(tmp_path):
    progress = Progress(disable=True)
    steps = replay(Bag(cloud_bag(tmp_path / "bag", stamped(cut_out()[:9])), progress), "/points", new_stream())
    for _ in range(5):
        next(steps)
    assert [(task.completed, task.total) for task in progress.tasks] == [(4, 9)]
