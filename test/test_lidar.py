"""The shipped LiDAR models: any mount, slices, interiors, people and moving things."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from pst_perception import datasets
from pst_perception.clouds import wire
from pst_perception.clouds.cloud import NO_LABEL, NO_OBJECT, Cloud
from pst_perception.clouds.ground import level_by_ground
from pst_perception.clouds.voxel_scan import sample_evenly
from pst_perception.clouds.wire import SECOND
from pst_perception.datasets.common import Scan
from pst_perception.errors import PstError
from pst_perception.evaluation.segmentation import SegmentationScore
from pst_perception.io import messages
from pst_perception.io.bags import Bag
from pst_perception.io.outputs import SEGMENTATION_OUTPUTS, Origin
from pst_perception.io.replay import feed, replay
from pst_perception.sim.body import Body, place
from pst_perception.sim.interiors import interior
from pst_perception.sim.lidar import Beams, Lidar, Returns
from pst_perception.sim.scripted import joints, walk
from pst_perception.sim.street import CLASSES, HEIGHT, PERSON, VEHICLE
from pst_perception.sim.things import block
from pst_perception.stream.results import SegmentationStep
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks.training import train

from helpers import cloud_bag, drive, evaluate, model, pst

MOUNTS = {"tilted": (12, 16, 0), "turned": (0, 0, 90), "inverted": (180, 0, 30)}
WALK = np.array([0, 0.13, 0])  # From scan to scan


def run(scans, name="lidar-seg", **settings):
    return list(feed(scans, open_stream(model(name), settings)))


def valid_points(cloud):
    return cloud.xyz()[np.isfinite(cloud.xyz()).all(1)]


def changed(cloud, xyz, rows=slice(None)):
    return Cloud.from_fields(xyz[rows], cloud.stamp, cloud.frame_id, label=cloud.field("label")[rows])


def scored(clouds):
    score = SegmentationScore(CLASSES, CLASSES)
    for step in run(clouds):
        score.add(step)
    return score


def ious(clouds):
    return [one["iou"] for one in scored(clouds).figures()["classes"].values()]


def held_out(path):
    return [scan.cloud for one in datasets.find_drives(path, "test")[1] for scan in one.scans()]


def street_with_a_walker(count=6):
    """Someone crosses the road 9 m ahead of the start. The labels are 1 on them and 0 elsewhere."""
    bodies = Body().spheres(joints(walk(np.zeros(count) + 1.3, 10, np.random.default_rng(0))))
    for number, (cloud, pose) in enumerate(drive(count, 2.0, 1500)):
        beams = Beams.along(Returns(valid_points(cloud), np.zeros(len(valid_points(cloud)), np.uint16)))
        body = place(bodies[number], np.zeros(2), np.pi / 2)
        body[:, :2] -= body[:, :2].mean(0)
        body[:, :3] += [9, -1, 0] + number * WALK - pose[:3, 3]
        beams.cast(body, 1)
        xyz, labels = beams.returns()
        yield Scan(Cloud.from_fields(xyz, cloud.stamp, cloud.frame_id, label=labels), pose)


def slices(scans, count=6):
    """Each scan as `count` clouds, with their share of its period."""
    for cloud, pose in scans:
        xyz = valid_points(cloud)
        sectors = ((np.arctan2(xyz[:, 1], xyz[:, 0]) + np.pi) / (2 * np.pi) * count).astype(int) % count
        for number in range(count):
            stamp = cloud.stamp + number * SECOND // (10 * count)
            yield Scan(Cloud.from_xyz(xyz[sectors == number], stamp, cloud.frame_id), pose)


@given(st.floats(-20, 20), st.floats(-20, 20), st.floats(0, 360), st.booleans())
def test_the_ground_levels_a_scan(roll, pitch, yaw, inverted):
    mount = Rotation.from_euler("xyz", [roll + 180 * inverted, pitch, yaw], degrees=True).as_matrix()
    level = level_by_ground(valid_points(drive()[0].cloud) @ mount, np.eye(3), may_flip=True)
    assert level[2, :3] @ mount[2] > np.cos(np.radians(1))
    assert level[2, 3] == pytest.approx(HEIGHT, abs=0.15)
    assert np.linalg.det(level) == pytest.approx(1, abs=1e-4)


def test_a_ceiling_is_no_ground():
    lidar = Lidar(np.radians(np.linspace(0, 50, 32)).repeat(360), np.tile(np.radians(np.arange(360.0)), 32))
    beams = Beams.empty(lidar, np.float32(0))
    walls = [block(np.array([0.1, 7, 3]), -0.4, x) for x in (-3, 3)]
    walls += [block(np.array([7, 0.1, 3]), -0.4, 0, y) for y in (-3, 3)]
    beams.cast(np.vstack([*walls, block(np.array([7, 7, 0.1]), 2.0)]), 0)
    assert level_by_ground(beams.returns().xyz, np.eye(3), may_flip=True)[2, 2] > 0.99


@given(st.integers(1, 3000), st.integers(1, 600), st.integers(0, 99))
def test_every_prefix_of_a_sample_is_even(size, count, seed):
    rng = np.random.default_rng(seed)
    places = rng.uniform(0, 5, (size, 3)).astype(np.float32)
    places[: size // 3] -= 20
    sample = sample_evenly(torch.from_numpy(places), torch.ones(size), count, rng).numpy()
    assert len(set(sample)) == min(size, count)
    for prefix in (count, count // 4):
        assert np.count_nonzero(sample[:prefix] < size // 3) == pytest.approx(prefix * (size // 3) / size, abs=4)


@pytest.mark.parametrize("name", ["lidar-seg", "lidar-flow"])
@pytest.mark.parametrize("shape", [(0, 0, 0), (9, 0, 0), (9, 9, 0), (0, 9, 9), (99, 99, 99)], ids=str)
def test_a_point_a_line_a_plane_and_noise_break_nothing(name, shape):
    xyz = (np.random.default_rng(0).uniform(-1, 1, (500, 3)) * shape + [2, 0, -1]).astype(np.float32)
    steps = run([Cloud.from_xyz(xyz, number * SECOND // 10, "lidar") for number in (1, 2)], name)
    assert steps or name == "lidar-flow"
    assert all(np.isfinite(step.confidence if name == "lidar-seg" else step.flow).all() for step in steps)


def test_sequence_08_from_any_mount(kitti):
    """Another sample of the voxels alone moves one run's figure by a point or two, so each mount drives both ways."""
    clouds = held_out(kitti)
    backward = [replace(cloud, stamp=other.stamp) for cloud, other in zip(clouds[::-1], clouds, strict=True)]

    def miou(angles):
        mount = Rotation.from_euler("xyz", angles, degrees=True).as_matrix()
        return np.mean([ious([changed(one, one.xyz() @ mount) for one in way])[:6] for way in (clouds, backward)])

    level = miou((0, 0, 0))
    for angles in MOUNTS.values():
        assert miou(angles) > level - 0.03


