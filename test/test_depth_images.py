"""Depth images with their CameraInfo, in every form that drivers send."""

import json
import struct
import tracemalloc
from contextlib import suppress
from dataclasses import replace
from itertools import groupby

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from numpy.testing import assert_allclose, assert_array_equal
from rosbags import rosbag1
from rosbags.typesys import Stores, get_typestore

from pst_perception.clouds import wire
from pst_perception.clouds.camera import Intrinsics
from pst_perception.clouds.cloud import MAX_POINTS
from pst_perception.clouds.source import Source
from pst_perception.clouds.topics import sensor_topics
from pst_perception.datasets.rooms import find_rooms
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag, write_bag
from pst_perception.io.replay import feed, replay
from pst_perception.stream.tasks import open_stream

from helpers import (
    OPTICAL,
    ROOM,
    START,
    camera_info,
    depth_frames,
    depth_image,
    evaluate,
    events,
    model,
    new_stream,
    png_bytes,
    predictions,
    pst,
    stamped,
)

CPU = torch.device("cpu")
TOPIC, INFO = "/camera/depth/image_raw", "/camera/depth/camera_info"
PERIOD = wire.SECOND // 15
A, B = 10100.0, -1009.0  # The inverse depth's, for image_transport's default range


def rvl(pixels):
    numbers, previous = [], 0
    runs = [(zero, list(run)) for zero, run in groupby(pixels.ravel().tolist(), lambda value: value == 0)]
    runs = [(True, [])] * (not runs[0][0]) + runs + [(False, [])] * runs[-1][0]
    for zero, run in runs:
        numbers.append(len(run))
        for value in () if zero else run:
            numbers.append(2 * (value - previous) if value >= previous else 2 * (previous - value) - 1)
            previous = value
    digits = [f"{number:o}"[::-1] for number in numbers]
    nibbles = "".join(f"{int(d) + 8 * (i < len(code) - 1):x}" for code in digits for i, d in enumerate(code))
    words = np.frombuffer(bytes.fromhex(nibbles + "0" * (-len(nibbles) % 8)), ">u4").astype("<u4")
    return struct.pack("<II", *pixels.shape[::-1]) + words.tobytes()


def compressed(payload, form):
    data = np.frombuffer(struct.pack("<iff", 0, A, B) + payload, np.uint8)
    return wire.new(wire.COMPRESSED_IMAGE, header=wire.header(START, OPTICAL), format=form, data=data)


def points(message, info=None, topic=TOPIC, limit=MAX_POINTS):
    source = Source(topic, message.__msgtype__)
    source.add_camera_info(wire.encode(info or camera_info()))
    return source.xyz(source.decode(wire.encode(message)), limit, CPU).numpy()


def metres(mm, none):
    return np.where(mm > 0, mm / 1000, none).astype(np.float32)


def inverse(mm):
    return np.where(mm > 0, A / (mm.clip(1) / 1000) + B, 0).round().astype(np.uint16)


FORMS = {
    "16UC1": depth_image,
    "mono16": lambda mm: depth_image(mm, encoding="mono16"),
    "padded": lambda mm: depth_image(mm, padding=5),
    "no step": lambda mm: replace(depth_image(mm), step=0),
    "big-endian": lambda mm: depth_image(mm.astype(">u2")),
    "NaN": lambda mm: depth_image(metres(mm, np.nan), encoding="32FC1"),
    "infinity, big-endian": lambda mm: depth_image(metres(mm, np.inf).astype(">f4"), encoding="32FC1", padding=3),
    "png": lambda mm: compressed(png_bytes(mm), "16UC1; compressedDepth png"),
    "no codec": lambda mm: compressed(png_bytes(mm), "16UC1; compressedDepth"),
    "rvl": lambda mm: compressed(rvl(mm), "16UC1; compressedDepth rvl"),
    "inverse png": lambda mm: compressed(png_bytes(inverse(mm)), "32FC1; compressedDepth png"),
    "inverse rvl": lambda mm: compressed(rvl(inverse(mm)), "32FC1; compressedDepth rvl"),
}


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_drivers_cloud(form):
    mm = depth_frames()[0]
    fx, fy, cx, cy = ROOM.camera.intrinsics
    rows, columns = np.indices(mm.shape)
    expected = np.stack([(columns - cx) / fx, (rows - cy) / fy, np.ones(mm.shape)], -1) * metres(mm, np.nan)[..., None]
    assert (mm == 0).any()
    assert_allclose(points(FORMS[form](mm)), expected.reshape(-1, 3), atol=0.002 if "inverse" in form else 1e-5)


