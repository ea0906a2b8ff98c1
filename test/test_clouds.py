"""The PointCloud2 layouts that drivers send."""

from contextlib import suppress

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pst_perception.clouds import wire
from pst_perception.clouds.cloud import DATATYPES, Cloud
from pst_perception.errors import PstError
from pst_perception.io.bags import Bag
from pst_perception.ops.scans import crop

from helpers import cut_out, serialised, stamped

CODES = {name: code for code, name in DATATYPES.items()}


def message(columns, height=1, gaps=None, tail=0, row_padding=0, big_endian=False):
    """A PointCloud2 packed byte by byte from columns (N,) or (N, count). Padding is 0xFF."""
    fields, parts, count = [], [], len(next(iter(columns.values())))
    for (name, values), gap in zip(columns.items(), gaps or [0] * len(columns), strict=True):
        parts.append(np.full((count, gap), 255, np.uint8))
        offset, elements = sum(part.shape[1] for part in parts), values.size // count
        fields.append(
            wire.TYPES.types["sensor_msgs/msg/PointField"](name, offset, CODES[values.dtype.str[1:]], elements)
        )
        ordered = values.astype(values.dtype.newbyteorder(">" if big_endian else "<"), order="C")
        parts.append(ordered.view(np.uint8).reshape(count, -1))
    points = np.hstack([*parts, np.full((count, tail), 255, np.uint8)])
    rows = np.pad(points.reshape(height, -1), ((0, 0), (0, row_padding)), constant_values=255)
    layout = height, count // height, fields, big_endian, points.shape[1], rows.shape[1]
    return wire.TYPES.types[wire.CLOUD](wire.header(5, "f"), *layout, rows.ravel(), True)


def plain(count=6, **extra):
    xyz = np.arange(1, 3 * count + 1, dtype=np.float32).reshape(-1, 3)
    return xyz, dict(zip("xyz", xyz.T, strict=True)) | extra


@given(st.data())
def test_any_layout_reads_like_the_packed_cloud(data):
    height, width = data.draw(st.integers(1, 4)), data.draw(st.integers(1, 7))
    xyz, columns = plain(height * width)
    columns = {axis: values.astype(data.draw(st.sampled_from(["f4", "f8", "i2"]))) for axis, values in columns.items()}
    for name in data.draw(st.sets(st.sampled_from(["ring", "t", "normal", "_"]))):
        columns[name] = np.ones(
            (len(xyz), data.draw(st.integers(1, 3))), data.draw(st.sampled_from(["u1", "u2", "f8"]))
        )
    columns = dict(data.draw(st.permutations(list(columns.items()))))
    padding = st.integers(0, 5)
    gaps = [data.draw(padding) for _ in columns]
    packed = message(columns, height, gaps, data.draw(padding), data.draw(padding), data.draw(st.booleans()))
    packed.fields = data.draw(st.permutations(packed.fields))
    before = packed.data.copy()
    assert_array_equal(Cloud.from_message(packed).xyz(), xyz)
    assert_array_equal(packed.data, before)
    assert_array_equal(Cloud.from_bytes(wire.encode(packed)).xyz(), xyz)


@given(st.lists(st.tuples(st.integers(0, 170), st.integers(0, 255)), max_size=4), st.integers(0, 260))
def test_a_damaged_message_is_read_or_refused(changes, length):
    raw = bytearray(wire.encode(message(plain()[1], height=2)))
    for place, value in changes:
        raw[place % len(raw)] = value
    with suppress(PstError):
        cloud = Cloud.from_bytes(bytes(raw[:length]))
        assert cloud.xyz().shape == (cloud.points.size, 3)


def test_points_are_a_view_of_the_message():
    raw = serialised(stamped(cut_out()[:1])[0])
    assert np.shares_memory(Cloud.from_bytes(raw).points, np.frombuffer(raw, np.uint8))


@pytest.mark.parametrize("row_step", [0, 12, 7680])
def test_a_zero_or_stale_row_step_is_read(row_step):
    xyz, columns = plain()
    packed = message(columns, height=2)
    packed.row_step = row_step
    assert_array_equal(Cloud.from_message(packed).xyz(), xyz)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda m: setattr(m, "data", m.data[:-1]), "too short"),
        (lambda m: m.fields.pop(), "no numeric field z"),
        (lambda m: setattr(m.fields[1], "offset", 10), "'y' lies outside point_step"),
        (lambda m: setattr(m, "width", 8_000_001), "limit of 8,000,000 points"),
        (lambda m: setattr(m, "data", np.broadcast_to(np.uint8(0), (257 << 20,))), "256 MiB"),
    ],
)
def test_a_malformed_cloud_is_refused(change, cause):
    packed = message(plain()[1])
    change(packed)
    with pytest.raises(PstError, match=cause):
        Cloud.from_message(packed)


def valid(xyz):
    box = np.array([[-300.0] * 3, [300.0] * 3])
    return crop(torch.from_numpy(xyz), 1.0, np.zeros(3), np.array([0, 300.0]), box)[0].numpy()


def test_no_return_is_nan_infinity_or_zero():
    xyz = np.array([[1, np.nan, 1], [0, 0, 0], [np.inf, 0, 0], [0, 0, 1], [3e38, 3e38, 3e38]], np.float32)
    assert valid(xyz).tolist() == [[0, 0, 1]]


@pytest.mark.parametrize("big_endian", [False, True])
@pytest.mark.parametrize(("name", "kind"), [("rgb", "f4"), ("rgba", "u4")])
def test_packed_colour(name, kind, big_endian):
    words = np.array([0x00FF8000, 0xFF9000FF], "u4")  # The second is a NaN when read as a float.
    cloud = Cloud.from_message(message(plain(2, **{name: words.view(kind)})[1], big_endian=big_endian))
    assert_allclose(cloud.colours() * 255, [[255, 128, 0], [144, 0, 255]], atol=1e-3)


@pytest.mark.parametrize(("kind", "top"), [("f4", 1), ("f4", 255), ("u1", 255), ("u2", 65535), ("f4", 65535)])
def test_intensity_runs_from_0_to_1(kind, top):
    cloud = Cloud.from_message(message(plain(3, intensity=np.array([0, top / 5, top], kind))[1]))
    assert_allclose(cloud.intensity(), [0, 0.2, 1], atol=1e-6)


def test_an_absent_field_is_named():
    with pytest.raises(PstError, match="the field 'intensity' is needed, but the cloud has only x, y, z"):
        Cloud.from_message(message(plain()[1])).intensity()


@pytest.mark.parametrize(
    ("name", "count", "shape"),
    [("ouster_ros1_profile.mcap", 2, (64, 2048)), ("luminar.bag", 5, None), ("rgbd_organized.bag", 1, (480, 640))],
)
def test_real_drivers_clouds(data, name, count, shape):
    bag = Bag(data / "bags" / name)
    clouds = [Cloud.from_bytes(record.raw) for record in bag.read([bag.sensor_topic()])]
    assert len(clouds) == count
    xyz = clouds[0].xyz()
    if shape:
        assert clouds[0].points.shape == shape
        assert 0.2 < len(valid(xyz)) / len(xyz) < 1
    assert 0.3 < np.median(np.linalg.norm(valid(xyz), axis=1)) < 60
