"""Finding and following people in simulated rooms, through the whole stream."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import cKDTree
from scipy.spatial.transform import Rotation

from pst_perception.clouds.cloud import Cloud
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.people.skeleton import ANKLES, ELBOWS, HEAD, HIPS, KNEES, NECK, PELVIS, SHOULDERS, WRISTS
from pst_perception.sim import things
from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import Camera
from pst_perception.sim.room import Room, shell
from pst_perception.sim.scripted import joints, stand, walk, wander
from pst_perception.sim.sensor import Sensor
from pst_perception.stream.tasks import open_stream

from helpers import (
    NOBODY,
    OPTICAL,
    ROOM,
    UPRIGHT,
    acting,
    cut_out,
    events,
    feed,
    model,
    new_stream,
    predictions,
    stamped,
)

LEFT, RIGHT = ROOM.spot + np.array([[0, 0.5], [0, -0.5]])
HALL = replace(ROOM, things=(shell(7, 9, 9, 9),))


def film(*people, room=ROOM):
    return stamped(room.see(np.concatenate(frame), i) for i, frame in enumerate(zip(*people, strict=False)))


def standing(seconds, at):
    return place(Body().spheres(joints(stand(seconds, 15, np.random.default_rng(0)))), np.array(at), np.pi)


def walking(start, end, speed=1.0):
    way = np.subtract(end, start)
    frames = round(15 * np.linalg.norm(way) / speed)
    spheres = Body().spheres(joints(walk(np.full(frames, speed), 15, np.random.default_rng(0))))
    return place(spheres, np.linspace(start, end, frames), np.arctan2(way[1], way[0]))


def seated():
    skeleton = UPRIGHT.copy()
    skeleton[[PELVIS, NECK, HEAD, *SHOULDERS, *ELBOWS, *WRISTS, *HIPS], 2] -= 0.43
    skeleton[KNEES] = skeleton[HIPS] + [0.43, 0, 0]
    skeleton[ANKLES, 0] += 0.43
    skeleton[WRISTS] = skeleton[ELBOWS] + [0.28, 0, -0.1]
    return skeleton


def toppled(degrees):
    """Backward, about the feet."""
    return Rotation.from_euler("y", -degrees, degrees=True).apply(UPRIGHT)


def posed(skeleton, at, heading=np.pi, body=Body()):  # noqa: B008 (it is frozen)
    return place(body.spheres(skeleton[None])[0], np.array(at), heading)


def furnished(*furniture, room=ROOM):
    return replace(room, things=(*room.things, *furniture))


def tracks(steps):
    return {person.track for step in steps for person in step.people}


def masks(shots):
    """For each person found in the last shot, which of its pixels are theirs."""
    step = feed(new_stream(), stamped(shot.xyz for shot in shots))[len(shots) - 1]
    xyz = np.nan_to_num(shots[-1].xyz)
    return [cKDTree(person.cloud_points).query(xyz, distance_upper_bound=1e-4)[0] < 1 for person in step.people]


def overlap(mask, truth):
    return (mask & truth).sum() / (mask | truth).sum()


RNG = np.random.default_rng(0)
SCENES = {
    "near and cut off": (ROOM, [posed(UPRIGHT, (1.0, 0))]),
    "far": (HALL, [posed(UPRIGHT, (6.0, 0.5))]),
    "at the edge": (ROOM, [posed(UPRIGHT, (2.5, 2.05))]),
    "a child": (ROOM, [posed(UPRIGHT, (2.5, 0), body=Body(1.1))]),
    "against a wall": (ROOM, [posed(UPRIGHT, (4.4, 0))]),
    "sitting": (furnished(things.moved(things.chair(RNG, 0.4), ROOM.spot, 2.5)), [posed(seated(), ROOM.spot, 2.5)]),
    "lying": (ROOM, [posed(toppled(90), (3.0, -0.3), 1.2)]),
    "behind a counter": (furnished(things.block(np.array([0.5, 2, 1.05]), x=2.2)), [posed(UPRIGHT, ROOM.spot)]),
    "touching": (ROOM, [posed(UPRIGHT, (2.8, 0.25)), posed(UPRIGHT, (2.8, -0.25))]),
    "one behind another": (ROOM, [posed(UPRIGHT, (2.4, 0)), posed(UPRIGHT, (3.1, 0.35))]),
    "no floor": (replace(ROOM, camera=Camera((0, 0, 0.4), (0, -35, 0))), [posed(UPRIGHT, (1.8, 0))]),
    "from above": (replace(ROOM, camera=Camera((0, 0, 2.5), (0, 35, 0))), [posed(UPRIGHT, (2.2, 0))]),
    "a wide view": (replace(ROOM, camera=replace(ROOM.camera, zoom=0.29)), [posed(UPRIGHT, (1.8, -1.8), 2.4)]),
    "a narrow view": (replace(ROOM, camera=replace(ROOM.camera, zoom=1.8)), [posed(UPRIGHT, (4.0, 0))]),
    "stereo": (replace(ROOM, sensor=Sensor.stereo(RNG)), [posed(UPRIGHT, ROOM.spot)]),
    "time of flight": (replace(ROOM, sensor=Sensor.time_of_flight(RNG)), [posed(UPRIGHT, ROOM.spot)]),
}


@pytest.mark.parametrize("name", SCENES)
def test_each_person_is_found_with_their_points(name):
    room, people = SCENES[name]
    shots = [room.shoot(people, seed) for seed in range(5)]
    found = masks(shots)
    assert len(found) == len(people)
    for instance in range(1, len(people) + 1):
        assert max(overlap(mask, shots[-1].instances == instance) for mask in found) > 0.7


@pytest.mark.parametrize("action", ["two_hand_wave", "forward_punch", "side_kick"])
def test_hands_and_feet_stay_with_their_person(action):
    frames = place(acting(action, before=0, after=0), ROOM.spot, np.pi)
    shots = [ROOM.shoot([frame], seed) for seed, frame in enumerate(frames[: len(frames) // 2])]
    (mask,) = masks(shots)
    own = shots[-1].instances == 1
    distances = np.linalg.norm(shots[-1].xyz[own] - shots[-1].xyz[own].mean(0), axis=1)
    at_rest = cKDTree(ROOM.camera.from_world(frames[0][:, :3])).query(shots[-1].xyz[own])[0] < 0.2
    outermost = ~at_rest & (distances > np.median(distances[~at_rest]))
    assert mask[own][outermost].mean() > 0.85


def test_a_cut_out_cloud_is_one_person_with_all_its_points():
    frames = cut_out("bend")[10:45]
    steps = feed(new_stream(), stamped(frames))
    assert [[len(person.points) for person in step.people] for step in steps[:-1]] == [[len(xyz)] for xyz in frames]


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
    steps = feed(new_stream(), film(place(Body().spheres(joints(poses)), places, headings)))
    assert len(tracks(steps)) == 1
    assert not events(steps)


def test_two_who_cross_keep_their_ids():
    steps = feed(new_stream(), film(walking((2.6, 1.3), (2.6, -1.3)), walking((3.1, -1.3), (3.1, 1.3))))
    first, last = ({one.track: one.center for one in step.people} for step in (steps[3], steps[-2]))
    assert tracks(steps) == first.keys() == last.keys() == {1, 2}
    assert all(first[track][0] * last[track][0] < -1 for track in first)


def test_who_passes_behind_a_partition_keeps_their_id():
    room = furnished(things.block(np.array([0.1, 0.9, 2.2]), x=2.2))
    steps = feed(new_stream(), film(walking((3.2, 1.8), (3.2, -1.8)), room=room))
    assert sum(not step.people for step in steps[5:-1]) >= 9
    assert steps[-2].people
    assert len(tracks(steps)) == 1


@pytest.mark.parametrize("change", ["sits down", "falls"])
def test_an_id_outlasts_a_change_of_posture(change):
    shares = np.linspace(-0.5, 2, 30).clip(0, 1)
    skeletons = [toppled(90 * s**2) if change == "falls" else UPRIGHT + s * (seated() - UPRIGHT) for s in shares]
    steps = feed(new_stream(), film(place(Body().spheres(np.array(skeletons)), np.array([3.0, 0.6]), 1.9)))
    assert len(tracks(steps)) == 1
    assert steps[-2].people[0].size[1] < 1.4


def test_a_track_outlasts_a_blink_and_is_lost_when_the_person_is_gone():
    there = list(standing(1, ROOM.spot))
    steps = feed(new_stream(), film(there + [NOBODY] * 4 + there + [NOBODY] * 26 + there))
    first, second = sorted(tracks(steps))
    assert [(number, step.lost) for number, step in enumerate(steps) if step.lost] == [(56, [first]), (75, [second])]


def test_an_empty_room_gives_nothing():
    stream = new_stream()
    assert not tracks(feed(stream, film([NOBODY] * 5, room=Room.cluttered())))
    assert stream.health.status == "no person is in view"


def test_furniture_gets_a_track_in_one_of_16_rooms_at_most():
    """The one is a plant of a person's size, at 5 m."""
    rooms = (Room.random(np.random.default_rng(seed), 320) for seed in range(16))
    runs = [feed(new_stream(), film([NOBODY] * 8, room=room)) for room in rooms]
    assert sum(bool(tracks(steps)) for steps in runs) <= 1
    assert not any(map(events, runs))