def test_rvl_by_hand():
    """One zero; two others, 3 and then 12, which is 9 more: the codes 1, 2, 6, and 18 as the nibbles a and 2."""
    message = compressed(struct.pack("<III", 3, 1, 0x126A2000), "16UC1; compressedDepth rvl")
    assert Source(kind=wire.COMPRESSED_IMAGE).decode(wire.encode(message)).pixels().tolist() == [[0, 3, 12]]


@given(arrays(np.uint16, (5, 7), elements=st.sampled_from([0, 0, 1, 900, 901, 65535])))
def test_rvl_round_trip(pixels):
    message = compressed(rvl(pixels), "16UC1; compressedDepth rvl")
    assert_array_equal(Source(kind=wire.COMPRESSED_IMAGE).decode(wire.encode(message)).pixels(), pixels)


@given(
    st.sampled_from(["16UC1", "png", "rvl", "inverse png"]), st.integers(0, 10**6), st.binary(min_size=1, max_size=4)
)
def test_a_damaged_image_is_read_or_refused(form, place, junk):
    message = FORMS[form](np.arange(48, dtype=np.uint16).reshape(6, 8) * 99)
    raw, source = bytearray(wire.encode(message)), Source(TOPIC, message.__msgtype__)
    raw[place % len(raw) : place % len(raw) + len(junk)] = junk
    source.add_camera_info(wire.encode(camera_info(height=6, width=8)))
    with suppress(PstError):
        assert source.xyz(source.decode(bytes(raw)), MAX_POINTS, CPU).shape == (48, 3)


def calibration(**changes):
    return replace(Intrinsics(300, 340, 140, 131).to_message(START, OPTICAL, 240, 320), **changes)


def test_binning_and_a_region_of_interest():
    mm = depth_frames()[0]
    whole = points(depth_image(mm), calibration()).reshape(240, 320, 3)
    region = wire.new("sensor_msgs/RegionOfInterest", x_offset=40, y_offset=30, width=200, height=150)
    part = np.s_[30:180:3, 40:240:2]
    cut = points(depth_image(mm[part].copy()), calibration(roi=region, binning_x=2, binning_y=3))
    assert_allclose(cut, whole[part].reshape(-1, 3), atol=1e-5)


@pytest.mark.parametrize(
    ("name", "d"),
    [
        ("plumb_bob", [-0.28, 0.09, 0.002, -0.001, 0.0]),
        ("rational_polynomial", [4.9, 3.1, 1e-4, -5e-5, 0.16, 5.2, 4.7, 0.85]),
        ("equidistant", [-0.01, 0.04, -0.04, 0.007]),
    ],
)
def test_a_raw_images_points_project_back_onto_their_pixels(name, d):
    image, info = depth_image(np.full((240, 320), 2000, np.uint16)), calibration(distortion_model=name, d=np.array(d))
    x, y, z = points(image, info).T.astype(float)
    x, y = x / z, y / z
    r = np.hypot(x, y).clip(1e-9)
    if name == "equidistant":
        angle = np.arctan(r)
        x, y = np.array([x, y]) / r * (angle + sum(k * angle ** (3 + 2 * i) for i, k in enumerate(d)))
    else:
        k1, k2, p1, p2, k3, k4, k5, k6 = [*d, 0, 0, 0][:8]
        gain = (1 + k1 * r**2 + k2 * r**4 + k3 * r**6) / (1 + k4 * r**2 + k5 * r**4 + k6 * r**6)
        x, y = x * gain + 2 * p1 * x * y + p2 * (r**2 + 2 * x**2), y * gain + p1 * (r**2 + 2 * y**2) + 2 * p2 * x * y
    assert_allclose([340 * y + 131, 300 * x + 140], np.indices((240, 320)).reshape(2, -1), atol=0.01)
    assert_array_equal(points(image, info, "/depth/image_rect_raw"), points(image, calibration()))


