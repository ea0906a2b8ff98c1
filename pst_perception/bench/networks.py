"""The papers' networks at full size, with untrained weights."""

from collections.abc import Callable, Iterator
from copy import deepcopy
from functools import partial
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import cross_entropy
from torch.utils.flop_counter import FlopCounterMode

from pst_perception.bench.setting import TWIN, Call, Row, Setting, as_twin, summary
from pst_perception.nn.graphs import Graphed
from pst_perception.nn.tube_cache import TubeCache
from pst_perception.stream.specs import ActionInfo
from pst_perception.training.recipe import load_recipe
from pst_perception.training.trainer import Objective, Trainer

AUTHORS = {"paper-msr": ("MSRAction", 0.5), "paper-ntu": ("NTU", 0.1)}  # Their class, and its radius


def build(setting: Setting, recipe: str) -> tuple[ActionInfo, Any]:
    torch.manual_seed(0)
    info = ActionInfo(**dict(load_recipe(recipe).model), classes=tuple(map(str, range(20))))
    return info, info.build().to(setting.device).eval()


def _baseline(setting: Setting, recipe: str) -> tuple[str, Any, Callable[[Tensor], Tensor]]:
    """Its name, its network, and a function that runs it on clips in metres."""
    info, network = build(setting, recipe)
    if recipe in AUTHORS and (models := setting.authors("sequence_classification")):
        (name, radius) = AUTHORS[recipe]
        unit = getattr(info.network.layers[0], "offset_unit", 1)
        network = getattr(models, name)(radius, 9, 20).to(setting.device).eval()
        return "the authors' code", network, lambda clips: network(clips / unit)
    return TWIN, network, lambda clips: as_twin(partial(network, clips))()


def streamed(network: Any, window: int, frames: Tensor) -> Call:
    """Each call takes one new frame from the CPU, and returns its window's logits there."""
    cache = TubeCache(network, window, 1)
    head = deepcopy(network.head).cpu().requires_grad_(False)
    times = count()

    def step() -> Tensor:
        return head(cache.push(frames[next(times) % len(frames)][None], [0]))

    for _ in range(window):
        step()
    return step


@torch.no_grad()
def inference(setting: Setting) -> Iterator[Row]:
    for recipe, layout in (("paper-ntu", "without padding"), ("paper-msr", "with padding")):
        (info, network) = build(setting, recipe)
        (peer, _, theirs) = _baseline(setting, recipe)
        frames = setting.clip(info.window, info.points)
        clip = frames[None].to(setting.device)
        step = streamed(network, info.window, frames)
        row = setting.row(f"PSTNet {layout}, one new frame", step, peer, partial(theirs, clip))
        yield row if setting.on_gpu else row | {"note": _matrix_rate(setting, step, row["median_ms"])}
    yield setting.row(
        "PSTNet, a 24-frame clip", partial(Graphed(network, setting.device), clip), peer, partial(theirs, clip)
    )
    (_, network) = build(setting, "paper-asta-msr")
    (peer, _, theirs) = _baseline(setting, "paper-asta-msr")
    yield setting.row(
        "ASTA3DCNN, a 24-frame window", partial(Graphed(network, setting.device), clip), peer, partial(theirs, clip)
    )


def _matrix_rate(setting: Setting, step: Call, milliseconds: float) -> str:
    with FlopCounterMode(display=False) as counter:
        step()
    matrix = torch.rand(2048, 2048)
    peak = 2 * 2048**3 / np.median(setting.time(lambda: matrix @ matrix))
    own = counter.get_total_flops() / milliseconds
    return f"{1000 / milliseconds:.0f} frames/s; {own / 1e6:.0f} GFLOP/s, {own / peak:.0%} of the matrix rate"


class _FixedBatch(Objective):
    def __init__(self, network: Any, clips: Tensor, targets: Tensor) -> None:
        self.network = network
        self.batch = ((clips,), targets)
        self.windows = 10**6
        self.data_key = ""
        self.data_on_device = True

    def draw(self) -> tuple[tuple[Tensor, ...], Tensor]:
        return self.batch

    def loss(self, outputs: Tensor, targets: Tensor) -> Tensor:
        return cross_entropy(outputs, targets)

    def validate(self) -> dict[str, Any]:
        return {}


def training(setting: Setting) -> Iterator[Row]:
    """On the CPU, a small batch of small clouds only rehearses it."""
    batch, points = (16, 2048) if setting.on_gpu else (2, 128)
    clips = setting.clip(batch * 24, points).view(batch, 24, points, 3).to(setting.device)
    targets = torch.arange(batch, device=setting.device)
    name = f"PSTNet training step, batch {batch} of {points:,} points"
    try:
        peer, their_times, their_memory = _their_training(setting, clips, targets)
    except torch.OutOfMemoryError:
        peer = ""
    torch.cuda.empty_cache()
    trainer = Trainer(_FixedBatch(build(setting, "paper-msr")[1], clips, targets), load_recipe("paper-msr"))
    times, memory = _measure(setting, trainer.step)
    row: Row = {"name": name} | summary(times)
    if not peer:
        yield row | {"note": f"peak memory {memory:.1f} GiB; the peer needs more than the card has"}
        return
    note = f"peak memory {memory:.1f} GiB against {their_memory:.1f}" if setting.on_gpu else ""
    speed_up = np.median(their_times) / np.median(times)
    yield row | summary(their_times, "peer_") | {"peer": peer, "speed_up": speed_up, "note": note}


def _their_training(setting: Setting, clips: Tensor, targets: Tensor) -> tuple[str, np.ndarray, float]:
    peer, network, run = _baseline(setting, "paper-msr")
    optimizer = torch.optim.SGD(network.train().parameters(), 1e-4, 0.9, weight_decay=1e-4)

    def step() -> None:
        cross_entropy(run(clips), targets).backward()
        optimizer.step()
        optimizer.zero_grad()

    return peer, *_measure(setting, step)


def _measure(setting: Setting, step: Call) -> tuple[np.ndarray, float]:
    """The milliseconds of each call, and on a GPU the peak memory in GiB."""
    if not setting.on_gpu:
        return setting.time(step), 0.0
    torch.cuda.reset_peak_memory_stats()
    before = torch.cuda.memory_allocated()
    return setting.time(step), (torch.cuda.max_memory_allocated() - before) / 2**30