def test_sequence_08_reaches_its_score_and_the_road_under_its_cars_stays_road(kitti):
    score = scored(held_out(kitti))
    assert np.mean([one["iou"] for one in score.figures()["classes"].values()][:6]) >= 0.62
    assert score.confusion[CLASSES.index("road"), VEHICLE] < 0.06 * score.confusion[VEHICLE].sum()


def test_real_people_with_64_beams_and_with_16(data):
    clouds = held_out(data / "lidar/kitti_object.npz")
    assert len(clouds) == 14
    assert ious(clouds)[PERSON] >= 0.55
    thinned = []
    for cloud in clouds:
        x, y, _ = cloud.xyz().T
        beams = np.cumsum(np.diff(np.arctan2(y, x), prepend=0) < -0.5)
        thinned.append(changed(cloud, cloud.xyz(), beams % 4 == 0))
    assert ious(thinned)[PERSON] >= 0.40


def test_a_point_of_no_object_counts_only_against_the_objects():
    cloud = Cloud.from_fields(np.ones((4, 3)), 0, "", label=np.uint16([0, PERSON, NO_OBJECT, NO_OBJECT]))
    score = SegmentationScore(CLASSES, CLASSES)
    score.add(SegmentationStep(cloud, cloud.xyz(), np.uint16([0, PERSON, PERSON, 0]), np.ones(4)))
    assert [score.figures()["classes"][name]["iou"] for name in ("road", "person")] == [1, 0.5]


