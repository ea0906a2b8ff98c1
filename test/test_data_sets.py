"""Data sets that aren't at hand, on files written in their layouts."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from PIL import Image

from pst_perception import datasets
from pst_perception.clouds.cloud import FLOW, NO_LABEL
from pst_perception.datasets import mnist, semantic_kitti
from pst_perception.errors import PstError

from helpers import drive, evaluate, pst

SHORT = ["--set", "epochs=1", "--set", "epoch_steps=1", "--set", "batch=2"]


def flow_of(cloud):
    return np.stack([cloud.field(name) for name in FLOW], 1)


@pytest.fixture
def ntu(tmp_path):
    depth = np.zeros((424, 512), np.uint16)
    depth[112:312, 256:296] = 2800
    for name in ("S001C001P001R001A001", "S002C002P003R001A060", "S018C003P045R002A061", "S019C001P041R001A120"):
        (tmp_path / "ntu" / name).mkdir(parents=True)
        for frame in range(1, 25):
            Image.fromarray(depth).save(tmp_path / "ntu" / name / f"MDepth-{frame:08}.png")
    return tmp_path / "ntu"


@pytest.mark.parametrize(
    ("protocol", "train", "test"),
    [
        ("60-subject", [1], [60]),
        ("60-view", [60], [1]),
        ("120-subject", [1, 61], [60, 120]),
        ("120-setup", [60, 61], [1, 120]),
    ],
)
def test_ntus_four_splits(ntu, protocol, train, test):
    for split, actions in (("train", train), ("test", test)):
        assert datasets.find_videos(ntu, split, protocol)[0] == tuple(f"A{action:03}" for action in actions)


def test_ntu_frames_are_in_metres_at_15_hz_and_damage_is_named(ntu):
    first = datasets.find_videos(ntu, "all")[1][0]
    assert len(first.frames()) == 12
    assert_allclose(first.frames()[0][0], [0, -1, 2.8], atol=1e-6)
    (first.path / "MDepth-00000003.png").write_bytes(b"\x89PNG")
    with pytest.raises(PstError, match=r"A001/MDepth-00000003\.png is damaged"):
        pst("train", "paper-ntu", "--data", ntu, "-o", ntu.parent / "run")


def test_the_papers_ntu_configuration_trains_and_evaluates(ntu, tmp_path):
    smaller = "--set", "model={points: 128}", "--set", "protocol=120-setup"
    pst("train", "paper-ntu", "--data", ntu, "-o", tmp_path / "run", *SHORT, *smaller)
    options = "--split", "train", "--protocol", "120-setup", "-p", "find_people:=false"
    assert evaluate(tmp_path, ntu, "--model", tmp_path / "run/model.safetensors", *options)["windows"] == 2


@pytest.fixture
def synthia(tmp_path):
    (folder := tmp_path / "synthia").mkdir()
    rng = np.random.default_rng(0)
    for number in (418, 419, 420, 500):
        centre = np.array([100.0 + number, 2, 30])
        points, labels = centre + rng.uniform(-8, 8, (900, 3)) * [1, 0.1, 1], np.resize([2.0, 12, 15, 0], 900)
        path = folder / f"SYNTHIA-SEQS-01-DAWN-{number:06}.npz"
        np.savez(path, pc=points, rgb=np.tile([1, 0.5, 0], (900, 1)), semantic=labels, center=centre)
    lines = [
        f"SYNTHIA-SEQS-01-DAWN/point_clouds/{n:06}.ply SYNTHIA-SEQS-01-DAWN/x.ply\r\n" for n in (420, 500, 418, 419)
    ]
    for name in ("train_raw.txt", "test_raw.txt"):
        (folder / name).write_text("".join(lines))
    return folder


def test_synthias_runs_labels_and_colours(synthia):
    classes, (run, single) = datasets.find_drives(synthia, "test")
    (cloud, pose), *rest = run.scans()
    assert (len(rest), len(single.files)) == (2, 1)
    assert [classes[i] for i in cloud.field("label")[:3]] == ["building", "lane_marking", "traffic_light"]
    assert cloud.field("label")[3] == NO_LABEL
    assert_allclose(cloud.colours()[0], [1, 0.5, 0], atol=0.01)
    assert_allclose(rest[0].pose[:3, 3] - pose[:3, 3], [1, 0, 0])
    assert abs(cloud.xyz()[:, 2]).max() <= 0.8


def test_synthias_road_lies_below_the_camera_and_nothing_is_mirrored(synthia):
    centre = np.array([10.0, -2, 30])
    offsets = np.array([[0, 1.5, 0], [1, 0, 0], [0, 0, 1]])  # The first is the road: y points down in the files.
    path = synthia / "SYNTHIA-SEQS-01-DAWN-000500.npz"
    np.savez(path, pc=centre + offsets, rgb=np.zeros((3, 3)), semantic=np.array([3, 2, 2]), center=centre)
    ((cloud, pose),) = datasets.find_drives(synthia, "test")[1][1].scans()
    assert_allclose(cloud.xyz()[0], [0, 0, -1.5])
    assert pose[2, 3] == 2
    assert np.linalg.det(cloud.xyz()) == pytest.approx(np.linalg.det(offsets))


def test_synthia_trains_on_meteornets_trainval_list(synthia):
    for name, numbers in {"train": [418], "val": [419], "trainval": [418, 419], "test": [500]}.items():
        lines = [f"SYNTHIA-SEQS-01-DAWN/point_clouds/{number:06}.ply\n" for number in numbers]
        (synthia / f"{name}_raw.txt").write_text("".join(lines))
    (synthia / "download_list.txt").write_text("SYNTHIA-SEQS-01-DAWN.rar\n")
    for split, expected in {"train": [418, 419], "test": [500], "all": [418, 419, 500]}.items():
        drives = datasets.find_drives(synthia, split)[1]
        assert [int(path.stem[-6:]) for one in drives for path in one.files] == expected


@pytest.mark.parametrize("recipe", ["paper-synthia", "paper-asta-synthia"])
def test_the_papers_synthia_configurations_train_and_evaluate(synthia, tmp_path, recipe):
    pst("train", recipe, "--data", synthia, "-o", tmp_path / "run", *SHORT, "--set", "model={points: 700}")
    figures = evaluate(tmp_path, synthia, "--model", tmp_path / "run/model.safetensors")
    assert [one["points"] for one in figures["classes"].values()] == [900, *[0] * 9, 900, 900]


def test_kitti_scene_flow_plays_backward(tmp_path):
    clouds = {
        f"points{4 - i}": np.nan_to_num(cloud.xyz())[:, [1, 2, 0]] * [-1, -1, 1] for i, (cloud, _) in enumerate(drive())
    }
    mask = np.arange(len(clouds["points1"])) % 2 == 0
    np.savez(tmp_path / "000007.npz", **clouds, flow=np.where(mask[:, None], [0, 0, 0.8], np.nan), mask=mask)
    with pytest.raises(PstError, match="no list of its test files"):
        datasets.find_drives(tmp_path, "test")
    (tmp_path / "test.txt").write_text("000007\n")
    *earlier, (newest, _) = datasets.find_drives(tmp_path, "test")[1][0].scans()
    assert_allclose(flow_of(newest)[:2], [[0, 0, -0.8], [np.nan] * 3])
    assert np.isnan(flow_of(earlier[-1].cloud)).all()
    figures = evaluate(tmp_path.parent, tmp_path, "--model", "lidar-flow")["flow"]["all"]
    assert figures["zero flow"]["end_point_error"] == pytest.approx(0.8)


def test_semantic_kittis_poses_classes_and_flow(kitti):
    classes, (sequence,) = datasets.find_drives(kitti, "test", list(semantic_kitti.NINETEEN), flow=True)
    (first, start), (second, pose), *_ = sequence.scans()
    assert len(classes) == 19
    raw = np.fromfile(kitti / "sequences/08/labels/000000.label", "<u2")[::2]
    for number, name in ((48, "sidewalk"), (71, "trunk"), (252, "car")):
        assert set(first.field("label")[raw == number]) == {classes.index(name)}
    assert_allclose(pose[:3, 3] - start[:3, 3], [0.75, 0, 0], atol=0.05)
    assert np.isnan(flow_of(first)).all()
    still, moving = (flow_of(second)[second.field("moving") == value] for value in (0, 1))
    assert_allclose(np.median(still, axis=0), [-0.75, 0, 0], atol=0.05)
    assert np.nanmedian(np.linalg.norm(moving - [-0.75, 0, 0], axis=1)) > 0.1


def test_moving_mnist_has_144_motions_that_differ_and_stay_in_the_area(data):
    digit = np.load(data / "mnist/mnist.npz")["x_test"][0].reshape(28, 28)
    clips = np.stack([mnist.move(digit, motion, 0) for motion in range(144)])
    assert clips.shape == (144, 16, 128, 2)
    assert len(np.unique(clips.round(3), axis=0)) == 144
    assert 0 <= clips.min() < clips.max() <= 64
    clip = clips[mnist.CLASSES.index("from 1,1 by -2,2 squeezing x")]
    assert_allclose(np.diff(clip[:, 0, 1]), 2)
    assert_allclose(np.ptp(clip[[7, 15], :, 0], axis=1) / np.ptp(clip[0, :, 0]), np.array([0.6, 1]) / 0.95)
    assert clip[:, :, 0].mean(1).argmin() == 3  # It bounces.
