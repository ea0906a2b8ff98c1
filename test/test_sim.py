"""The simulator, and training the person detector on it."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import yaml
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from pst_perception.datasets import motion, nyu
from pst_perception.errors import PstError
from pst_perception.sim import scripted, things
from pst_perception.sim.body import Body, place
from pst_perception.sim.camera import NOBODY, Camera, Canvas
from pst_perception.sim.crowds import Crowds
from pst_perception.sim.everyday import Everyday, is_still
from pst_perception.sim.postures import Postures
from pst_perception.sim.room import Room
from pst_perception.sim.sensor import Sensor
from pst_perception.sim.stage import Stages
from pst_perception.stream.model import load_model
from pst_perception.training import people_examples as examples

from helpers import ROOM, acting, model, pst, simulated_scenery

SEEDS = st.integers(0, 1 << 30)
IDEAL = Sensor(noise=0, waves=0, ragged=0, baseline=0, flying=0, holes=1e-12, steepest=1e9, reach=25)
PERSON = place(acting("bend")[0], ROOM.spot, np.pi)


def in_world(shot, camera):
    return shot.xyz @ camera.pose[:3, :3].T + camera.pose[:3, 3]


@given(SEEDS)
def test_a_body_has_its_own_height_whatever_the_skeletons(seed):
    rng = np.random.default_rng(seed)
    body, skeleton = Body.random(rng), scripted.joints(scripted.stand(1, 1, rng))
    spheres = body.spheres(skeleton)[0]
    assert (spheres[:, 2] - spheres[:, 3]).min() == pytest.approx(0, abs=1e-4)
    assert (spheres[:, 2] + spheres[:, 3]).max() == pytest.approx(body.height, abs=0.12)
    assert_allclose(body.spheres(0.7 * skeleton)[0], spheres, atol=0.01)


def test_each_point_lies_on_its_instance():
    people = [PERSON, PERSON + np.array([0.4, 0.3, 0, 0])]
    shot = replace(ROOM, sensor=IDEAL).shoot(people, 0)
    for instance, spheres in enumerate(people, 1):
        points = in_world(shot, ROOM.camera)[shot.instances == instance]
        assert len(points) > 500
        gaps = np.linalg.norm(points[:, None] - spheres[:, :3], axis=2) - spheres[:, 3]
        assert_allclose(gaps.min(1), 0, atol=2e-3)


def test_a_surface_seen_from_another_height_stays_where_it_was():
    box = things.block(np.array([0.6, 1.0, 0.8]), x=3)
    room, camera = Room(ROOM.camera, (box,), ROOM.spot, IDEAL), Camera((0, 0, 2.3), (0, 30, 0))
    shot = room.shoot([], 0)
    redrawn, direct = Canvas(camera), Canvas(camera)
    redrawn.draw_surface(in_world(shot, room.camera), shot.instances)
    direct.draw_boxes(box)
    drawn = np.isfinite(redrawn.depth)
    assert drawn.sum() > 0.8 * np.isfinite(direct.depth).sum()
    assert np.quantile(np.abs(redrawn.depth[drawn] - direct.depth[drawn]), 0.95) < 0.01


@pytest.mark.parametrize(("baseline", "side"), [(0.2, -1), (-0.2, 1)])
def test_a_shadow_lies_on_the_side_away_from_the_projector(baseline, side):
    shot = replace(ROOM, sensor=replace(IDEAL, baseline=baseline)).shoot([PERSON], 0)
    own = np.flatnonzero(shot.instances[105] == 1)
    beside = {-1: own[0] - 2, 1: own[-1] + 2}
    assert np.isnan(shot.xyz[105, beside[side], 2])
    assert shot.xyz[105, beside[-side], 2] > 4


@given(SEEDS)
def test_any_sensor_keeps_a_persons_points_near_them_and_repeats(seed):
    room = replace(ROOM, sensor=Sensor.random(np.random.default_rng(seed)))
    shot = room.shoot([PERSON], seed)
    points = in_world(shot, room.camera)[shot.instances == 1]
    assert len(points) > 300
    assert np.abs(points - [2.8, 0, 0.9]).max() < 1.1
    assert np.array_equal(shot.xyz, room.shoot([PERSON], seed).xyz, equal_nan=True)


def test_a_views_floor_gives_its_cameras_height(tmp_path):
    (view, *_) = nyu.read_views(simulated_scenery(tmp_path)[0])
    assert view.camera_height == pytest.approx(1.4, abs=0.03)
    assert np.nanmax(np.abs(view.points[view.labels == nyu.FLOOR][:, 2])) < 0.06


def test_recorded_motion_gives_the_postures_and_no_gestures(data):
    clips, rng = motion.read_clips(data / "motion"), np.random.default_rng(0)
    postures = Postures(clips)
    for posture, low, high in (("walking", 1.5, 1.9), ("sitting", 1.1, 1.45), ("lying", 0.2, 0.55)):
        tops = [Body().spheres(postures.draw(posture, rng)[None])[0, :, 2].max() for _ in range(30)]
        assert low < np.median(tops) < high
    everyday = Everyday(clips, 15)
    labels = {clip.label for kind in everyday.clips.values() for clip in kind}
    assert labels >= {"walk", "walk_in_place", "sit_down", "carry"}
    assert not labels & {"run_in_place", "bend", "high_arm_wave", "forward_kick", "jogging"}
    assert 0 < np.mean([is_still(everyday.draw(rng)) for _ in range(300)]) < 0.1


def test_the_detector_is_shown_lifted_hands_and_they_weigh_more(tmp_path):
    rooms, clips = simulated_scenery(tmp_path)
    crowds = Crowds(Stages(nyu.read_views(rooms)), Postures(motion.read_clips(clips)), [])
    rng = np.random.default_rng(0)
    plain, signalling = (
        [scene for _ in range(30) if (scene := examples.draw_scene(one, rng)).on_hand.any()]
        for one in (crowds, replace(crowds, signalling=1))
    )
    assert len(signalling) > 2 * len(plain)
    for scene in signalling:
        assert (scene.instances[scene.on_hand] != NOBODY).all()
    weights = [
        examples.example(scene, model("people").info.network, np.random.default_rng(0))[0][examples.WEIGHT]
        for scene in (signalling[0], replace(signalling[0], on_hand=np.zeros_like(signalling[0].on_hand)))
    ]
    assert_allclose(np.unique((weights[0] / weights[1].clip(1)).round(3)), [0, 1, examples.HAND_WEIGHT])


def train_people(tmp_path, name, *options, **changes):
    network = {"widths": [16, 16, 16], "pixel": 0.0078, "max_pixels": 20000}
    recipe = {"extends": "people", "model": {"network": network}, "batch": 4, "validation_scenes": 5}
    recipe |= {"decoys": 1, "bending": 0.3, "lying": 0.3} | changes
    (config := tmp_path / f"{name}.yaml").write_text(yaml.safe_dump(recipe))
    pst("train", config, "--data", *simulated_scenery(tmp_path), "-o", tmp_path / name, *options)
    return load_model(tmp_path / name / "model.safetensors", task="people")


def test_a_detector_learns(tmp_path, where):
    train_people(tmp_path, "run", "--device", where, epochs=4, epoch_steps=15, learning_rate=0.02)
    losses = [epoch["loss"] for epoch in json.loads((tmp_path / "run/training.json").read_text())["epochs"]]
    assert losses[-1] < 0.75 * losses[0]


def test_the_seed_decides_a_detectors_weights(tmp_path):
    first, again, other = (
        train_people(tmp_path, name, "--seed", seed, "--device", "cpu", epochs=2, epoch_steps=2).network.head.weight
        for name, seed in (("a", 1), ("b", 1), ("c", 2))
    )
    assert torch.equal(first, again)
    assert not torch.equal(first, other)


def test_missing_or_damaged_scenery_is_named(tmp_path):
    rooms, clips = simulated_scenery(tmp_path)
    with pytest.raises(PstError, match="one of recorded motion"):
        pst("train", "people", "--data", rooms, "-o", tmp_path / "run")
    (rooms / nyu.FILE_NAME).write_text("junk")
    with pytest.raises(PstError, match=r"nyu_rooms\.npz is damaged"):
        pst("train", "people", "--data", rooms, clips, "-o", tmp_path / "run")
