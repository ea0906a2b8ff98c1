"""The shipped `everyday` model, on real recordings and simulated signals, and its training."""

from collections import Counter
from functools import cache

import numpy as np
import pytest
import torch

from pst_perception.clouds.sampling import sample_points
from pst_perception.datasets import nyu
from pst_perception.datasets.common import Video
from pst_perception.datasets.rooms import find_rooms
from pst_perception.errors import PstError
from pst_perception.io import replay
from pst_perception.people import skeleton
from pst_perception.sim.body import Body, place
from pst_perception.sim.stage import Stages
from pst_perception.stream.action import open_detector
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks.training import train
from pst_perception.training.motion_scores import score_events
from pst_perception.training.motion_windows import MotionSampler
from pst_perception.training.recipe import Augmentation, load_recipe
from pst_perception.training.room_takes import Studio, lifted_hand
from pst_perception.training.store import FrameStore

from helpers import (
    ROOM,
    UPRIGHT,
    events,
    in_room,
    model,
    predictions,
    signalling,
    simulated_scenery,
    stamped,
    utd_takes,
)

UTD_CLASSES = {3: "wave", 4: "clap", 21: "pick_up", 24: "stand_up", 25: "sit_down"}
UTD_SPORTS_AND_DRAWING = 5, 7, 8, 9, 10, 11, 12, 13, 14, 15, 17


def run(clouds):
    return list(open_stream(model("everyday")).run(clouds))


@cache
def utd(data, action):
    return [run(stamped(frames)) for frames in utd_takes(data, action)]


@cache
def room(data, name):
    (one,) = find_rooms(data / "rooms" / name)
    return list(replay.feed(one.scans(), open_stream(model("everyday"))))


def with_joints(steps):
    return [person for step in steps for person in step.people if person.joints is not None]


def test_real_takes_give_their_event_and_sports_and_drawing_give_none(data):
    assert (
        np.mean([events(take) == [name] for action, name in UTD_CLASSES.items() for take in utd(data, action)]) >= 0.9
    )
    assert np.mean([not events(take) for action in UTD_SPORTS_AND_DRAWING for take in utd(data, action)]) >= 0.8


def test_who_acts_as_soon_as_they_are_seen_and_then_stays_gives_their_event(data):
    takes = [(name, frames) for action, name in UTD_CLASSES.items() for frames in utd_takes(data, action)]
    right = [events(run(stamped(frames + frames[-1:] * 12))) == [name] for name, frames in takes]
    assert np.mean(right) >= 0.9


@pytest.mark.slow
def test_real_takes_give_their_event_in_simulated_rooms(data, tmp_path):
    def filmed():
        stages = Stages(nyu.read_views(data / "nyu_rooms"))
        studio = Studio(stages, open_detector("people", torch.device("cpu")), model("everyday").info)
        rng = np.random.default_rng(0)
        for action, name in UTD_CLASSES.items():
            for frames in utd_takes(data, action):
                video = Video(data, name, 0, lambda _, frames=frames: frames)
                for facts, points in filter(None, [studio.video(video, rng) for _ in range(3)]):
                    yield facts | {"steady": False}, points

    store = FrameStore(tmp_path, "takes", filmed, torch.device("cpu"))
    assert len(store.items) >= 55
    assert score_events(model("everyday"), store, store.items)["mean_event_f1"] >= 0.85


@pytest.mark.parametrize(("name", "least_walkers"), [("classroom_crowd", 300), ("corridor", 80)])
def test_real_walkers_walk_and_face_where_they_go(data, name, least_walkers):
    steps = room(data, name)
    labels = Counter(one.label for one in predictions(steps) if np.linalg.norm(one.person.velocity) > 0.4)
    assert labels["walk"] > 0.7 * labels.total()
    assert set(events(steps)) <= {"walk", "pick_up"}
    walkers = [one for one in with_joints(steps) if np.linalg.norm(one.velocity) > 0.4 and one.facing.any()]
    cosines = [one.facing @ one.velocity / np.linalg.norm(one.velocity) for one in walkers]
    assert len(cosines) > least_walkers
    assert np.median(cosines) > np.cos(np.radians(20))


def test_real_postures(data):
    assert np.mean([one.posture == "standing" for one in with_joints(room(data, "classroom_crowd"))]) >= 0.95
    pair = with_joints(room(data, "realsense_pair"))
    assert len(pair) > 70
    assert np.mean([one.posture == ("sitting" if one.center[0] < 0.15 else "standing") for one in pair]) >= 0.95


@pytest.mark.parametrize("name", ["wave", "raise_hand", "beckon", "stop", "point", "clap"])
def test_a_simulated_signal_gives_its_event(name):
    assert events(run(in_room(place(signalling(name), ROOM.spot, np.pi)))) == [name]


def test_hands_that_rest_before_the_body_are_no_clap():
    assert not events(run(in_room(place(signalling("hold"), ROOM.spot, np.pi))))


def test_the_ray_of_a_point_lies_along_the_arm():
    spheres = place(signalling("point"), ROOM.spot, np.pi)
    (event,) = (one for step in run(in_room(spheres)) for one in step.events)
    truth = skeleton.pointing(Body().joints(spheres)[18:-24])
    assert (ROOM.camera.pose[:3, :3] @ event.ray.direction) @ truth.direction > np.cos(np.radians(25))


