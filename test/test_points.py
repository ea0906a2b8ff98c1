"""Segmentation and flow: the stream, scoring and training."""

import json

import numpy as np
import pytest
import torch
import yaml
from numpy.testing import assert_allclose, assert_array_equal
from rich.progress import Progress
from rosbags.highlevel import AnyReader
from scipy.spatial.transform import Rotation

from pst_perception import ops
from pst_perception.clouds.cloud import FLOW, NO_LABEL, Cloud
from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.datasets.common import Scan
from pst_perception.errors import PstError
from pst_perception.evaluation.flow import FlowScore
from pst_perception.evaluation.segmentation import SegmentationScore
from pst_perception.io import messages
from pst_perception.io.bags import write_bag
from pst_perception.io.replay import feed
from pst_perception.sim.street import CLASSES
from pst_perception.stream.model import Model, load_model
from pst_perception.stream.results import FlowStep, SegmentationStep
from pst_perception.stream.settings import PointSettings
from pst_perception.stream.specs import PointInfo
from pst_perception.stream.tasks import open_stream
from pst_perception.tasks.training import train
from pst_perception.training.flow import FlowObjective
from pst_perception.training.recipe import load_recipe
from pst_perception.training.run import Run, TrainingData

from helpers import drive, evaluate, model, pst, simulated_scenery


def run(scans, name="lidar-seg", **settings):
    return list(feed(scans, open_stream(model(name), settings)))


def untrained(recipe, where="cpu", **changes):
    torch.manual_seed(0)
    info = PointInfo(**dict(load_recipe(recipe, model=changes).model), classes=CLASSES)
    return Model(recipe, info, info.build().to(where).eval())


def test_every_point_is_labelled_from_the_first_scan_on():
    steps = run(drive())
    assert [step.stamp for step in steps] == [cloud.stamp for cloud, _ in drive()]
    for step in steps:
        valid = np.isfinite(step.cloud.xyz()).all(1)
        assert_array_equal(step.confidence > 0, valid)
        assert_array_equal(step.labels == NO_LABEL, step.confidence < model("lidar-seg").info.min_confidence)
        assert_array_equal(step.xyz, step.cloud.xyz())
        assert np.mean(step.labels[valid] == step.cloud.field("label")[valid]) > 0.6
        assert 1 / 7 <= step.confidence[valid].min() <= step.confidence.max() <= 1.001


@pytest.mark.parametrize("recipe", ["lidar-seg-window", "lidar-seg-asta", "paper-synthia"])
def test_reusing_earlier_scans_equals_the_batch_network(recipe, where, monkeypatch):
    stream = open_stream(
        untrained(recipe, where, points=2048, fields=list("xyz"), place_features=False, shape_features=False, rate=10)
    )
    encoded, encode = [], stream._encode
    monkeypatch.setattr(stream, "_encode", lambda *inputs: encoded.append(inputs) or encode(*inputs))
    last = list(feed(drive(), stream))[-1]
    assert len(encoded) == len(drive())
    samples = torch.stack([inputs[0] for inputs in encoded[-3:]])[None].to(where)
    origins = torch.tensor([[[-1.6, 0, 0], [-0.8, 0, 0], [0, 0, 0]]], device=where)
    expected = stream.model.network(samples, samples[..., :0], origins)[0].softmax(1).max(1)
    places = {tuple(point): i for i, point in enumerate(last.xyz.tolist())}
    sampled = [places[tuple(point)] for point in samples[0, -1].tolist()]
    assert_allclose(last.confidence[sampled], expected.values.detach().cpu(), atol=1e-3)


def test_a_turned_sensor_in_optical_axes_gives_the_same_labels():
    turn = np.eye(4)
    turn[:3, :3] = OPTICAL_TO_BODY
    optical = [
        Scan(Cloud.from_xyz(c.xyz() @ OPTICAL_TO_BODY, c.stamp, "lidar_optical"), pose @ turn) for c, pose in drive()
    ]
    assert np.mean(run(optical)[-1].labels == run(drive())[-1].labels) > 0.98