def depth_bag(path, infos=range(0, 99), info=camera_info, image=depth_image, topic=TOPIC, info_topic=INFO, frames=None):
    """`infos` are the numbers of the frames that a CameraInfo follows."""
    with write_bag(path) as write:
        for number, mm in enumerate(frames or depth_frames()[12:44]):
            stamp = START + number * PERIOD
            write(topic, stamp, replace(image(mm), header=wire.header(stamp, OPTICAL)))
            if number in infos:
                write(info_topic, stamp + 1000, info(stamp))
    return Bag(path)


@pytest.mark.parametrize(("infos", "refused"), [(range(99), 0), ([0], 0), ([2], 0), ([8], 6)])
def test_frames_wait_briefly_for_the_first_camera_info(tmp_path, infos, refused):
    bag, stream = depth_bag(tmp_path / "bag", infos), new_stream()
    assert events(replay(bag, bag.sensor_topic(), stream)) == ["side_kick"]
    assert stream.health.counts["refused"] == refused


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"infos": []}, f"CameraInfo on {INFO} hasn't come"),
        ({"info_topic": "/elsewhere"}, f"CameraInfo on {INFO} hasn't come"),
        ({"info": lambda _: wire.new(wire.CAMERA_INFO)}, f"on {INFO} has no valid focal length"),
        ({"info": lambda _: camera_info(width=640, height=480)}, f"on {INFO} is for 640 × 480"),
        ({"info": lambda _: camera_info(distortion_model="mine", d=np.ones(2))}, "unknown distortion model 'mine'"),
        ({"image": lambda mm: depth_image(mm.astype(np.uint8), encoding="mono8")}, "'mono8'.* Choose a depth topic"),
        ({"image": lambda mm: replace(depth_image(mm), height=241)}, "too short"),
        ({"image": lambda mm: compressed(png_bytes(mm), "16UC1; png compressed")}, "not by compressedDepth"),
        ({"image": lambda mm: compressed(png_bytes(mm)[:900], "16UC1; compressedDepth")}, "is damaged"),
        ({"image": lambda mm: compressed(rvl(mm)[:900], "16UC1; compressedDepth rvl")}, "is damaged"),
    ],
)
def test_what_cannot_be_back_projected_is_refused_once(tmp_path, caplog, options, cause):
    depth_bag(tmp_path / "bag", frames=depth_frames()[:2], **options)
    with pytest.raises(PstError, match=cause):
        pst("run", tmp_path / "bag")
    assert caplog.text.count("Refused") == 1


def test_a_colour_topic_is_refused_with_the_depth_topics(tmp_path):
    with write_bag(tmp_path / "bag") as write:
        write("/camera/color/image_raw", START, depth_image(np.zeros((4, 4), np.uint32), encoding="rgba8"))
        write(TOPIC, START, depth_image(depth_frames()[0]))
    assert Bag(tmp_path / "bag").sensor_topic() == TOPIC
    for command in ("run", "view"):
        with pytest.raises(PstError, match=f"Choose a depth topic: {TOPIC}"):
            pst(command, tmp_path / "bag", "--topic", "/camera/color/image_raw", "-o", tmp_path / "out")


def test_a_parameter_names_the_camera_info(tmp_path):
    depth_bag(tmp_path / "bag", info_topic="/calibration", topic="/range")
    assert "side_kick" in pst("run", tmp_path / "bag", "-p", "camera_info_topic:=/calibration")


@pytest.mark.parametrize("codec", ["png", "rvl"])
def test_a_huge_image_is_refused_before_it_is_decompressed(codec):
    small = np.ones((2, 2), np.uint16)
    size = struct.pack(">II" if codec == "png" else "<II", 60_000, 60_000)
    payload = png_bytes(small)[:16] + size + png_bytes(small)[24:] if codec == "png" else size + rvl(small)[8:]
    tracemalloc.start()
    with pytest.raises(PstError, match="past the limit of 8,000,000 pixels"):
        points(compressed(payload, f"16UC1; compressedDepth {codec}"))
    assert tracemalloc.get_traced_memory()[1] < 1e7
    tracemalloc.stop()


