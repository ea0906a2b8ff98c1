import json

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pst_perception.nn.action import ActionNet
from pst_perception.nn.config import ConvConfig, NetworkConfig
from pst_perception.nn.pst import PSTConv
from pst_perception.nn.tube_cache import TubeCache, plan
from pst_perception.training.recipe import load_recipe

NAMES = {"spatial_conv_d": "displacement", "spatial_conv_f": "sharing", "batch_norm": "norm", "fc": "head"}
NAMES |= {f"conv{name}": f"convs.{i}" for i, name in enumerate(["1", "2a", "2b", "3a", "3b", "4"])}


def load(module, vectors):
    weights = {}
    for key in (key for key in vectors if key.startswith("state/")):
        value = torch.from_numpy(vectors[key]).float()
        name = ".".join(NAMES.get(part, part) for part in key.removeprefix("state/").split("."))
        weights[name] = value.flatten(1) if value.ndim > 2 else value
    module.load_state_dict(weights)
    return module.eval()


def error(got, expected):
    return np.abs(got.detach().cpu().numpy() - expected).max() / np.abs(expected).max()


@pytest.mark.parametrize("name", ["conv_add_max_small_radius", "conv_no_features_avg", "conv_product_sum"])
def test_convolution_matches_the_authors(data, device, name):
    vectors = np.load(data / "parity" / f"{name}.npz")
    theirs = json.loads(str(vectors["config"]))
    config = ConvConfig(
        mid=theirs["mid_planes"],
        out=theirs["out_planes"],
        radius=theirs["spatial_kernel_size"][0],
        neighbours=theirs["spatial_kernel_size"][1],
        frames=theirs["temporal_kernel_size"],
        spatial_stride=theirs["spatial_stride"],
        temporal_stride=theirs["temporal_stride"],
        padding=theirs["temporal_padding"],
        padding_mode="repeat" if "padding_mode" in theirs else "zeros",
        combine="product" if "spatial_aggregation" in theirs else "sum",
        pool=theirs.get("spatial_pooling", "max").replace("avg", "mean"),
        empty_ball="first_point",
        offset_unit=1,
    )
    conv = load(PSTConv(theirs["in_planes"], config), vectors).to(device)
    points, features = (torch.from_numpy(vectors[key]).to(device) for key in ("xyz", "features"))
    anchors, out = conv(points, features.mT)
    assert error(anchors, vectors["out_xyz"]) == 0
    assert error(out.mT, vectors["out_features"]) <= 1e-4


@pytest.mark.parametrize(("name", "metres"), [("msr", 1.542), ("ntu", 0.65535)])
def test_paper_networks_match_the_authors(data, device, name, metres):
    vectors = np.load(data / "parity" / f"net_{name}.npz")
    layers = [
        layer.model_copy(
            update={"empty_ball": "first_point", "mid": len(vectors[f"state/{key}.spatial_conv_d.weight"])}
        )
        for layer, key in zip(load_recipe(f"paper-{name}").model.network.layers, list(NAMES)[4:], strict=True)
    ]
    network = load(ActionNet(NetworkConfig(layers=layers), 20), vectors).to(device)
    assert error(network(torch.from_numpy(vectors["xyz"] * metres).to(device)), vectors["logits"]) <= 1e-4


def test_the_paper_network_has_the_papers_size():
    network = ActionNet(load_recipe("paper-msr").model.network, 20)
    assert sum(weight.numel() for weight in network.parameters()) == 8_438_997


def small_network(padded, mode="zeros"):
    torch.manual_seed(0)
    first = {"mid": 8, "out": 8, "radius": 0.4, "spatial_stride": 2}
    deep = {"mid": 6, "out": 10, "radius": 0.6, "frames": 3, "padding_mode": mode}
    layers = [
        first | {"frames": 3, "padding": (padded, 0), "padding_mode": mode},
        deep | {"temporal_stride": 2, "padding": (padded, 0), "combine": "product", "pool": "sum"},
        deep | {"padding": (padded, padded), "spatial_stride": 2},
        deep | {"temporal_stride": 2, "padding": (0, padded)},
    ]
    return ActionNet(NetworkConfig(layers=layers, centroid_offsets=True), 5).eval()


@pytest.mark.parametrize(("padded", "mode"), [(0, "zeros"), (1, "zeros"), (1, "repeat")])
@pytest.mark.parametrize("batch", [1, 3, 21])
def test_streaming_equals_the_batch_network(device, padded, mode, batch):
    network, window = small_network(padded, mode).to(device), 18
    frames = torch.rand(2, 42, 24, 3)
    cache = TubeCache(network, window, lanes=2)
    streamed = []
    for times in torch.arange(42).split(batch):
        lanes = [0] * len(times) + [1] * len(times)
        streamed.append(cache.push(frames[:, times].flatten(0, 1), lanes, times.tolist() * 2).view(2, -1, 5))
    windows = frames[:, torch.arange(42).unfold(0, window, 1)].flatten(0, 1)
    expected = network(windows.to(device)).cpu().view(2, -1, 5)
    assert_close(torch.cat(streamed, 1)[:, window - 1 :], expected, atol=1e-5, rtol=1e-4)


def test_without_padding_a_frame_costs_one_tube_a_layer():
    layers = load_recipe("paper-ntu").model.network.layers
    for window in (23, 230):
        assert [len(kinds) for kinds in plan(layers, window)[:-1]] == [1] * 6


def test_where_a_person_stands_does_not_matter():
    network, clip = small_network(0), (torch.rand(1, 18, 24, 3) * 1024).round() / 1024
    assert_close(network(clip + torch.tensor([4.0, -2.0, 1.0])), network(clip), atol=1e-5, rtol=1e-4)