def test_without_poses_it_works_and_a_window_says_so():
    clouds = [cloud for cloud, _ in drive()]
    assert np.mean(run(clouds)[-1].labels == run(drive())[-1].labels) > 0.95
    stream = open_stream(untrained("lidar-seg-window"))
    assert len(list(feed(clouds, stream))) == len(clouds)
    assert "without poses" in stream.health.report(1)[1]


@pytest.fixture(params=["voxels", "a window"])
def segmenter(request):
    return model("lidar-seg") if request.param == "voxels" else untrained("lidar-seg-window")


def test_no_label_mixes_both_sides_of_a_jump(segmenter):
    jumped, alone = (list(feed(scans, open_stream(segmenter))) for scans in ([*drive(8), *drive()[:2]], drive()[:2]))
    assert_array_equal(jumped[-1].confidence, alone[-1].confidence)


def test_a_stream_that_is_behind_or_unwanted_catches_up_exactly(segmenter):
    clouds = [cloud for cloud, _ in drive()]
    behind, idle, prompt = (open_stream(segmenter) for _ in range(3))
    (newest,) = behind.process([behind.intake.admit(cloud, 0) for cloud in clouds])
    idle.wanted = False
    assert not [step for cloud in clouds[:-1] for step in idle.push(cloud)]
    assert "network" not in idle.health.latencies()
    idle.wanted = True
    expected = list(prompt.run(clouds[-segmenter.info.window :] if segmenter.info.voxels else clouds))[-1]
    for step in (newest, *idle.push(clouds[-1])):
        assert_array_equal(step.confidence, expected.confidence)


def test_sparse_scaled_and_cropped_clouds():
    cloud, stream = drive()[0].cloud, open_stream(model("lidar-seg"))
    assert not stream.push(Cloud.from_xyz(cloud.xyz()[::700], cloud.stamp, "radar"))
    assert "too few points" in stream.health.status
    (step,) = run([Cloud.from_xyz(np.nan_to_num(cloud.xyz()) * 1000, 1, "lidar")], scale=0.001, max_range=20)
    ranges = np.linalg.norm(step.xyz, axis=1)
    assert np.mean((step.confidence == 0) == ((ranges == 0) | (ranges > 20))) > 0.9999


def test_a_model_that_needs_colour_says_so_and_may_run_in_halves():
    stream = open_stream(untrained("paper-asta-synthia", points=1024))
    cloud = drive()[0].cloud
    assert not stream.push(cloud)
    assert "'rgb' is needed" in stream.health.last_refusal
    (step,) = stream.push(
        Cloud.from_fields(cloud.xyz(), 2 * cloud.stamp, "lidar", rgb=np.zeros(cloud.points.size, "f4"))
    )
    assert_array_equal(step.labels < len(CLASSES), np.isfinite(step.xyz).all(1))


def test_flow_is_in_the_sensors_frame_unless_poses_are_given():
    scans = drive(3, 12.0)
    alone, posed = run([cloud for cloud, _ in scans], "lidar-flow"), run(scans, "lidar-flow")
    assert [step.stamp for step in alone] == [cloud.stamp for cloud, _ in scans[1:]]
    assert_allclose(np.nanmedian(alone[-1].flow, axis=0), [-1.2, 0, 0], atol=0.05)
    assert_allclose(np.nanmedian(posed[-1].flow, axis=0), 0, atol=0.001)
    assert_array_equal(np.isnan(alone[-1].flow), np.isnan(alone[-1].xyz))


def test_iou_by_hand():
    cloud = Cloud.from_fields(np.ones((6, 3)), 0, "", label=np.uint16([0, 0, 0, 1, NO_LABEL, 1]))
    score = SegmentationScore(["c", "a", "b"], ["a", "b"])
    score.add(SegmentationStep(cloud, cloud.xyz(), np.uint16([1, 1, 2, 2, 2, NO_LABEL]), np.ones(6)))
    assert [one["iou"] for one in score.figures()["classes"].values()] == [None, 2 / 3, 1 / 3]
    assert score.figures()["miou"] == 0.5
    with pytest.raises(PstError, match="no class 'd'"):
        SegmentationScore(["a"], ["d"])