@pytest.mark.slow
def test_training_on_motion_learns(tmp_path):
    changes = {"classes": ["walk", "wave", "fall"], "takes_a_class": 3, "made_up_takes": 1, "room_takes": 0}
    changes |= {
        "validation_room_takes": 0,
        "epochs": 2,
        "refit_epochs": 1,
        "invented_gestures": 2,
        "epoch_steps": 10,
        "batch": 4,
        "model": {"points": 128},
    }
    trained, record = train("everyday", simulated_scenery(tmp_path), tmp_path / "run", changes=changes)
    assert record["epochs"][1]["loss"] < record["epochs"][0]["loss"]
    assert trained.info.steady == ("walk",)
    assert "beckon" in trained.info.others


@pytest.mark.slow
def test_training_on_motion_goes_on_from_a_model(tmp_path):
    changes = {"classes": ["walk", "wave", "fall"], "takes_a_class": 1, "made_up_takes": 1, "invented_gestures": 0}
    changes |= {"room_takes": 0, "validation_room_takes": 0, "epochs": 1, "refit_epochs": 0, "epoch_steps": 1}
    changes |= {"batch": 4, "learning_rate": 1e-6, "start_from": "everyday"}
    trained, _ = train("everyday", simulated_scenery(tmp_path), tmp_path / "run", changes=changes)
    start = model("everyday")
    for name in ("wave", "fall", "beckon"):
        ours, theirs = (one.network.head.weight[one.info.outputs.index(name)] for one in (trained, start))
        assert torch.allclose(ours, theirs, atol=1e-4)


@pytest.mark.parametrize("name", ["wave", "raise_hand", "beckon", "stop", "point"])
def test_what_must_be_in_view_of_a_signal_is_its_lifted_hand(name):
    spheres = signalling(name)
    wrist = Body().joints(spheres)[:, skeleton.WRISTS[0]]
    hand = lifted_hand(spheres)[:, :3]
    assert np.linalg.norm(hand[:, None] - wrist, axis=2).min(1).max() < 0.25
    assert hand[:, 2].min() > wrist[0, 2] + 0.15


def test_takes_in_rooms_without_a_refit_are_refused():
    with pytest.raises(PstError, match="set refit_epochs"):
        load_recipe("everyday", refit_epochs=0)


def one_take(folder, label, speed, crouch=0):
    """A store with four seconds of a body that glides along x."""
    times = np.arange(60)[:, None, None] / 15
    frames = np.tile(UPRIGHT, (60, 44, 1)) * (1 - crouch * np.sin(3 * times) ** 2 * [0, 0, 1])
    frames[:, -1, 0] += 0.3 * np.sin(9 * times[:, 0, 0])  # A foot swings, so that no window is still.
    facts = {"label": label, "steady": True, "motion": (0, 59), "kind": "alone", "held_out": False}
    take = facts, frames + speed * times * [1, 0, 0]
    return FrameStore(folder, "take", lambda: [take], torch.device("cpu"))


def test_a_hurried_walker_goes_back_at_the_end_of_the_take(tmp_path):
    info = model("everyday").info
    torch.manual_seed(0)
    windows = MotionSampler(one_take(tmp_path, "walk", 1.0), info, info.outputs).draw(64, Augmentation())[0]
    steps = windows[:, ::2, :, 0].mean(2).diff()
    turns = steps.amin(1) < -0.3
    assert turns.any()
    assert (steps[turns].abs().sum(1) > 3).all()


@pytest.mark.parametrize(("speed", "crouch", "walks"), [(1.0, 0, True), (0, 0, False), (1.0, 0.6, False)])
def test_unnamed_motion_is_taught_as_walking_if_it_travels_upright(tmp_path, speed, crouch, walks):
    store = one_take(tmp_path, "unknown", speed, crouch)
    info = model("everyday").info
    torch.manual_seed(0)
    targets = MotionSampler(store, info, info.outputs).draw(8, Augmentation())[1]
    assert {info.outputs[label] for label in targets.argmax(1)} == {"walk" if walks else "unknown"}


@pytest.mark.parametrize(("label", "way_m", "f1"), [("bow", 0.7, 2 / 3), ("bow", 0.9, 1), ("unknown", 0.7, 1)])
def test_walking_is_a_false_event_only_in_named_motion_that_keeps_to_one_spot(data, tmp_path, label, way_m, f1):
    people = [person for step in room(data, "classroom_crowd") for person in step.people]
    walker = max(people, key=lambda one: np.linalg.norm(one.velocity)).track
    own = [one.points for one in people if one.track == walker][:30]
    frames = np.array([sample_points(points, 512 + len(skeleton.JOINTS), seed) for seed, points in enumerate(own)])
    path = frames.mean(1, keepdims=True)
    frames += path * (way_m / np.ptp(path[..., :2], axis=0).max() - 1)
    takes = [({"label": name, "steady": True}, frames) for name in ("walk", label)]
    store = FrameStore(tmp_path, "takes", lambda: takes, torch.device("cpu"))
    assert score_events(model("everyday"), store, store.items)["walk_f1"] == pytest.approx(f1)


@pytest.mark.parametrize(
    ("sitting_frames", "standing_frames", "lowest", "expected"),
    [(9, 8, 0.9, "sitting"), (9, 8, 0, "standing"), (1, 2, 0, "standing")],
    ids=["hidden for a moment", "seen", "a wrong first frame"],
)
def test_legs_are_steadied(sitting_frames, standing_frames, lowest, expected):
    sitting = UPRIGHT.copy()
    sitting[skeleton.LEGS] += [0.4, 0, 0.4]
    steady = skeleton.SteadyJoints()
    for _ in range(sitting_frames):
        steady.steadied(sitting, lowest=0)
    steadied = [steady.steadied(UPRIGHT, lowest) for _ in range(standing_frames)]
    assert skeleton.posture(steadied[-1], UPRIGHT) == expected
