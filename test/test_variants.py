"""The ablated PST convolutions against the paper's words, written out anchor by anchor."""

import pytest
import torch
from torch.testing import assert_close

from pst_perception import ops
from pst_perception.nn.config import ConvConfig
from pst_perception.nn.variants import build_conv
from pst_perception.stream.specs import ActionInfo
from pst_perception.training.sweep import load_sweep

RADIUS, K = 0.9, 4


def layer(variant, **changes):
    torch.manual_seed(0)
    config = {"mid": 5, "out": 6, "radius": RADIUS, "neighbours": K, "frames": 3, "spatial_stride": 4, "offset_unit": 1}
    conv = build_conv(2, ConvConfig(**config | changes, combine="product", pool="sum", variant=variant)).eval()
    return conv, torch.rand(3, 20, 3), torch.rand(3, 20, 2)


def ball(points, anchor):
    hits = [i for i, point in enumerate(points) if (point - anchor).norm() < RADIUS]
    return (hits + hits[:1] * K)[:K]


def pointconv(conv, offsets, features, _):
    density = torch.stack([(-2 * (offsets - one).square().sum(1)).exp().mean() for one in offsets])[:, None]
    scales, weights = conv.scale(density.min() / density), conv.weights(offsets)
    return conv.mix(sum(torch.outer(s * f, w) for s, f, w in zip(scales, features, weights, strict=True)).flatten())


SPATIAL = {
    "full": lambda conv, d, f, _: (conv.displacement(d) * conv.sharing(f)).sum(0),
    "displacement": lambda conv, d, f, _: conv.displacement(d).sum(0),
    "sharing": lambda conv, d, f, _: conv.sharing(f).sum(0),
    "entangled": lambda conv, d, f, t: ((conv.displacement(d) + conv.time.weight.T * t) * conv.sharing(f)).sum(0),
    "pointconv": pointconv,
}


@pytest.mark.parametrize(("anchor", "frame"), [("middle", 1), ("last", 2)])
@pytest.mark.parametrize("variant", SPATIAL)
def test_a_variant_computes_what_the_paper_says(variant, anchor, frame):
    conv, points, features = layer(variant, anchor=anchor)
    anchors, out = conv(points[None], features[None])
    assert torch.equal(anchors[0, 0], points[frame, ops.farthest_points(points[frame, None], 5)[0]])
    for centre, got in zip(anchors[0, 0], out[0, 0], strict=True):
        balls = [ball(one, centre) for one in points]
        parts = [
            SPATIAL[variant](conv, points[t, hits] - centre, features[t, hits], t - frame)
            for t, hits in enumerate(balls)
        ]
        joined = sum(parts) if variant == "entangled" else torch.cat(parts)
        assert_close(got, conv.temporal(conv.norm(joined[None]))[0], atol=1e-5, rtol=1e-4)


def test_nearest_tubes_read_each_frames_three_nearest_points(device):
    conv, points, features = layer("nearest", radius=0.01)
    anchors, out = conv.to(device)(points[None].to(device), features[None].to(device))
    conv, chosen = conv.cpu(), ops.farthest_points(points[1, None], 5)[0]
    assert torch.equal(anchors[0, 0].cpu(), points[1, chosen])
    for index, got in zip(chosen, out[0, 0].cpu(), strict=True):
        offsets = torch.stack([one[one.norm(dim=1).argsort()[:3]].mean(0) for one in points - points[1, index]])
        inputs = torch.cat([offsets.flatten(), offsets.norm(dim=1), features[1, index]])[None]
        assert_close(got, conv.temporal(conv.norm(conv.displacement(conv.first(inputs))))[0], atol=1e-5, rtol=1e-4)


def test_tracked_tubes_follow_the_first_frames_points():
    conv, points, features = layer("tracked")
    anchors, out = conv(points[None], features[None])
    chosen = ops.farthest_points(points[:1], 5)[0]
    assert torch.equal(anchors[0, 0], points[1, chosen])
    for index, got in zip(chosen, out[0, 0], strict=True):
        hits = ball(points[0], points[0, index])
        parts = [SPATIAL["full"](conv, points[t, hits] - points[t, index], features[t, hits], 0) for t in range(3)]
        assert_close(got, conv.temporal(conv.norm(torch.cat(parts)[None]))[0], atol=1e-5, rtol=1e-4)


def test_each_ablation_changes_what_it_names():
    runs = {key: recipe.model for key, recipe in load_sweep("ablations").items()}
    assert [spec.window for (group, _), spec in runs.items() if group == "clip length"] == [4, 8, 16, 24]
    for size in (1, 3, 5):
        assert [one.frames for one in runs["temporal kernel", str(size)].network.layers] == [1, *[size] * 4, 1]
    assert [one.radius for one in runs["radius", "0.06 m"].network.layers] == [0.06, 0.12, 0.12, 0.24, 0.24, 0.24]
    assert [len(runs["layers", str(count)].network.layers) for count in (2, 4, 6)] == [2, 4, 6]
    assert {one.attention for one in runs["ASTA", "no attention"].network.layers} == {False}
    for spec in set(runs.values()):
        network = ActionInfo(**dict(spec), classes=("a", "b")).build()
        network(torch.rand(2, spec.window, 128, 3)).square().sum().backward()
        # A layer without the sharing kernel ignores the features below it.
        ignores_features = getattr(spec.network.layers[-1], "variant", "") == "displacement"
        trained = torch.nn.ModuleList([network.convs[-1], network.head]) if ignores_features else network
        for name, weight in trained.named_parameters():
            assert weight.grad is not None, name
            assert weight.grad.isfinite().all(), name
        assert next(trained.parameters()).grad.any()


def test_without_a_temporal_kernel_the_order_of_frames_does_not_matter():
    spec = load_sweep("ablations")["temporal kernel", "1"].model
    network, clip = ActionInfo(**dict(spec), classes=("a", "b")).build().eval(), torch.rand(1, 21, 128, 3)
    assert_close(network(clip.flip(1)), network(clip))