@pytest.mark.parametrize("present", [True, False])
def test_fog_gives_no_person_and_hides_none(present):
    rng, frames = np.random.default_rng(0), place(acting("two_hand_wave"), ROOM.spot, np.pi)
    clouds = film(frames if present else [NOBODY] * 20)
    fog = (rng.uniform([-2, -1.2, 0.5], [2, 1.2, 4.2], (8000, 3)) for _ in clouds)
    steps = feed(new_stream(), stamped(np.vstack([one.xyz()[::3], next(fog)]) for one in clouds))
    assert [len(step.people) for step in steps[2 : len(clouds)]] == [present] * (len(clouds) - 2)
    assert events(steps) == ["two_hand_wave"] * present


def test_a_real_scene_without_people_gives_nothing(data):
    bag = Bag(data / "bags/rgbd_organized.bag")
    xyz = Cloud.from_bytes(next(bag.read([bag.sensor_topic()])).raw).xyz()
    assert not tracks(feed(new_stream(), stamped([xyz] * 30)))


@pytest.mark.parametrize("settings", [{"max_range": 3.3}, {"crop_min": (-2, -3, 0), "crop_max": (0, 3, 9)}])
def test_limits_leave_the_nearer_person(settings):
    clouds = film(standing(0.3, (2.3, 0.6)), standing(0.3, (3.8, -0.6)))
    assert len(feed(new_stream(), clouds)[0].people) == 2
    (person,) = feed(new_stream(**settings), clouds)[0].people
    assert person.center[0] < 0


def test_min_height_is_the_longest_extent():
    lying, child = posed(toppled(90), (3.0, -0.3), 1.2), posed(UPRIGHT, (2.5, 0), body=Body(1.1))
    assert [len(tracks(feed(new_stream(min_height=1.4), film([one] * 5)))) for one in (lying, child)] == [1, 0]


def test_everyone_is_listed_and_the_nearest_gets_the_labels():
    approach = np.concatenate([standing(2, (4.0, -0.9)), walking((4.0, -0.9), (2.0, -0.7)), standing(2, (2.0, -0.7))])
    steps = feed(new_stream(max_people=1), film(standing(6, (2.9, 0.7)), approach))
    assert all(len(step.people) == 2 for step in steps[2:-1])
    assert len(tracks(steps)) == 2
    assert max(len(step.predictions) for step in steps) == 1
    assert predictions(steps)[0].person.center[0] < 0 < predictions(steps)[-1].person.center[0]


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


def test_a_model_for_another_task_is_no_detector():
    with pytest.raises(PstError, match="this needs one for people"):
        new_stream(people_model="action")
    with pytest.raises(PstError, match="as people_model"):
        open_stream(model("people"))
