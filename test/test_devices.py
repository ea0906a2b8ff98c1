"""Each shipped model on a device, against the CPU. On the CPU, this rehearses the checks."""

import gc

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from pst_perception.errors import PstError
from pst_perception.io.replay import feed
from pst_perception.stream.check import check_against_cpu
from pst_perception.stream.model import load_model
from pst_perception.stream.tasks import open_stream

from helpers import cut_out, drive, events, model, predictions, stamped


@pytest.mark.parametrize("name", ["action", "action-asta", "everyday"])
def test_an_action_model(where, name):
    clouds = stamped(cut_out("two_hand_wave")[10:50])
    got, expected = (list(open_stream(one).run(clouds)) for one in (load_model(name, where), model(name)))
    assert events(got) == events(expected) != []
    assert_allclose(*([one.scores for one in predictions(steps)] for steps in (got, expected)), atol=0.03)


def test_the_lidar_models(where):
    for name, field in (("lidar-seg", "labels"), ("lidar-flow", "flow")):
        got, expected = (list(feed(drive(2), open_stream(one)))[-1] for one in (load_model(name, where), model(name)))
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