def test_training_takes_a_single_archive_of_scans(tmp_path):
    clouds = [cloud for cloud, _ in drive()]
    labels = [cloud.field("label")[np.isfinite(cloud.xyz()).all(1)].astype(np.uint8) for cloud in clouds]
    labels[0][labels[0] != VEHICLE] = 254
    centimetres = np.int16(100 * np.vstack([valid_points(cloud) for cloud in clouds]))
    np.savez(tmp_path / "scans.npz", xyz=centimetres, label=np.hstack(labels), starts=np.cumsum([0, *map(len, labels)]))
    short = {"epochs": 1, "epoch_steps": 1, "refit_epochs": 0}
    trained, record = train("segmentation-finetune", [tmp_path / "scans.npz"], tmp_path / "run", changes=short)
    assert trained.info.classes == CLASSES
    assert np.isfinite(record["epochs"][0]["loss"])


def test_a_damaged_archive_of_scans_is_explained(tmp_path):
    np.savez(tmp_path / "scans.npz", xyz=np.ones((9, 3), np.int16), label=np.zeros(5, np.uint8), starts=[0, 9])
    with pytest.raises(PstError, match=r"scans\.npz is damaged"):
        pst("eval", tmp_path / "scans.npz", "--model", "lidar-seg")


def test_simulated_interiors_have_floors_and_walls_and_no_vehicles():
    clouds = []
    for seed in range(6):
        rng = np.random.default_rng(seed)
        beams = Beams.empty(Lidar.random(rng), np.float32(0))
        for shape, name in interior(rng, 0.8):
            shape[:, 2] -= 0.8
            beams.cast(shape, CLASSES.index(name))
        xyz, labels = beams.returns()
        clouds.append(Cloud.from_fields(xyz, (seed + 1) * SECOND, "lidar", label=labels.astype(np.uint16)))
    steps = run(clouds)
    assert np.mean(np.concatenate([step.labels == step.cloud.field("label") for step in steps])) > 0.9
    assert not any(((step.labels == VEHICLE) & (step.confidence > 0.7)).any() for step in steps)


def test_a_real_interior_has_no_confident_vehicle(data):
    bag = Bag(data / "bags/ouster_ros1_profile.mcap")
    for step in replay(bag, bag.sensor_topic(), open_stream(model("lidar-seg"))):
        assert np.mean(step.labels[step.confidence > 0] == CLASSES.index("structure")) > 0.6
        assert not ((step.labels == VEHICLE) & (step.confidence > 0.7)).any()


def test_a_doubtful_point_has_no_label_and_stays_an_obstacle():
    shipped = model("lidar-seg")
    strict = replace(shipped, info=shipped.info.model_copy(update={"min_confidence": 0.8}))
    (step,) = open_stream(strict, {"drop_classes": "road"}).run([drive()[0].cloud])
    assert_array_equal(step.labels == NO_LABEL, step.confidence < 0.8)
    (message,) = SEGMENTATION_OUTPUTS[1].build(step, Origin("/points", strict))
    kept = np.isfinite(step.xyz).all(1) & (step.labels != 0)
    assert (step.labels[kept] == NO_LABEL).any()
    assert_array_equal(Cloud.from_message(message).xyz(), step.xyz[kept])


def test_slices_at_60_hz_are_all_labelled_as_in_whole_scans():
    scans = drive(3, 0.0)
    parts = list(slices(scans))
    steps = run(parts)
    assert [step.stamp for step in steps] == [cloud.stamp for cloud, _ in parts]
    sweep = Cloud.from_xyz(np.vstack([step.xyz for step in steps[1:7]]), steps[6].stamp, "lidar")
    _, whole = run([parts[0], Scan(sweep, parts[6].pose)])
    assert np.mean(np.concatenate([step.labels for step in steps[1:7]]) == whole.labels) > 0.999
    assert sum(step.people is not None for step in steps) == 4


def test_slices_get_the_flow_of_their_sweep():
    steps = run([cloud for cloud, _ in slices(drive(4, 0.0))], "lidar-flow")
    assert len(steps) >= 12
    assert np.linalg.norm(np.vstack([step.flow for step in steps]), axis=1).mean() < 0.02


