"""Each shipped model on a device, against the CPU. On the CPU, this rehearses the checks."""

import gc
from contextlib import nullcontext

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose
from stand_in_device import DEVICE, stand_in

from pst_perception.clouds import wire
from pst_perception.clouds.source import Source
from pst_perception.errors import PstError
from pst_perception.io.replay import feed
from pst_perception.ops.device import cuda_problem
from pst_perception.sim.body import place
from pst_perception.stream.check import check_against_cpu
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream

from helpers import ROOM, acting, camera_info, cut_out, depth_image, drive, events, model, predictions, stamped


@pytest.fixture(params=["cpu", "stand-in", "cuda"])
def device_or_stand_in(request):
    if request.param == "cuda" and (problem := cuda_problem()):
        pytest.skip(problem)
    with stand_in() if request.param == "stand-in" else nullcontext():
        yield DEVICE if request.param == "stand-in" else request.param


@pytest.mark.parametrize("name", ["action", "action-asta", "everyday"])
def test_an_action_model(device_or_stand_in, name):
    clouds = stamped(cut_out("two_hand_wave")[10:50])
    got, expected = (list(open_stream(one).run(clouds)) for one in (load_model(name, device_or_stand_in), model(name)))
    assert events(got) == events(expected) != []
    assert_allclose(*([one.scores for one in predictions(steps)] for steps in (got, expected)), atol=0.03)


@pytest.mark.parametrize("encoding", ["16UC1", "32FC1"])
def test_a_person_in_a_depth_image_of_a_room(device_or_stand_in, encoding):
    depths = np.nan_to_num(ROOM.see(place(acting("bend")[0], ROOM.spot, np.pi), 0)[..., 2])
    image = depth_image((1000 * depths).astype(np.uint16) if encoding == "16UC1" else depths, encoding=encoding)
    people = []
    for one in (load_model("everyday", device_or_stand_in), model("everyday")):
        stream = open_stream(one)
        stream.intake.source = Source("/depth/image_raw", wire.IMAGE)
        stream.intake.source.add_camera_info(wire.encode(camera_info()))
        people += stream.push(wire.encode(image))[0].people
    got, expected = people
    assert len(got.points) == pytest.approx(len(expected.points), rel=0.03)
    assert_allclose(got.center, expected.center, atol=0.03)


def test_the_lidar_models(device_or_stand_in):
    for name, field in (("lidar-seg", "labels"), ("lidar-flow", "flow")):
        models = load_model(name, device_or_stand_in), model(name)
        got, expected = (list(feed(drive(2), open_stream(one)))[-1] for one in models)
        assert np.isclose(getattr(got, field), getattr(expected, field), atol=0.02, equal_nan=True).mean() > 0.99


def test_a_stream_outlives_others(where):
    shipped, clouds = load_model("action", where), stamped(cut_out())
    first, second = open_stream(shipped), open_stream(shipped)
    del first
    gc.collect()
    third = open_stream(shipped)
    assert events(second.run(clouds)) == events(third.run(clouds)) == ["side_kick"]


@pytest.mark.parametrize("name", ["action", "lidar-flow"])
def test_the_check_at_start_up_passes(where, name):
    assert check_against_cpu(load_model(name, where)) < 0.02


def test_the_check_at_start_up_notices_a_wrong_result():
    wrong = load_model("action")
    wrong.network.head.register_forward_hook(
        lambda module, _, logits: torch.zeros_like(logits) if module is wrong.network.head else logits
    )
    with pytest.raises(PstError, match="differs from the CPU"):
        check_against_cpu(wrong)
