import json
from argparse import Namespace

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from pst_perception.clouds.sampling import OPTICAL_TO_BODY
from pst_perception.errors import PstError
from pst_perception.nn.action import PstActionNet
from pst_perception.nn.config import ConvConfig, PstAction, TransposedConfig
from pst_perception.nn.pst import PSTConv
from pst_perception.nn.transposed import PSTTransposed
from pst_perception.nn.tube_cache import TubeCache, plan
from pst_perception.stream.model import load_model
from pst_perception.training.imported import rename
from pst_perception.training.recipe import load_recipe

from helpers import pst


def load(module, vectors):
    weights = {
        key.removeprefix("state/"): torch.from_numpy(vectors[key]) for key in vectors if key.startswith("state/")
    }
    module.load_state_dict({key.replace("_conv", ""): value for key, value in rename(weights).items()})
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


@pytest.mark.parametrize("name", ["transposed_stride2", "transposed_stride3"])
def test_transposed_convolution_matches_the_authors(data, device, name):
    vectors = np.load(data / "parity" / f"{name}.npz")
    theirs = json.loads(str(vectors["config"]))
    config = TransposedConfig(
        mid=10, out=7, frames=3, temporal_stride=theirs["temporal_stride"], padding=theirs["temporal_padding"]
    )
    layer = load(PSTTransposed(12, 6, config), vectors).to(device)
    anchors, features, points, skip = (
        torch.from_numpy(vectors[key]).to(device) for key in ("xyz", "features", "original_xyz", "original_features")
    )
    assert error(layer(anchors, features.mT, points, skip.mT).mT, vectors["out_features"]) <= 1e-4


def test_transposed_convolution_with_the_papers_weights(device):
    layer = PSTTransposed(1, 0, TransposedConfig(mid=1, out=1, radius=2.5)).eval().to(device)
    for weight in (layer.temporal.weight, layer.spatial.weight):
        torch.nn.init.ones_(weight)
    anchors, points = (torch.tensor([[[[x, 0.0, 0] for x in xs]]], device=device) for xs in ((1, -2, 9), (0, 20)))
    out = layer(anchors, torch.tensor([[[[10.0], [20], [99]]]], device=device), points, points[..., :0])
    assert out.flatten().tolist() == pytest.approx([(10 + 20 / 4) / (1 + 1 / 4), 0], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "model", "radius", "metres"), [("msr", "MSRAction", 0.5, 1.542), ("ntu", "NTU", 0.1, 0.65535)]
)
def test_imported_checkpoints_match_the_authors(data, device, tmp_path, name, model, radius, metres):
    vectors = np.load(data / "parity" / f"net_{name}.npz")
    weights = {
        key.removeprefix("state/"): torch.from_numpy(vectors[key]) for key in vectors if key.startswith("state/")
    }
    args = Namespace(model=model, radius=radius, nsamples=9, clip_len=vectors["xyz"].shape[1])
    torch.save({"model": weights, "args": args, "epoch": 3}, tmp_path / "checkpoint.pth")
    pst("import-checkpoint", tmp_path / "checkpoint.pth", "-o", tmp_path / "model.safetensors")
    network = load_model(tmp_path / "model.safetensors", device).network
    clips = torch.from_numpy(vectors["xyz"] * metres @ OPTICAL_TO_BODY.T)
    assert error(network(clips.to(device)), vectors["logits"]) <= 1e-4


def test_a_checkpoint_that_would_run_code_is_refused(tmp_path):
    class Creates:
        def __reduce__(self):
            return open, (str(tmp_path / "created"), "w")

    torch.save({"model": {}, "args": Creates()}, tmp_path / "code.pth")
    torch.save({"weights": {}}, tmp_path / "other.pth")
    for name, cause in (("code", "could run code"), ("other", "is no checkpoint"), ("none", "doesn't exist")):
        with pytest.raises(PstError, match=cause):
            pst("import-checkpoint", tmp_path / f"{name}.pth", "-o", tmp_path / "model.safetensors")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["code.pth", "other.pth"]


def test_the_paper_network_has_the_papers_size():
    network = PstActionNet(load_recipe("paper-msr").model.network, 20)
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
    return PstActionNet(PstAction(layers=layers, centroid_offsets=True), 5).eval()


@pytest.mark.parametrize(("padded", "mode"), [(0, "zeros"), (1, "zeros"), (1, "repeat")])
@pytest.mark.parametrize("batch", [1, 3, 21])
def test_streaming_equals_the_batch_network(device, padded, mode, batch):
    network, window = small_network(padded, mode).to(device), 18
    frames = torch.rand(2, 42, 24, 3)
    cache = TubeCache(network, window, cache_slots=2)
    streamed = []
    for times in torch.arange(42).split(batch):
        slots = [0] * len(times) + [1] * len(times)
        streamed.append(cache.push(frames[:, times].flatten(0, 1), slots).unflatten(0, (2, -1)))
    windows = frames[:, torch.arange(42).unfold(0, window, 1)].flatten(0, 1)
    expected = network.embed(windows.to(device)).cpu().unflatten(0, (2, -1))
    assert_close(torch.cat(streamed, 1)[:, window - 1 :], expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize("batch", [1, 7])
def test_streaming_equals_the_batch_network_in_the_shipped_layout(device, batch):
    torch.manual_seed(0)
    network, frames = (
        PstActionNet(load_recipe("action-small").model.network, 5).eval().to(device),
        torch.rand(28, 128, 3),
    )
    cache, chunks = TubeCache(network, 23, cache_slots=1), torch.arange(28).split(batch)
    streamed = torch.cat([cache.push(frames[times], [0] * len(times)) for times in chunks])
    expected = network.embed(frames[torch.arange(28).unfold(0, 23, 1)].to(device)).cpu()
    assert_close(streamed[22:], expected, atol=1e-5, rtol=1e-4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"window": 24}, "passes over the window's newest frame"),
        ({"window": 11}, "time_layers are left with no frames"),
        ({"network": {"pooled_layers": 3}}, "pooled layers must exist"),
        ({"network": {"layers": {2: {"frames": 3}}}}, "the same frames"),
    ],
)
def test_a_head_that_does_not_fit_its_window_is_refused(changes, cause):
    with pytest.raises(PstError, match=cause):
        load_recipe("action-small", model=changes)


def test_without_padding_a_frame_costs_one_tube_a_layer():
    layers = load_recipe("paper-ntu").model.network.layers
    for window in (23, 230):
        assert [len(kinds) for kinds in plan(layers, window)[:-1]] == [1] * 6


def test_where_a_person_stands_does_not_matter():
    network, clip = small_network(0), (torch.rand(1, 18, 24, 3) * 1024).round() / 1024
    assert_close(network(clip + torch.tensor([4.0, -2.0, 1.0])), network(clip), atol=1e-5, rtol=1e-4)
