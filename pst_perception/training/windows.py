"""Drawing labelled windows from takes."""

import math
from collections import Counter
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from pst_perception.stream.specs import IDLE, UNKNOWN, ActionInfo
from pst_perception.training.augment import augment, chance, set_walking, uniform, warp_time
from pst_perception.training.recipe import Augmentation
from pst_perception.training.store import FrameStore
from pst_perception.training.takes import Take

STILL_SHARE = 0.1  # Of the windows, for a model with background outputs. Half of these are set walking.
BACKGROUND_TEMPO = 0.5  # Of the change in tempo. With all of it, walking on the spot would become jogging.


class WindowSampler:
    """Each class is drawn as often as it was performed, or if `balanced` as often as any other."""

    def __init__(
        self,
        store: FrameStore,
        takes: Sequence[Take],
        info: ActionInfo,
        simulated_share: float,
        balanced: bool = False,
        everyday_share: float = 0,
    ) -> None:
        self.store = store
        self.info = info
        device = store.device
        rows = [(take.offset, take.length - 1, *take.motion, info.outputs.index(take.label)) for take in takes]
        self.table = torch.tensor(rows, device=device)
        everyday = torch.tensor([take.everyday for take in takes])
        simulated = torch.tensor([take.subject is None for take in takes]) & ~everyday
        counts = Counter(take.label for take in takes if take.subject is not None)
        real = torch.tensor([1 / max(counts[take.label] * balanced, 1) for take in takes]) * ~(simulated | everyday)
        weights = (1 - simulated_share - everyday_share * bool(everyday.any())) * real / real.sum()
        weights = torch.where(simulated, simulated_share / simulated.sum(), weights)
        weights = torch.where(everyday, everyday_share / everyday.sum(), weights)
        self.cumulative = (weights.cumsum(0) / weights.sum()).to(device)
        self.step = getattr(info.network, "frame_step", 1)
        self.steps = torch.arange(0, info.window, self.step, device=device)[:, None]  # The frames that are read

    def draw(self, batch: int, limits: Augmentation) -> tuple[Tensor, Tensor]:
        """Windows (B, L, N, 3) and their target probabilities (B, outputs)."""
        windows, targets = self._draw(batch, limits)
        return windows[:, torch.arange(self.info.window, device=windows.device) // self.step], targets

    def _draw(self, batch: int, limits: Augmentation) -> tuple[Tensor, Tensor]:
        picks = torch.searchsorted(self.cumulative[:-1], torch.rand(batch, device=self.store.device))
        offset, end, first, last, label = self.table[picks].T[..., None, None]  # Each (B, 1, 1)
        action = label < len(self.info.classes)
        tempo = (math.log(limits.tempo) * uniform(end, -1, 1) * torch.where(action, 1, BACKGROUND_TEMPO)).exp()
        reach = tempo * (self.info.window - 1)  # Of the window, in the take's frames
        hold = torch.where(chance(end, limits.mishaps), uniform(end, 1, 2), 1)  # A slower camera
        steps = (warp_time(self.steps, end, limits.warp) / hold).round() * hold * tempo
        seconds = (self.steps - self.info.window / 2) / self.info.rate
        target = one_hot(label[..., 0], len(self.info.outputs)).float()  # (B, 1, outputs)

        if not self.info.background:
            times = (uniform(end, 0, 1) * (end - reach).clamp(min=0) + steps).minimum(end)
            windows = self._gather(offset, times)
            if self.info.tracked:  # Augmenting would shuffle each frame by itself.
                return windows[:, :, : self.info.points], target[:, 0]
            return augment(windows, self.info.points, seconds, limits), target[:, 0]

        # The window slides from where it just meets the motion to where it has just left it,
        # most often lying in the middle. Past its ends, a take rocks to and fro in its still part.
        first, last = torch.where(action, first, 0), torch.where(action, last, end)
        start = first - reach + (last - first + reach) * (uniform(end, 0, 0.5) + uniform(end, 0, 0.5))
        start = torch.where(action, start, uniform(end, 0, 1) * (end - reach))
        still = chance(end, STILL_SHARE)
        start = torch.where(still, torch.where(chance(end, 0.5), first - reach - 2, last + 2), start)
        times = start + steps
        times = torch.where(times < 0, rock(times, first - 2), times)
        times = torch.where(times > end, end - rock(times - end, end - last - 2), times)

        # A window that holds too little of its action to tell it counts as unknown, or with next to none as idle.
        seen = share_seen(start, reach, first, last)
        sure = torch.where(action, ((seen - 0.25) / 0.35).clamp(0, 1), 1)
        walking = still & chance(end, 0.5)
        idle, unknown = (self._target(name) for name in (IDLE, UNKNOWN))
        doubt = torch.where(seen < 0.1, idle, unknown)
        target = torch.where(still, torch.where(walking, unknown, idle), sure * target + (1 - sure) * doubt)
        windows = set_walking(self._gather(offset, times), walking, seconds)
        return augment(windows, self.info.points, seconds, limits), target[:, 0]

    def _gather(self, offset: Tensor, times: Tensor) -> Tensor:
        return self.store.take((offset + times.round().long())[..., 0])

    def _target(self, name: str) -> Tensor:
        return (torch.arange(len(self.info.outputs), device=self.store.device) == self.info.outputs.index(name)).float()


def share_seen(start: Tensor, reach: Tensor, first: Tensor, last: Tensor) -> Tensor:
    """How much a window holds of an action, or of a longer one how much of the window it fills."""
    return ((start + reach).minimum(last) - start.maximum(first)) / reach.minimum(last - first + 1)


def rock(time: Tensor, span: Tensor) -> Tensor:
    """Fold `time` into 0 … span, as a triangle wave."""
    span = span.clamp(min=0.1)
    return span - (time.abs() % (2 * span) - span).abs()
