"""Recordings of real rooms, through the whole stream with its default settings."""

import json
import shutil

import numpy as np
import pytest
from PIL import Image

from pst_perception.datasets.rooms import find_rooms
from pst_perception.errors import PstError
from pst_perception.evaluation.people import count_found
from pst_perception.io import replay
from pst_perception.io.bags import Bag
from pst_perception.sim.body import place

from helpers import ROOM, acting, evaluate, events, feed, new_stream, pst, stamped, utd_takes

EMPTY = ("cabinet", "hall", "kitchen")
pytestmark = pytest.mark.xdist_group("rooms")  # One process then scores the rooms for all.


@pytest.fixture(scope="module")
def rooms(data, tmp_path_factory):
    return evaluate(tmp_path_factory.mktemp("rooms"), data / "rooms", "--model", "people")["rooms"]


def test_92_percent_of_the_walkers_are_found(rooms):
    for name, listed in (("classroom_crowd", 316), ("corridor", 115)):
        assert rooms[name]["listed"] == listed
        assert rooms[name]["found"] >= 0.92 * listed


def test_empty_rooms_have_a_person_in_one_percent_of_their_frames_at_most(rooms, data, tmp_path):
    unposed = evaluate(tmp_path, data / "rooms/kitchen", "--model", "people", "--no-poses")["rooms"]
    for scores in (rooms, rooms | unposed):
        assert sum(scores[name]["frames"] for name in EMPTY) == 308
        assert sum(sum(scores[name]["frames_by_people"][1:]) for name in EMPTY) <= 3
        assert not any(scores[name]["events"] for name in EMPTY)


def test_walking_gives_no_event(rooms):
    assert rooms["classroom_crowd"]["events"] == rooms["corridor"]["events"] == []


def test_the_one_who_sits_and_the_one_who_stands_are_found(data):
    """The places are read from the depth images."""
    (room,) = find_rooms(data / "rooms/realsense_pair")
    steps = list(replay.feed(room.scans(), new_stream()))
    places = [np.array([-0.2, 0.3, 2.45]), np.array([0.5, 0.0, 2.3])]
    assert sum(count_found(places, [one.center for one in step.people]) == 2 for step in steps) >= 0.9 * 40


@pytest.mark.parametrize("action", [23, 25], ids=["walking on the spot", "sitting down"])
def test_everyday_motion_in_another_lab_gives_no_event(data, action):
    for frames in utd_takes(data, action):
        steps = feed(new_stream(), stamped(frames))
        assert steps[len(frames) // 2].people
        assert events(steps) == []


def test_a_listed_person_needs_a_centre_of_their_own():
    listed = [np.array([0, 0, 3]), np.array([0.4, 0, 3])]
    assert count_found(listed, [np.array([0.2, 0, 3])]) == 1
    assert count_found(listed, [np.array([0.2, 0, 3]), np.array([-0.1, 0.8, 3])]) == 2
    assert count_found(listed, [np.array([0, 0, 3.5]), np.array([0.4, 1, 3])]) == 0


@pytest.fixture
def folder(tmp_path):
    """A simulated room with one person, in the layout of the real ones."""
    (folder := tmp_path / "room/depth").mkdir(parents=True)
    for number, spheres in enumerate(place(acting("bend")[:12], ROOM.spot, np.pi)):
        depth = np.nan_to_num(ROOM.see(spheres, number)[..., 2]) * 1000
        Image.fromarray(depth.astype(np.uint16)).save(folder / f"{number}.png")
    camera = ROOM.camera.intrinsics._asdict() | {"width": 320, "height": 240, "rate": 10}
    (folder.parent / "camera.json").write_text(json.dumps(camera))
    x, y, z = ROOM.in_view(ROOM.spot)
    (folder.parent / "people.csv").write_text(f"frame,x,y,z\n5,{x},{y},{z}\n6,{x + 1},{y},{z}\n")
    np.savetxt(folder.parent / "poses.txt", np.tile(np.eye(4)[:3].ravel(), (12, 1)))
    np.savetxt(folder.parent / "gravity.txt", -ROOM.camera.pose[2, :3])
    return folder.parent


def test_a_room_is_scored_and_its_bag_gives_the_same_people(folder, tmp_path):
    score = evaluate(tmp_path, folder, "--model", "people", "--report", tmp_path / "report")["rooms"]["room"]
    assert (score["found"], score["listed"], score["tracks"], score["frames"]) == (1, 2, 1, 12)
    assert "1 of 2" in (tmp_path / "report/index.html").read_text()
    pst("convert", folder, "-o", tmp_path / "bag")
    bag, (room,) = Bag(tmp_path / "bag"), find_rooms(folder)
    direct, replayed = (
        [one.center for step in steps for one in step.people]
        for steps in (replay.feed(room.scans(), new_stream()), replay.replay(bag, bag.sensor_topic(), new_stream()))
    )
    assert len(direct) >= 10
    np.testing.assert_allclose(replayed, direct, atol=1e-3)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda folder: (folder / "camera.json").write_text('{"fx": 0}'), r"camera\.json: fx"),
        (lambda folder: shutil.rmtree(folder / "depth"), r"no depth/\*\.png"),
        (lambda folder: (folder / "depth/3.png").write_text("junk"), r"3\.png is damaged"),
        (lambda folder: Image.new("L", (320, 240)).save(folder / "depth/3.png"), "16 bits"),
        (lambda folder: (folder / "people.csv").write_text("frame,x,y,z\n99,0,0,1"), "names frame 99"),
        (lambda folder: (folder / "people.csv").write_text("x,y\n0,0"), r"people\.csv is damaged"),
        (lambda folder: (folder / "poses.txt").write_text("1 0 0"), "pose for each frame"),
    ],
)
def test_a_damaged_room_is_explained(folder, damage, cause):
    damage(folder)
    with pytest.raises(PstError, match=cause):
        pst("eval", folder, "--model", "people")
