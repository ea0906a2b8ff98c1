"""A frame goes to the device once, and only results and small summaries come back."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from stand_in_device import DEVICE, stand_in

from pst_perception.clouds.cloud import DATATYPES, Cloud
from pst_perception.clouds.upload import uploaded_pixels, uploaded_xyz
from pst_perception.io.replay import feed
from pst_perception.sim.body import place
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream

from helpers import ROOM, acting, drive, model, stamped

KINDS = st.sampled_from([order + name for name in DATATYPES.values() for order in "<>"])
SUMMARY_BYTES = 50_000


def test_the_stand_in_refuses_what_a_gpu_does():
    with stand_in() as device:
        there = torch.ones(4).to(DEVICE) * 2
        with pytest.raises(AssertionError, match="mixes"):
            there + torch.ones(4)
        with pytest.raises(AssertionError, match="NumPy"):
            there[1:].numpy()
        assert there[:2].tolist() == [2, 2]
    assert (device.uploads, device.downloads) == ([16], [8])


@given(st.tuples(KINDS, KINDS, KINDS), st.integers(0, 3), st.integers(0, 5), st.integers(1, 30))
def test_any_layout_is_decoded_on_the_device_as_on_the_host(kinds, gap, width, limit):
    offsets = [gap + 9 * place for place in (2, 0, 1)]
    points = np.zeros((3, width + 1), {"names": list("xyz"), "formats": kinds, "offsets": offsets, "itemsize": 31})
    for number, axis in enumerate("xyz"):
        points[axis] = np.random.default_rng(number).integers(-100, 100, points.shape)
    cloud = Cloud(0, "lidar", points[:, :width])
    with stand_in():
        assert_array_equal(uploaded_xyz(cloud, limit, DEVICE).cpu(), cloud.xyz(limit))
        assert_array_equal(uploaded_pixels(cloud.points["y"], limit, DEVICE).cpu(), cloud.xyz(limit)[:, 1])


def test_only_the_people_come_back_from_a_room():
    clouds = stamped(ROOM.see(one, i) for i, one in enumerate(place(acting("bend")[:7], ROOM.spot, np.pi)))
    expected = list(open_stream(model("everyday")).run(clouds))[-2].people
    with stand_in() as device:
        stream = open_stream(load_model("everyday", DEVICE))
        for cloud in clouds:
            device.uploads.clear()
            device.downloads.clear()
            (step,) = stream.push(cloud)
    (person,) = step.people
    assert len(person.points) == pytest.approx(len(expected[0].points), rel=0.02)
    assert_allclose(person.joints, expected[0].joints, atol=0.03)
    assert [size for size in device.uploads if size > SUMMARY_BYTES] == [cloud.points.nbytes]
    assert sum(device.downloads) < 2 * SUMMARY_BYTES + 12 * len(person.points) < cloud.points.nbytes / 3


@pytest.mark.parametrize("name", ["lidar-seg", "lidar-flow"])
def test_a_scan_is_uploaded_once(name):
    scans = drive(2)
    with stand_in() as device:
        stream = open_stream(load_model(name, DEVICE))
        device.uploads.clear()
        assert list(feed(scans, stream))
    assert [size for size in device.uploads if size > SUMMARY_BYTES] == [scan.cloud.points.nbytes for scan in scans]
