"""Model files as release 0.1.0 wrote them, and the results that it got from them.

They have the layouts of its four models, with 8 channels a layer and random weights.
"""

from pathlib import Path

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose

from pst_perception.stream.model import load_model
from pst_perception.stream.specs import PLACE_FEATURES

FOLDER = Path(__file__).with_name("released")


def random_window(rng, info, channels):
    return torch.from_numpy(rng.rand(2, info.window, info.points, channels).astype(np.float32))


@pytest.mark.parametrize("name", ["action", "action-asta"])
def test_an_action_model_gives_the_same_scores(name):
    model = load_model(FOLDER / f"{name}.safetensors")
    logits = model.network(random_window(np.random.RandomState(0), model.info, 3)).detach()
    assert model.info.classes == ("a", "b", "c")
    assert_allclose(model.info.probabilities(logits)[0], np.load(FOLDER / "results.npz")[name], atol=1e-4)


@pytest.mark.parametrize("name", ["lidar-seg", "lidar-flow"])
def test_a_per_point_model_gives_the_same_outputs(name):
    model = load_model(FOLDER / f"{name}.safetensors")
    info, rng = model.info, np.random.RandomState(0)
    points = random_window(rng, info, 3)
    features = random_window(rng, info, info.field_channels + PLACE_FEATURES * info.place_features)
    outputs = model.network(points, features, torch.zeros(2, info.window, 3)).detach()
    assert_allclose(outputs[:, :20], np.load(FOLDER / "results.npz")[name], atol=1e-3)