@pytest.mark.parametrize("posed", [False, True])
def test_flow_errors_by_hand(posed):
    xyz, motion = np.random.default_rng(0).uniform(-9, 9, (200, 3)).astype(np.float32), np.eye(4)
    motion[:3, :3], motion[:3, 3] = Rotation.from_euler("z", 0.01 * posed).as_matrix(), (0.2, 0, 0)
    previous = xyz @ motion[:3, :3].T + motion[:3, 3]
    cloud = Cloud.from_fields(
        xyz, 0, "", **dict(zip(FLOW, (xyz - previous).T, strict=True)), moving=np.arange(200) < 50
    )
    guess = np.zeros_like(xyz) if posed else xyz - previous
    guess[:50, 1] += 0.4
    score = FlowScore()
    score.add(FlowStep(cloud, xyz, flow=guess, previous=previous, to_previous=motion if posed else None))
    figures = score.figures()["flow"]
    expected = {"points": 200, "end_point_error": 0.1, "strict_accuracy": 0.75, "relaxed_accuracy": 0.75}
    assert {key: figures["all"]["model"][key] for key in expected} == pytest.approx(expected, abs=1e-5)
    assert figures["moving"]["model"]["end_point_error"] == pytest.approx(0.4, abs=1e-5)
    assert figures["all"]["zero flow"]["end_point_error"] == pytest.approx(0 if posed else 0.2, abs=1e-5)
    assert figures["all"]["rigid ICP"]["end_point_error"] < 0.01


def test_the_shipped_segmentation_model_on_sequence_08(kitti, tmp_path):
    direct = evaluate(tmp_path, kitti, "--model", "lidar-seg", "--report", tmp_path / "report")
    assert np.mean([one["iou"] for one in direct["classes"].values()][:6]) >= 0.61
    assert (tmp_path / "report/index.html").read_text().count("data:image/png") == 2
    pst("convert", kitti, "-o", tmp_path / "bag")
    assert evaluate(tmp_path, tmp_path / "bag", "--model", "lidar-seg")["confusion"] == direct["confusion"]


def test_the_shipped_flow_model_on_sequence_08(kitti, tmp_path):
    figures = evaluate(tmp_path, kitti, "--model", "lidar-flow")
    errors = {method: one["end_point_error"] for method, one in figures["flow"]["all"].items()}
    assert not figures["poses"]
    assert errors["model"] <= min(errors["zero flow"] / 2, errors["nearest neighbour"], errors["rigid ICP"])


@pytest.mark.parametrize("name", ["ouster_ros1_profile.mcap", "luminar.bag"])
def test_other_sensors_bags(data, tmp_path, name):
    pst("run", data / "bags" / name, "--model", "lidar-seg", "-o", tmp_path / "out", "-p", "drop_classes:=road,ground")
    with AnyReader([tmp_path / "out"]) as reader:
        clouds = {one.topic: Cloud.from_bytes(raw) for one, _, raw in reader.messages() if "points" in one.topic}
    labelled, labels = clouds["/pst/labeled_points"], clouds["/pst/labeled_points"].field("label")
    assert labelled.names == ("x", "y", "z", "label", "confidence", "rgb")
    valid = labelled.xyz().any(1) & (np.linalg.norm(labelled.xyz(), axis=1) <= 300)
    assert_array_equal(labelled.field("confidence") > 0, valid)
    assert_array_equal(clouds["/pst/filtered_points"].xyz(), labelled.xyz()[(labels > 1) & valid])


@pytest.fixture
def labelled_bag(tmp_path):
    with write_bag(tmp_path / "bag") as write:
        for cloud, pose in drive(6):
            write("/tf", cloud.stamp, messages.transform("odom", cloud.frame_id, cloud.stamp, pose))
            write("/points", cloud.stamp, cloud.to_message())
    return tmp_path / "bag"


