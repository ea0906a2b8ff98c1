"""Finding and following people in simulated rooms."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from pst_perception.clouds.cloud import Cloud
from pst_perception.data.bags import Bag
from pst_perception.sim.person import Body, place, stand, wander
from pst_perception.sim.room import Room

from helpers import NOBODY, OPTICAL, ROOM, acting, events, feed, new_stream, predictions, stamped

LEFT, RIGHT = ROOM.spot + np.array([[0, 0.5], [0, -0.5]])


def film(*people, room=ROOM):
    return stamped(room.see(np.concatenate(frame), i) for i, frame in enumerate(zip(*people, strict=False)))


def standing(seconds, at):
    return place(Body().spheres(stand(seconds, 15, np.random.default_rng(0))), np.array(at), np.pi)


def tracks(steps):
    return {person.track for step in steps for person in step.people}


@pytest.mark.parametrize("seed", range(4))
def test_an_action_in_a_furnished_room(seed):
    room = Room.random(np.random.default_rng(seed), 320, free=0.9)
    clouds = film(place(acting("two_hand_wave"), room.spot, np.pi), room=room)
    (event,) = [event for step in feed(new_stream(), clouds) for event in step.events]
    assert event.label == "two_hand_wave"
    assert np.linalg.norm(event.person.center - room.in_view(room.spot)) < 0.5


def test_an_unorganized_cloud_and_a_person_who_bends():
    rng, clouds = np.random.default_rng(0), film(place(acting("bend"), ROOM.spot, np.pi))
    steps = feed(new_stream(), stamped(rng.permutation(cloud.xyz()) for cloud in clouds))
    assert events(steps) == ["bend"]
    assert len(tracks(steps)) == 1


def test_two_people_a_metre_apart_each_get_their_action():
    clouds = film(place(acting("two_hand_wave"), LEFT, np.pi), place(acting("bend"), RIGHT, np.pi))
    found = {event.label: event.person.center[0] for step in feed(new_stream(), clouds) for event in step.events}
    assert found == pytest.approx({"two_hand_wave": -0.5, "bend": 0.5}, abs=0.25)


def test_who_stands_still_stays_tracked_and_idle():
    steps = feed(new_stream(), film(standing(7, ROOM.spot)))
    assert len(tracks(steps)) == 1
    assert {one.label for one in predictions(steps)} == {"idle"}
    assert steps[0].people[0].size[1] == pytest.approx(1.7, abs=0.15)


def test_who_walks_about_keeps_a_track_and_causes_no_event():
    poses, places, headings = wander(12, 15, ROOM.spot + np.array([[-0.8, -1], [1, 1]]), np.random.default_rng(1))
    steps = feed(new_stream(), film(place(Body().spheres(poses), places, headings)))
    assert len(tracks(steps)) == 1
    assert not events(steps)


def test_a_track_outlasts_a_blink_and_is_lost_when_the_person_is_gone():
    there = list(standing(1, ROOM.spot))
    steps = feed(new_stream(), film(there + [NOBODY] * 4 + there + [NOBODY] * 12 + there))
    first, second = sorted(tracks(steps))
    assert [(number, step.lost) for number, step in enumerate(steps) if step.lost] == [(41, [first]), (61, [second])]


def test_an_empty_room_gives_nothing():
    stream = new_stream()
    assert not tracks(feed(stream, film([NOBODY] * 5)))
    assert stream.health.status == "no person is in view"


@pytest.mark.parametrize("seed", [4, 6, 14])
def test_furniture_that_gets_a_track_stays_idle(seed):
    steps = feed(new_stream(), film([NOBODY] * 32, room=Room.random(np.random.default_rng(seed), 320, free=0.9)))
    assert {one.label for one in predictions(steps)} == {"idle"}
    assert not events(steps)


def test_what_looks_human_only_by_fits_stays_idle():
    frames = place(acting("two_hand_wave"), ROOM.spot, np.pi)
    steps = feed(new_stream(), film([frame if number % 6 else NOBODY for number, frame in enumerate(frames)]))
    assert {one.label for one in predictions(steps)} == {"idle"}
    assert not events(steps)


def test_a_real_scene_without_people_gives_nothing(data):
    bag = Bag(data / "bags/rgbd_organized.bag")
    xyz = Cloud.from_bytes(next(bag.read([bag.cloud_topic(None)])).raw).xyz()
    assert not tracks(feed(new_stream(), stamped([xyz] * 30)))


@pytest.mark.parametrize(
    "settings", [{"max_people": 1}, {"max_range": 3.3}, {"crop_min": (-2, -3, 0), "crop_max": (0, 3, 9)}]
)
def test_limits_leave_the_nearer_person(settings):
    clouds = film(standing(0.3, (2.3, 0.6)), standing(0.3, (3.8, -0.6)))
    assert len(feed(new_stream(), clouds)[0].people) == 2
    (person,) = feed(new_stream(**settings), clouds)[0].people
    assert person.center[0] < 0


def test_who_walks_in_takes_the_place_of_what_never_moved():
    path = np.linspace((3.5, -1.3), (3.5, -0.3), 15)
    steps = feed(new_stream(max_people=1), film(standing(1, (2.3, 0.8)), standing(1, path)))
    assert steps[0].people[0].center[0] < 0 < steps[-2].people[0].center[0]


@pytest.mark.parametrize("with_poses", [True, False])
def test_from_a_moving_base(with_poses):
    """With poses the base drives at 0.5 m/s and swings by 20°; without, a third as much."""
    stream, pace, frames, poses = new_stream(), 1 if with_poses else 0.33, [], []
    for i, spheres in enumerate(place(acting("side_kick"), np.array([3.6, 0]), np.pi)):
        position, yaw = (pace * (i / 30 - 0.9), 0.2 * pace * np.sin(i / 15), 1.4), 20 * pace * np.sin(i / 12)
        room = replace(ROOM, camera=replace(ROOM.camera, position=position, angles=(0, 8, yaw)))
        frames.append(room.see(spheres, i))
        poses.append((*(np.array(position) + 4e5), *Rotation.from_matrix(room.camera.pose[:3, :3]).as_quat()))
    for cloud, pose in zip(stamped(frames), poses, strict=True) if with_poses else ():
        stream.poses.add("odom", OPTICAL, cloud.stamp, pose)
    assert events(feed(stream, stamped(frames))) == ["side_kick"]