def test_a_20_hz_lidar_has_every_scan_labelled():
    clouds = [replace(cloud, stamp=number * SECOND // 20) for number, (cloud, _) in enumerate(drive(), 1)]
    assert len(run(clouds)) == len(clouds)


def test_a_walker_is_tracked_in_the_fixed_frame_and_then_lost():
    later = [Scan(replace(cloud, stamp=cloud.stamp + 9 * SECOND), pose) for cloud, pose in drive()[:1]]
    *steps, last = (step.people for step in run([*street_with_a_walker(), *later]))
    (walker,) = steps[-1].people
    assert [[one.track for one in step.people] for step in steps[2:]] == [[walker.track]] * 4
    assert_allclose((steps[-1].to_fixed @ [*walker.center, 1])[:3], [9, -1, 0.9] + 5 * WALK, atol=0.3)
    assert_allclose(walker.velocity, 10 * WALK, atol=0.4)
    assert last.lost == [walker.track]


def test_a_bag_of_results_has_the_people_and_what_moves(tmp_path):
    bag = cloud_bag(tmp_path / "bag", [cloud for cloud, _ in street_with_a_walker()])
    last = {}
    for name in ("lidar-seg", "lidar-flow"):
        pst("run", bag, "--model", name, "-o", tmp_path / name)
        with AnyReader([tmp_path / name]) as reader:
            last |= {one.topic: reader.deserialize(raw, one.msgtype) for one, _, raw in reader.messages()}
    (person,), (detection,) = last["/pst/people"].people, last["/pst/detections"].detections
    assert (detection.id, detection.results[0].hypothesis.class_id) == (str(person.track), "person")
    assert 50 < Cloud.from_message(last["/pst/flow"]).field("moving").sum() < 1000


@pytest.mark.parametrize("posed", [True, False])
def test_only_the_walker_moves(posed):
    scans = list(street_with_a_walker())
    step = run(scans if posed else [cloud for cloud, _ in scans], "lidar-flow")[-1]
    on_walker = step.cloud.field("label") == 1
    still = [0, 0, 0] if posed else [-0.2, 0, 0]
    assert step.moving[on_walker].mean() > 0.7
    assert step.moving[~on_walker].mean() < 0.01
    assert_allclose(np.median(step.flow[on_walker], axis=0), WALK + still, atol=0.06)
    assert np.linalg.norm(step.flow[~on_walker] - still, axis=1).mean() < (0.005 if posed else 0.05)


def test_a_mount_without_odometry_does_not_set_the_street_moving():
    stream = open_stream(model("lidar-flow"))
    mount = np.eye(4)
    mount[:3, :3] = Rotation.from_euler("z", 90, degrees=True).as_matrix()
    stream.poses.add_message(wire.encode(messages.transform("base_link", "lidar", 0, mount)), wire.TF, True)
    step = list(stream.run(cloud for cloud, _ in drive(3)))[-1]
    assert step.moving.mean() < run(drive(3), "lidar-flow")[-1].moving.mean() + 0.005
    assert_allclose(np.nanmedian(step.flow, axis=0), [-0.8, 0, 0], atol=0.05)


def test_scans_that_do_not_match_get_no_flow():
    stream = open_stream(model("lidar-flow"))
    cloud = drive()[0].cloud
    noise = np.random.default_rng(0).uniform(-40, 40, (5000, 3))
    assert not stream.push(cloud) + stream.push(Cloud.from_xyz(noise, cloud.stamp + SECOND // 10, "lidar"))
    assert "doesn't match" in stream.health.status


@pytest.mark.parametrize("name", ["sequence 08", "argoverse_pair"])
def test_real_flow_with_poses(data, kitti, tmp_path, name):
    path = kitti if name == "sequence 08" else data / "lidar/argoverse_pair.npz"
    figures = evaluate(tmp_path, path, "--model", "lidar-flow", "--poses")["flow"]
    assert figures["still"]["model"]["end_point_error"] < 0.005
    assert figures["moving"]["model"]["end_point_error"] <= figures["moving"]["zero flow"]["end_point_error"] / 2
