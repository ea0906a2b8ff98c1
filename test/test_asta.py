"""ASTA3DConv against the paper's equations, written out point by point."""

import pytest
import torch
from torch.testing import assert_close

from pst_perception.nn.asta import ASTAConv, Window
from pst_perception.nn.config import AstaConfig
from pst_perception.stream.specs import ActionInfo, PointInfo
from pst_perception.training.recipe import load_recipe

S = [[2**0.5 / 3, -(6**0.5) / 3, -1 / 3], [2**0.5 / 3, 6**0.5 / 3, -1 / 3], [-2 * 2**0.5 / 3, 0, -1 / 3], [0, 0, 1]]
FRAMES, NEAR, FAR = 3, 0.15, 0.25


def matrix(of_phi):
    return torch.cat([of_phi.geometry.weight, of_phi.sharing.weight], 1)


def equations(conv, window, core, time):
    """One core point's feature, and how many of its anchors are empty."""
    config, embedded, empty = conv.config, [], 0
    for corner in S if config.anchors else [[0, 0, 0]]:
        anchor, phis = core + NEAR * torch.tensor(corner), []  # (1), (2), (3)
        for x, t, f in zip(*window, strict=True):
            delay = abs(int(t) - int(time))
            if (x - anchor).norm() + 1e-6 < NEAR + (FAR - NEAR) * delay / (FRAMES - 1):  # (5)
                phis.append(torch.cat([(x - anchor) / NEAR, torch.tensor([delay / FRAMES]), f]))  # (6)
        if not phis:
            embedded.append(torch.zeros(config.mlp[-1] if config.anchors else config.out))
            empty += 1
            continue
        phi = torch.stack((phis + phis[:1] * 8)[:8])
        h = conv.mlp(phi @ matrix(conv.first).T)  # (7)
        if config.attention:
            weight = torch.cat([matrix(conv.direct), conv.attention.weight], 1)
            w = conv.attention_norm(torch.cat([phi, h], 1) @ weight.T).softmax(0)  # (8)
            embedded.append((h * w).sum(0))  # (9)
        else:
            embedded.append(h.max(0).values)
    if not config.anchors:
        return embedded[0], empty
    kernel, norm = conv.across
    return norm(sum(w @ e for w, e in zip(kernel.weight.chunk(4, 1), embedded, strict=True))[None])[0], empty  # (4)


@pytest.mark.parametrize("anchors", [True, False])
@pytest.mark.parametrize("attention", [True, False])
def test_the_layer_is_the_papers_equations(device, attention, anchors):
    torch.manual_seed(0)
    conv = ASTAConv(3, AstaConfig(mlp=(6, 5), out=7, radius=(NEAR, FAR), attention=attention, anchors=anchors), FRAMES)
    for name, value in conv.state_dict().items():
        if value.ndim == 1:
            value.uniform_(*(0.5, 1.5) if name.endswith(("var", "weight")) else (-0.3, 0.3))
    window = Window.merge(torch.rand(1, FRAMES, 60, 3) * 0.6, torch.rand(1, FRAMES, 60, 2))
    cores, times = torch.cat([window.points[:, :11], torch.full((1, 1, 3), 5.0)], 1), window.times[:, :12]
    one = [part[0] for part in window]
    expected, empty = zip(
        *(equations(conv.eval(), one, *core) for core in zip(cores[0], times[0], strict=True)), strict=True
    )
    assert empty[-1]
    assert not all(empty)
    out = conv.to(device)(Window(*(part.to(device) for part in window)), cores.to(device), times.to(device))
    assert_close(out[0].cpu(), torch.stack(expected), atol=1e-5, rtol=1e-4)


def test_a_windows_frames_are_interleaved():
    points = torch.arange(6.0).view(1, 2, 3, 1).expand(-1, -1, -1, 3)
    window = Window.merge(points, points[..., :0])
    assert window.points[0, :, 0].tolist() == [0, 3, 1, 4, 2, 5]
    assert window.times[0].tolist() == [0, 1] * 3


def size(network):
    return sum(weight.numel() for weight in network.parameters())


def test_the_papers_networks_have_their_sizes():
    action = ActionInfo(**dict(load_recipe("paper-asta-msr").model), classes=tuple("abc")).build()
    assert action.hidden[0].weight.numel() == 128 * 256 * 512
    synthia = PointInfo(**dict(load_recipe("paper-synthia").model), classes=tuple("abcdefghijkl")).build()
    assert size(synthia) == pytest.approx(1.67e6, rel=0.01)