def test_a_drivers_depth_topic_is_told_from_its_others():
    images = "color/image_raw", "depth/image_rect_raw", "ir/image_raw", "rgb_to_depth/image_raw", "depth_camera/image"
    kinds = {f"/camera/{name}": wire.IMAGE for name in images}
    packed = {f"{name}/{how}": wire.COMPRESSED_IMAGE for name in kinds for how in ("compressed", "compressedDepth")}
    assert sensor_topics(kinds | packed) == ["/camera/depth/image_rect_raw"]
    assert sensor_topics(packed) == ["/camera/depth/image_rect_raw/compressedDepth"]
    assert sensor_topics(kinds | {"/points": wire.CLOUD}) == ["/points"]


def test_a_large_image_is_thinned_as_its_cloud_is():
    mm = depth_frames()[0]
    (cloud,) = stamped([ROOM.camera.intrinsics.back_project(mm.astype(np.float32) / 1000)])
    assert_array_equal(points(depth_image(mm), limit=20_000), cloud.xyz(20_000))


def test_a_ros_1_bag_of_depth_images(tmp_path):
    ros1 = get_typestore(Stores.ROS1_NOETIC)
    with rosbag1.Writer(tmp_path / "old.bag") as writer:
        image = writer.add_connection(TOPIC[1:], wire.IMAGE, typestore=ros1)
        info = writer.add_connection(INFO[1:], wire.CAMERA_INFO, typestore=ros1)
        writer.write(info, START, wire.TYPES.cdr_to_ros1(wire.encode(camera_info()), wire.CAMERA_INFO))
        for number, mm in enumerate(depth_frames()[12:44]):
            raw = wire.encode(depth_image(mm, START + number * PERIOD))
            writer.write(image, START + number * PERIOD, wire.TYPES.cdr_to_ros1(raw, wire.IMAGE))
    assert "side_kick" in pst("run", tmp_path / "old.bag")


def test_labelled_points_keep_the_images_shape(tmp_path):
    bag = depth_bag(tmp_path / "bag", frames=depth_frames()[:1])
    (step,) = replay(bag, TOPIC, open_stream(model("lidar-seg")))
    assert step.cloud.points.shape == (240, 320)
    missing = depth_frames()[0].ravel() == 0
    assert_array_equal(step.confidence == 0, missing)
    assert (step.labels[missing] == 65535).all()


def test_eval_train_and_view_take_depth_images(tmp_path):
    take = depth_frames()[10:45]
    bag = depth_bag(tmp_path / "bag", frames=take * 3).path
    rows = [f"{(35 * i + 3) / 15},{(35 * i + 32) / 15},side_kick" for i in range(3)]
    (labels := tmp_path / "labels.csv").write_text("\n".join(["start,end,label", *rows]))
    assert evaluate(tmp_path, bag, "--labels", labels)["videos_right"] == 3
    pst("view", bag, "--end", 1, "-o", tmp_path / "sheet.png")
    short = [f"--set={one}" for one in ("epochs=1", "epoch_steps=2", "refit_epochs=0", "simulated_takes=0")]
    pst("train", "action-finetune", "--data", bag, "--labels", labels, "-o", tmp_path / "run", *short)
    assert json.loads((tmp_path / "run/training.json").read_text())["validation"]["confusion"] == [[1]]


@pytest.mark.parametrize("name", ["realsense_pair", "corridor"])
def test_a_real_rooms_images_give_the_people_and_labels_of_its_clouds(data, tmp_path, name):
    (room,) = find_rooms(data / "rooms" / name)
    pst("convert", room.folder, "--images", "-o", tmp_path / "bag")
    bag = Bag(tmp_path / "bag")
    runs = list(feed(room.scans(), new_stream())), list(replay(bag, bag.sensor_topic(), new_stream()))
    people, again = ([(one.track, *one.center) for step in steps for one in step.people] for steps in runs)
    assert len(people) > 70
    assert people == again
    assert_array_equal(*([one.scores for one in predictions(steps)] for steps in runs))