@pytest.mark.parametrize("recipe", ["segmentation-finetune", "lidar-seg-window", "lidar-seg-asta", "lidar-flow-window"])
def test_training_from_a_bag(labelled_bag, tmp_path, where, recipe):
    changes = {
        "extends": recipe,
        "model": {"points": 2048},
        "epochs": 3,
        "epoch_steps": 8,
        "batch": 2,
        "warm_up_epochs": 0,
    }
    changes |= {"validation_drives": None, "refit_epochs": 0, "classes": [f"my {name}" for name in CLASSES]}
    (config := tmp_path / "mine.yaml").write_text(yaml.safe_dump(changes))
    pst("train", config, "--data", labelled_bag, "-o", tmp_path / "run", "--device", where)
    record, trained = (
        json.loads((tmp_path / "run/training.json").read_text()),
        load_model(tmp_path / "run/model.safetensors"),
    )
    assert len(record["validation"]) == 2
    if trained.info.task == "segmentation":
        assert record["epochs"][-1]["loss"] < record["epochs"][0]["loss"]
        assert trained.info.classes[0] == "my road"
    assert evaluate(tmp_path, labelled_bag, "--model", tmp_path / "run/model.safetensors")["frames"]["used"] == 6


def test_flow_training_beats_zero_flow_on_held_out_scans(labelled_bag, tmp_path):
    changes = {"model": {"points": 2048}, "epochs": 2, "epoch_steps": 30, "batch": 2, "refit_epochs": 0}
    changes |= {"validation_drives": None, "augmentation": {"mirror": False, "spin": 0, "simulated_motion": 0}}
    errors = train("lidar-flow-window", [labelled_bag], tmp_path / "run", changes=changes).record["validation"]
    assert errors["end_point_error"] < 0.6 * errors["zero_flow_error"]


@pytest.mark.parametrize("recipe", ["lidar-seg", "lidar-flow"])
def test_training_from_a_bag_with_people_cast_in(labelled_bag, tmp_path, where, recipe):
    changes = {"model": {"points": 1024}, "epochs": 2, "epoch_steps": 40, "batch": 2, "refit_epochs": 1}
    changes |= {"validation_drives": None, "classes": CLASSES}
    data = labelled_bag, simulated_scenery(tmp_path)[1]
    trained, record = train(recipe, data, tmp_path / "run", changes=changes, device=where)
    assert record["refit_epochs"][-1]["loss"] < 0.8 * record["epochs"][0]["loss"]
    assert load_model(tmp_path / "run/validated.safetensors").info == trained.info
    assert len(list(feed(drive(), open_stream(load_model(tmp_path / "run/model.safetensors"))))) >= 3


def test_voxels_refuse_other_inputs():
    with pytest.raises(PstError, match="extend lidar-seg-window"):
        load_recipe("lidar-seg", model={"fields": ["x", "y", "z", "intensity"]})


def test_a_bag_that_cannot_teach_is_explained(labelled_bag, tmp_path):
    arguments = "train", "segmentation-finetune", "--data", labelled_bag, "-o", tmp_path / "run"
    with pytest.raises(PstError, match="as `classes`"):
        pst(*arguments)
    with pytest.raises(PstError, match="has the label 5, but there are 2 classes"):
        pst(*arguments, "--set", "classes=[a, b]")


def test_flow_windows_agree_with_their_targets(labelled_bag, tmp_path):
    """Moved back by its flow, what stands above the ground lies on the previous frame, under every augmentation."""
    recipe = load_recipe("lidar-flow-window", batch=16, augmentation={"fewer_beams": 0})
    run = Run(tmp_path, tmp_path, torch.device("cpu"), 0, Progress(disable=True))
    torch.manual_seed(0)
    data = TrainingData([labelled_bag], [], None, PointSettings())
    (clouds, _, _), flow = FlowObjective(recipe, *FlowObjective.read_scans(recipe, data, run), []).draw()
    assert flow.norm(dim=2).median(1).values.max() > 1
    gaps = [
        ops.nearest_three(clouds[:, 0], clouds[:, 1] - flow * share)[1][..., 0].sqrt().clamp(max=1)
        for share in (1, 0, -1)
    ]
    high = clouds[:, 1, :, 2] > -0.8
    assert gaps[0][high].mean() < 0.95 * min(gap[high].mean() for gap in gaps[1:])
